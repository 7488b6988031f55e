//! The options of Flink's connectors, as Millrace's own.

use anyhow::Result;
use millrace_connector::NOWHERE;
use millrace_data::{FieldType, Time, Value};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sql_syntax::types::field_type;
use sqlparser::ast::{DataType, Expr, TimezoneInfo};
use sqlparser::tokenizer::Location;

use super::{Declared, is_time};
use crate::sql::expression::{call, cast, string};
use crate::sql::scope::is_named;
use crate::sql::statement::{Setting, TableDefinition};
use crate::sql::{Planner, Source};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Input,
    Output,
}

/// Options that change no row and ask for no more than is done anyway, by the starts of their names.
const WITHOUT_EFFECT: [&str; 7] = [
    "sink.buffer-flush.",
    "sink.max-retries",
    "sink.parallelism",
    "scan.parallelism",
    "scan.topic-partition-discovery.interval",
    "sink.transactional-id-prefix",
    "properties.transaction.timeout.ms",
];

/// Those of one direction, which say nothing of the other.
const OF_INPUTS: [&str; 3] = ["scan.", "source.", "properties.group.id"];
const OF_OUTPUTS: [&str; 1] = ["sink."];

impl Declared {
    pub(super) fn connector(&self) -> Option<&Setting> {
        self.option("connector")
    }

    fn option(&self, key: &str) -> Option<&Setting> {
        self.definition.options.iter().find(|option| option.key.eq_ignore_ascii_case(key))
    }

    /// A value for one of its columns. What has read Flink's output must be able to read this.
    pub(super) fn as_written(&self, value: Expr, data_type: &DataType) -> Expr {
        let format = self.option("format").or(self.option("value.format")).map(Setting::text);
        let has_text = matches!(format.as_deref(), Some("csv" | "json"));
        match field_type(data_type) {
            _ if self.connector().is_none() => cast(value, data_type.clone()),
            // Flink takes only whole numbers here, so a fraction comes from a division that it would have cut.
            Ok(FieldType::Whole) => cast(call("trunc", [value]), data_type.clone()),
            Ok(ty) if has_text && is_time(&ty) => {
                let standard = self
                    .option("json.timestamp-format.standard")
                    .or(self.option("value.json.timestamp-format.standard"));
                let between = if standard.is_some_and(|option| option.text().eq_ignore_ascii_case("ISO-8601")) {
                    'T'
                } else {
                    ' '
                };
                let (time, pattern) = (cast(value, data_type.clone()), format!("%F{between}%T%.f"));
                if matches!(data_type, DataType::Timestamp(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone)) {
                    return call("strftime", [time, string(&pattern)]);
                }
                call("strftime", [call("timezone", [string("UTC"), time]), string(&format!("{pattern}Z"))])
            }
            _ => cast(value, data_type.clone()),
        }
    }
}

struct Translation<'t> {
    source: &'t Source<'t>,
    table: &'t TableDefinition,
    direction: Direction,
    /// Where the connector is named.
    place: Location,
    /// Those that have not been taken yet.
    left: Vec<&'t Setting>,
    own: Vec<Setting>,
    goes_past_bad_records: bool,
}

impl Planner<'_, '_> {
    /// Options without a dot that Flink does not know are Millrace's own already.
    pub(super) fn own_options(
        &self,
        table: &TableDefinition,
        connector: &Setting,
        direction: Direction,
        goes_past_bad_records: bool,
    ) -> Result<Vec<Setting>> {
        let left = table.options.iter().filter(|option| option.place != connector.place).collect();
        let mut translation = Translation {
            source: self.source,
            table,
            direction,
            place: connector.place,
            left,
            own: Vec::new(),
            goes_past_bad_records,
        };
        let name = connector.text();
        match (name.as_str(), direction) {
            ("filesystem", _) => translation.files()?,
            ("kafka", _) => translation.topic()?,
            ("jdbc", Direction::Output) => translation.database()?,
            ("print", Direction::Output) => translation.add("output", "-"),
            ("blackhole", Direction::Output) => translation.add("output", NOWHERE),
            ("jdbc" | "print" | "blackhole", Direction::Input) => {
                return Err(self.source.error(
                    connector.place,
                    format!("a table of the connector `{name}` can be written, but not read"),
                ));
            }
            _ => {
                let message = format!(
                    "the connector `{name:.80}` is not supported; those that are: filesystem, kafka, jdbc, print and blackhole"
                );
                return Err(self.source.error(connector.place, message));
            }
        }
        if let Some(column) = table.partitioned_by.first().filter(|_| name != "filesystem") {
            return Err(self.source.error(column.span.start, "only files can be PARTITIONED BY a column"));
        }
        translation.finish()
    }
}

impl<'t> Translation<'t> {
    fn take(&mut self, key: &str) -> Option<&'t Setting> {
        let at = self.left.iter().position(|option| option.key.eq_ignore_ascii_case(key))?;
        Some(self.left.remove(at))
    }

    fn require(&mut self, key: &str) -> Result<&'t Setting> {
        self.take(key).ok_or_else(|| self.source.error(self.place, format!("this connector needs the option '{key}'")))
    }

    fn add(&mut self, key: &str, value: &str) {
        self.own.push(Setting { key: key.into(), value: string(value).into(), place: self.place });
    }

    fn refusal(&self, option: &Setting, advice: &str) -> anyhow::Error {
        self.source.error(option.place, format!("the option '{}' cannot be honoured; {advice}", option.key))
    }

    /// Takes an option that can be honoured only with one of these values, and returns that.
    fn take_one_of(&mut self, key: &str, values: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(option) = self.take(key) else { return Ok(None) };
        let known = values.iter().copied().find(|value| value.eq_ignore_ascii_case(&option.text()));
        known.map(Some).ok_or_else(|| self.refusal(option, &format!("it can be '{}'", values.join("' or '"))))
    }

    fn finish(mut self) -> Result<Vec<Setting>> {
        let of_other = if self.direction == Direction::Input { &OF_OUTPUTS[..] } else { &OF_INPUTS };
        for option in std::mem::take(&mut self.left) {
            let key = option.key.to_lowercase();
            match key.split_once('.') {
                _ if WITHOUT_EFFECT.iter().chain(of_other).any(|start| key.starts_with(start)) => {}
                Some(("properties", _)) => {
                    return Err(
                        self.refusal(option, "put librdkafka's properties in a file, and name that as kafka_config")
                    );
                }
                Some(_) => return Err(self.refusal(option, "take it out")),
                None => self.own.push(option.clone()),
            }
        }
        Ok(self.own)
    }

    fn files(&mut self) -> Result<()> {
        let path = self.require("path")?.text();
        let path = path
            .strip_prefix("file://")
            .or(path.strip_prefix("file:"))
            .map_or_else(|| path.replacen("s3a://", "s3://", 1), Into::into);
        let format = self.require("format")?;
        self.format(format, "")?;
        if self.direction == Direction::Input {
            self.add("input", &path);
            if self.take("source.monitor-interval").is_some() {
                self.add("follow", "true");
            }
            return Ok(());
        }
        let escaped = |text: &str| text.replace('{', "{{").replace('}', "}}");
        let folders =
            String::from_iter(self.table.partitioned_by.iter().map(|column| format!("{0}={{{0}}}/", column.value)));
        let file = match format.text().as_str() {
            "csv" if !folders.is_empty() => {
                return Err(self.refusal(format, "files that are PARTITIONED BY are written as 'json' or 'parquet'"));
            }
            "parquet" => "part.parquet",
            _ if folders.is_empty() && !path.starts_with("s3://") => "",
            "csv" => "part.csv",
            _ => "part.jsonl",
        };
        self.add("output", &format!("{}/{folders}{file}", escaped(path.trim_end_matches('/'))));
        Ok(())
    }

    /// `prefix` stands before the names of the format's own options.
    fn format(&mut self, format: &Setting, prefix: &str) -> Result<()> {
        let name = format.text();
        let is_input = self.direction == Direction::Input;
        let is_topic = self.own.iter().any(|option| option.text().starts_with("kafka://"));
        let key = |option: &str| format!("{prefix}{name}.{option}");
        if let Some(option) = self.take(&key("ignore-parse-errors"))
            && is_input
            && option.text().eq_ignore_ascii_case("true")
            && !self.goes_past_bad_records
        {
            return Err(self.refusal(option, "no record is dropped unseen. Add --rejects FILE to set bad ones aside"));
        }
        match name.as_str() {
            "csv" => self.csv(&key)?,
            "json" => {
                self.take_one_of(&key("fail-on-missing-field"), &["false"])?;
                self.take_one_of(&key("timestamp-format.standard"), &["SQL", "ISO-8601"])?;
                self.add(if is_input { "plugin" } else { "format" }, "json");
            }
            // Such files are known by their content.
            "parquet" if !is_topic => {}
            "avro" if !is_topic && is_input => {}
            "avro-confluent" if is_topic => {
                let registry = self.require(&key("url"))?.text();
                self.add("schema-registry", &registry);
                self.add(if is_input { "plugin" } else { "format" }, "avro");
            }
            _ => {
                return Err(self.refusal(
                    format,
                    "it can be 'csv' or 'json', for files 'parquet', and for topics 'avro-confluent'",
                ));
            }
        }
        Ok(())
    }

    fn csv(&mut self, key: &dyn Fn(&str) -> String) -> Result<()> {
        self.take_one_of(&key("quote-character"), &["\""])?;
        if self.direction == Direction::Output {
            self.take_one_of(&key("field-delimiter"), &[","])?;
            self.add("format", "csv");
            self.add("csv-format.header", "false");
            return Ok(());
        }
        let is_in_files = |name: &str| self.table.partitioned_by.iter().all(|column| !is_named(column, name));
        let columns = Vec::from_iter(
            self.table.stored().map(|(column, _)| column.name.value.as_str()).filter(|name| is_in_files(name)),
        );
        if columns.is_empty() || columns.iter().any(|name| name.contains(',')) {
            return Err(self.source.error(
                self.table.name.span.start,
                "a CSV of this connector has no header, so the table must declare its columns, with no comma in a name",
            ));
        }
        self.add("plugin", "csv");
        // A first row that has just these names is passed over.
        self.add("csv.columns", &columns.join(","));
        self.add("csv.totals", "keep");
        let delimiter = self.take(&key("field-delimiter")).map_or(",".into(), Setting::text);
        self.add("csv.delimiter", if ["\t", "\\t"].contains(&delimiter.as_str()) { "tab" } else { &delimiter });
        self.add("csv.decimal", "point");
        let has_no_quotes = self.take_one_of(&key("disable-quote-character"), &["true", "false"])? == Some("true");
        self.add("csv.quotes", if has_no_quotes { "false" } else { "true" });
        if self.take_one_of(&key("allow-comments"), &["true", "false"])? == Some("true") {
            self.add("csv.comment", "#");
        }
        for (theirs, ours) in [("null-literal", "csv.null"), ("escape-character", "csv.escape")] {
            if let Some(value) = self.take(&key(theirs)).map(Setting::text).filter(|value| !value.is_empty()) {
                self.add(ours, &value);
            }
        }
        Ok(())
    }

    fn topic(&mut self) -> Result<()> {
        let brokers = self.require("properties.bootstrap.servers")?.text().replace(' ', "");
        if let Some(pattern) = self.take("topic-pattern") {
            return Err(self.refusal(pattern, "give 'topic' a pattern with stars, as in 'orders-*'"));
        }
        for topic in self.require("topic")?.text().split(';') {
            self.add(
                if self.direction == Direction::Input { "input" } else { "output" },
                &format!("kafka://{brokers}/{}", topic.trim()),
            );
        }
        match self.take("value.format") {
            Some(format) => self.format(format, "value.")?,
            None => self.require("format").and_then(|format| self.format(format, ""))?,
        }
        self.take_one_of("value.fields-include", &["ALL"])?;
        if self.direction == Direction::Output {
            if self.take_one_of("sink.delivery-guarantee", &["none", "at-least-once", "exactly-once"])?
                == Some("exactly-once")
            {
                self.add("kafka-exactly-once", "true");
            }
            return Ok(());
        }
        if let Some(group) = self.take("properties.group.id") {
            self.add("kafka-group", &group.text());
        }
        let start = self.take_one_of("scan.startup.mode", &["earliest-offset", "latest-offset", "timestamp"])?;
        self.take_one_of("properties.auto.offset.reset", &["earliest"])?;
        match start {
            Some("latest-offset") => self.add("kafka-start", "latest"),
            Some("timestamp") => {
                let option = self.require("scan.startup.timestamp-millis")?;
                let time = option.text().parse().ok().map(Time).filter(|time| time.is_in_range());
                let time = time.ok_or_else(|| self.refusal(option, "it takes milliseconds since 1970"))?;
                self.add("kafka-start", &Value::Time(time).to_string());
            }
            _ => {}
        }
        if self.take_one_of("scan.bounded.mode", &["unbounded", "latest-offset"])? == Some("latest-offset") {
            self.add("kafka-stop-at-end", "true");
        }
        Ok(())
    }

    fn database(&mut self) -> Result<()> {
        let url = self.require("url")?;
        let text = url.text();
        let rest = text
            .strip_prefix("jdbc:postgresql://")
            .ok_or_else(|| self.refusal(url, "only jdbc:postgresql:// is supported"))?;
        self.take_one_of("driver", &["org.postgresql.Driver"])?;
        let mut address = format!("postgres://{rest}{}", if rest.contains('?') { '&' } else { '?' });
        let table = self.require("table-name")?;
        for (name, option) in
            [("user", self.take("username")), ("password", self.take("password")), ("table", Some(table))]
        {
            address.extend(
                option.map(|option| format!("{name}={}&", utf8_percent_encode(&option.text(), NON_ALPHANUMERIC))),
            );
        }
        self.add("output", address.trim_end_matches('&'));
        Ok(())
    }
}
