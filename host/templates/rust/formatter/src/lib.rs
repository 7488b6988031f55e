use millrace_sdk::{Field, Formatter, NoOptions, Output, Result, Row, Value};

/// Writes each row as `name=value` pairs.
struct Pairs {
    names: Vec<String>,
}

impl Formatter for Pairs {
    type Options = NoOptions;

    fn open(_: NoOptions, fields: &[Field]) -> Result<Self> {
        Ok(Self { names: fields.iter().map(|field| field.name.clone()).collect() })
    }

    fn row(&mut self, row: Row, output: &mut Output) -> Result<()> {
        for (index, (name, value)) in self.names.iter().zip(row.values()).enumerate() {
            write!(output, "{}{name}=", if index == 0 { "" } else { " " });
            match value {
                // Quoted and escaped, so that text cannot pass for another pair or row.
                Value::Text(text) => write!(output, "{text:?}"),
                other => output.value(other),
            }
        }
        output.push("\n");
        Ok(())
    }
}

millrace_sdk::export_formatter!(Pairs);

#[cfg(test)]
mod tests {
    use millrace_sdk::{Time, testing};

    use super::*;

    #[test]
    fn text_is_quoted() {
        let table = testing::table([(Time(0), ["a b".into(), 7.into()])]);
        let text = testing::format::<Pairs>(NoOptions {}, &[Field::text("k"), Field::number("n")], &table).unwrap();
        assert_eq!(text, "k=\"a b\" n=7\n");
    }
}
