mod asides;
mod cells;
mod comments;
mod doubts;
mod grid;
mod header;
mod names;
mod nulls;
mod number;
mod options;

use asides::Asides;
use cells::Cells;
use doubts::Doubts;
use grid::Grid;
use header::{Header, PlacedField};
use millrace_sdk::{
    Batch, Column, Events, Extractor, Field, FieldType, Framing, Opened, OptionSpec, Record, Request, Result, Value,
};
use names::same_name;
use nulls::Nulls;
use number::Numbers;
use options::{Dialect, Options};
use plugin_shared::plain::{self, Hopes, all_cells};
use plugin_shared::{digits, not_a_number, unmarked};

struct Reads {
    field: Field,
    cell: usize,
    /// All the cells of a time that has several.
    parts: Option<Vec<usize>>,
    nulls: Option<Nulls>,
    /// The job asked for just some fields, and so may compute with it.
    is_named: bool,

    numbers: Numbers,
}

struct Csv {
    cells: Cells,
    names: Vec<String>,
    /// One for each field of the schema.
    fields: Vec<Reads>,
    allows_trailing: bool,
    asides: Option<Asides>,
    doubts: Doubts,
    hopes: Hopes,
}

impl Csv {
    /// Spreadsheets save empty rows as bare delimiters, and joined files repeat their header.
    /// In a single column, both could as well be data.
    #[inline(never)]
    fn is_no_record(&self, line: &str) -> bool {
        let cells = || (0..self.cells.len()).map(|index| self.cells.get(line, index));
        let is_header = || {
            let names = self.names.iter().map(String::as_str).chain(std::iter::repeat(""));
            self.cells.len() >= self.names.len() && cells().zip(names).all(|(a, b)| same_name(a, b))
        };
        self.names.len() > 1 && (cells().all(str::is_empty) || is_header())
    }

    /// Takes a row that is not as wide as the header.
    #[inline(never)]
    fn check_width(&self, line: &str) -> Result<()> {
        let (found, expected) = (self.cells.len(), self.names.len());
        let has_trailing = found == expected + 1 && self.cells.get(line, expected).is_empty();
        let advice = match self.cells.dialect.advice_on_escapes(line.as_bytes()) {
            _ if has_trailing && self.allows_trailing => return Ok(()),
            Some(advice) => advice,
            None if line.starts_with('#') => "if it is a comment, add --set 'csv.comment=#'",
            None if has_trailing => "if rows may end in a delimiter, add --set csv.trailing=true",
            None => return Err(format!("the row has {found} cells, but the header has {expected}").into()),
        };
        Err(format!("the row has {found} cells, but the header has {expected}; {advice}").into())
    }

    /// The events of a batch in which every row is plainly a record, and good.
    fn plain_columns(&mut self, batch: Batch) -> Option<Vec<Column>> {
        let (dialect, width) = (self.cells.dialect, self.names.len());
        let is_ordinary = width > 1 && self.asides.is_none() && dialect.escape.is_none();
        if !is_ordinary
            || self.fields.iter().any(Reads::needs_care)
            || batch.text().is_none()
            || !self.hopes.try_again()
        {
            return None;
        }
        let grid = Grid::new(batch.records(), dialect, width)?;
        // Empty rows, repeated headers, totals and joined files all show in the first cell.
        let (header, text) = (self.names[0].as_bytes(), grid.text());
        let is_ordinary = |cell: &[u8]| {
            is_bare(cell) && (cell[0].is_ascii_digit() && cell.len() != header.len() || !is_label(cell, header))
        };
        let first = grid.spans(0)?;
        if !all_cells(text, &first, is_ordinary) {
            return None;
        }
        let column = |reads: &Reads| {
            if reads.cell == 0 { reads.column(text, &first) } else { reads.column(text, &grid.spans(reads.cell)?) }
        };
        let columns = self.fields.iter().map(column).collect();
        Option::inspect(columns, |_| self.hopes.fulfil())
    }

    #[inline(never)]
    fn joined(&self, line: &str, parts: &[usize]) -> String {
        Vec::from_iter(parts.iter().map(|&cell| self.cells.get(line, cell))).join(" ")
    }
}

/// Has the host cut rows as `Cells` reads them.
fn with_framing(mut opened: Opened<Csv>, dialect: Dialect, comment: Option<&str>) -> Opened<Csv> {
    let Dialect { delimiter, quotes, escape } = dialect;
    if !quotes && escape.is_none() {
        return opened.framing(Framing::Lines);
    }
    if let Some(escape) = escape {
        opened = opened.escape(escape);
    }
    if let Some(mark) = comment {
        opened = opened.comment(mark);
    }
    // No UTF-8 text has the byte 0xFF.
    opened.framing(Framing::QuotedLines { delimiter, quote: if quotes { b'"' } else { 0xFF } })
}

/// Whether a cell has something in it, and no spaces around that.
#[inline(always)]
fn is_bare(cell: &[u8]) -> bool {
    matches!(cell, [b'!'..=u8::MAX] | [b'!'..=u8::MAX, .., b'!'..=u8::MAX])
}

#[inline(never)]
fn is_label(cell: &[u8], header: &[u8]) -> bool {
    cell[0] == 0xEF || cell.eq_ignore_ascii_case(header) || doubts::is_total(cell)
}

impl Reads {
    fn needs_care(&self) -> bool {
        self.parts.is_some()
            || self.nulls.is_some()
            || self.field.ty == FieldType::Text && self.numbers.may_group_with_points()
    }

    /// Answers `None` if some cell is bad.
    #[inline(never)]
    fn column(&self, text: &[u8], spans: &[[u32; 2]]) -> Option<Column> {
        let is_untyped = self.field.ty == FieldType::Any;
        let texts = || {
            let is_text = |cell: &[u8]| is_bare(cell) && (!is_untyped || plain::is_surely_text(cell));
            let are_texts = all_cells(text, spans, |cell| cell.is_empty() || is_text(cell));
            are_texts.then(|| plain::texts_and_nulls(text, spans, |[start, end]| start == end)).flatten()
        };
        let has_numbers = matches!(self.field.ty, FieldType::Number | FieldType::Any);
        let plain = match self.field.ty {
            FieldType::Number => plain::wholes(text, spans),
            FieldType::Any if plain::is_surely_text(plain::cell(text, *spans.first()?)) => texts(),
            FieldType::Any => plain::wholes_as_written(text, spans),
            _ => texts(),
        };
        if plain.is_some() {
            return plain;
        }
        if !has_numbers || self.numbers.may_group_with_points() {
            return spans.iter().map(|&span| self.value(plain::cell(text, span))).collect();
        }
        plain::numbers(text, spans, |cell, column| self.value(cell).map(|value| column.push(value)))
    }

    /// Answers `None` if the cell is bad.
    #[inline(never)]
    fn value<'a>(&self, cell: &'a [u8]) -> Option<Value<'a>> {
        if let (FieldType::Any, b"true" | b"false") = (&self.field.ty, cell) {
            return Some(Value::Boolean(cell[0] == b't'));
        }
        Some(match str::from_utf8(cell).ok()?.trim_ascii() {
            "" => Value::Null,
            cell if matches!(self.field.ty, FieldType::Number | FieldType::Any) => self.number(cell).ok()?,
            cell => Value::Text(cell),
        })
    }

    #[inline(never)]
    fn number<'a>(&self, cell: &'a str) -> Result<Value<'a>> {
        let value = match self.field.ty {
            FieldType::Number => self.numbers.read(cell),

            _ => self.numbers.infer(cell).or((!self.is_named).then_some(Value::Text(cell))),
        };
        value.ok_or_else(|| format!("{}{}", not_a_number(&self.field.name, cell), number::advice(cell)).into())
    }
}

impl Extractor for Csv {
    type Options = Options;
    const RECORD_TYPE: &str = "csv";
    const OPTIONS: &[OptionSpec] = options::SPECS;

    fn open(options: Options, request: &Request) -> Result<Opened<Self>> {
        let Some(header) = Header::find(request, &options)? else {
            return Ok(Opened::needs_more());
        };
        let fields = header.fields(&request.wanted)?;
        let schema: Vec<Field> = fields.iter().map(|placed| placed.field.clone()).collect();
        let asides = Asides::new(&request.split, &options, &header, &fields);
        let reads = |PlacedField { field, cell, parts }| {
            let sample = header.sample.iter().filter_map(|row| row.get(cell));
            let sample = sample.map(String::as_str);
            let numbers = Numbers::new(options.decimal, header.dialect.delimiter, sample);
            Reads {
                is_named: !request.wanted.all,
                nulls: Nulls::new(&options.null, numbers),
                parts,
                numbers,
                field,
                cell,
            }
        };
        let csv = Self {
            fields: fields.into_iter().map(reads).collect(),
            cells: Cells::new(header.dialect),
            names: header.names,
            allows_trailing: header.allows_trailing,
            asides,
            doubts: Doubts::new(&request.split, &options),
            hopes: Hopes::default(),
        };
        Ok(with_framing(Opened::new(csv, schema).start_at(header.end), header.dialect, options.comment()?))
    }

    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        let line = unmarked(record.text()?);
        if self.names.is_empty() {
            return Err("these records have no header; name their columns with --set csv.columns=A,B,…".into());
        }
        match &self.asides {
            None => self.cells.split(line)?,
            Some(asides) if asides.split_unless_aside(line, &mut self.cells)? => {}
            Some(_) => {
                events.skip();
                return Ok(());
            }
        }
        let first = self.cells.get(line, 0);
        if (first.is_empty() || first.eq_ignore_ascii_case(&self.names[0])) && self.is_no_record(line) {
            events.skip();
            return Ok(());
        }
        if self.cells.len() != self.names.len() {
            self.check_width(line)?;
        }
        if self.doubts.is_skipped(first)? {
            events.skip();
            return Ok(());
        }
        if self.cells.has_quotes() {
            self.doubts.check_lines(line, self.cells.dialect.delimiter, self.cells.len())?;
        }
        let mut event = events.begin();
        for reads in &self.fields {
            let cell = self.cells.get(line, reads.cell);
            match reads.field.ty {
                _ if cell.is_empty() || reads.nulls.as_ref().is_some_and(|nulls| nulls.contain(cell)) => {
                    event.add(Value::Null)
                }
                FieldType::Number if let Some(whole) = digits(cell) => event.add(whole),
                FieldType::Number | FieldType::Any => event.add(reads.number(cell)?),
                FieldType::Text if reads.numbers.may_group_with_points() => {
                    self.doubts.check_point(&reads.field.name, cell);
                    event.add(cell)
                }
                FieldType::Time if let Some(parts) = &reads.parts => event.add(&self.joined(line, parts)),
                _ => event.add(cell),
            }
        }
        Ok(())
    }

    fn extract_batch(&mut self, batch: Batch, events: &mut Events) {
        match self.plain_columns(batch) {
            Some(columns) => events.set_columns(columns),
            None => batch.extract_each(self, events),
        }
    }
}

millrace_sdk::export_extractor!(Csv, name = "csv");
