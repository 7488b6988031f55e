//! `/metrics`. The engine keeps the totals, so each scrape fills a new registry.

use std::sync::atomic::AtomicU64;

use millrace_cluster::Roster;
use millrace_cluster::jobs::{self, Verdict};
use millrace_data::Time;
use millrace_runtime::overview::{Overview, WorkerMetrics};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::monitor::Monitor;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter<f64, AtomicU64>>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

/// `fill` registers all but the version.
pub fn encode(fill: impl FnOnce(&mut Registry)) -> String {
    let mut registry = Registry::with_prefix("millrace");
    let build = gauges(&mut registry, "build_info", "The version of Millrace");
    build.get_or_create(&vec![("version", env!("CARGO_PKG_VERSION").into())]).set(1.0);
    fill(&mut registry);
    let mut text = String::new();
    // Only the writer could fail.
    _ = prometheus_client::encoding::text::encode(&mut text, &registry);
    text
}

pub fn of_cluster(registry: &mut Registry, roster: &Roster, jobs: &[(String, jobs::Status)]) {
    registry.register("members", "Members that can take work", ConstGauge::new(roster.members.len() as i64));
    registry.register("lost_members", "Members that have fallen silent", ConstGauge::new(roster.lost.len() as i64));
    let states = gauges(registry, "job_state", "A submitted job's state, and how it fares");
    let failures = gauges(registry, "job_failures", "How often in a row a submitted job has failed");
    for (name, status) in jobs {
        let Verdict { health, headline, .. } = status.verdict();
        let job = ("job_name", name.clone());
        let labels = vec![
            job.clone(),
            ("state", status.state.word().into()),
            ("health", health.word().into()),
            ("reason", headline),
        ];
        states.get_or_create(&labels).set(1.0);
        failures.get_or_create(&vec![job]).set(status.failures.into());
    }
}

pub fn of_running(registry: &mut Registry, monitor: &Monitor) {
    let Verdict { health, headline, .. } = monitor.diagnosis().verdict.verdict();
    let verdict = gauges(registry, "health", "The first line of the status page");
    verdict.get_or_create(&vec![("health", health.word().into()), ("reason", headline)]).set(1.0);
    let backlogs = gauges(registry, "slot_backlog_bytes", "The log that a followed table's server keeps for the job");
    for (table, bytes) in monitor.slots() {
        backlogs.get_or_create(&vec![("table", table)]).set(bytes as f64);
    }
    let overview = monitor.job.overview();
    let node = |worker: &WorkerMetrics| ("node", monitor.node_of(worker.worker).to_owned());
    let workers = Vec::from_iter(overview.workers.values().map(|worker| (node(worker), worker)));
    of_job(registry, &overview);
    of_nodes(registry, &workers);
    of_vertices(registry, monitor, &workers);
    of_plugins(registry, &workers);
}

/// A worker's report, with the label of its node.
type Labelled<'a> = ((&'static str, String), &'a WorkerMetrics);

fn counters(registry: &mut Registry, name: &str, help: &str) -> Counters {
    let family = Counters::default();
    registry.register(name, help, family.clone());
    family
}

fn gauges(registry: &mut Registry, name: &str, help: &str) -> Gauges {
    let family = Gauges::default();
    registry.register(name, help, family.clone());
    family
}

fn unix_seconds(time: Time) -> f64 {
    time.0 as f64 / 1000.0
}

fn of_job(registry: &mut Registry, Overview { counts, checkpoints, exchanged, watermark, .. }: &Overview) {
    for (name, help, total) in [
        ("records", "Records read", counts.records),
        ("events", "Events extracted, late ones too", counts.events),
        ("late_events", "Events left out for being behind their watermark", counts.late),
        ("bad_records", "Records that could not be read", counts.bad),
        ("skipped_records", "Records that the extractor passed over", counts.skipped),
        ("rows", "Rows written", counts.rows),
        ("exchanged_bytes", "Bytes that members have sent each other", *exchanged),
        ("checkpoints", "Checkpoints that this run has taken", checkpoints.count),
    ] {
        registry.register(name, help, ConstCounter::new(total));
    }
    let (saved, pause) = (checkpoints.last.map(|(_, time)| time), checkpoints.longest_pause.as_secs_f64());
    for (name, help, value) in [
        ("watermark_timestamp_seconds", "The job's watermark", watermark.map(unix_seconds)),
        (
            "lag_needed_seconds",
            "The lag that would have kept every late event",
            Some(counts.lag_needed.to_std().as_secs_f64()),
        ),
        ("last_checkpoint_timestamp_seconds", "When the last checkpoint was saved", saved.map(unix_seconds)),
        (
            "longest_checkpoint_pause_seconds",
            "The longest that a checkpoint has stopped the input",
            saved.and(Some(pause)),
        ),
        (
            "last_checkpoint_pause_seconds",
            "How long the last checkpoint stopped the input",
            saved.and(Some(checkpoints.last_pause.as_secs_f64())),
        ),
        (
            "last_checkpoint_state_bytes",
            "The size of the state in the last checkpoint",
            saved.and(Some(checkpoints.last_size as f64)),
        ),
        (
            "last_checkpoint_written_bytes",
            "How much of that it had to write",
            saved.and(Some(checkpoints.last_written as f64)),
        ),
    ] {
        value.into_iter().for_each(|value| registry.register(name, help, ConstGauge::new(value)));
    }
}

fn of_nodes(registry: &mut Registry, workers: &[Labelled]) {
    let threads = gauges(registry, "workers", "Worker threads");
    let held = counters(registry, "back_pressure_seconds", "Time for which workers were kept from reading");
    let open = gauges(registry, "open_splits", "Splits that are not done");
    let watermarks = gauges(registry, "split_watermark_timestamp_seconds", "The watermarks of a node's slowest splits");
    let lags = gauges(registry, "split_learned_lag_seconds", "The lags that those splits have learned");
    for (node, worker) in workers {
        for (name, lag) in worker.splits.iter().filter_map(|split| Some((&split.name, split.learned_lag?))) {
            lags.get_or_create(&vec![node.clone(), ("split", name.clone())]).set(lag.as_secs_f64());
        }
        let labels = vec![node.clone()];
        threads.get_or_create(&labels).inc();
        held.get_or_create(&labels).inc_by(worker.held.as_secs_f64());
        open.get_or_create(&labels).inc_by(worker.open_splits as f64);
        // Of two splits with one name, the slower is set last.
        for (name, watermark) in worker.splits.iter().rev().filter_map(|split| Some((&split.name, split.watermark?))) {
            watermarks.get_or_create(&vec![node.clone(), ("split", name.clone())]).set(unix_seconds(watermark));
        }
    }
}

fn of_vertices(registry: &mut Registry, monitor: &Monitor, workers: &[Labelled]) {
    let taken = counters(registry, "operator_taken", "Records, rows or partial results that an operator has taken");
    let given = counters(registry, "operator_given", "Rows or partial results that an operator has given");
    let busy = counters(registry, "operator_busy_seconds", "Time that workers have spent in an operator");
    let state = gauges(registry, "operator_state_bytes", "The size of an operator's state in memory");
    let on_disk = gauges(registry, "operator_disk_bytes", "The size of an operator's state on disk");
    let unmatched = counters(registry, "operator_unmatched", "Rows that have left a join without a match");
    for (node, worker) in workers {
        for (number, (vertex, used)) in (1..).zip(monitor.job.plan.vertices.iter().zip(&worker.vertices)) {
            // The number tells apart two that do the same.
            let labels =
                vec![node.clone(), ("step", vertex.step.clone()), ("operator", format!("{number} {}", vertex.label))];
            taken.get_or_create(&labels).inc_by(used.taken as f64);
            given.get_or_create(&labels).inc_by(used.given as f64);
            busy.get_or_create(&labels).inc_by(used.busy.as_secs_f64());
            state.get_or_create(&labels).inc_by(used.state as f64);
            on_disk.get_or_create(&labels).inc_by(used.state_on_disk as f64);
            if let Some(rows) = used.unmatched {
                unmatched.get_or_create(&labels).inc_by(rows as f64);
            }
        }
    }
}

fn of_plugins(registry: &mut Registry, workers: &[Labelled]) {
    let calls = counters(registry, "plugin_calls", "Calls to a plugin");
    let time = counters(registry, "plugin_busy_seconds", "Time spent in a plugin");
    let restarts = counters(registry, "plugin_restarts", "Crashes of a plugin that the job has outlived");
    let memory = gauges(registry, "plugin_memory_bytes", "The memory of a plugin's instances");
    for (node, used) in workers.iter().flat_map(|(node, worker)| worker.plugins.iter().map(move |used| (node, used))) {
        let labels = vec![node.clone(), ("plugin", used.name.clone())];
        calls.get_or_create(&labels).inc_by(used.calls as f64);
        time.get_or_create(&labels).inc_by(used.time.as_secs_f64());
        restarts.get_or_create(&labels).inc_by(used.restarts as f64);
        memory.get_or_create(&labels).inc_by(used.memory as f64);
    }
}
