//! Turns a chunk of records into a batch of events with times. Any worker may do it, in any order.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::input::Chunk;
use crate::job::Read;
use crate::plugin::{Extracted, Extractor};
use crate::table::{Batch, Column, FieldType, Kind, Origin, Origins, Table, Time, Value, all_within, time_range};
use crate::time::{Duration, TimeParser, TimeZone};

/// A chunk that is ready for the late test.
pub struct Prepared {
    pub split: usize,
    pub chunk: Chunk,
    pub batch: Batch,
    pub newest: Time,
    /// The cause for each bad record.
    pub problems: BTreeMap<u32, String>,
    pub skipped: u32,
    /// The wanted fields that a record has mentioned for the first time.
    pub seen: Vec<String>,
    pub warnings: Vec<(String, String)>,
}

pub struct Extraction {
    pub extractor: Extractor,
    zone: TimeZone,
    keeps_rejects: bool,
    /// The parser, and the formats that the extractor suggested for it.
    times: Option<(Vec<String>, TimeParser)>,
    unseen: Vec<String>,
}

impl Extraction {
    pub fn new(read: &Read, zone: &TimeZone, keeps_rejects: bool) -> Self {
        let unseen = read.wanted.fields.iter().map(|field| field.name.clone()).collect();
        Self {
            extractor: Extractor::new(&read.extractor, &read.wanted),
            zone: zone.clone(),
            keeps_rejects,
            times: None,
            unseen,
        }
    }

    fn parser(&mut self, read: &Read, suggested: &[String]) -> Result<&mut TimeParser> {
        self.times.take_if(|(known, _)| known != suggested);
        match &mut self.times {
            Some((_, parser)) => Ok(parser),
            vacant => {
                let formats = match &read.time_formats[..] {
                    [] => suggested.iter().map(|format| format.parse()).collect::<Result<_>>()?,
                    given => given.into(),
                };
                Ok(&mut vacant.insert((suggested.into(), TimeParser::new(formats, self.zone.clone()))).1)
            }
        }
    }

    /// With `max_ahead`, an event further than that past the clock makes its record bad.
    pub fn prepare(
        &mut self,
        read: &Read,
        split: usize,
        mut chunk: Chunk,
        max_ahead: Option<Duration>,
    ) -> Result<Prepared> {
        let Extracted { rows, mut columns, origins, problems, skipped, seen } =
            self.extractor.extract(&chunk.head, &mut chunk.records, self.keeps_rejects)?;
        let fields = &chunk.head.layout.schema;
        let mentioned = |name: &mut String| fields.iter().zip(&seen).any(|(field, &seen)| seen && field.name == *name);
        let seen = self.unseen.extract_if(.., mentioned).collect();
        let find = |name: &str| {
            let exact = fields.iter().position(|field| field.name == name);
            exact.or_else(|| fields.iter().position(|field| field.name.eq_ignore_ascii_case(name)))
        };
        let time = read.time.as_ref().filter(|_| !read.is_stamped);
        if let Some(name) =
            read.wanted.fields.iter().map(|field| &field.name).chain(time).find(|name| find(name).is_none())
        {
            bail!("{}: there is no field `{name}`", chunk.head.split);
        }

        let mut problems: BTreeMap<u32, String> =
            problems.into_iter().map(|problem| (problem.index, problem.message)).collect();
        let known_problems = problems.len();
        let record_of = |row: usize| origins.as_ref().map_or(row as u32, |origins| origins[row]);
        let mut fail = |row: usize, name: &str, cause: String| {
            problems.entry(record_of(row)).or_insert_with(|| format!("field `{name}`: {cause}"));
        };
        let parser = self.parser(read, &chunk.head.layout.time_formats)?;
        let stamps =
            read.is_stamped.then(|| (0..rows).map(|row| chunk.stamps[record_of(row) as usize].into()).collect());
        let mut times = match read
            .time
            .as_deref()
            .and_then(|name| Some((name, stamps.as_ref().or(find(name).map(|index| &columns[index]))?)))
        {
            Some((name, column)) => read_times(column, parser, &mut |row, cause| fail(row, name, cause)),
            None => vec![Time(0); rows],
        };
        let (_, mut newest) = time_range(&times);
        if let Some((ahead, limit)) =
            max_ahead.map(|ahead| (ahead, Time::now().plus(ahead.0))).filter(|&(_, limit)| newest > limit)
        {
            for (row, time) in times.iter_mut().enumerate().filter(|(_, time)| **time > limit) {
                let cause = format!(
                    "{} is over {ahead} past the clock; if that is right, raise --max-ahead",
                    Value::Time(*time)
                );
                fail(row, read.time.as_deref().unwrap_or_default(), cause);
            }
        }

        let mut table = Table { times, columns: Vec::new() };
        for field in &read.schema {
            let is_time = Some(&field.name) == read.time.as_ref();
            table.columns.push(match find(&field.name) {
                Some(index) if is_time && stamps.is_none() && columns[index].words(Kind::Time).is_some() => {
                    std::mem::take(&mut columns[index])
                }
                _ if is_time => Column::of_times(table.times.iter().copied()),
                Some(index) if field.ty == FieldType::Time => (columns[index].iter().enumerate())
                    .map(|(row, value)| match value {
                        Value::Null => value,
                        _ => parser.read(value).map_err(|cause| fail(row, &field.name, cause)).ok().into(),
                    })
                    .collect(),
                Some(index) if columns[index].len() == rows => std::mem::take(&mut columns[index]),
                _ => std::iter::repeat_n(Value::Null, rows).collect(),
            });
        }

        let mut warnings = Vec::from_iter(parser.repeated.take().map(|text| {
            (
                "repeated time".into(),
                format!("local times such as `{text}` occur twice as the clocks go back; the earlier is taken"),
            )
        }));
        let is_left_out = |name: &str| !read.schema.iter().any(|field| field.name.eq_ignore_ascii_case(name));
        for field in fields.iter().filter(|field| read.wanted.all && chunk.first == 0 && is_left_out(&field.name)) {
            let warning = format!(
                "field `{}` of {} is left out, since the first input does not have it",
                field.name, chunk.head.split
            );
            warnings.push((field.name.clone(), warning));
        }

        let bad_rows = Vec::from_iter(
            (0..rows).filter(|_| problems.len() > known_problems).filter(|&row| problems.contains_key(&record_of(row))),
        );
        let first = Origins::From(Origin::new(split, chunk.first));
        let batch = Batch {
            table,
            origins: origins.as_ref().map_or(first.clone(), |records| first.take(records)),
            early: false,
        };
        let batch = batch.without(bad_rows.iter().map(|&row| row as u32));
        if !bad_rows.is_empty() {
            (_, newest) = time_range(&batch.table.times);
        }
        Ok(Prepared { split, chunk, batch, newest, problems, skipped, seen, warnings })
    }
}

fn read_times(column: &Column, parser: &mut TimeParser, fail: &mut impl FnMut(usize, String)) -> Vec<Time> {
    if let Some(words) = column.words(Kind::Time) {
        let times: Vec<Time> = words.iter().copied().map(Time).collect();
        if all_within(&times, &(Time::EARLIEST..Time::LATEST.plus(1))) {
            return times;
        }
    }
    let texts = column.texts();
    let read = |row| {
        let recent = texts.and_then(|texts| parser.in_recent_minute(texts.get(row)));
        recent.unwrap_or_else(|| parser.read(column.get(row)).map_err(|cause| fail(row, cause)).unwrap_or_default())
    };
    (0..column.len()).map(read).collect()
}
