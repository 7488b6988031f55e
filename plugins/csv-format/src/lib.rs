use millrace_sdk::{Field, Formatter, OptionSpec, OptionType, Output, Result, Row, Value};
use serde::Deserialize;

#[derive(Deserialize)]
struct Options {
    raw: bool,
}

struct Csv {
    names: Vec<String>,
    raw: bool,
}

impl Csv {
    fn write_line<'a>(&self, values: impl ExactSizeIterator<Item = Value<'a>>, output: &mut Output) {
        let is_alone = values.len() == 1;
        for (index, value) in values.enumerate() {
            if index > 0 {
                output.push(",");
            }
            match value {
                // Readers pass over a blank line.
                Value::Null | Value::Text("") if is_alone => output.push("\"\""),
                Value::Text(text) => self.write_text(text, output),
                other => output.value(other),
            }
        }
        output.push("\n");
    }

    fn write_text(&self, text: &str, output: &mut Output) {
        let guard = if !self.raw && is_formula(text) { "'" } else { "" };
        // Some spreadsheets cut cells at semicolons and tabs, which would lay bare a formula behind one.
        if text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t'))
            || text.trim_ascii() != text
        {
            write!(output, "\"{guard}{}\"", text.replace('"', "\"\""));
        } else {
            output.push(guard);
            output.push(text);
        }
    }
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
        Ok(Self { names: fields.iter().map(|field| field.name.clone()).collect(), raw: options.raw })
    }

    fn header(&mut self, output: &mut Output) -> Result<()> {
        self.write_line(self.names.iter().map(Value::from), output);
        Ok(())
    }

    fn row(&mut self, row: Row, output: &mut Output) -> Result<()> {
        self.write_line(row.values(), output);
        Ok(())
    }
}

millrace_sdk::export_formatter!(Csv, name = "csv-format");
