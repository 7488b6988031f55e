//! What `SET` can say. The flags of the command come first.

use anyhow::Result;
use millrace_data::time::Duration;
use millrace_plan::Options;
use sql_syntax::interval::Interval;

use super::expression::as_string;
use super::statement::{Setting, Statement, script};
use super::{Planner, Source};

const IDLE: &str = "table.exec.source.idle-timeout";

/// They choose how Flink runs or shows a job, and not which rows it gives in the end.
const WITHOUT_EFFECT: [&str; 7] = [
    "table.dml-sync",
    "pipeline.name",
    "execution.runtime-mode",
    "sql-client.execution.result-mode",
    "table.exec.mini-batch.enabled",
    "table.exec.mini-batch.allow-latency",
    "table.exec.mini-batch.size",
];

impl Setting {
    pub fn text(&self) -> String {
        as_string(&self.value).map_or_else(|| self.value.to_string(), Into::into)
    }

    /// As Flink spells one: `10 s`, `1min`, or a number of milliseconds.
    pub fn duration(&self) -> Option<Duration> {
        let text = self.text().to_lowercase();
        text.parse().ok().or_else(|| Interval::parse(&text)?.fixed()).filter(|&millis| millis >= 0).map(Duration)
    }
}

/// Applies those that are about the whole job, and refuses those that cannot be honoured.
pub fn apply_settings(source: &Source, options: &mut Options) -> Result<()> {
    let mut zone = None;
    for statement in script(source)? {
        let Statement::Set(setting) = statement else { continue };
        let error = |message: &str| source.error(setting.place, format!("`{}` {message}", setting.key));
        let duration = || setting.duration().ok_or_else(|| error("takes a duration, such as '10s'"));
        match setting.key.to_lowercase().as_str() {
            "table.local-time-zone" | "timezone" => {
                millrace_data::time::zone(&setting.text())
                    .map_err(|cause| source.error(setting.place, cause.to_string()))?;
                if zone.replace(setting.text()).is_some_and(|earlier| earlier != setting.text()) {
                    return Err(error("cannot change, since a job has one zone"));
                }
            }
            "parallelism.default" => {
                let workers = setting.text().parse().map_err(|_| error("takes a number of threads"))?;
                options.workers.get_or_insert(workers);
            }
            "execution.checkpointing.interval" if options.checkpoint.is_none() => {
                return Err(error("needs a place for the checkpoints; add --checkpoint DIR"));
            }
            "execution.checkpointing.interval" => options.checkpoint_every = duration()?,
            IDLE => _ = duration()?,
            key if WITHOUT_EFFECT.contains(&key) => {}
            _ => return Err(error("is not a setting that Millrace can honour; take it out")),
        }
    }
    options.tz = options.tz.take().or(zone);
    Ok(())
}

impl Planner<'_, '_> {
    /// Takes one that is about the tables that are read from here on.
    pub fn set_table_default(&mut self, setting: &Setting) {
        if setting.key.eq_ignore_ascii_case(IDLE) {
            self.table_defaults.idle =
                setting.duration().map(|idle| if idle.0 == 0 { "none".into() } else { idle.to_string() });
        }
    }
}
