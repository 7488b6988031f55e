use millrace_sdk::{
    Column, Field, Formatter, Kind, OptionSpec, OptionType, Output, Packed, Result, Row, Table, Time, Value,
};
use plugin_shared::scan::{Block, WIDTH, equal, first_marked};
use serde::Deserialize;

#[derive(Deserialize)]
struct Options {
    raw: bool,
    header: bool,
}

struct Csv {
    names: Vec<String>,
    raw: bool,
    has_header: bool,
}

/// A column, with what is known of all its values.
enum Cells<'a> {
    Wholes(&'a [i64]),
    Times(&'a [i64]),
    /// None has anything to quote inside it.
    Texts(&'a Packed, &'a Column),
    Any(&'a Column),
}

impl<'a> Cells<'a> {
    fn of(column: &'a Column) -> Self {
        let texts = column.texts().filter(|texts| !has_separator(texts.data()));
        (column.words(Kind::Whole).map(Self::Wholes))
            .or(column.words(Kind::Time).map(Self::Times))
            .or(texts.map(|texts| Self::Texts(texts, column)))
            .unwrap_or(Self::Any(column))
    }
}

/// Some spreadsheets cut cells at semicolons and tabs, which would lay bare a formula behind one.
fn has_separator(text: &[u8]) -> bool {
    let separators = |block| b",\"\n\r;\t".iter().fold(Block::splat(0), |marks, &sign| marks | equal(block, sign));
    // Long steps, since in WebAssembly each turn of a loop checks the time limit.
    let (stretches, rest) = text.as_chunks::<{ 4 * WIDTH }>();
    let in_stretch = |stretch: &[u8; 4 * WIDTH]| {
        let marks = |index: usize| separators(Block::from_array(stretch.as_chunks().0[index]));
        (marks(0) | marks(1) | marks(2) | marks(3)).to_bitmask() != 0
    };
    stretches.iter().any(in_stretch) || first_marked(text, text.len() - rest.len(), separators) < text.len()
}

impl Csv {
    fn write_line<'a>(&self, values: impl Iterator<Item = Value<'a>>, output: &mut Output) {
        for (index, value) in values.enumerate() {
            if index > 0 {
                output.push(",");
            }
            self.write_value(value, output);
        }
        output.push("\n");
    }

    #[inline(never)]
    fn write_value(&self, value: Value, output: &mut Output) {
        match value {
            // Readers pass over a blank line.
            Value::Null | Value::Text("") if self.names.len() == 1 => output.push("\"\""),
            Value::Text(text) | Value::Json(text) => self.write_text(text, output),
            other => output.value(other),
        }
    }

    fn write_text(&self, text: &str, output: &mut Output) {
        let guard = if !self.raw && is_formula(text) { "'" } else { "" };
        if has_separator(text.as_bytes()) || text.trim_ascii().len() < text.len() {
            write!(output, "\"{guard}{}\"", text.replace('"', "\"\""));
        } else {
            output.push(guard);
            output.push(text);
        }
    }
}

/// Whether text surely starts no formula, and has no spaces around it.
#[inline]
fn has_plain_ends(text: &[u8]) -> bool {
    matches!(text, [b'/'..=b'9' | b'A'..=b'z', .., b'!'..=u8::MAX])
}

fn is_formula(text: &str) -> bool {
    (text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']))
        && Value::parse_number(text).is_none()
}

impl Formatter for Csv {
    type Options = Options;
    const IS_STATELESS: bool = true;
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::new("raw", OptionType::Boolean, "Put no ' before text that a spreadsheet would run")
            .default("false"),
        OptionSpec::new("header", OptionType::Boolean, "Start with the names of the columns").default("true"),
    ];

    fn open(options: Options, fields: &[Field]) -> Result<Self> {
        Ok(Self {
            names: fields.iter().map(|field| field.name.clone()).collect(),
            raw: options.raw,
            has_header: options.header,
        })
    }

    fn header(&mut self, output: &mut Output) -> Result<()> {
        if self.has_header {
            self.write_line(self.names.iter().map(Value::from), output);
        }
        Ok(())
    }

    fn row(&mut self, row: Row, output: &mut Output) -> Result<()> {
        self.write_line(row.exact_values(), output);
        Ok(())
    }

    fn write_table(&mut self, table: &Table, output: &mut Output) -> Result<()> {
        let columns = Vec::from_iter(table.columns.iter().map(Cells::of));
        for row in 0..table.len() {
            for (index, cells) in columns.iter().enumerate() {
                if index > 0 {
                    output.push(",");
                }
                match *cells {
                    Cells::Wholes(wholes) => output.value(wholes[row].into()),
                    Cells::Times(times) => output.value(Time(times[row]).into()),
                    Cells::Texts(texts, _) if has_plain_ends(texts.get(row)) => output.push(texts.get(row)),
                    Cells::Texts(_, column) | Cells::Any(column) => self.write_value(column.get(row), output),
                }
            }
            output.push("\n");
            output.end_row();
        }
        Ok(())
    }
}

millrace_sdk::export_formatter!(Csv, name = "csv-format");
