use millrace_sdk::{Field, Formatter, OptionSpec, OptionType, Output, Result, Row, Table, Value, Zone};
use serde::Deserialize;

#[derive(Deserialize)]
struct Options {
    raw: bool,
}

struct Csv {
    names: Vec<String>,
    raw: bool,
    /// For each column of the table being written, whether it is known to have nothing to quote.
    is_plain: Vec<bool>,
}

/// Some spreadsheets cut cells at semicolons and tabs, which would lay bare a formula behind one.
fn has_separator(text: &[u8]) -> bool {
    // A fold without an early exit is vectorised.
    text.iter().fold(false, |found, byte| b",\"\n\r;\t".iter().fold(found, |found, sign| found | (sign == byte)))
}

impl Csv {
    #[inline(always)]
    fn write_line<'a>(&self, values: impl ExactSizeIterator<Item = Value<'a>>, output: &mut Output) {
        let is_alone = values.len() == 1;
        for (index, value) in values.enumerate() {
            if index > 0 {
                output.push(",");
            }
            match value {
                // Readers pass over a blank line.
                Value::Null | Value::Text("") if is_alone => output.push("\"\""),
                Value::Text(text) if self.is_plain.get(index) == Some(&true) && has_plain_ends(text) => {
                    output.push(text)
                }
                Value::Text(text) => self.write_text(text, output),
                other => output.value(other),
            }
        }
        output.push("\n");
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
fn has_plain_ends(text: &str) -> bool {
    matches!(text.as_bytes(), [b'/'..=b'9' | b'A'..=b'z', .., b'!'..=u8::MAX])
}

fn is_formula(text: &str) -> bool {
    (text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']))
        && Value::parse_number(text).is_none()
}

impl Formatter for Csv {
    type Options = Options;
    const OPTIONS: &[OptionSpec] =
        &[OptionSpec::new("raw", OptionType::Boolean, "Put no ' before text that a spreadsheet would run")
            .default("false")];

    fn open(options: Options, fields: &[Field]) -> Result<Self> {
        Ok(Self {
            names: fields.iter().map(|field| field.name.clone()).collect(),
            raw: options.raw,
            is_plain: Vec::new(),
        })
    }

    fn preview(&mut self, table: &Table, _: &Zone) {
        let texts = table.columns.iter().map(|column| column.texts());
        self.is_plain = texts.map(|texts| texts.is_some_and(|texts| !has_separator(texts.data()))).collect();
    }

    fn header(&mut self, output: &mut Output) -> Result<()> {
        self.is_plain.clear();
        self.write_line(self.names.iter().map(Value::from), output);
        Ok(())
    }

    fn row(&mut self, row: Row, output: &mut Output) -> Result<()> {
        self.write_line(row.values(), output);
        Ok(())
    }
}

millrace_sdk::export_formatter!(Csv, name = "csv-format");
