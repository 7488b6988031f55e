//! Refuses the keys of a step that are malformed or would have no effect.

use anyhow::{Context, Result, bail};
use millrace_connector::{Target, kafka, require_known_input};
use millrace_data::time::{Period, TimeFormat};
use millrace_remote::s3;

use super::step::NamedStep;

/// What a step is fed by other steps.
#[derive(Clone, Copy, PartialEq)]
pub enum Fed {
    Nothing,
    Records,
    Rows,
}

impl NamedStep {
    fn refuse_if(&self, is_wrong: bool, key: &str, cause: &str) -> Result<()> {
        if !is_wrong {
            return Ok(());
        }
        // A flag names itself, but a file's line may hold several keys.
        match ["this ", "it "].iter().find_map(|subject| cause.strip_prefix(subject)) {
            Some(predicate) if self.logical.location.is_some() => bail!("{}: `{key}` {predicate}", self.at(key)),
            _ => bail!("{}: {cause}", self.at(key)),
        }
    }

    /// For a key out of several, if any of them is given.
    fn refuse_any(&self, is_wrong: bool, key: Option<&str>, cause: &str) -> Result<()> {
        key.map_or(Ok(()), |key| self.refuse_if(is_wrong, key, cause))
    }
}

pub fn check_addresses(named: &NamedStep) -> Result<()> {
    let step = &named.step;
    step.input.iter().try_for_each(|input| require_known_input(input)).with_context(|| named.at("input"))?;
    step.lookup.iter().try_for_each(|table| require_known_input(table)).with_context(|| named.at("lookup"))?;
    named.refuse_if(
        step.sql.is_some() && !step.from.is_empty(),
        "sql",
        "a query names its tables itself, so the step has no `from`",
    )?;
    named.refuse_if(
        step.sql.is_some() && !step.input.is_empty(),
        "input",
        "a query names its tables itself, as in FROM 'trades.csv', so there is no `input`",
    )?;
    if let Some(key) = step
        .file_key()
        .or(step.kafka_key())
        .or(step.input_changes.and(Some("input-changes")))
        .or(step.event_key().filter(|_| step.time.is_none()))
    {
        let example = "CREATE TABLE t WITH (input = 'app.jsonl', follow = true, time = 'ts', lag = '5s')";
        named.refuse_if(step.sql.is_some(), key, &format!("in SQL, `{key}` is said of a table, as in {example}"))?;
    }
    let output = step
        .output
        .as_deref()
        .map(|output| Target::parse(output, None))
        .transpose()
        .with_context(|| named.at("output"))?;
    let is_posted = matches!(output, Some(Target::Webhook(_) | Target::Topic(_)));
    let writes_topic = matches!(output, Some(Target::Topic(_)));
    named.refuse_any(!writes_topic, step.publication_key(), "this applies only to an output that is a Kafka topic")?;
    named.refuse_if(
        !step.header.is_empty() && !is_posted,
        "header",
        "this applies only to an output that is a URL or a topic",
    )?;
    let has_requests = matches!(output, Some(Target::Webhook(_)));
    named.refuse_if(
        step.rows_per_request.is_some() && !has_requests,
        "rows-per-request",
        "this applies only to an output that is a URL",
    )?;
    let has_changes = step.changes.or(step.input_changes).is_some() || step.reads_database();
    let writes_table = matches!(output, Some(Target::Database(_)));
    named.refuse_if(
        !step.primary_key.is_empty() && !writes_table && !writes_topic && !has_changes,
        "primary-key",
        "this applies only to a PostgreSQL table, and to an input or an output of changes",
    )?;
    named.refuse_if(
        step.reads_database() && step.input.len() > 1,
        "input",
        "a PostgreSQL table is read by a step of its own",
    )?;
    named.refuse_if(step.reads_database() && step.encoding.is_some(), "encoding", "this applies only to files")?;
    let objects = step.input.iter().filter(|input| s3::is_address(input)).count();
    named.refuse_if(
        step.follow && objects > 0 && objects < step.input.len(),
        "follow",
        "files and objects in S3 are followed by separate steps of a job file",
    )?;
    let topics = step.input.iter().filter(|input| kafka::is_address(input)).count();
    named.refuse_any(topics == 0, step.kafka_key(), "this applies only to an input of Kafka topics")?;
    let uses_kafka = topics > 0 || writes_topic;
    named.refuse_if(step.kafka_config.is_some() && !uses_kafka, "kafka-config", "the step has no Kafka topic")?;
    named.refuse_any(
        topics > 0,
        step.file_key(),
        "this applies only to files; a topic is followed unless --kafka-stop-at-end is given",
    )?;
    named.refuse_if(
        topics > 0 && topics < step.input.len(),
        "input",
        "files and topics are read by separate steps of a job file",
    )
}

pub fn check_keys(named: &NamedStep, fed: Fed, has_source: bool, has_processor: bool) -> Result<()> {
    let step = &named.step;
    let has_nothing_to_read = fed == Fed::Nothing && step.input.is_empty() && !has_source;
    if has_nothing_to_read && named.logical.location.is_none() {
        bail!("there is nothing to read; give --input FILE, a source such as --plugin generator, or a job file");
    }
    named.refuse_if(has_nothing_to_read, "input", "the step needs `input`, `from` or a source plugin")?;
    named.refuse_if(
        fed != Fed::Nothing && !step.input.is_empty(),
        "input",
        "a step has `input` or `from`, not both",
    )?;
    named.refuse_any(step.input.is_empty(), step.file_key(), "this applies only to an input of files")?;
    let of_events = step.year.and(Some("year")).or(step.clock_key()).or((!step.types.is_empty()).then_some("type"));
    let of_events = of_events.or(step.input_changes.and(Some("input-changes")));
    let of_time = step.event_key().filter(|_| step.time.is_none());
    named.refuse_any(fed == Fed::Rows, of_events.or(of_time), "this belongs in the step that extracts the events")?;
    named.refuse_if(
        step.dedup_for.is_some() && step.dedup.is_empty(),
        "dedup-for",
        "it needs `dedup`, the field to tell duplicates by",
    )?;
    named.refuse_if(step.dedup_for.is_some_and(|span| span.0 == 0), "dedup-for", "it must be above zero")?;
    named.refuse_if(step.lookup.is_some() && step.on.is_empty(), "lookup", "it needs `on`, the field to look up")?;
    named.refuse_if(
        step.lookup.is_none() && !step.on.is_empty(),
        "on",
        "it needs `lookup`; the `on` of a join is inside its braces",
    )?;
    named.refuse_if(
        step.lookup.is_some() && step.join.is_some(),
        "lookup",
        "a step has a `lookup` or a `join`, not both",
    )?;
    if let Some(name) =
        step.select.iter().enumerate().find_map(|(at, name)| step.select[..at].contains(name).then_some(name))
    {
        bail!("{}: `{name}` is named twice", named.at("select"));
    }
    named.refuse_if(
        step.routing.is_some() && !has_processor,
        "routing",
        "only a step with a processor has a routing",
    )?;
    named.refuse_if(
        step.parallelism.is_some() && step.plugin.is_empty(),
        "parallelism",
        "only a step with a plugin has a parallelism",
    )?;
    named.refuse_if(step.offset.is_some() && step.window.is_none(), "offset", "there is no window to shift")?;
    named.refuse_if(
        step.early.is_some() && !step.reduces() && step.sql.is_none(),
        "early",
        "early results need a window or an aggregate",
    )?;
    named.refuse_if(step.early.is_some_and(|every| every.0 == 0), "early", "it must be above zero")?;
    if !step.reduces() && fed != Fed::Rows {
        let cause = "without a window or an aggregate there are no results";
        named.refuse_if(!step.having.is_empty(), "having", &format!("{cause}; use --where"))?;
        named.refuse_if(!step.let_result.is_empty(), "let-result", &format!("{cause}; use --let"))?;
    }
    for format in &step.time_format {
        format.parse::<TimeFormat>().with_context(|| named.at("time-format"))?;
    }
    if let Some(offset) = &step.offset {
        offset.parse::<Period>().and_then(Period::fixed).with_context(|| named.at("offset"))?;
    }
    Ok(())
}
