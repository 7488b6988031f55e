mod presets;

use millrace_sdk::{
    Events, Extractor, Field, FieldType, Opened, OptionSpec, OptionType, Record, Request, Result, Value,
};
use plugin_shared::{infer, not_a_number};
use regex::{CaptureLocations, Regex};
use serde::Deserialize;

use presets::{Preset, Years};

#[derive(Deserialize)]
struct Options {
    pattern: Option<String>,
    preset: Option<Preset>,
    year: Option<i64>,
}

struct Pattern {
    regex: Regex,
    captures: CaptureLocations,
    /// Each field of the schema, with its group.
    fields: Vec<(Field, usize)>,
    preset: Option<Preset>,
    years: Years,
}

impl Extractor for Pattern {
    type Options = Options;
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::new("pattern", OptionType::Text, "A regular expression whose named groups are the fields"),
        OptionSpec::new("preset", OptionType::Text, "A ready pattern: `access-log`, `syslog` or `syslog-5424`"),
        OptionSpec::new("year", OptionType::Whole, "The year of syslog times; if not given, the last twelve months"),
    ];

    fn open(Options { pattern, preset, year }: Options, request: &Request) -> Result<Opened<Self>> {
        let regex = match (&pattern, preset) {
            (Some(pattern), None) => Regex::new(pattern).map_err(|error| format!("option `pattern`: {error}"))?,
            (None, Some(preset)) => Regex::new(preset.pattern())?,
            _ => {
                return Err(
                    "give either --set 'regex.pattern=(?<name>…)' or --set regex.preset=access-log (or syslog)".into(),
                );
            }
        };
        let names: Vec<&str> = regex.capture_names().flatten().collect();
        let mut wanted = request.wanted.clone();
        if preset.is_some() {
            wanted.fields.retain(|field| field.name != presets::TIME);
            wanted.fields.insert(0, Field::time(presets::TIME));
        }
        let mut fields = Vec::new();
        for mut field in wanted.schema(names.iter().copied()) {
            let group = (regex.capture_names().position(|name| name == Some(&field.name))).ok_or_else(|| {
                format!("there is no field `{}`; the pattern's named groups are: {}", field.name, names.join(", "))
            })?;
            field.ty = match field.ty {
                FieldType::Whole | FieldType::Float => FieldType::Number,
                FieldType::Bytes | FieldType::Boolean => FieldType::Any,
                ty => ty,
            };
            fields.push((field, group));
        }
        let schema: Vec<Field> = fields.iter().map(|(field, _)| field.clone()).collect();
        let pattern = Self { captures: regex.capture_locations(), regex, fields, preset, years: Years::new(year) };
        let opened = Opened::new(pattern, schema);
        Ok(if let Some(preset) = preset { opened.time_format(preset.time_format()) } else { opened })
    }

    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        let line = record.text()?;
        if self.regex.captures_read(&mut self.captures, line).is_none() {
            events.skip();
            return Ok(());
        }
        let mut event = events.begin();
        for (field, group) in &self.fields {
            let text = self.captures.get(*group).map_or("", |(start, end)| &line[start..end]);
            match field.ty {
                _ if text.is_empty() || text == "-" && self.preset.is_some() => event.add(Value::Null),
                FieldType::Number => {
                    event.add(Value::parse_number(text.trim()).ok_or_else(|| not_a_number(&field.name, text))?)
                }
                FieldType::Any => event.add(infer(text)),
                FieldType::Time if self.preset == Some(Preset::Syslog) => match self.years.of(text) {
                    Some(year) => event.add(&format!("{year} {text}")),
                    None => event.add(text),
                },
                _ => event.add(text),
            }
        }
        Ok(())
    }
}

millrace_sdk::export_extractor!(Pattern, name = "regex");

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(preset: Preset, line: &str) -> String {
        let options = Options { pattern: None, preset: Some(preset), year: Some(2024) };
        millrace_sdk::testing::extract::<Pattern>(options, [line]).unwrap()[0].join("|")
    }

    #[test]
    fn access_logs_are_read_with_odd_requests_too() {
        let line = r#"::1 - ann [01/Mar/2024:10:00:05 +0100] "GET /a?b=\"c HTTP/1.1" 200 - "-" "curl \"8\"""#;
        assert_eq!(
            fields(Preset::AccessLog, line),
            r#"::1|ann|01/Mar/2024:10:00:05 +0100|GET|/a?b=\"c|HTTP/1.1|200|||curl \"8\""#
        );
        let line = r#"::1 - - [01/Mar/2024:10:00:05 +0100] "\x16\x03" 400 157"#;
        assert_eq!(fields(Preset::AccessLog, line), "::1||01/Mar/2024:10:00:05 +0100||||400|157||");
    }

    #[test]
    fn syslog_is_read_in_its_three_forms() {
        assert_eq!(fields(Preset::Syslog, "Mar  1 10:00:05 db sshd[7]: bye"), "|2024 Mar  1 10:00:05|db|sshd|7|bye");
        assert_eq!(fields(Preset::Syslog, "2024-03-01T10:00:05Z db kernel: up"), "|2024-03-01T10:00:05Z|db|kernel||up");
        let line = r#"<34>1 2024-03-01T10:00:05Z db su - ID47 [a b="c"] failed"#;
        assert_eq!(fields(Preset::Syslog5424, line), r#"34|2024-03-01T10:00:05Z|db|su||ID47|[a b="c"]|failed"#);
    }
}
