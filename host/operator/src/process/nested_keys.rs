//! A keyed processor knows a nested key by its text. So equal ones must be written alike, and no text may pass for one.

use anyhow::{Result, ensure};
use millrace_data::{Column, Field, FieldType, Kind, Value};
use millrace_sdk::nested_order;
use serde::de::IgnoredAny;

/// What one key column has held.
#[derive(Clone, Default)]
pub struct NestedKeys {
    has_nested: bool,
    has_look_alike: bool,
}

impl NestedKeys {
    pub fn for_plugin(&mut self, column: &Column, field: &Field) -> Result<Column> {
        let has_nested = column.has(|kind| kind == Kind::Json);
        self.has_nested |= has_nested;
        self.has_look_alike = self.has_look_alike || field.ty == FieldType::Any && column.iter().any(looks_nested);
        ensure!(
            !(self.has_nested && self.has_look_alike),
            "the key `{}` has both nested values and text that is written like them, which a keyed processor cannot tell \
             apart; make it TEXT",
            field.name
        );
        if !has_nested {
            return Ok(column.clone());
        }
        let mut keys = Column::default();
        for value in column.iter() {
            match value {
                Value::Json(json) => keys.push(Value::Json(&nested_order::canonical(json))),
                value => keys.push(value),
            }
        }
        Ok(keys)
    }
}

fn looks_nested(value: Value) -> bool {
    matches!(value, Value::Text(text) if text.starts_with(['[', '{']) && serde_json::from_str::<IgnoredAny>(text).is_ok())
}
