//! Four roles, straight on the interface. Each is correct but for the option `flaw`.

#![cfg(target_arch = "wasm32")]

mod extract;
mod process;

use exports::millrace::plugin::{formatter, source};
use millrace::plugin::types::{
    Description, OptionSpec, OptionType, Packed, Schema, SettingValue, Settings, Table, UtcOffset,
};

wit_bindgen::generate!({ path: "../../../wit", inline: "package test:malformed; world four-roles {
        export millrace:plugin/source@0.2.0;
        export millrace:plugin/extractor@0.2.0;
        export millrace:plugin/processor@0.2.0;
        export millrace:plugin/formatter@0.2.0;
    }", world: "test:malformed/four-roles", generate_all });

struct Malformed {
    flaw: String,
    group: std::cell::Cell<Option<u64>>,
}

impl Malformed {
    fn new(settings: Settings) -> Self {
        let Some((_, SettingValue::Text(flaw))) = settings.into_iter().next() else { panic!("there is no flaw") };
        Self { flaw, group: None.into() }
    }
}

fn describe() -> Description {
    let default = Some("none".into());
    Description {
        name: "malformed".into(),
        version: "0".into(),
        summary: String::new(),
        options: vec![OptionSpec {
            name: "flaw".into(),
            type_: OptionType::Text,
            default,
            help: String::new(),
            repeatable: false,
        }],
        record_type: String::new(),
        abilities: vec!["one-that-no-host-knows".into()],
    }
}

impl source::Guest for Malformed {
    type Reader = Self;

    fn describe() -> Description {
        describe()
    }

    fn list_splits(settings: Settings, _: u32) -> Result<source::Listing, String> {
        let (count, position) = match &*Self::new(settings).flaw {
            "many-splits" => (5000, 0),
            "long-start" => (1, 2 << 20),
            _ => (1, 0),
        };
        let splits = vec![source::Split { name: "only".into(), position: vec![0; position] }; count];
        Ok(source::Listing { splits, live: false, blocking: false })
    }
}

impl source::GuestReader for Malformed {
    fn open(settings: Settings, _: Vec<u8>) -> Result<source::Reader, String> {
        Ok(source::Reader::new(Self::new(settings)))
    }

    fn poll(&self, _: u32, _: u32) -> Result<source::Batch, String> {
        let (mut records, mut position) = (Packed { data: b"ab".into(), ends: vec![1, 2] }, Vec::new());
        match &*self.flaw {
            "records-past-data" => records.ends[1] = 9,
            "long-record" => records = Packed { data: vec![b'a'; 17 << 20], ends: vec![17 << 20] },
            "long-position" => position = vec![0; 2 << 20],
            _ => {}
        }
        // State is saved only while a job runs.
        let runs_on = matches!(&*self.flaw, "endless-state" | "unknown-group");
        Ok(source::Batch { records, position, next: if runs_on { source::Next::Wait(50) } else { source::Next::Done } })
    }
}

impl formatter::Guest for Malformed {
    type Writer = Self;

    fn describe() -> Description {
        describe()
    }
}

impl formatter::GuestWriter for Malformed {
    fn open(settings: Settings, _: Schema, _: bool) -> Result<formatter::Writer, String> {
        Ok(formatter::Writer::new(Self::new(settings)))
    }

    fn write(&self, table: Table, _: Vec<UtcOffset>) -> Result<formatter::Formatted, String> {
        let rows = table.times.len();
        let (mut data, mut ends) = (vec![b'.'; rows], Vec::from_iter(1..=rows as u32));
        match &*self.flaw {
            "rows-past-data" => data.clear(),
            "too-few-ends" => ends.clear(),
            "huge-output" => data = vec![0; 130 << 20],
            // SAFETY: none is needed; the bytes go straight to the host, which must refuse them.
            "error-not-utf8" => return Err(unsafe { String::from_utf8_unchecked(vec![0xff]) }),
            _ => {}
        }
        Ok(formatter::Formatted { data, start: 0, ends })
    }

    fn finish(&self) -> Result<Vec<u8>, String> {
        Ok(Vec::new())
    }
}

export!(Malformed);
