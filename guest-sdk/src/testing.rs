//! Runs a plugin natively, for unit tests under plain `cargo test`. Rows come back as text, as
//! [`Value`] displays it. Each role's trait has an example.

use crate::formatter::Writer;
use crate::{
    Column, Extractor, Field, Formatter, Input, Next, Packed, Problem, Processor, Request, Result, Rows, Source, Table,
    Time, Value, Zone,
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
    let input = Input { table: table.clone(), zone: Zone::UTC, partitions: vec![0; table.len()] };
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

fn as_text(columns: &[Column], rows: usize, problems: &[Problem]) -> Result<Vec<Vec<String>>> {
    match problems.first() {
        Some(problem) => Err(problem.message.as_str().into()),
        None => Ok((0..rows).map(|row| columns.iter().map(|column| column.get(row).to_string()).collect()).collect()),
    }
}
