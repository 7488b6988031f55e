use crate::Malformed;
use crate::exports::millrace::plugin::processor::{Guest, GuestOperator, Input, Needs, Operator, Output, StatePiece};
use crate::millrace::plugin::types::{Description, Schema, Settings, Table, Wanted};

impl Malformed {
    fn output(&self, origins: Vec<u32>, watermark: i64) -> Output {
        let weights = if self.flaw == "retraction" { vec![-1; origins.len()] } else { vec![] };
        let table = Table { times: vec![i64::MAX], columns: vec![], weights };
        Output { table, origins, problems: vec![], watermark, more: self.flaw == "endless-output" }
    }
}

impl Guest for Malformed {
    type Operator = Self;

    fn describe() -> Description {
        crate::describe()
    }

    fn plan(settings: Settings) -> Result<Needs, String> {
        let flaw = Self::new(settings).flaw;
        let adds = match &*flaw {
            "wild-time" => None,
            "unplanned-fields" => Some(vec!["promised".into()]),
            _ => Some(vec![]),
        };
        Ok(Needs {
            reads: Wanted { fields: vec![], all: false, may_lack: false },
            adds,
            keyed: flaw == "endless-state" || flaw == "unknown-group",
            in_time_order: false,
        })
    }
}

impl GuestOperator for Malformed {
    fn open(settings: Settings, _: Schema) -> Result<(Operator, Schema), String> {
        Ok((Operator::new(Self::new(settings)), vec![]))
    }

    fn process(&self, input: Input) -> Result<Output, String> {
        self.group.set(input.groups.first().copied());
        let rows = input.table.times.len() as u32;
        let origins = match &*self.flaw {
            "row-past-batch" => vec![rows],
            "countless-copies" => vec![0; 20 << 20],
            _ => (0..rows).collect(),
        };
        Ok(self.output(origins, i64::MIN))
    }

    fn advance(&self, watermark: i64) -> Result<Output, String> {
        Ok(self.output(vec![], watermark))
    }

    fn resume(&self) -> Result<Output, String> {
        Ok(self.output(vec![], i64::MIN))
    }

    fn save(&self) -> Result<Vec<StatePiece>, String> {
        let group = match &*self.flaw {
            "endless-state" => self.group.get(),
            "unknown-group" => Some(u64::MAX),
            _ => None,
        };
        Ok(Vec::from_iter(group.map(|group| StatePiece { group, timer: None, data: vec![] })))
    }

    fn restore(&self, _: Vec<StatePiece>) -> Result<(), String> {
        Ok(())
    }
}
