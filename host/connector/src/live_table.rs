//! An answer that changes, on a terminal: a table that is drawn again in its place.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use millrace_arithmetic::ordered::SortKey;
use millrace_console as console;
use millrace_data::{Kind, OwnedValue, Table, Time, changes, sort_key};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Format, SinkWriter, Stdout};

const DRAW_EVERY: Duration = Duration::from_millis(100);
/// For its header, what it says of the other rows, and the job's progress.
const SPARE_LINES: usize = 5;
/// In lines and columns.
const USUAL_SIZE: (usize, usize) = (24, 80);

#[derive(Clone)]
pub struct LiveTableSpec {
    /// For the rows without their last column, which has their weights.
    pub format: Format,
    pub order: Vec<SortKey<usize>>,
}

pub struct LiveTable {
    spec: LiveTableSpec,
    stdout: Stdout,
    /// In their order, each with its copies.
    rows: BTreeMap<Vec<u8>, (Vec<OwnedValue>, i64)>,
    copies: i64,
    is_stale: bool,
    drawn: Instant,
    /// How many lines it has on the screen, and how many messages had been said before those.
    lines: usize,
    messages: u64,
}

impl LiveTable {
    pub fn new(spec: LiveTableSpec, stdout: Stdout) -> Self {
        Self {
            spec,
            stdout,
            rows: BTreeMap::new(),
            copies: 0,
            is_stale: false,
            drawn: Instant::now(),
            lines: 0,
            messages: 0,
        }
    }

    fn draw(&mut self, most_rows: usize, width: usize) -> Result<()> {
        let mut table = Table::new(self.spec.format.schema().len());
        let each_copy = self.rows.values().flat_map(|(values, copies)| (0..*copies).map(move |_| values));
        each_copy.take(most_rows).for_each(|values| table.push(Time(0), values.iter().map(OwnedValue::get)));
        let hidden = self.copies - table.len() as i64;
        let mut encoder = self.spec.format.open(false)?;
        let mut text = Vec::new();
        for piece in millrace_data::Batch::of(table).pieces() {
            text.extend(encoder.encode(piece.table)?.into_bytes());
        }
        text.extend(encoder.finish()?);
        if hidden > 0 {
            text.extend(format!("… and {} more\n", console::count(hidden as u64, "row")).bytes());
        }
        // A message below the table is left there, and the table goes on after it.
        let is_last_on_screen = std::mem::replace(&mut self.messages, console::messages_said()) == self.messages;
        let erase =
            if self.lines > 0 && is_last_on_screen { format!("\r\x1b[{}A\x1b[J", self.lines) } else { String::new() };
        self.lines = memchr::memchr_iter(b'\n', &text).count();
        (self.is_stale, self.drawn) = (false, Instant::now());
        let lines = String::from_iter(String::from_utf8_lossy(&text).lines().map(|line| cut(line, width) + "\n"));
        self.stdout.write((erase + &lines).as_bytes())
    }
}

/// A line that wrapped would take more of the screen than was counted.
fn cut(line: &str, width: usize) -> String {
    if line.width() <= width {
        return line.into();
    }
    let mut used = 0;
    let fits = |letter: &char| {
        used += letter.width().unwrap_or(0);
        used < width
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

impl SinkWriter for LiveTable {
    fn write(&mut self, mut table: Table) -> Result<()> {
        let weights = table.columns.pop().unwrap_or_default();
        for (row, &weight) in table.rows().zip(weights.words(Kind::Whole).unwrap_or_default()) {
            let mut key = Vec::new();
            self.spec
                .order
                .iter()
                .for_each(|by| sort_key::push(row.exact(by.field), by.is_descending, by.nulls_come_first, &mut key));
            row.exact_values().for_each(|value| changes::encode(value, &mut key));
            let (values, copies) =
                self.rows.remove(&key).unwrap_or_else(|| (row.exact_values().map(Into::into).collect(), 0));
            self.copies += weight;
            if copies + weight != 0 {
                self.rows.insert(key, (values, copies + weight));
            }
        }
        self.is_stale = true;
        Ok(())
    }

    fn advance(&mut self, _: Time) -> Result<()> {
        if !self.is_stale || self.drawn.elapsed() < DRAW_EVERY {
            return Ok(());
        }
        let (height, width) = self.stdout.size().unwrap_or(USUAL_SIZE);
        self.draw(height.saturating_sub(SPARE_LINES).max(1), width)
    }

    fn finish(&mut self) -> Result<()> {
        self.draw(usize::MAX, usize::MAX)
    }
}
