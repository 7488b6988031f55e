//! A processor that takes and gives changes. It has a row for each key whose `qty` adds up to 1 to 9.

use millrace_sdk::{
    Field, FieldType, FieldUse, Key, Keyed, KeyedProcessor, NoOptions, Plan, Result, Row, Rows, Time, Value,
};

struct Shortage;

impl KeyedProcessor for Shortage {
    type Options = NoOptions;
    type State = i128;

    fn plan(_: &NoOptions) -> Result<Plan> {
        let [qty, diff] = ["qty", "diff"].map(|name| Field::new(name, FieldType::Whole));
        Ok(Plan::reads([qty.clone(), diff.clone()]).emits([Field::new("item", FieldType::Any).key(), qty, diff]))
    }

    fn open(_: NoOptions, fields: &[Field]) -> Result<Self> {
        let keys = fields.iter().filter(|field| field.usage == FieldUse::Key).count();
        if keys == 1 { Ok(Self) } else { Err("name the one field that holds the item with --key".into()) }
    }

    fn process(&mut self, row: Row, key: &mut Key<i128>, rows: &mut Rows) -> Result<()> {
        let (Value::Whole(qty), Value::Whole(copies)) = (row.get(0), row.get(1)) else { return Ok(()) };
        let (old, new) = (key.state, key.state + qty * copies);
        for (stock, diff) in [(old, -1), (new, 1)].into_iter().filter(|(stock, _)| (1..10).contains(stock)) {
            // A row is taken back just as it was given, so its time must not be that of the change.
            rows.push(Time(0), key.values().chain([Value::Whole(stock), Value::Whole(diff)]));
        }
        key.state = new;
        if new == 0 {
            key.forget();
        }
        Ok(())
    }
}

millrace_sdk::export_processor!(Keyed<Shortage>);
