mod presets;

use millrace_sdk::{
    Events, Extractor, Field, FieldType, Framing, Opened, OptionSpec, OptionType, Record, Request, Result, Value,
};
use plugin_shared::{from_text, typed, unmarked};
use regex::{CaptureLocations, Regex};
use serde::Deserialize;

use presets::{Preset, Years};

#[derive(Deserialize)]
struct Options {
    pattern: Option<String>,
    preset: Option<Preset>,
    year: Option<i64>,
    every: bool,
}

struct Pattern {
    regex: Regex,
    captures: CaptureLocations,
    /// Each field of the schema, with its group.
    fields: Vec<(Field, usize)>,
    preset: Option<Preset>,
    years: Years,
    every: bool,
}

impl Pattern {
    /// Adds the event of the last match.
    fn add_event(&self, line: &str, events: &mut Events) -> Result<()> {
        let mut event = events.begin();
        for (field, group) in &self.fields {
            let text = self.captures.get(*group).map_or("", |(start, end)| &line[start..end]);
            match field.ty {
                _ if text.is_empty() || text == "-" && self.preset.is_some() => event.add(Value::Null),
                FieldType::Time if self.preset == Some(Preset::Syslog) => match self.years.of(text) {
                    Some(year) => event.add(&format!("{year} {text}")),
                    None => event.add(text),
                },
                _ => event.add(typed(field, text)?),
            }
        }
        Ok(())
    }
}

/// A carriage return ends a line only in a file without line feeds, since progress bars put them within lines.
fn framing(head: &[u8]) -> Framing {
    // No UTF-8 text has these bytes.
    let at_returns = Framing::QuotedLines { delimiter: 0xFE, quote: 0xFF };
    if head.contains(&b'\r') && !head.contains(&b'\n') { at_returns } else { Framing::Lines }
}

impl Extractor for Pattern {
    type Options = Options;
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::new("pattern", OptionType::Text, "A regular expression whose named groups are the fields"),
        OptionSpec::new("preset", OptionType::Text, "A ready pattern: `access-log`, `syslog` or `syslog-5424`"),
        OptionSpec::new("year", OptionType::Whole, "The year of syslog times; if not given, the last twelve months"),
        OptionSpec::new("every", OptionType::Boolean, "Make an event of every match in a line").default("false"),
    ];

    fn open(Options { pattern, preset, year, every }: Options, request: &Request) -> Result<Opened<Self>> {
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
        for field in wanted.schema(names.iter().copied()) {
            let group = (regex.capture_names().position(|name| name == Some(&field.name))).ok_or_else(|| {
                let groups = if names.is_empty() { "none; name one as in (?<level>\\w+)" } else { &names.join(", ") };
                format!("there is no field `{}`; the pattern's named groups are: {groups}", field.name)
            })?;
            fields.push((from_text(field), group));
        }
        let schema: Vec<Field> = fields.iter().map(|(field, _)| field.clone()).collect();
        let pattern =
            Self { captures: regex.capture_locations(), regex, fields, preset, years: Years::new(year), every };
        let opened = Opened::new(pattern, schema).framing(framing(&request.head));
        Ok(if let Some(preset) = preset { opened.time_format(preset.time_format()) } else { opened })
    }

    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        let line = unmarked(record.text()?);
        let (mut start, mut has_matched) = (0, false);
        while let Some(found) = self.regex.captures_read_at(&mut self.captures, line, start) {
            if !self.every {
                return self.add_event(line, events);
            }
            start = found.end();
            if !found.is_empty() {
                has_matched = true;
                self.add_event(line, events)?;
            } else if let Some(letter) = line[start..].chars().next() {
                start += letter.len_utf8();
            } else {
                break;
            }
        }
        if !has_matched {
            events.skip();
        }
        Ok(())
    }
}

millrace_sdk::export_extractor!(Pattern, name = "regex");

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(preset: Preset, line: &str) -> String {
        let options = Options { pattern: None, preset: Some(preset), year: Some(2024), every: false };
        millrace_sdk::testing::extract::<Pattern>(options, [line]).unwrap()[0].join("|")
    }

    #[test]
    fn access_logs_are_read_with_odd_requests_too() {
        let line = r#"::1 - ann [01/Mar/2024:10:00:05 +0100] "GET /a?b=\"c HTTP/1.1" 200 - "-" "curl \"8\"""#;
        assert_eq!(
            fields(Preset::AccessLog, line),
            r#"|::1|ann|01/Mar/2024:10:00:05 +0100|GET|/a?b=\"c|HTTP/1.1|200|||curl \"8\""#
        );
        let line = r#"::1 - - [01/Mar/2024:10:00:05 +0100] "\x16\x03" 400 157"#;
        assert_eq!(fields(Preset::AccessLog, line), "|::1||01/Mar/2024:10:00:05 +0100||||400|157||");
    }

    #[test]
    fn a_virtual_host_is_not_taken_for_the_client() {
        let start = |line: &str| fields(Preset::AccessLog, &format!(r#"{line} [t] "GET /" 200 1"#));
        assert!(start("example.org:80 10.0.0.1 - -").starts_with("example.org:80|10.0.0.1||t|"));
        assert!(start("example.org:80 10.0.0.1 - ann").starts_with("example.org:80|10.0.0.1|ann|t|"));
        assert!(start("10.0.0.1 - ann lee").starts_with("|10.0.0.1|ann lee|t|"));
    }

    #[test]
    fn syslog_is_read_in_its_three_forms() {
        assert_eq!(fields(Preset::Syslog, "Mar  1 10:00:05 db sshd[7]: bye"), "|2024 Mar  1 10:00:05|db|sshd|7|bye");
        assert_eq!(fields(Preset::Syslog, "2024-03-01T10:00:05Z db kernel: up"), "|2024-03-01T10:00:05Z|db|kernel||up");
        let line = r#"<34>1 2024-03-01T10:00:05Z db su - ID47 [a b="c"] failed"#;
        assert_eq!(fields(Preset::Syslog5424, line), r#"34|2024-03-01T10:00:05Z|db|su||ID47|[a b="c"]|failed"#);
    }
}
