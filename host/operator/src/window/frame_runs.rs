//! The partial results of frames as entries. An entry's time is the start of its frame, and so is its expiry.
//!
//! The lowest bits of its hash are not its key's. They are zero, or one more than the number of the shard that it holds.

use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::window::{Grid, Partials, Piece, RecordCodec};
use millrace_data::Time;
use millrace_state::{Entries, Entry, Position, Reducer, RunWriter};

pub const SHARD_BITS: u64 = 0xFFFF;
const SORTED_AT_ONCE: usize = 64 << 10;

pub fn write(parts: Vec<Partials>, grid: &Grid, mut codec: RecordCodec, writer: &mut RunWriter) -> Result<()> {
    let mut order = Vec::with_capacity(parts.iter().map(Partials::len).sum());
    for (part, partials) in (0u32..).zip(&parts) {
        let positions = partials.starts(grid).zip(partials.keys().hashes());
        order.extend(
            (0u32..)
                .zip(positions)
                .map(|(index, (time, hash))| (Position { time, hash: hash & !SHARD_BITS }, part, index)),
        );
    }
    order.sort_unstable_by_key(|&(position, ..)| position);
    let (mut entries, mut record) = (Entries::default(), Vec::new());
    for of_position in order.chunk_by(|one, next| one.0 == next.0) {
        for &(position, part, index) in of_position {
            let partials = &parts[part as usize];
            record.clear();
            partials.keys().with_trimmed(index, |key| {
                let entry =
                    |hash, value| Entry { position: Position { hash, ..position }, expiry: position.time, key, value };
                codec.encode_sharded(partials, index, &mut record, |shard, value| {
                    entries.push(Entry { value, ..entry(position.hash + 1 + u64::from(shard), &[]) })
                })?;
                entries.push(entry(position.hash, &record));
                anyhow::Ok(())
            })?;
        }
        if entries.size() >= SORTED_AT_ONCE {
            writer.push_all(&mut entries)?;
        }
    }
    writer.push_all(&mut entries)?;
    codec.window().check()
}

/// The spans of the piece are empty, and say only where each frame starts.
pub fn push(entry: Entry, codec: &RecordCodec, piece: &mut Piece) -> Result<()> {
    let start: Time = entry.position.time;
    codec.decode(start..start, entry.key, &mut { entry.value }, piece)
}

pub fn reducer(codec: &RecordCodec) -> Reducer {
    let codec = codec.clone();
    Arc::new(move |entries, writer| reduce(entries, codec.clone(), writer))
}

fn reduce(entries: &Entries, mut codec: RecordCodec, writer: &mut RunWriter) -> Result<()> {
    let entries = Vec::from_iter(entries.iter());
    let groups = || entries.chunk_by(|one, next| one.position == next.position && one.key == next.key);
    let (mut repeated, mut slots, mut count) = (codec.empty_piece(), Vec::new(), 0);
    for group in groups().filter(|group| group.len() > 1) {
        for &entry in group {
            push(entry, &codec, &mut repeated)?;
            slots.push(count);
        }
        count += 1;
    }
    let window = codec.window().clone();
    let folded = repeated.decode(&window)?.folded(&window, &slots, count as usize);
    let (mut slot, mut record) = (0, Vec::new());
    for group in groups() {
        if let [entry] = group {
            writer.push(*entry)?;
            continue;
        }
        record.clear();
        codec.encode(&folded, slot, &mut record)?;
        writer.push(Entry { value: &record, ..group[0] })?;
        slot += 1;
    }
    window.check()
}
