//! Runs a plugin natively, for unit tests under plain `cargo test`. Rows come back as text, as
//! [`Value`] displays it. Each role's trait has an example.

use crate::aggregate::{Groups, encode};
use crate::formatter::Writer;
use crate::{
    Aggregate, Answers, Column, Extractor, Field, Formatter, Function, Input, Next, Packed, Problem, Processor,
    Request, Result, Rows, Sink, Source, Table, Time, Value, Zone,
};

/// Reads at most `limit` records, stopping early if the source ends or asks to wait.
pub fn read<S: Source>(source: &mut S, limit: usize) -> Result<Vec<Vec<u8>>> {
    let mut records = Vec::new();
    while records.len() < limit {
        let (batch, next) = crate::source::poll(source, 1, usize::MAX)?;
        records.extend(batch.iter().map(<[u8]>::to_vec));
        if next != Next::More {
            break;
        }
    }
    Ok(records)
}

/// Extracts every field from records without a head. The first bad record is an error.
pub fn extract<E: Extractor>(
    options: E::Options,
    records: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<Vec<Vec<String>>> {
    let mut request = Request { complete: true, ..Request::default() };
    request.wanted.all = true;
    extract_with::<E>(options, &request, records)
}

/// Like [`extract`], for an extractor that looks at its request.
pub fn extract_with<E: Extractor>(
    options: E::Options,
    request: &Request,
    records: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<Vec<Vec<String>>> {
    let (mut extractor, layout) = E::open(options, request)?.0.ok_or("the extractor needs a longer head")?;
    let events = crate::extractor::extract(&mut extractor, layout.schema.len(), &Packed::from_iter(records));
    as_text(&events.columns, events.rows as usize, &events.problems)
}

/// Builds a table from each row's time and values.
pub fn table<'a, const FIELDS: usize>(rows: impl IntoIterator<Item = (Time, [Value<'a>; FIELDS])>) -> Table {
    let mut table = Table::new(FIELDS);
    rows.into_iter().for_each(|(time, values)| table.push(time, values));
    table
}

/// Processes a table and then the end of input, and returns the fields that the processor writes.
/// The table has the fields that the plan reads, then `others`. The first bad row is an error.
pub fn process<P: Processor>(options: P::Options, others: &[Field], table: &Table) -> Result<Vec<Vec<String>>> {
    let plan = P::plan(&options)?;
    let mut processor = P::open(options, &[&plan.reads.fields, others].concat())?;
    let mut rows = Rows::new(&plan);
    let mut order = Vec::from_iter(0..table.len() as u32);
    if P::IN_TIME_ORDER {
        order.sort_by_key(|&row| table.times[row as usize]);
    }
    let input = Input { groups: vec![0; table.len()], ..Input::new(table.take(&order), Zone::UTC) };
    processor.process_table(&input, &mut rows)?;
    processor.advance(Time::END, &mut rows)?;
    as_text(&rows.table.columns, rows.len(), &rows.problems)
}

/// Formats a table as a whole output, in UTC.
pub fn format<F: Formatter>(options: F::Options, fields: &[Field], table: &Table) -> Result<String> {
    let mut writer = Writer { formatter: F::open(options, fields)?, has_header: false };
    let mut bytes = writer.write(table, Zone::UTC)?.data;
    bytes.extend(writer.finish()?);
    Ok(String::from_utf8(bytes)?)
}

/// Calls a function with each row of a table. The first bad call is an error.
pub fn call<F: Function>(options: F::Options, arguments: &Table) -> Result<Vec<String>> {
    let Answers { values, problems } = Answers::of(&mut F::open(options)?, &Input::new(arguments.clone(), Zone::UTC))?;
    Ok(as_text(&[values], arguments.len(), &problems)?.concat())
}

/// Aggregates a table as one group, in two halves whose states are saved and merged.
pub fn aggregate<A: Aggregate>(options: A::Options, rows: &Table) -> Result<String> {
    let (aggregate, mut halves) = (A::open(options)?, [(); 2].map(|()| A::State::default()));
    aggregate.add_batch(&mut halves, &Vec::from_iter((0..rows.len() as u32).map(|row| row % 2)), rows)?;
    let results = Groups { count: 1, states: &encode(&halves)?, owners: &[0, 0] }.results(&aggregate)?;
    Ok(results.get(0).to_string())
}

/// Delivers a table in one transaction, which is committed twice, as it may be after a crash. Returns the sink.
pub fn deliver<S: Sink>(options: S::Options, fields: &[Field], table: &Table) -> Result<S> {
    let mut sink = S::open(options, fields)?;
    sink.abort()?;
    sink.write_table(&Input::new(table.clone(), Zone::UTC))?;
    let saved = bincode::serialize(&sink.prepare()?)?;
    (0..2).try_for_each(|_| sink.commit(bincode::deserialize(&saved)?))?;
    Ok(sink)
}

fn as_text(columns: &[Column], rows: usize, problems: &[Problem]) -> Result<Vec<Vec<String>>> {
    match problems.first() {
        Some(problem) => Err(problem.message.as_str().into()),
        None => Ok((0..rows).map(|row| columns.iter().map(|column| column.get(row).to_string()).collect()).collect()),
    }
}
