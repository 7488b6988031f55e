//! What the keys of a step say of its inputs, times and watermarks.

use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use millrace_connector::kafka::{self, Start, Subscription, Topic};
use millrace_connector::postgres::Database;
use millrace_data::time::{Duration, TimeParser, TimeZone};
use millrace_data::{FieldType, Value};
use millrace_operator::Stamp;
use millrace_plan::logical::{EventTime, Input, InputKind, Lag, Read, Unnest, WatermarkSpec};

use super::step::{NamedStep, Role, Step};

/// The inputs that the step with this index names. `source` is its source plugin.
pub fn inputs(steps: &[Rc<NamedStep>], index: usize, source: Option<String>, zone: &TimeZone) -> Result<Vec<Input>> {
    let (named, step) = (&steps[index], &steps[index].step);
    let kinds = match source {
        Some(origin) => vec![InputKind::Plugin(origin)],
        None if step.input.iter().any(|input| kafka::is_address(input)) => step
            .input
            .iter()
            .map(|address| subscription(named, address, zone).map(InputKind::Topic))
            .collect::<Result<_>>()?,
        None if step.reads_database() => {
            vec![InputKind::Database { table: Database::parse(&step.input[0])?, follow: step.follow }]
        }
        None => {
            vec![InputKind::Files { paths: step.input.clone(), follow: step.follow, encoding: step.encoding.clone() }]
        }
    };
    Ok(kinds.into_iter().map(|kind| Input { step: index, kind }).collect())
}

fn subscription(named: &NamedStep, address: &str, zone: &TimeZone) -> Result<Subscription> {
    let step = &named.step;
    let start = match step.kafka_start.as_deref() {
        None | Some("earliest") => Start::Earliest,
        Some("latest") => Start::Latest,
        Some(time) => Start::At(TimeParser::new(Vec::new(), zone.clone()).read(Value::Text(time)).map_err(|_| {
            anyhow!(
                "{}: `{time}` is not earliest, latest or a time such as 2025-03-01T12:00:00Z",
                named.at("kafka-start")
            )
        })?),
    };
    Ok(Subscription {
        topic: Topic::parse(address).with_context(|| named.at("input"))?,
        properties: step.kafka_config.clone().map(Into::into),
        group: step.kafka_group.clone(),
        start,
        stops_at_end: step.kafka_stop_at_end,
        has_fields: step.kafka_fields,
        has_tombstones: false,
        registry: None,
    })
}

/// How `named` makes events of the records of some inputs.
pub fn read(
    steps: &[Rc<NamedStep>],
    named: &NamedStep,
    mut inputs: Vec<Input>,
    extractor: Option<String>,
) -> Result<Read> {
    let step = &named.step;
    let with_fields = inputs.iter().filter(|input| steps[input.step].step.kafka_fields).count();
    ensure!(
        with_fields == 0 || with_fields == inputs.len(),
        "--kafka-fields must be on all of a step's inputs, or none"
    );
    for input in &mut inputs {
        if let InputKind::Topic(subscription) = &mut input.kind {
            subscription.registry = step.input_registry();
        }
    }
    let stamped = inputs.iter().filter(|input| steps[input.step].step.kafka_time).count();
    ensure!(
        stamped == 0 || step.time.is_none() && stamped == inputs.len(),
        "the events have one time: either a field, or with --kafka-time on every input, the message's"
    );
    ensure!(
        !step.arrival_time || stamped == 0 && step.time.is_none(),
        "{}: the events have one time, so it cannot also be a field's or a message's",
        named.at("arrival-time")
    );
    let time = EventTime {
        field: step.time.clone(),
        keeps_type: false,
        stamp: if step.arrival_time { Some(Stamp::Arrival) } else { (stamped > 0).then_some(Stamp::Message) },
        // A table's formats may be for the times among its other columns.
        is_required: if let Role::Table(_) = named.role {
            step.lag.is_some() || step.idle.is_some()
        } else {
            step.event_key().is_some()
        },
        formats: step.time_format.clone(),
        year: step.year,
    };
    // No event can arrive before now, so windows close by the clock.
    let no_delay = step.arrival_time.then_some(Duration(0));
    let lag = if step.arrival_time && step.lag.is_none() { Lag::Fixed(Duration(0)) } else { lag(named)? };
    let watermarks = WatermarkSpec {
        lag,
        idle: duration_or_none(step.idle.as_deref().unwrap_or("1m")).with_context(|| named.at("idle"))?,
        is_idle_stated: step.idle.is_some(),
        max_lull: step.max_lull,
        wall_clock_lag: step.wall_clock_lag.or(no_delay),
        max_ahead: step.max_ahead.unwrap_or(Duration::HOUR),
        correct_for: step.correct_for,
        clock_key: step.clock_key().map(Into::into),
    };
    let mut declared = declared_types(named, step)?;
    if let Role::Table(columns) = &named.role {
        declared.extend_from_slice(columns);
    }
    Ok(Read { inputs, extractor, declared, unnest: unnest(named), time, watermarks, ..Read::default() })
}

/// What the `type` among some of a step's keys says.
pub fn declared_types(named: &NamedStep, keys: &Step) -> Result<Vec<(String, FieldType)>> {
    let declaration = |text: &String| {
        let (name, ty) =
            text.rsplit_once('=').with_context(|| format!("`{text}` is not FIELD=TYPE, as in zip=TEXT"))?;
        Ok((name.trim().into(), sql_syntax::types::parse(ty.trim()).map_err(anyhow::Error::msg)?))
    };
    keys.types.iter().map(declaration).collect::<Result<_>>().with_context(|| named.at("type"))
}

/// A table at rest that the step with this index names.
pub fn table(step: usize, file: &str, encoding: Option<String>) -> Read {
    let kind = InputKind::Files { paths: vec![file.into()], follow: false, encoding };
    Read { inputs: vec![Input { step, kind }], ..Read::default() }
}

pub fn unnest(named: &NamedStep) -> Option<Unnest> {
    named.step.unnest.as_ref().map(|array| Unnest {
        array: array.clone(),
        element: array.clone(),
        ordinality: None,
        keeps_empty: false,
    })
}

pub fn lag(named: &NamedStep) -> Result<Lag> {
    let Some(text) = &named.step.lag else { return Ok(Lag::Default) };
    Ok(duration_or_none(text).with_context(|| named.at("lag"))?.map_or(Lag::None, Lag::Fixed))
}

fn duration_or_none(text: &str) -> Result<Option<Duration>> {
    if text == "none" { Ok(None) } else { text.parse().map(Some) }
}
