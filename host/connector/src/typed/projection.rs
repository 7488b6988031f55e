//! From the fields that a file has to those that a job wants.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use millrace_data::time::{Duration, TimeZone};
use millrace_data::{Caster, Column, Field, FieldType, Kind, Problem, Time, Value, Wanted, Words};
use millrace_plugin::Extracted;
use plugin_shared::datum::Datum;
use plugin_shared::datum::json::type_at;
use plugin_shared::logical::misfit;
use plugin_shared::{json, parts_of_time};
use serde_json::value::RawValue;

use super::StoredField;
use crate::nested::push_part;

/// How a field is made of the columns that are read, which it has by index.
enum Pick {
    Column(usize),
    /// A path in the JSON that a column holds.
    Within(usize, String),
    /// A time such as `date+clock`.
    Joined(Vec<usize>),
}

pub struct Projection {
    pub schema: Vec<Field>,
    picks: Vec<Pick>,
    /// The file's fields that must be read: their indexes, and what they are.
    pub stored: Vec<usize>,
    read: Vec<Field>,
    zone: TimeZone,
}

impl Projection {
    /// If a field is missing that no file may lack, the schema has all the file's own, to show what there is.
    pub fn new(stored: &[StoredField], wanted: &Wanted, zone: &TimeZone) -> Self {
        let mut projection =
            Self { schema: Vec::new(), picks: Vec::new(), stored: Vec::new(), read: Vec::new(), zone: zone.clone() };
        let top = stored.iter().filter(|field| field.is_top).map(|field| field.name.as_str());
        for field in wanted.schema(top) {
            match projection.pick(stored, &field) {
                Some((pick, ty)) => {
                    projection.picks.push(pick);
                    projection.schema.push(Field { ty, ..field });
                }
                None if wanted.all || wanted.may_lack => {}
                None => return Self::new(stored, &Wanted { all: true, ..wanted.clone() }, zone),
            }
        }
        projection
    }

    fn pick(&mut self, stored: &[StoredField], field: &Field) -> Option<(Pick, FieldType)> {
        if let Some(index) = find(stored, &field.name) {
            return Some((Pick::Column(self.read(stored, index)), stored[index].ty.clone()));
        }
        if let Some(parts) = parts_of_time(field) {
            let parts: Vec<usize> = parts.map(|part| find(stored, part)).collect::<Option<_>>()?;
            return Some((
                Pick::Joined(parts.into_iter().map(|index| self.read(stored, index)).collect()),
                FieldType::Time,
            ));
        }
        let (index, path) = field.name.rmatch_indices('.').find_map(|(dot, _)| {
            let index = find(stored, &field.name[..dot]).filter(|&index| may_hold_json(&stored[index].ty))?;
            Some((index, &field.name[dot + 1..]))
        })?;
        let ty = type_at(&stored[index].ty, path)?;
        Some((Pick::Within(self.read(stored, index), path.into()), ty))
    }

    fn read(&mut self, stored: &[StoredField], index: usize) -> usize {
        self.stored.iter().position(|&known| known == index).unwrap_or_else(|| {
            self.stored.push(index);
            self.read.push(Field::new(&stored[index].name, stored[index].ty.clone()));
            self.stored.len() - 1
        })
    }
}

fn may_hold_json(ty: &FieldType) -> bool {
    ty.is_nested() || matches!(ty, FieldType::Text | FieldType::Any)
}

/// By its name, or else by that in another letter case.
fn find(stored: &[StoredField], name: &str) -> Option<usize> {
    let exact = stored.iter().position(|field| field.name == name);
    exact.or_else(|| stored.iter().position(|field| field.name.eq_ignore_ascii_case(name)))
}

/// Rows of a file, with the columns that were read. Each is a record.
pub struct Decoded {
    pub projection: Arc<Projection>,
    pub rows: usize,
    pub columns: Vec<Column>,
}

impl Decoded {
    /// A row as JSON, to show it.
    pub fn record(&self, row: usize) -> String {
        let members = self.projection.read.iter().zip(&self.columns);
        Datum::Record(members.map(|(field, column)| (field.name.clone(), column.get(row).into())).collect()).json()
    }

    pub fn extract(&self) -> Extracted {
        let Projection { schema, picks, read, zone, .. } = &*self.projection;
        let (mut columns, mut seen, mut problems) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (field, pick) in schema.iter().zip(picks) {
            let mut fail = |row: usize, cause: String| {
                problems.entry(row as u32).or_insert_with(|| format!("field `{}`: {cause}", field.name));
            };
            let (column, is_mentioned) = match pick {
                Pick::Column(index) => (checked(&self.columns[*index], &field.ty, &mut fail).into_owned(), true),
                Pick::Within(index, path) => {
                    let wholes = checked(&self.columns[*index], &read[*index].ty, &mut fail);
                    let (parts, is_mentioned) = within(&wholes, path, &field.ty, zone);
                    (checked(&parts, &field.ty, &mut fail).into_owned(), is_mentioned)
                }
                Pick::Joined(parts) => (self.joined(parts), true),
            };
            columns.push(column);
            seen.push(is_mentioned);
        }
        let mut extracted = Extracted { rows: self.rows, columns, seen, ..Extracted::default() };
        if !problems.is_empty() {
            let good = Vec::from_iter((0..self.rows as u32).filter(|row| !problems.contains_key(row)));
            extracted.columns.iter_mut().for_each(|column| *column = column.take(&good));
            extracted.problems = problems.into_iter().map(|(index, message)| Problem { index, message }).collect();
            (extracted.rows, extracted.origins) = (good.len(), Some(good));
        }
        extracted
    }

    fn joined(&self, parts: &[usize]) -> Column {
        let text = |row| Vec::from_iter(parts.iter().map(|&part| self.columns[part].get(row).to_string())).join(" ");
        Vec::from_iter((0..self.rows).map(text)).iter().map(Value::from).collect()
    }
}

/// A file can hold what no column may: text that is not UTF-8, too many digits, and times beyond any calendar.
fn checked<'a>(column: &'a Column, ty: &FieldType, fail: &mut impl FnMut(usize, String)) -> Cow<'a, Column> {
    if !column.has(|kind| !ty.admits(kind)) && are_times_in_range(column) {
        return Cow::Borrowed(column);
    }
    let check = |(row, value): (usize, Value<'a>)| {
        let cause = match ty {
            _ if ty.admits(value.kind()) => misfit(value, ty),
            FieldType::Text => Some("it is not valid UTF-8".into()),
            FieldType::Decimal { .. } => Some(format!("it has too many digits for {ty}")),
            _ => Some(format!("it holds a value that does not fit the type {ty}")),
        };
        let Some(cause) = cause else { return value };
        fail(row, cause);
        Value::Null
    };
    Cow::Owned(column.iter().enumerate().map(check).collect())
}

fn are_times_in_range(column: &Column) -> bool {
    // A fold without an early exit is vectorised.
    let all_within = |words: &[i64], first: i64, last: i64| {
        words.iter().fold(0, |signs, word| signs | word.wrapping_sub(first) | last.wrapping_sub(*word)) >= 0
    };
    let (first, last) = (Time::EARLIEST.0, Time::LATEST.0);
    let is_known = match column.as_words() {
        Some(Words { kind: Kind::Date, words, .. }) => {
            all_within(words, first / Duration::DAY.0, last / Duration::DAY.0)
        }
        Some(Words { kind: Kind::Time, words, .. }) => all_within(words, first, last),
        _ => column.precise_times().is_some_and(|(millis, _)| all_within(millis, first, last)),
    };
    is_known
        || !column.has(|kind| matches!(kind, Kind::Time | Kind::Date | Kind::TimeOfDay))
        || column.iter().all(|value| misfit(value, &FieldType::Any).is_none())
}

/// Also answers whether any row has the path.
fn within(wholes: &Column, path: &str, ty: &FieldType, zone: &TimeZone) -> (Column, bool) {
    let mut caster = Caster::new(zone.clone());
    let mut column = Column::with_capacity(wholes.len());
    let mut is_mentioned = false;
    for value in wholes.iter() {
        let whole = value.plain().as_text().and_then(|text| serde_json::from_str::<&RawValue>(text).ok());
        let found = whole.and_then(|whole| json::at_path(whole, path));
        is_mentioned |= found.is_some();
        push_part(found, ty, &mut caster, &mut column);
    }
    (column, is_mentioned)
}
