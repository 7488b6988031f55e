//! A URL as an output. Rows are formatted as for a file, and the bundled plugin `webhook` posts each batch.

use std::fmt;
use std::fs;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use http::{HeaderName, HeaderValue};
use millrace_data::time::{Duration, TimeZone};
use millrace_data::{Column, Field, FieldType, Problem, Table, Time, Value};
use millrace_plugin::{Configured, Settings, SinkInstance};
use millrace_remote::Failure;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use super::Format;
use super::delivery::{DeliverySink, Destination};
use super::format::Encoder;

/// A request has at most this many rows, and about this many bytes of values.
const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: usize = 256 << 10;
const USER_AGENT: &str = concat!("millrace/", env!("CARGO_PKG_VERSION"));
/// Longer than the plugin waits for an answer.
const CALL_TIMEOUT: Duration = Duration(120_000);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    /// As they were given, with any `${VARIABLE}` still in them.
    url: String,
    pub headers: Vec<String>,
    /// The most rows in one request, if the job says.
    pub rows_per_request: Option<NonZeroUsize>,
}

impl Webhook {
    pub const PLUGIN: &str = "webhook";

    pub fn is_address(text: &str) -> bool {
        text.starts_with("http://") || text.starts_with("https://")
    }

    pub fn parse(text: &str) -> Result<Self> {
        let webhook = Self { url: text.into(), headers: Vec::new(), rows_per_request: None };
        let is_valid = webhook.origin().is_some_and(|origin| !origin.contains('$'));
        ensure!(is_valid, "this is not a valid URL; its host and port must be written out");
        Ok(webhook)
    }

    fn origin(&self) -> Option<String> {
        Some(Url::parse(&self.url).ok()?.origin().ascii_serialization())
    }

    fn most_rows(&self) -> usize {
        self.rows_per_request.map_or(BATCH_ROWS, NonZeroUsize::get)
    }

    /// The names of the variables that it would read.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let texts = self.headers.iter().chain([&self.url]);
        let parts = texts.flat_map(|text| parts(text).unwrap_or_default());
        parts.filter_map(|part| if let Part::Variable(name) = part { Some(name) } else { None })
    }

    /// `plugin` is [`PLUGIN`](Self::PLUGIN), and `format_name` says what type the bodies have.
    pub fn sink(&self, plugin: Configured, format: Format, format_name: String) -> DeliverySink {
        let webhook = self.clone();
        DeliverySink::new(move || {
            let plugin =
                webhook.configure(plugin.clone(), &format_name).with_context(|| format!("cannot post to {webhook}"))?;
            let sink = SinkInstance::open(&plugin, &[Field::new("body", FieldType::Bytes)])?;
            Ok(Box::new(Poster { webhook: webhook.clone(), sink, format: format.clone(), encoder: None, sent: 0 }))
        })
        .opened_at_start()
    }

    /// Secrets are read here, and so only on the machine that posts.
    fn configure(&self, mut plugin: Configured, format_name: &str) -> Result<Configured> {
        let mut url = Url::parse(&with_variables(&self.url)?).ok().context("the URL is not valid")?;
        let mut headers = Vec::new();
        for given in &self.headers {
            let text = match given.strip_prefix('@') {
                Some(path) => fs::read_to_string(path).with_context(|| format!("cannot read the headers in {path}"))?,
                None => with_variables(given)?,
            };
            ensure!(
                given.starts_with('@') || !text.trim_end().contains(['\r', '\n']),
                "a header has a line break in it"
            );
            let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
            for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
                headers.push(header(line)?);
            }
        }
        let mut defaults = vec![
            ("content-type", content_type(format_name, self.most_rows()).into()),
            ("user-agent", USER_AGENT.into()),
        ];
        if !url.username().is_empty() || url.password().is_some() {
            let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let encoded = base64::prelude::BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&credentials)));
            defaults.push(("authorization", format!("Basic {encoded}")));
            _ = url.set_username("").and(url.set_password(None));
        }
        defaults.retain(|(name, _)| headers.iter().all(|(own, _)| own != name));
        headers.extend(defaults.into_iter().map(|(name, value)| (name.into(), value)));

        url.set_fragment(None);
        let mut options = vec![("url".into(), url.to_string())];
        options.extend(headers.into_iter().map(|(name, value)| ("header".into(), format!("{name}: {value}"))));
        plugin.settings = Settings::new(&plugin.plugin.roles[&plugin.role], &options, &TimeZone::UTC)?;
        plugin.limits.timeout = CALL_TIMEOUT;
        plugin.grants = Default::default();
        plugin.grants.allow_origin(&self.origin().unwrap_or_default())?;
        Ok(plugin)
    }
}

/// Only the origin, since a path often holds a token.
impl fmt::Display for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin().unwrap_or_default())
    }
}

fn content_type(format_name: &str, most_rows: usize) -> &'static str {
    match format_name {
        "json-format" if most_rows == 1 => "application/json",
        "json-format" => "application/x-ndjson",
        "csv-format" => "text/csv; charset=utf-8",
        "line-format" | "table-format" => "text/plain; charset=utf-8",
        _ => "application/octet-stream",
    }
}

/// No error repeats the line, which may hold a secret.
fn header(line: &str) -> Result<(String, String)> {
    let parts =
        line.split_once(':').and_then(|(name, value)| Some((name.trim().parse::<HeaderName>().ok()?, value.trim())));
    let (name, value) = parts.context("a header is written `NAME: VALUE`")?;
    ensure!(HeaderValue::from_str(value).is_ok(), "the value of the header `{name}` has a control character in it");
    Ok((name.to_string(), value.into()))
}

enum Part<'a> {
    Text(&'a str),
    Variable(&'a str),
}

/// `$${` is the text `${`.
fn parts(mut rest: &str) -> Result<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    while let Some((before, inside)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            parts.extend([Part::Text(before), Part::Text("${")]);
            rest = inside;
        } else {
            let Some((name, after)) = inside.split_once('}') else { bail!("a `${{` has no `}}`") };
            parts.extend([Part::Text(before), Part::Variable(name)]);
            rest = after;
        }
    }
    parts.push(Part::Text(rest));
    Ok(parts)
}

fn with_variables(text: &str) -> Result<String> {
    let fill = |part| match part {
        Part::Text(text) => Ok(text.into()),
        Part::Variable(name) => std::env::var(name).ok().with_context(|| format!("the variable {name} is not set")),
    };
    parts(text)?.into_iter().map(fill).collect()
}

struct Poster {
    webhook: Webhook,
    sink: SinkInstance,
    format: Format,
    encoder: Option<Encoder>,
    /// How many rows of the table at hand have been accepted.
    sent: usize,
}

impl Poster {
    /// Each body is whole by itself, with any header line and footer.
    fn body(&mut self, rows: Table) -> Result<Table> {
        let mut encoder = self.format.reopen(self.encoder.take(), false)?;
        let body = [encoder.encode(rows)?.into_bytes(), encoder.finish()?].concat();
        self.encoder = Some(encoder);
        Ok(Table { times: vec![Time(0)], columns: vec![Column::from_iter([Value::Bytes(&body)])] })
    }
}

impl Destination for Poster {
    fn write(&mut self, table: &Table) -> Result<Vec<Problem>, Failure> {
        let most_rows = (BATCH_BYTES * table.len() / table.size().max(1)).clamp(1, self.webhook.most_rows());
        while self.sent < table.len() {
            let end = table.len().min(self.sent + most_rows);
            let body = self.body(table.take(&Vec::from_iter(self.sent as u32..end as u32)))?;
            self.sink
                .write(body, &TimeZone::UTC)
                .map_err(|failure| failure.context(format!("cannot post to {}", self.webhook)))?;
            self.sent = end;
        }
        self.sent = 0;
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_dollar_reads_no_variable() {
        let webhook = Webhook::parse("http://localhost/$${HOME}/${TOKEN}").unwrap();
        assert_eq!(Vec::from_iter(webhook.variables()), ["TOKEN"]);
        assert_eq!(with_variables("A: $${HOME}").unwrap(), "A: ${HOME}");
    }
}
