//! Formats rows and writes them.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use super::chart::Chart;
use super::{Context, Data, Stage, misfit};
use crate::checkpoint::{Piece, Snapshot};
use crate::job::{Plan, Sink};
use crate::kafka::Producer;
use crate::output::{Target, Writer};
use crate::plugin::Formatter;
use crate::table::{Batch, Table, Time, Value};
use crate::window::KeyList;

enum Destination {
    Now(Writer),
    /// With the next checkpoint.
    Staged(PathBuf),
    /// A message for each row, with these columns as its key.
    Topic(Producer, Vec<usize>),
}

pub struct Writing {
    formatter: Formatter,
    destination: Destination,
    /// The early results as they last stood.
    shown: HashSet<Vec<u8>>,
    chart: Option<Chart>,
    worker: usize,
    /// The workers that are known to have written their last bytes.
    complete: BTreeSet<usize>,
}

impl Writing {
    pub fn new(sink: &Sink, plan: &Plan, worker: usize, resume: Option<&Snapshot>) -> Result<Self> {
        let path = sink.target.path(worker);
        let continues = path.as_ref().zip(resume).is_some_and(|(path, saved)| saved.has_written_to(path));
        let destination = match path {
            _ if let Target::Topic(topic) = &sink.target => {
                Destination::Topic(Producer::open(topic, sink.kafka_properties.as_deref())?, sink.keys())
            }
            Some(path) if plan.options.checkpoint.is_some() => Destination::Staged(path),
            path => Destination::Now(Writer::create(path)?),
        };
        Ok(Self {
            formatter: Formatter::open(&sink.formatter, &sink.schema, continues)?,
            destination,
            shown: HashSet::new(),
            chart: Chart::of(sink, plan),
            worker,
            complete: BTreeSet::new(),
        })
    }

    fn write(&mut self, bytes: Vec<u8>, context: &mut Context) -> Result<()> {
        match &mut self.destination {
            Destination::Now(writer) => writer.write(&bytes)?,
            Destination::Staged(path) => context.report.staged.push((path.clone(), bytes.into())),
            // A header or a footer belongs to no message.
            Destination::Topic(..) => {}
        }
        Ok(())
    }

    fn format(&mut self, table: Table, context: &mut Context) -> Result<()> {
        let zone = &context.board.plan.zone;
        let Destination::Topic(producer, keys) = &self.destination else {
            let bytes = self.formatter.write(table, zone)?;
            return self.write(bytes, context);
        };
        let keys = Vec::from_iter(table.rows().map(|row| message_key(keys.iter().map(|&key| row.get(key)))));
        for (key, row) in keys.iter().zip(self.formatter.write_rows(table, zone)?.iter()) {
            let line = row.strip_suffix(b"\n").map(|line| line.strip_suffix(b"\r").unwrap_or(line));
            // Only text has a line break to lose.
            producer.send(key.as_deref(), line.filter(|line| str::from_utf8(line).is_ok()).unwrap_or(row))?;
        }
        Ok(())
    }

    fn producer(&self) -> Option<&Producer> {
        if let Destination::Topic(producer, _) = &self.destination { Some(producer) } else { None }
    }

    fn changed(&mut self, batch: Batch) -> Batch {
        let rows = KeyList::of_table(&batch.table, &Vec::from_iter(0..batch.table.columns.len()));
        let rows: Vec<Vec<u8>> = (0..rows.len() as u32).map(|row| rows.encoded(row)).collect();
        let batch =
            batch.without((0..).zip(&rows).filter(|(_, row)| self.shown.contains(*row)).map(|(index, _)| index));
        self.shown = rows.into_iter().collect();
        batch
    }
}

/// One key as it is, or several as a JSON array of texts.
fn message_key<'a>(mut values: impl ExactSizeIterator<Item = Value<'a>>) -> Option<Vec<u8>> {
    let text = |value: Value| (!value.is_null()).then(|| value.to_string());
    if values.len() > 1 {
        return Some(serde_json::Value::from_iter(values.map(text)).to_string().into());
    }
    match values.next()? {
        Value::Bytes(bytes) => Some(bytes.into()),
        value => text(value).map(Into::into),
    }
}

impl Stage for Writing {
    fn accept(&mut self, data: Data, context: &mut Context) -> Result<()> {
        let Data::Rows(batch) = data else { return Ok(()) };
        let batch = if batch.early { self.changed(batch) } else { batch };
        context.report.counts.rows += batch.table.len() as u64;
        if let Some(chart) = self.chart.as_mut().filter(|_| !batch.early) {
            context.report.points.extend(chart.points(&batch.table));
        }
        for piece in batch.pieces().into_iter().filter(|piece| !piece.table.is_empty()) {
            self.format(piece.table, context)?;
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Time, _: Time, context: &mut Context) -> Result<Time> {
        if watermark == Time::END && self.complete.insert(self.worker) {
            let bytes = self.formatter.finish()?;
            self.write(bytes, context)?;
            self.producer().map_or(Ok(()), Producer::flush)?;
        }
        self.producer().map_or(Ok(()), Producer::check)?;
        Ok(watermark)
    }

    /// One output of a job may end before the rest, and must not get its last bytes twice.
    fn save(&mut self) -> Result<Vec<Piece>> {
        self.producer().map_or(Ok(()), Producer::flush)?;
        Ok(vec![Piece::Complete(self.complete.clone())])
    }

    fn restore(&mut self, piece: Piece) -> Result<()> {
        let Piece::Complete(workers) = piece else { return misfit() };
        self.complete.extend(workers);
        Ok(())
    }
}
