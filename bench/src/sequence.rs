//! The events of the `sequence` plugin, worked out from their definition.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

/// The key of event `index`.
#[inline]
pub fn key(index: u64, keys: u32) -> u32 {
    scatter(index) % keys
}

#[inline]
pub fn scatter(index: u64) -> u32 {
    (index.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
}

#[derive(Clone, Copy)]
pub struct Sequence {
    pub events: u64,
    pub keys: u32,
    /// Events per second of event time.
    pub rate: u64,
    /// The first event's time, in milliseconds since 1970.
    pub start: i64,
}

impl Sequence {
    pub fn time(&self, index: u64) -> i64 {
        self.start + (index * 1000 / self.rate) as i64
    }

    /// How many events come before `time`.
    pub fn before(&self, time: i64) -> u64 {
        ((time - self.start).max(0) as u64 * self.rate).div_ceil(1000).min(self.events)
    }

    pub fn flags(&self) -> String {
        self.flags_from(&Timestamp::from_millisecond(self.start).expect("a time that the benchmark chose").to_string())
    }

    /// The same events, each when the clock shows its time.
    pub fn live_flags(&self) -> String {
        self.flags_from("now") + " --set sequence.pace=live"
    }

    fn flags_from(&self, start: &str) -> String {
        let Self { events, keys, rate, .. } = *self;
        format!(
            "--plugin sequence --set sequence.events={events} --set sequence.keys={keys} \
             --set sequence.rate={rate} --set sequence.start={start} --lag 0s"
        )
    }

    /// Writes `time,n`. Keys in a file are text, so they are padded to sort as numbers do.
    pub fn write_csv(&self, path: &Path) -> Result<()> {
        let (mut file, width) = (BufWriter::new(File::create(path)?), self.keys.to_string().len());
        writeln!(file, "time,n")?;
        for index in 0..self.events {
            writeln!(file, "{},{:0width$}", self.time(index), key(index, self.keys))?;
        }
        Ok(file.into_inner()?.sync_all()?)
    }
}
