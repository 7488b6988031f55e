mod cells;
mod doubts;
mod header;
mod number;

use millrace_sdk::{
    Events, Extractor, Field, FieldType, Framing, Opened, OptionSpec, OptionType, Record, Request, Result, Value,
};
use plugin_shared::{digits, not_a_number, unmarked};
use serde::Deserialize;

use cells::Cells;
use doubts::Doubts;
use header::{Header, same_name};
use number::{Mark, Numbers};

#[derive(Deserialize)]
struct Options {
    delimiter: Option<String>,
    columns: Option<String>,
    null: Option<String>,
    decimal: Option<Mark>,
    quotes: bool,
}

struct Reads {
    field: Field,
    cell: usize,
    /// The cell with the time of day, if `cell` has only the date.
    clock: Option<usize>,
    /// The job asked for it by name, and so may compute with it.
    is_named: bool,
    numbers: Numbers,
}

struct Csv {
    cells: Cells,
    names: Vec<String>,
    /// One for each field of the schema.
    fields: Vec<Reads>,
    null: Option<String>,
    doubts: Doubts,
}

impl Csv {
    /// Spreadsheets save empty rows as bare delimiters, and joined files repeat their header.
    /// In a single column, both could as well be data.
    #[inline(never)]
    fn is_no_record(&self, line: &str) -> bool {
        let cells = || (0..self.cells.len()).map(|index| self.cells.get(line, index));
        let is_header =
            || self.cells.len() == self.names.len() && cells().zip(&self.names).all(|(a, b)| same_name(a, b));
        self.names.len() > 1 && (cells().all(str::is_empty) || is_header())
    }
}

impl Reads {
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
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::new("delimiter", OptionType::Text, "The character between cells, or `tab`; found if not given"),
        OptionSpec::new("columns", OptionType::Text, "The columns' names, with commas between, if there is no header"),
        OptionSpec::new("null", OptionType::Text, "The text of a missing value, such as NA"),
        OptionSpec::new("decimal", OptionType::Text, "The decimal mark, `point` or `comma`; found if not given"),
        OptionSpec::new("quotes", OptionType::Boolean, "Whether double quotes enclose cells").default("true"),
    ];

    fn open(options: Options, request: &Request) -> Result<Opened<Self>> {
        let delimiters = match options.delimiter.as_deref().map(str::as_bytes) {
            None => b",;\t|".as_slice(),
            Some(b"tab" | b"\\t") => b"\t",
            Some(one @ [byte]) if !b"\"\r\n".contains(byte) => one,
            Some(_) => return Err("option `delimiter` must be one ASCII character, or `tab`".into()),
        };
        let Some(header) = Header::find(request, delimiters, options.quotes, options.columns.as_deref())? else {
            return Ok(Opened::needs_more());
        };
        let fields = header.fields(&request.wanted)?;
        let numbers = |cell: usize| {
            let sample = header.sample.iter().filter_map(|row| row.get(cell));
            Numbers::new(options.decimal, header.delimiter, sample.map(String::as_str))
        };
        let schema: Vec<Field> = fields.iter().map(|(field, _)| field.clone()).collect();
        let is_named = |field: &Field| request.wanted.fields.iter().any(|wanted| wanted.name == field.name);
        let reads = |(field, cell)| Reads {
            is_named: is_named(&field),
            numbers: numbers(cell),
            clock: header.joined(&field).map(|[_, clock]| clock),
            field,
            cell,
        };
        let fields = fields.into_iter().map(reads).collect();
        let cells = Cells::new(header.delimiter, options.quotes);
        let csv = Self { cells, names: header.names, fields, null: options.null, doubts: Doubts::new(&request.split) };
        let quoted = Framing::QuotedLines { delimiter: header.delimiter, quote: b'"' };
        let framing = if options.quotes { quoted } else { Framing::Lines };
        Ok(Opened::new(csv, schema).framing(framing).start_at(header.end))
    }

    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        let line = unmarked(record.text()?);
        if self.names.is_empty() {
            return Err("these records have no header; name their columns with --set csv.columns=A,B,…".into());
        }
        self.cells.split(line)?;
        let first = self.cells.get(line, 0);
        if (first.is_empty() || first.eq_ignore_ascii_case(&self.names[0])) && self.is_no_record(line) {
            events.skip();
            return Ok(());
        }
        let (found, expected) = (self.cells.len(), self.names.len());
        if found != expected {
            return Err(format!("the row has {found} cells, but the header has {expected}").into());
        }
        self.doubts.check_label(first);
        if self.cells.has_quotes() {
            self.doubts.check_lines(line, self.cells.delimiter, expected);
        }
        let mut event = events.begin();
        for reads in &self.fields {
            let cell = self.cells.get(line, reads.cell);
            match reads.field.ty {
                _ if cell.is_empty() || self.null.as_deref() == Some(cell) => event.add(Value::Null),
                FieldType::Number if let Some(whole) = digits(cell) => event.add(whole),
                FieldType::Number | FieldType::Any => event.add(reads.number(cell)?),
                FieldType::Text if reads.numbers.may_group_with_points() => {
                    self.doubts.check_point(&reads.field.name, cell);
                    event.add(cell)
                }
                FieldType::Time if let Some(clock) = reads.clock => {
                    event.add(&[cell, self.cells.get(line, clock)].join(" "))
                }
                _ => event.add(cell),
            }
        }
        Ok(())
    }
}

millrace_sdk::export_extractor!(Csv, name = "csv");
