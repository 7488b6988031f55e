//! What every layer speaks of: tables, batches, keys, partitions and times. The SDK defines values and columns.

mod batch;
mod cast;
pub mod changes;
mod counts;
pub mod json;
pub mod key;
mod key_table;
mod matching;

mod partition;
pub mod sort_key;
pub mod stored;
pub mod time;
mod types;
pub mod varint;

pub use batch::{Batch, EventOrder, Origin, Origins, SplitId, widest_row};
pub use cast::{Caster, spell};
pub use counts::Counts;
pub use key::KeyList;
pub use key_table::{KeyTable, Rows, prefetch};
pub use matching::{as_group_key, as_written, complete_rows, group_key, with_matching};
pub use millrace_sdk::{
    Column, Date, Decimal, Field, FieldType, FieldUse, Kind, OwnedValue, Packed, PreciseTime, Problem, Table, Time,
    TimeOfDay, Value, Wanted, Words,
};

pub use partition::{PARTITIONS, hashes_of, owner, partition_of_hash, partitions_of};
pub use time::{all_within, ascends_in_range, is_ascending, time_range};
pub use types::{common_type, decimal_type, fits, units_fit};

pub const LONGEST_RECORD: usize = 16 << 20;

/// What a plugin's function or aggregate takes and gives.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Signature {
    pub parameters: Vec<FieldType>,
    pub gives: FieldType,
}

/// Makes room for `more` items. A large list grows to a power of two, so that the same state takes the same room
/// however it came about, and a job that ran within `--max-state` also resumes within it.
#[inline]
pub fn make_room<T>(items: &mut Vec<T>, more: usize) {
    const LARGE: usize = 256 << 10;
    let needed = items.len() + more;
    if needed > items.capacity() && needed * size_of::<T>() >= LARGE && !items.is_empty() {
        items.reserve_exact(needed.next_power_of_two() - items.len());
    }
}

/// A table of the given columns, in that order.
pub fn select(mut table: Table, columns: &[usize]) -> Table {
    let mut uses = vec![0; table.columns.len()];
    columns.iter().for_each(|&column| uses[column] += 1);
    let take = |&column: &usize| {
        uses[column] -= 1;
        if uses[column] == 0 { std::mem::take(&mut table.columns[column]) } else { table.columns[column].clone() }
    };
    Table { columns: columns.iter().map(take).collect(), times: table.times }
}

/// The bytes that a value has beside its own.
pub fn heap_size(value: &OwnedValue) -> usize {
    match value {
        OwnedValue::Text(text) | OwnedValue::Json(text) => text.len(),
        OwnedValue::Bytes(bytes) => bytes.len(),
        _ => 0,
    }
}

/// The index of a field, or an error that lists those present.
pub fn field_index(schema: &[Field], name: &str) -> anyhow::Result<usize> {
    schema.iter().position(|field| field.name == name).ok_or_else(|| {
        let names: Vec<&str> = schema.iter().map(|field| field.name.as_str()).collect();
        let known = if names.is_empty() { " here".into() } else { format!("; the fields are: {}", names.join(", ")) };
        anyhow::anyhow!("there is no field `{name}`{known}")
    })
}
