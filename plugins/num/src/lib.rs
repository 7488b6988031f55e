use millrace_sdk::{Events, Extractor, Field, FieldType, Framing, NoOptions, Opened, Record, Request, Result};
use plugin_shared::Num;

struct NumExtractor;

impl Extractor for NumExtractor {
    type Options = NoOptions;
    const RECORD_TYPE: &str = Num::RECORD_TYPE;
    const READS_TEXT: bool = false;

    fn open(_: NoOptions, _: &Request) -> Result<Opened<Self>> {
        let fields = [Field::time("time"), Field::new("n", FieldType::Whole).key()];
        Ok(Opened::new(Self, fields).framing(Framing::FixedSize(16)))
    }

    #[inline]
    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        let Num { n, time } = record.decode()?;
        let mut event = events.begin();
        event.add(time);
        event.add(n);
        Ok(())
    }
}

millrace_sdk::export_extractor!(NumExtractor, name = "num");
