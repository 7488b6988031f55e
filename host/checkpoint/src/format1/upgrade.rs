//! From format 1 to format 2.
//!
//! Format 1 names no steps: it numbers them. So it is read with an outline of the job that saved it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail};
use millrace_arithmetic::aggregate::stored as aggregates;
use millrace_arithmetic::window::Shape;
use millrace_data::stored::Counts;
use millrace_data::time::Duration;
use millrace_data::{Column, KeyList, Time};
use millrace_sdk::ColumnParts;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::types::{self, Bookmark, Location, Piece, Snapshot, Supply};
use crate::stored::state::{self, AggregateProgress, Span};
use crate::stored::{self, Manifest};
use crate::{BlobWriter, StateWriter};

/// What format 1 planned as one: a reading step, a processor, a window, a `top` or an output.
pub struct Part {
    /// Its lines of the job's identity.
    pub identity: Vec<(&'static str, String)>,
    pub role: Role,
}

/// The operators of today that take a part's state, by their ids.
pub enum Role {
    Read,
    Process { operator: String },
    Window { accumulate: String, combine: String, shape: Shape, calls: Vec<String> },
    Top(Sorter),
    Output { sorter: Option<Sorter>, address: String, columns: Vec<String>, formatter: String },
}

pub struct Sorter {
    pub operator: String,
    pub fields: Vec<String>,
}

impl Snapshot {
    /// The manifest, with no job and no state. `reads` names each reading step and the steps that give it records.
    pub fn manifest(&self, reads: &[(String, Vec<String>)]) -> Result<Manifest> {
        let step_of = |read: usize| reads.get(read).map_or(String::new(), |(step, _)| step.clone());
        let mut manifest = Manifest {
            number: self.number,
            taken: self.taken,
            is_last: true,
            is_finished: self.is_finished,
            counts: counts(&self.counts)?,
            next_split: self.splits.len() as u32,
            ..Manifest::default()
        };
        for (index, (fields, own_counts)) in self.schemas.iter().zip(&self.reads).enumerate() {
            manifest.reads.push(stored::Read {
                is_corrected: false,
                step: step_of(index),
                watermark: self.watermarks.get(index).copied().unwrap_or(Time::END.0),
                newest: None,
                counts: counts(own_counts)?,
                seen: self.seen.iter().filter(|(read, _)| *read == index).map(|(_, name)| name.clone()).collect(),
                enumerated: Vec::new(),
                wanted: None,
                fields: fields.clone(),
                extractor: None,
                listed: None,
                path_fields: Vec::new(),
                columns: Vec::new(),
                sample: self.samples.get(&index).cloned().unwrap_or_default(),
            });
        }
        for (id, split) in (0..).zip(&self.splits) {
            let input_step = reads.get(split.read).and_then(|(_, inputs)| inputs.get(split.feed));
            manifest.splits.push(stored::Split {
                id,
                step: step_of(split.read),
                input_step: input_step.cloned().unwrap_or_default(),
                kind: split_kind(split)?,
                watermark: split.watermark,
                late_below: None,
                learned_lag: 0,
                yearless_time: Time(split.watermark).is_in_range().then_some(split.watermark),
                is_done: split.is_done,
            });
        }
        for (path, written) in &self.outputs {
            let (address, files) = (path.to_string_lossy().into(), vec![output_file(written)]);
            manifest.outputs.push(stored::Output { address, columns: Vec::new(), files, ..Default::default() });
        }
        Ok(manifest)
    }

    /// Says how a job differs from the one that was saved, if it does. `zone` is as `--tz` gave it.
    pub fn difference(&self, outline: &[Part], zone: &str) -> Option<String> {
        let now = outline.iter().flat_map(|part| &part.identity).map(|(aspect, value)| (*aspect, value.as_str()));
        let now = Vec::from_iter(now.chain([("zone", zone)]));
        let then = Vec::from_iter(self.identity.iter().map(|(aspect, value)| (aspect.as_str(), value.as_str())));
        let all = |identity: &[(&str, &str)], aspect: &str| {
            Vec::from_iter(identity.iter().filter(|(name, _)| *name == aspect).map(|&(_, value)| value)).join("; ")
        };
        for (aspect, _) in then.iter().chain(&now) {
            let (then, now) = (all(&then, aspect), all(&now, aspect));
            if then != now {
                return Some(format!("its {aspect} was `{then}`, and is now `{now}`"));
            }
        }
        (then != now).then(|| "its steps were in another order".into())
    }

    /// Gathers the files of a [`manifest`](Self::manifest) under the job's outputs.
    pub fn name_outputs(&self, outline: &[Part], manifest: &mut Manifest) {
        let parts = self.parts_of_vertices(outline);
        for (index, part) in outline.iter().enumerate() {
            let Role::Output { address, columns, formatter, .. } = &part.role else { continue };
            let part_of = |output: &stored::Output| match address.ends_with('/') {
                true => Path::new(&output.address).strip_prefix(address).ok()?.to_str()?.parse().ok(),
                false => (Path::new(&output.address) == Path::new(address)).then_some(0),
            };
            let mut files = BTreeMap::new();
            for mut output in manifest.outputs.extract_if(.., |output| part_of(output).is_some()) {
                files.extend(part_of(&output).zip(output.files.pop()));
            }
            for (vertex, _, piece) in &self.pieces {
                if let Piece::Complete(workers) = piece
                    && parts.get(*vertex) == Some(&index)
                {
                    workers.iter().for_each(|&worker| files.entry(worker).or_default().is_complete = true);
                }
            }
            let has_header = !["json-format", "line-format"].contains(&formatter.as_str());
            let files = files.into_iter().map(|(part, file)| stored::OutputFile { part, has_header, ..file }).collect();
            manifest.outputs.push(stored::Output {
                address: address.clone(),
                columns: columns.clone(),
                files,
                ..Default::default()
            });
        }
    }

    /// Writes the state as blobs.
    pub fn write_state(self, outline: &[Part], file: &mut BlobWriter) -> Result<Vec<stored::Operator>> {
        let parts = self.parts_of_vertices(outline);
        let mut operators = BTreeMap::<&String, Vec<stored::Blob>>::new();
        for (vertex, _, piece) in self.pieces {
            let part = parts.get(vertex).context("the checkpoint has state that does not fit this job")?;
            let mut writer = StateWriter::new(file);
            if let Some(operator) = write_piece(piece, &outline[*part].role, &mut writer)? {
                operators.entry(operator).or_default().extend(writer.finish().0);
            }
        }
        file.flush()?;
        let operator = |(id, blobs): (&String, _)| stored::Operator { id: id.clone(), blobs, ..Default::default() };
        Ok(operators.into_iter().map(operator).collect())
    }

    /// The index of each vertex's part. An output had up to two vertices that sort, and then one that always saved.
    fn parts_of_vertices(&self, outline: &[Part]) -> Vec<usize> {
        let writing = self.pieces.iter().filter(|(.., piece)| matches!(piece, Piece::Complete(_)));
        let mut writing = BTreeSet::from_iter(writing.map(|&(vertex, ..)| vertex));
        let mut parts = Vec::new();
        for (index, part) in outline.iter().enumerate() {
            let end = match part.role {
                Role::Read | Role::Process { .. } => parts.len() + 1,
                Role::Window { .. } | Role::Top(_) => parts.len() + 2,
                Role::Output { .. } => writing.pop_first().unwrap_or(parts.len()) + 1,
            };
            parts.resize(end, index);
        }
        parts
    }
}

fn counts(counts: &types::Counts) -> Result<Counts> {
    let types::Counts { records, events, late, bad, skipped, rows, .. } = *counts;
    Ok(Counts { records, events, late, bad, skipped, rows, lag_needed: counts.lag_needed.parse::<Duration>()?.0 })
}

fn output_file(written: &types::Written) -> stored::OutputFile {
    let tail = written.tail.as_ref().map(|tail| {
        let length = written.length - tail.start;
        let blob = stored::BlobRef { file: tail.name.clone(), offset: 0, length, hash: tail.checksum };
        stored::Tail { start: tail.start, header: Vec::new(), blobs: vec![blob] }
    });
    stored::OutputFile { length: written.length, tail, ..stored::OutputFile::default() }
}

fn split_kind(split: &types::Split) -> Result<stored::SplitKind> {
    Ok(match (&split.supply, &split.bookmark) {
        (Supply::File(Location::File(path) | Location::Pipe(path)), bookmark) => {
            let offset = if let Some(Bookmark::File(place)) = bookmark { Some(file_offset(place)) } else { None };
            stored::SplitKind::File { path: path.clone(), offset }
        }
        (Supply::File(Location::Stdin), _) => bail!("the checkpoint has standard input among its splits"),
        (Supply::Source { name, start, live, blocking }, bookmark) => {
            let (position, records) = match bookmark {
                Some(Bookmark::Source { position, records }) => (position.clone(), *records),
                _ => (start.clone(), 0),
            };
            stored::SplitKind::Plugin { name: name.clone(), is_live: *live, is_blocking: *blocking, position, records }
        }
        (Supply::Kafka { brokers, topic, number, start, end }, bookmark) => {
            let (offset, records) = match bookmark {
                Some(Bookmark::Kafka { offset, records }) => (Some(*offset), *records),
                _ => (*start, 0),
            };
            let (brokers, topic) = (brokers.clone(), topic.clone());
            stored::SplitKind::Kafka { brokers, topic, topic_id: None, partition: *number, offset, end: *end, records }
        }
    })
}

fn file_offset(place: &types::Place) -> stored::FileOffset {
    stored::FileOffset {
        offset: place.offset,
        checksum: place.checksum,
        header_end: 0,
        marks: Vec::new(),
        lines: place.lines,
        records: place.records,
        between: match place.between {
            types::Between::Records => stored::Between::Records,
            types::Between::Elements => stored::Between::Elements,
            types::Between::HalvesOfLineBreak => stored::Between::HalvesOfLineBreak,
        },
        stored_length: place.stored_length,
        first_at: 0,
        first: place.first.clone(),
        last_at: place.last.0,
        last: place.last.1.clone(),
        is_passed_over: false,
    }
}

/// Returns the operator that the piece is for, unless it is no operator's state.
fn write_piece<'a>(piece: Piece, role: &'a Role, writer: &mut StateWriter) -> Result<Option<&'a String>> {
    let progress = |emitted, newest, calls: &[String]| {
        let aggregates = calls.iter().map(|call| AggregateProgress { call: call.clone(), partial_until: None });
        state::WindowProgress { emitted, newest, aggregates: aggregates.collect() }
    };
    Ok(Some(match (piece, role) {
        (Piece::Complete(_), Role::Output { .. }) => return Ok(None),
        (Piece::Emitted(time), Role::Window { combine, calls, .. }) => {
            // The newest event matters only to a changed job, and this one is the same.
            writer.write_shared(&progress(time, None, calls))?;
            combine
        }
        (Piece::Partials(partials), Role::Window { combine, shape, .. }) => {
            write_partials(partials, shape, writer)?;
            combine
        }
        (Piece::Numeric(kinds), Role::Window { accumulate, calls, .. }) => {
            let known = calls.iter().zip(kinds).filter_map(|(call, is_numeric)| Some((call.clone(), is_numeric?)));
            writer.write_shared(&state::ComparedKinds(known.collect()))?;
            accumulate
        }
        (Piece::Keyed { partition, data }, Role::Process { operator }) => {
            writer.write_keyed(&state::PluginState(vec![(partition, data)]), [partition].into_iter())?;
            operator
        }
        (Piece::Rows { times, columns }, Role::Top(sorter) | Role::Output { sorter: Some(sorter), .. }) => {
            let rows = state::Rows { fields: sorter.fields.clone(), rows: rows(times, columns)? };
            writer.write_keyed(&rows, [0].into_iter())?;
            &sorter.operator
        }
        _ => bail!("the checkpoint has state that does not fit this job"),
    }))
}

fn write_partials(partials: types::Partials, shape: &Shape, writer: &mut StateWriter) -> Result<()> {
    let keys = KeyList::from(partials.keys);
    let spans = match shape {
        Shape::Frames(grid) => {
            let times = grid.times_of(partials.frame);
            vec![Span { start: times.start.0, end: times.end.0, keys: keys.len() as u32 }]
        }
        Shape::Sessions { .. } => {
            partials.spans.into_iter().map(|span| Span { start: span.start, end: span.end, keys: 1 }).collect()
        }
    };
    let states = partials.states.iter().map(|(function, bytes)| states(function, bytes)).collect::<Result<_>>()?;
    let partitions = Vec::from_iter(keys.partitions());
    writer.write_keyed(&state::WindowPartials { spans, keys: keys.into(), states }, partitions.into_iter())
}

fn states(function: &str, list: &[u8]) -> Result<ByteBuf> {
    match function {
        "first" | "last" => convert(list, |types::Edge { place, value }| aggregates::Edge {
            order: place.map(|(time, origin)| aggregates::EventOrder { time, nanos: 0, origin }),
            value,
        }),
        // Its extremes were not kept.
        "p" => convert(list, |types::Percentile(buckets)| aggregates::Percentile {
            buckets,
            lowest: f64::NEG_INFINITY,
            highest: f64::INFINITY,
        }),
        // The others are stored as they were, without the list's length.
        _ => Ok(list.get(8..).unwrap_or_default().to_vec().into()),
    }
}

fn convert<Old: DeserializeOwned, New: Serialize>(list: &[u8], upgrade: impl Fn(Old) -> New) -> Result<ByteBuf> {
    let mut bytes = Vec::new();
    for state in bincode::deserialize::<Vec<Old>>(list)? {
        bincode::serialize_into(&mut bytes, &upgrade(state))?;
    }
    Ok(bytes.into())
}

/// Any worker may sort a row, so all go to the first partition.
fn rows(times: Vec<i64>, columns: Vec<types::Column>) -> Result<Vec<state::Row>> {
    let column = |types::Column { kinds, words, data, ends }| {
        Column::try_from(ColumnParts { kinds, words, data, ends, nanos: Vec::new() }).map_err(anyhow::Error::msg)
    };
    let columns: Vec<Column> = columns.into_iter().map(column).collect::<Result<_>>()?;
    let values = |row: usize| columns.iter().map(|column| column.get(row).into()).collect();
    Ok(times
        .into_iter()
        .enumerate()
        .map(|(row, time)| state::Row { partition: 0, time, values: values(row) })
        .collect())
}
