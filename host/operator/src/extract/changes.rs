//! The weights of an input whose records are changes.

use std::borrow::Cow;

use millrace_arithmetic::changes::ChangeFormat;
use millrace_connector::kafka::fields::{Envelopes, key_texts};
use millrace_data::changes::{DIFF, MOST_COPIES, TRUNCATE};
use millrace_data::{Column, Date, FieldType, Kind, Value};
use plugin_shared::debezium;
use serde::{Deserialize, Serialize};

use super::inference::Widening;
use super::raw::RawEvents;
use super::spec::{ExtractSpec, find};

#[derive(Clone, Serialize, Deserialize)]
pub struct ChangesSpec {
    pub format: ChangeFormat,
    pub primary_key: Vec<String>,
}

impl ChangesSpec {
    /// The field in which each event has its weight.
    pub fn weight_field(&self) -> &'static str {
        if self.format == ChangeFormat::Debezium { debezium::WEIGHT } else { DIFF }
    }

    /// Whether a row of this weight needs no more than its key.
    pub(super) fn may_lack_values(&self, weight: i64) -> bool {
        weight == TRUNCATE || weight < 0 && !self.primary_key.is_empty()
    }

    /// A row whose weight is bad counts once, until it is left out.
    pub(super) fn weights(&self, raw: &mut RawEvents) -> Vec<i64> {
        let written = raw.weights.take().unwrap_or_else(|| Column::of_nulls(raw.rows));
        let weight = |(row, value): (usize, Value)| {
            let number = value.as_text().and_then(Value::parse_number).unwrap_or(value);
            match (number.canonical(), self.format) {
                (Value::Null | Value::Text(""), ChangeFormat::Upsert) => 1,
                (Value::Whole(weight), _) if weight.unsigned_abs() <= MOST_COPIES.into() => weight as i64,
                _ => {
                    let cause = format!(
                        "it must say how many copies of the row come or go, up to {MOST_COPIES}, as in 1 or -1"
                    );
                    raw.note_bad_field(row, DIFF, cause);
                    1
                }
            }
        };
        written.iter().enumerate().map(weight).collect()
    }

    /// Debezium writes a date as its days, where any other number would be an epoch.
    pub(super) fn read_days<'a>(&self, column: &'a Column, ty: &FieldType) -> Cow<'a, Column> {
        if self.format != ChangeFormat::Debezium
            || *ty != FieldType::Date
            || !column.has(|kind| matches!(kind, Kind::Whole | Kind::Text))
        {
            return Cow::Borrowed(column);
        }
        let date = |value: Value<'a>| match value.as_text().and_then(Value::parse_number).unwrap_or(value) {
            Value::Whole(days)
                if let Ok(days) = days.try_into()
                    && Date(days).is_in_range() =>
            {
                Value::Date(Date(days))
            }
            _ => value,
        };
        Cow::Owned(column.iter().map(date).collect())
    }

    /// Puts a deletion in the place of each tombstone, whose record is empty.
    pub(super) fn add_tombstones(
        &self,
        raw: &mut RawEvents,
        envelopes: &Envelopes,
        spec: &ExtractSpec,
        types: &[Widening],
    ) {
        let is_tombstone = |record: u32| envelopes.deleted_keys.binary_search_by_key(&record, |(own, _)| *own).is_ok();
        let mut rows = Vec::from_iter(
            (0..raw.rows).map(|row| (raw.record_of(row), row as u32)).filter(|&(record, _)| !is_tombstone(record)),
        );
        let places = Vec::from_iter(self.primary_key.iter().map(|name| find(&spec.schema, name)));
        let mut weights = raw.weights.take().unwrap_or_else(|| Column::of_nulls(raw.rows));
        for (record, key) in &envelopes.deleted_keys {
            raw.problems.remove(record);
            let texts = match key_texts(key, &self.primary_key) {
                Ok(texts) => texts,
                Err(cause) => {
                    raw.problems.insert(*record, cause);
                    continue;
                }
            };
            for (index, column) in raw.columns.iter_mut().enumerate() {
                let text = places.iter().position(|place| *place == Some(index)).and_then(|key| texts[key].as_deref());
                column.push(match text {
                    Some(text) if types[index].ty == FieldType::Text => Value::Text(text),
                    text => text.map_or(Value::Null, plugin_shared::infer),
                });
            }
            raw.times.iter_mut().for_each(|times| times.push(Value::Null));
            rows.push((*record, weights.len() as u32));
            weights.push((-1).into());
        }
        rows.sort_unstable();
        let (records, rows): (Vec<u32>, Vec<u32>) = rows.into_iter().unzip();
        raw.columns
            .iter_mut()
            .chain(&mut raw.times)
            .chain([&mut weights])
            .for_each(|column| *column = column.take(&rows));
        (raw.rows, raw.records, raw.weights) = (rows.len(), Some(records), Some(weights));
    }
}
