//! Cuts a state that keeps values into parts, which are on disk apart.

use millrace_data::{KeyList, Value, key};

use super::SHARDS;

/// Equal values are in one shard.
pub fn shard_of(value: Value, bytes: &mut Vec<u8>) -> u16 {
    bytes.clear();
    // Equal numbers may be of different kinds.
    let number = matches!(value, Value::Whole(_) | Value::Decimal(_)).then(|| value.as_f64());
    key::encode(number.map_or(value, Value::from), bytes);
    KeyList::hash_of_encoded(bytes) as u16 % SHARDS
}

/// Takes some entries, each with the value that it goes by, and has `store` make a state of each shard's.
pub fn by_value<'a, T, S>(
    entries: impl Iterator<Item = (Value<'a>, T)>,
    store: impl Fn(Vec<T>) -> S,
) -> impl Iterator<Item = (u16, S)> {
    let mut bytes = Vec::new();
    let mut entries = Vec::from_iter(entries.map(|(value, entry)| (shard_of(value, &mut bytes), entry)));
    entries.sort_unstable_by_key(|&(shard, _)| shard);
    let mut entries = entries.into_iter().peekable();
    std::iter::from_fn(move || {
        let &(shard, _) = entries.peek()?;
        let own = std::iter::from_fn(|| entries.next_if(|(own, _)| *own == shard));
        Some((shard, store(own.map(|(_, entry)| entry).collect())))
    })
}
