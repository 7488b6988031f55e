//! The one equality: numbers meet by value, and text meets any other value that it spells.
//!
//! So `7`, `7.0` and `"7"` are one key, and `007` another. State that was filed under a whole number is therefore still
//! found once its column has widened to text.

use std::borrow::Cow;

use millrace_sdk::nested_order;

use super::{Column, KeyList, KeyTable, Kind, Rows, Table, Value};

/// The number that text spells, if that is how the number is written: `7`, but not `007` or `+7`.
#[inline]
fn spelled_whole(text: &[u8]) -> Option<i128> {
    match text {
        b"0" => Some(0),
        [b'1'..=b'9', ..] if text.len() <= 18 => plugin_shared::digits_in(text).map(Into::into),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => str::from_utf8(text).ok()?.parse().ok(),
        _ => None,
    }
}

/// Empty text becomes empty bytes, since as a key it would be null.
#[inline]
pub fn group_key(value: Value) -> Value {
    match value {
        Value::Text("") => Value::Bytes(&[]),
        Value::Text(text) => spelled_whole(text.as_bytes()).map_or(value, Value::Whole),
        other => other,
    }
}

#[inline]
fn is_own_key(text: &[u8]) -> bool {
    !text.is_empty() && spelled_whole(text).is_none()
}

fn has_only_own_keys(column: &Column) -> bool {
    let column = column.dictionary().map_or(column, |(entries, _)| entries);
    match column.texts() {
        Some(texts) => texts.iter().all(is_own_key),
        None => column.iter().all(|value| value.as_text().is_none_or(|text| is_own_key(text.as_bytes()))),
    }
}

/// The form in which the values of one column are grouped. Giving the keys that column's type undoes it.
pub fn as_group_key(column: &Column) -> Cow<'_, Column> {
    if !column.has(|kind| kind == Kind::Text) || has_only_own_keys(column) {
        return Cow::Borrowed(column);
    }
    Cow::Owned(column.iter().map(group_key).collect())
}

/// The form in which the values of two columns, of any types, meet.
pub fn as_written(column: &Column) -> Cow<'_, Column> {
    let has_one_form = !column.has(|kind| !matches!(kind, Kind::Null | Kind::Whole | Kind::Time | Kind::Text));
    if has_one_form && (!column.has(|kind| kind == Kind::Text) || has_only_own_keys(column)) {
        return Cow::Borrowed(column);
    }
    let mut matched = Column::with_capacity(column.len());
    for value in column.iter() {
        match value.canonical() {
            text @ Value::Text(_) => matched.push(group_key(text)),
            Value::Json(json) => matched.push(Value::Text(&nested_order::canonical(json))),
            Value::Float(float) => matched.push(Value::Text(&float.to_string())),
            spelled @ (Value::Boolean(_) | Value::Decimal(_) | Value::Date(_) | Value::TimeOfDay(_)) => {
                matched.push(Value::Text(&spelled.to_string()))
            }
            other => matched.push(other),
        }
    }
    Cow::Owned(matched)
}

/// Calls `take` with some of a table's columns, [as written](as_written).
pub fn with_matching<R>(table: &Table, columns: &[usize], take: impl FnOnce(&[&Column]) -> R) -> R {
    let columns = Vec::from_iter(columns.iter().map(|&column| as_written(&table.columns[column])));
    take(&Vec::from_iter(columns.iter().map(|column| &**column)))
}

impl KeyList {
    /// The keys of all the rows of a table, [as written](as_written).
    pub fn matching(table: &Table, columns: &[usize]) -> Self {
        with_matching(table, columns, |columns| Self::of(columns, &Vec::from_iter(0..table.len() as u32)))
    }
}

impl KeyTable {
    /// The number of the key of each row of a table, [as written](as_written), adding those that are new.
    pub fn intern_matching(&mut self, table: &Table, columns: &[usize]) -> Vec<u32> {
        let rows = Vec::from_iter(0..table.len() as u32);
        with_matching(table, columns, |columns| self.intern_rows(columns, Rows::consecutive(&rows)))
    }
}

/// The rows that have a value in each of these columns.
pub fn complete_rows(table: &Table, columns: &[usize]) -> Vec<u32> {
    let mut rows = Vec::from_iter(0..table.len() as u32);
    for column in columns.iter().map(|&column| &table.columns[column]) {
        if column.has(|kind| kind == Kind::Null) {
            rows.retain(|&row| !column.get(row as usize).is_null());
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use millrace_sdk::Decimal;

    use super::*;
    use crate::Time;

    fn key(value: Value) -> Vec<u8> {
        KeyList::matching(&Table { times: vec![Time(0)], columns: vec![Column::from_iter([value])] }, &[0]).encoded(0)
    }

    #[test]
    fn values_match_only_those_that_are_written_alike() {
        let decimal = |text| Value::Decimal(Decimal::parse(text).unwrap());
        let groups: [&[Value]; 9] = [
            &[7.into(), 7.0.into(), "7".into(), decimal("7.00")],
            &["007".into()],
            &["7.0".into()],
            &[(-2.5).into(), "-2.5".into(), decimal("-2.50")],
            &[(1i128 << 70).into(), "1180591620717411303424".into()],
            &[true.into(), "true".into()],
            &[Value::Json("[1]"), Value::Json("[1.0]"), "[1]".into()],
            &["".into()],
            &[Value::Null],
        ];
        let all = || (0..).zip(groups).flat_map(|(group, values)| values.iter().map(move |&value| (group, value)));
        for ((group, value), (other_group, other)) in all().flat_map(|one| all().map(move |other| (one, other))) {
            assert_eq!(key(value) == key(other), group == other_group, "{value:?} {other:?}");
        }
    }
}
