//! Finds results whose keys differ, and are one after the server's cast: `7` and `007` in a column of integers, say.

use std::collections::{BTreeMap, HashMap};

use millrace_connector::postgres::TableSpec;
use millrace_data::{FieldType, Problem, Table, Time, time_range};
use millrace_remote::Failure;

use super::connect::Connection;
use super::insert::{query_rows, sift};
use super::table::{Column, Layout};
use super::text::Texts;

type Key = Vec<Option<String>>;

/// For each window that may still get rows, each key as the table has it, with the job's spelling of it.
#[derive(Default)]
pub struct KeySpellings(BTreeMap<Time, HashMap<Key, Key>>);

/// Whether different values of a field stay different in a column.
fn keeps_apart(ty: &FieldType, column: &Column) -> bool {
    match ty {
        _ if column.is_text() => true,
        _ if column.modifier.is_some() => false,
        FieldType::Text | FieldType::Any | FieldType::Null => false,
        FieldType::Time => !column.is_civil(),
        FieldType::Float => column.ty != "real",
        _ => column.ty != "real" && column.ty != "double precision",
    }
}

/// Whether results with different keys are sure to be different rows.
pub fn keeps_keys_apart(layout: &Layout, spec: &TableSpec) -> bool {
    let mut keys = spec.identity.iter().flat_map(|identity| &identity.keys);
    keys.all(|&field| keeps_apart(&spec.fields[field].ty, &layout.columns[field]))
}

impl KeySpellings {
    /// The rows that would replace another result, or whose keys the server cannot read.
    pub fn check(
        &mut self,
        connection: &Connection,
        layout: &Layout,
        spec: &TableSpec,
        table: &Table,
        texts: &[Texts],
    ) -> Result<Vec<Problem>, Failure> {
        let mut problems = Vec::new();
        let keys = match &spec.identity {
            Some(identity) if spec.primary_key.is_empty() && !table.is_empty() => &identity.keys,
            _ => return Ok(problems),
        };
        if keeps_keys_apart(layout, spec) {
            return Ok(problems);
        }
        let cast = |(number, &field): (usize, &usize)| {
            let column = &layout.columns[field];
            // A cast would cut text to its column's length, where the table refuses it.
            format!("unnest(${number})::{}::text", if column.is_text() { &column.ty } else { &column.full_type })
        };
        let statement = format!("SELECT {}", Vec::from_iter((1..).zip(keys).map(cast)).join(", "));
        let mut stored_keys: Vec<(u32, Key)> = Vec::new();
        let mut ask = |rows: &[u32]| {
            let answer = query_rows(connection, &statement, keys.iter().map(|&field| &texts[field]), rows);
            let key = |row: tokio_postgres::Row| (0..keys.len()).map(|index| row.get(index)).collect();
            Ok(answer.map(|found| stored_keys.extend(rows.iter().copied().zip(found.into_iter().map(key)))))
        };
        sift(&Vec::from_iter(0..table.len() as u32), false, &mut ask, &mut problems)?;

        // Results come in the order of their windows.
        self.0 = self.0.split_off(&time_range(&table.times).0);
        for (row, stored) in stored_keys {
            let own = Key::from_iter(keys.iter().map(|&field| texts[field].get(row).map(Into::into)));
            let first =
                self.0.entry(table.times[row as usize]).or_default().entry(stored).or_insert_with(|| own.clone());
            if *first != own {
                let message = format!(
                    "the keys `{}` and `{}` are one to the table, so this row would replace the other; make the key's columns \
                     text, or give the keys their type before they are grouped",
                    shown(first),
                    shown(&own)
                );
                problems.push(Problem { index: row, message });
            }
        }
        Ok(problems)
    }
}

fn shown(key: &Key) -> String {
    format!("{:.100}", Vec::from_iter(key.iter().map(|part| part.as_deref().unwrap_or("null"))).join(", "))
}
