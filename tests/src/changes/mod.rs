//! Answers that change. `tests/sql/histories.py` compares generated queries over changing tables with DuckDB.

mod corrections;
mod forms;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::json_lines;

/// The rows that some changes leave, in order of their text. No row may go that is not there.
fn sum_of_changes(text: &str) -> Vec<String> {
    let mut counts = BTreeMap::<String, i64>::new();
    for mut row in json_lines(text.rsplit_once('\n').map_or("", |(whole_lines, _)| whole_lines)) {
        let weight = row.as_object_mut().unwrap().remove("diff").unwrap().as_i64().unwrap();
        let count = counts.entry(spelled(&row)).or_default();
        *count += weight;
        assert!(*count >= 0, "{row} goes, but is not there");
    }
    counts.into_iter().flat_map(|(row, count)| vec![row; count as usize]).collect()
}

/// With its fields in order of their names.
fn spelled(row: &Value) -> String {
    let fields = BTreeMap::from_iter(row.as_object().unwrap());
    Vec::from_iter(fields.into_iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}
