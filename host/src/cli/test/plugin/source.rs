//! The contract of a source.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use millrace_console::count;
use millrace_data::Value;
use millrace_plugin::{Configured, Source};

use super::{SHOWN, check, say};

const RECORDS: usize = 200;
/// A live source is given this long for its first record, and this long for the others.
const PATIENCE: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(2)];

#[derive(Default)]
struct Reading {
    records: Vec<Vec<u8>>,
    /// The position after each batch, with the number of records so far.
    positions: Vec<(usize, Vec<u8>)>,
    has_ended: bool,
}

impl Reading {
    fn new(source: &Configured, position: &[u8], batch: u32, limit: usize) -> Result<Self> {
        let (mut source, mut reading) = (Source::open(source, position)?, Self::default());
        let mut deadline = Instant::now() + PATIENCE[0];
        while reading.records.len() < limit && !reading.has_ended && Instant::now() < deadline {
            let polled = source.poll(batch)?;
            if reading.records.is_empty() && !polled.records.is_empty() {
                deadline = Instant::now() + PATIENCE[1];
            }
            reading.records.extend(polled.records.iter().map(<[u8]>::to_vec));
            reading.positions.extend((!polled.records.is_empty()).then_some((reading.records.len(), polled.position)));
            reading.has_ended = polled.wait.is_none();
            std::thread::sleep(polled.wait.unwrap_or_default().min(deadline.saturating_duration_since(Instant::now())));
        }
        Ok(reading)
    }

    /// Whether it has begun, agrees with `records` as far as both go, and has not ended before them.
    fn agrees_with(&self, records: &[Vec<u8>]) -> bool {
        !self.records.is_empty()
            && self.records.iter().zip(records).all(|(own, other)| own == other)
            && !(self.has_ended && self.records.len() < records.len())
    }
}

pub fn test(source: &Configured) -> Result<()> {
    let listing = Source::list(source, 2)?;
    let nature = if listing.live { "live" } else { "at rest" };
    say(&format!("source `{}`: {} for 2 workers, {nature}", source.name, count(listing.splits.len() as u64, "split")))?;
    let (name, start) = listing.splits.first().context("it lists no split, so there is nothing to check")?;
    let mut first = Reading::new(source, start, 1, RECORDS)?;
    anyhow::ensure!(
        !first.records.is_empty(),
        "split `{name}` gave no record in {} s, so there is nothing to check",
        PATIENCE[0].as_secs()
    );
    for record in first.records.iter().take(SHOWN) {
        let text = str::from_utf8(record).ok().filter(|text| !text.contains(char::is_control));
        say(&format!("  {:.200}", text.map_or(Value::Bytes(record), Value::Text).to_string()))?;
    }
    check(
        Reading::new(source, start, 64, first.records.len())?.agrees_with(&first.records),
        "any batch size gives the same records",
    )?;
    first.positions.retain(|(done, _)| *done < first.records.len());
    if first.positions.is_empty() {
        return say("not checked: resuming, since all the records came in one batch");
    }
    let mut resumes = true;
    for (done, position) in first.positions.iter().step_by(first.positions.len().div_ceil(4)) {
        resumes &= Reading::new(source, position, 7, (first.records.len() - done).min(SHOWN))?
            .agrees_with(&first.records[*done..]);
    }
    check(resumes, "it resumes from its positions")
}
