//! The options of `WITH`, as the keys of a step.

use anyhow::Result;
use serde_json::{Map, Value as Json};
use sqlparser::ast::{Expr, Value};

use crate::sql::Planner;
use crate::sql::expression::as_string;
use crate::sql::source::start;
use crate::sql::statement::Setting;
use crate::step::Step;

/// The keys of a step that a table may not have.
const NOT_FOR_TABLES: [&str; 4] = ["from", "join", "sql", "options"];

fn literal(value: &Expr) -> Option<Json> {
    match value {
        _ if let Some(text) = as_string(value) => Some(text.into()),
        Expr::Nested(inner) => literal(inner),
        Expr::Value(literal) if let Value::Boolean(truth) = literal.value => Some(truth.into()),
        number => number.to_string().parse::<serde_json::Number>().ok().map(Into::into),
    }
}

/// A key that is given again has a list.
fn insert(keys: &mut Map<String, Json>, key: String, value: Json) {
    match keys.get_mut(&key) {
        None => _ = keys.insert(key, value),
        Some(Json::Array(values)) => values.push(value),
        Some(first) => *first = Json::Array(vec![first.take(), value]),
    }
}

impl Planner<'_, '_> {
    /// The keys of `WITH` are a step's, with `_` for `-`. One with a dot is a plugin's option.
    pub(super) fn step_of(&self, options: &[Setting]) -> Result<Step> {
        let (mut keys, mut of_plugins, mut step) = (Map::new(), Map::new(), Step::default());
        for Setting { key: written, value, place } in options {
            let key = written.to_lowercase().replace('_', "-");
            let value = literal(value)
                .ok_or_else(|| self.source.error(start(&**value), "expected 'text', a number, true or false"))?;
            match key.rsplit_once('.') {
                Some((_, option)) => insert(&mut of_plugins, option.into(), value),
                None if NOT_FOR_TABLES.contains(&key.as_str()) => {
                    return Err(self.source.error(*place, format!("a table cannot have `{key}`")));
                }
                None => {
                    let is_switch = serde_json::to_value(&step)?.get(&key).is_some_and(Json::is_boolean);
                    let truth =
                        if is_switch { value.as_str().and_then(|text| text.parse::<bool>().ok()) } else { None };
                    insert(&mut keys, key, truth.map_or(value, Into::into));
                }
            }
            keys.insert("options".into(), of_plugins.clone().into());
            step = serde_json::from_value(keys.clone().into())
                .map_err(|error| self.source.error(*place, format!("`{written}`: {error}")))?;
        }
        step.start_paths_from(self.folder);
        Ok(step)
    }

    /// Gives a table that is read the keys of the command, and of `SET`, that it lacks and has a use for.
    pub(super) fn apply_table_defaults(&self, step: &mut Step) {
        let defaults = &self.table_defaults;
        if step.time_format.is_empty() {
            step.time_format.clone_from(&defaults.time_format);
        }
        step.year = step.year.or(defaults.year);
        let has_topic = step.input.iter().any(|input| millrace_connector::kafka::is_address(input));
        if !has_topic && !step.input.is_empty() && !step.reads_database() {
            step.encoding = step.encoding.take().or(defaults.encoding.clone());
        }
        if (step.follow || has_topic && !step.kafka_stop_at_end) && (step.time.is_some() || step.kafka_time) {
            step.idle = step.idle.take().or(defaults.idle.clone());
            step.max_ahead = step.max_ahead.or(defaults.max_ahead);
        }
        if (step.follow || has_topic || step.lag.is_some()) && step.changes.or(step.input_changes).is_none() {
            step.correct_for = step.correct_for.or(defaults.correct_for);
        }
    }
}
