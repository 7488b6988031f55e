//! The last line of a run, and `--stats`.

use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::HumanCount;
use millrace_connector::file::make_room;
use millrace_console::{self as console, Level, count};
use millrace_data::Counts;
use millrace_plan::Plan;
use millrace_runtime::overview::Overview;
use millrace_runtime::{Ending, Traffic};

/// `remedy` is what would have kept the late events.
pub fn report(
    plan: &Plan,
    ending: Ending,
    overview: &Overview,
    traffic: &Traffic,
    remedy: Option<String>,
    elapsed: Duration,
) -> Result<()> {
    let options = &plan.options;
    let Counts { records, events, late, bad, skipped, rows, .. } = overview.counts;
    let seconds = elapsed.as_secs_f64();
    let stats = serde_json::json!({
        "records": records, "events": events, "late": late, "bad": bad, "skipped": skipped, "rows": rows,
        "seconds": seconds, "finished": ending == Ending::Finished, "exchanged_bytes": overview.exchanged,
        "checkpoints": overview.checkpoints.count,
        "checkpoint_pause_seconds": overview.checkpoints.longest_pause.as_secs_f64(),
        "traffic": traffic,
    });
    if let Some(path) = &options.stats {
        let written = make_room(path).and_then(|()| std::fs::write(path, format!("{stats}\n")));
        written.with_context(|| format!("cannot write to {}", path.display()))?;
    }
    let mut line = match ending {
        Ending::Finished => "done",
        Ending::Stopped if plan.withholds_partial_results() => {
            "stopped, so the last windows are partial and not written; --checkpoint would keep them"
        }
        Ending::Stopped => "stopped, so any open windows are partial",
        Ending::Saved => "stopped and saved; the same command resumes",
    }
    .to_owned();
    line += &format!(
        ": {}, {}, {} in {seconds:.2} s; ",
        count(records, "record"),
        count(events, "event"),
        count(rows, "row")
    );
    line += &format!("{} late", HumanCount(late));
    if late > 0 {
        line += " and left out";
    }
    if let Some(remedy) = remedy {
        line += &format!(" ({remedy} would have kept them)");
    }
    line += &format!(", {} bad, {} skipped", HumanCount(bad), HumanCount(skipped));
    if let Some(path) = options.rejects.as_ref().filter(|_| late + bad > 0) {
        line += &format!("; see {}", path.display());
    }
    // Not even `--quiet` hides that the results leave something out.
    let is_whole = late + bad + skipped == 0 && ending != Ending::Stopped;
    let level = if is_whole || console::shows(Level::Info) { Level::Info } else { Level::Warning };
    console::say(level, &line, &[("stats", stats)]);
    Ok(())
}
