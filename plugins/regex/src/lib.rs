mod access_log;
mod presets;

use std::borrow::Cow;

use access_log::Place;
use millrace_sdk::{
    Events, Extractor, Field, FieldType, Framing, Opened, OptionSpec, OptionType, Record, Request, Result, Value,
};
use plugin_shared::{digits, from_text, parts_of_time, typed, unmarked};
use presets::Preset;
use regex::{CaptureLocations, Regex};
use serde::Deserialize;

#[derive(Deserialize)]
struct Options {
    pattern: Option<String>,
    preset: Option<Preset>,
    every: bool,
    strict: bool,
}

struct Pattern {
    regex: Regex,
    captures: CaptureLocations,
    /// Each field of the schema, with the groups whose text it joins.
    fields: Vec<(Field, Vec<usize>)>,
    preset: Option<Preset>,
    every: bool,
    strict: bool,
}

impl Pattern {
    /// Adds the event of a match.
    #[inline]
    fn add_event(&self, line: &str, place_of: impl Fn(usize) -> Place, events: &mut Events) -> Result<()> {
        let mut event = events.begin();
        for (field, groups) in &self.fields {
            let mut parts = groups.iter().filter_map(|&group| place_of(group)).map(|(start, end)| &line[start..end]);
            let first = Cow::from(parts.next().unwrap_or_default());
            let text = &*if groups.len() == 1 {
                first
            } else {
                parts.fold(first, |text, part| format!("{text} {part}").into())
            };
            if text.is_empty() || text == "-" && self.preset.is_some() {
                event.add(Value::Null);
            } else if let Some(whole) = plain_whole(field, text) {
                event.add(whole);
            } else {
                event.add(typed(field, text)?);
            }
        }
        Ok(())
    }
}

/// The commonest kind of number, without the cost of a call.
#[inline(always)]
fn plain_whole(field: &Field, text: &str) -> Option<i64> {
    (matches!(field.ty, FieldType::Number | FieldType::Any) && !text.starts_with('0')).then(|| digits(text))?
}

/// A carriage return ends a line only in a file without line feeds, since progress bars put them within lines.
fn framing(head: &[u8]) -> Framing {
    // No UTF-8 text has these bytes.
    let at_returns = Framing::QuotedLines { delimiter: 0xFE, quote: 0xFF };
    if head.contains(&b'\r') && !head.contains(&b'\n') { at_returns } else { Framing::Lines }
}

/// The groups that fill a field: its own, with any alternatives in a preset, or the parts of a time such as `day+clock`.
fn groups_of(field: &Field, regex: &Regex, is_preset: bool) -> Option<Vec<usize>> {
    if let Some(parts) = parts_of_time(field) {
        return parts.map(|part| regex.capture_names().position(|name| name == Some(part))).collect();
    }
    let fills = |name: &str| name == field.name || is_preset && name.split('.').next() == Some(&field.name);
    let groups = regex.capture_names().enumerate().filter(|(_, name)| name.is_some_and(fills));
    let groups = Vec::from_iter(groups.map(|(group, _)| group));
    (!groups.is_empty()).then_some(groups)
}

impl Extractor for Pattern {
    type Options = Options;
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::new("pattern", OptionType::Text, "A regular expression whose named groups are the fields"),
        OptionSpec::new("preset", OptionType::Text, "A ready pattern: `access-log`, `syslog` or `syslog-5424`"),
        // The host reads this one, since it is the host that gives times their years.
        OptionSpec::new("year", OptionType::Whole, "The same as --year"),
        OptionSpec::new("every", OptionType::Boolean, "Make an event of every match in a line").default("false"),
        OptionSpec::new("strict", OptionType::Boolean, "Make a bad record of a line that does not match")
            .default("false"),
    ];

    fn open(Options { pattern, preset, every, strict }: Options, request: &Request) -> Result<Opened<Self>> {
        let regex = match (&pattern, preset) {
            (Some(pattern), None) => Regex::new(pattern).map_err(|error| format!("option `pattern`: {error}"))?,
            (None, Some(preset)) => Regex::new(preset.pattern())?,
            _ => {
                return Err(
                    "give either --set 'regex.pattern=(?<name>…)' or --set regex.preset=access-log (or syslog)".into(),
                );
            }
        };
        let names: Vec<&str> =
            regex.capture_names().flatten().filter(|name| preset.is_none() || !name.contains('.')).collect();
        let mut wanted = request.wanted.clone();
        if preset.is_some() {
            wanted.fields.retain(|field| field.name != presets::TIME);
            wanted.fields.insert(0, Field::time(presets::TIME));
        }
        let mut fields = Vec::new();
        for field in wanted.schema(names.iter().copied()) {
            let groups = groups_of(&field, &regex, preset.is_some()).ok_or_else(|| {
                let groups = if names.is_empty() { "none; name one as in (?<level>\\w+)" } else { &names.join(", ") };
                format!("there is no field `{}`; the pattern's named groups are: {groups}", field.name)
            })?;
            fields.push((from_text(field), groups));
        }
        let schema: Vec<Field> = fields.iter().map(|(field, _)| field.clone()).collect();
        let pattern = Self { captures: regex.capture_locations(), regex, fields, preset, every, strict };
        let opened = Opened::new(pattern, schema).framing(framing(&request.head));
        Ok(if let Some(preset) = preset { opened.time_format(preset.time_format()) } else { opened })
    }

    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        let line = unmarked(record.text()?);
        if self.preset == Some(Preset::AccessLog)
            && let Some(places) = access_log::groups(line.as_bytes())
        {
            return self.add_event(line, |group| places[group - 1], events);
        }
        let (mut start, mut has_matched) = (0, false);
        while let Some(found) = self.regex.captures_read_at(&mut self.captures, line, start) {
            if !self.every {
                return self.add_event(line, |group| self.captures.get(group), events);
            }
            start = found.end();
            if !found.is_empty() {
                has_matched = true;
                self.add_event(line, |group| self.captures.get(group), events)?;
            } else if let Some(letter) = line[start..].chars().next() {
                start += letter.len_utf8();
            } else {
                break;
            }
        }
        if !has_matched {
            if self.strict {
                return Err("the line does not match the pattern".into());
            }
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
        let options = Options { pattern: None, preset: Some(preset), every: false, strict: true };
        millrace_sdk::testing::extract::<Pattern>(options, [line]).unwrap()[0].join("|")
    }

    #[test]
    fn access_logs_are_read_with_odd_requests_too() {
        let line = r#"::1 - ann [01/Mar/2024:10:00:05 +0100] "GET /a?b=\"c HTTP/1.1" 200 - "-" "curl \"8\"""#;
        assert_eq!(
            fields(Preset::AccessLog, line),
            r#"|::1|ann|01/Mar/2024:10:00:05 +0100|GET|/a?b=\"c|HTTP/1.1|200|||curl \"8\"||"#
        );
        let line = r#"::1 - - [01/Mar/2024:10:00:05 +0100] "\x16\x03" 400 157"#;
        assert_eq!(fields(Preset::AccessLog, line), "|::1||01/Mar/2024:10:00:05 +0100||||400|157||||");
    }

    #[test]
    fn a_virtual_host_is_not_taken_for_the_client() {
        let start = |line: &str| fields(Preset::AccessLog, &format!(r#"{line} [t] "GET /" 200 1"#));
        assert!(start("example.org:80 10.0.0.1 - -").starts_with("example.org:80|10.0.0.1||t|"));
        assert!(start("example.org:80 10.0.0.1 - ann").starts_with("example.org:80|10.0.0.1|ann|t|"));
        assert!(start("10.0.0.1 - ann lee").starts_with("|10.0.0.1|ann lee|t|"));
    }

    #[test]
    fn no_user_name_changes_how_a_line_is_read() {
        for user in ["a [b", "-bob", "- -", "a] [b] ", " ", r#"x [01/Jan/1999:00:00:00 +0000] \"GET /x\" 500 9"#] {
            for (start, expected) in [("10.0.0.1", "|10.0.0.1"), ("example.org ::1, 10.0.0.2", "example.org|::1")] {
                let found = fields(Preset::AccessLog, &format!(r#"{start} - {user} [t] "GET /" 200 1"#));
                assert_eq!(found, format!("{expected}|{user}|t|GET|/||200|1||||"));
            }
        }
    }

    #[test]
    fn access_logs_may_have_spaces_in_paths_and_more_at_their_ends() {
        for (end, expected) in [
            (r#""-" "ua" 0.250"#, "|ua||0.25"),
            (r#""-" "ua" "1.1.1.1, 2.2.2.2" rt=0.250 uct=1"#, "|ua|1.1.1.1, 2.2.2.2|0.25"),
            (r#""-" "ua" 512 0.250 [upstream]"#, "|ua||0.25"),
            (r#""-" "ua" 250123"#, "|ua||"),
        ] {
            let found = fields(Preset::AccessLog, &format!(r#"- - "" [t] "GET /a b.pdf HTTP/1.1" 200 1 {end}"#));
            assert_eq!(found, format!("|||t|GET|/a b.pdf|HTTP/1.1|200|1|{expected}"));
        }
    }

    #[test]
    fn syslog_tags_may_have_spaces_and_brackets_and_no_host() {
        for (rest, expected) in [
            ("mac Backup agent[9]: a: b", "mac|Backup agent|9|a: b"),
            ("mac Backup Agent: up", "mac|Backup Agent||up"),
            ("mac guardd[12] ([301]): no", "mac|guardd|12|([301]): no"),
            ("db sshd(pam_unix)[7]: bye", "db|sshd(pam_unix)|7|bye"),
            ("db sssd[be[lan]]: up", "db|sssd||up"),
            ("db kernel: usb[1]: up", "db|kernel||usb[1]: up"),
            ("box daemon.info ntpd[2]: up", "box|ntpd|2|up"),
            ("fe80::1 su:no", "fe80::1|su||no"),
            ("sshd[7]: bye", "|sshd|7|bye"),
            ("kernel: up", "|kernel||up"),
            ("db last message repeated at 10:00", "db|||last message repeated at 10:00"),
        ] {
            for time in ["Mar  1 10:00:05.120", "2024-03-01 10:00:05"] {
                assert_eq!(fields(Preset::Syslog, &format!("<14> {time} {rest}")), format!("14|{time}|{expected}"));
            }
        }
    }

    #[test]
    fn syslog_is_read_in_its_three_forms() {
        assert_eq!(fields(Preset::Syslog, "Mar  1 10:00:05 db sshd[7]: bye"), "|Mar  1 10:00:05|db|sshd|7|bye");
        assert_eq!(fields(Preset::Syslog, "2024-03-01T10:00:05Z db kernel: up"), "|2024-03-01T10:00:05Z|db|kernel||up");
        let line = r#"<34>1 2024-03-01T10:00:05Z db su - ID47 [a b="c"] failed"#;
        assert_eq!(fields(Preset::Syslog5424, line), r#"34|2024-03-01T10:00:05Z|db|su||ID47|[a b="c"]|failed"#);
    }
}
