//! Every case and its place in the report.

mod aligned_files;
mod balance;
mod checkpoint;
mod cluster;
mod dedup;
mod everyday;
mod failover;
mod file_shapes;
mod filter;
mod following;
mod growth;
mod hot_key;
mod join;
mod kafka;
mod languages;
mod large_file;
mod large_state;
mod latency;
mod lookup;
mod main_job;
mod nexmark;
mod outputs;
mod overlap;
mod plugin_roles;
mod reload;
mod shares;
mod silence;
mod spill;
mod status_page;
mod tenfold;
mod throughput;
mod warm_start;
mod workers;

use anyhow::Result;

use crate::figure::Figure;
use crate::job::Job;
use crate::process::Cost;
use crate::rig::Rig;
use crate::turns::Turns;

/// The most that a cost may grow and still be called flat.
const FLAT: f64 = 1.25;

type Measure = fn(&Rig) -> Result<Vec<Figure>>;

pub struct Case {
    pub name: &'static str,
    pub about: &'static str,
    /// Turns, unless `--runs` is given.
    pub runs: usize,
    pub measure: Measure,
}

const fn case(name: &'static str, runs: usize, measure: Measure, about: &'static str) -> Case {
    Case { name, about, runs, measure }
}

const SILENCE: Case = case("silence", 1, silence::measure, "Processor time while standard input is silent");

pub const OWN_CASES: &[Case] = &[
    case("main", 5, main_job::measure, "The main job against the plain loop"),
    case("tenfold", 1, tenfold::measure, "Time and memory at ten times the events"),
    case("growth", 1, growth::measure, "Each operator and aggregate on one key, at ten times the rows"),
    case("warm-start", 21, warm_start::measure, "A job of one event, with its plugins in the cache"),
    case("small-files", 5, file_shapes::small_files, "10,000 files of ten rows"),
    case("wide-records", 5, file_shapes::wide_records, "JSON passed through, with 2,000 fields against 200"),
    case("where", 5, filter::measure, "The cost of a simple --where"),
    case("lookup", 5, lookup::measure, "The cost of a lookup in 10,000 rows"),
    case("plugin-sum", 5, plugin_roles::sum, "A plugin's sum against the one that is built in"),
    case("plugin-function", 5, plugin_roles::function, "A plugin's function against the same --let"),
    case("languages", 3, languages::measure, "The extractor that `host new` writes, in each language"),
    case("reload", 5, reload::measure, "The pause while a plugin with 100,000 keys is replaced"),
    case("dedup", 1, dedup::measure, "The memory for each of ten million ids"),
    case("join-tenfold", 3, join::tenfold, "Time and memory of an interval join at ten times the rows"),
    case("year-apart", 3, aligned_files::year_apart, "Two sorted files a year apart against one"),
    case("daily-files", 3, aligned_files::daily, "A year of daily files against one day"),
    case("parquet", 3, outputs::parquet, "Reading and writing Parquet against CSV"),
    case("balance", 3, balance::measure, "How evenly four workers filter JSON into one file"),
    case("postgres", 3, outputs::postgres, "Rows upserted into PostgreSQL on the same cores"),
    case("postgres-follow", 3, following::measure, "The rate and the latency of changes from PostgreSQL"),
    case("cluster", 3, cluster::measure, "Three processes on loopback against one"),
    case("failover", 3, failover::measure, "The pause when a submitted job loses its coordinator"),
    case("shares", 1, shares::measure, "The memory of each of four nodes that share over 1 GB of state"),
    case("checkpoint", 3, checkpoint::cost, "The cost of a checkpoint every second at 10,000 keys"),
    case("checkpoint-pause", 1, checkpoint::pause, "The pause for a checkpoint at a million keys"),
    case("checkpoint-live", 1, large_state::live, "A million events a second and keys, with a checkpoint every second"),
    case("checkpoint-large", 1, large_state::growing, "Pauses as the state grows to 10 GB, and a restart"),
    case("spill-tenfold", 1, spill::tenfold, "Time and memory at ten times the keys, all beyond memory"),
    case("overlap", 3, overlap::measure, "The cost of a result as size/slide grows"),
    case("hot-key", 3, hot_key::measure, "One key against 10,000"),
    SILENCE,
    case("ui", 5, status_page::measure, "The cost of serving /metrics and /status each second"),
];

/// What each is about is also its title in the chart.
pub const PEER_CASES: &[Case] = &[
    case("slide-500ms", 5, throughput::slide_500ms, "Events per second: 10,000 keys, 10 s windows every 500 ms"),
    case("sparse-keys", 5, throughput::sparse_keys, "Events per second: the same, with sparse 64-bit keys"),
    case("text-keys", 5, throughput::text_keys, "Events per second: the same, with text keys of 24 bytes"),
    case("slide-10ms", 5, throughput::slide_10ms, "Events per second: 10,000 keys, 10 s windows every 10 ms"),
    case("million-keys", 5, throughput::million_keys, "Events per second: 1,000,000 keys, 30 s windows every 10 s"),
    case("everyday", 3, everyday::measure, "Everyday queries, beside the fastest of DuckDB, Polars and ClickHouse"),
    case("workers", 3, workers::measure, "Messages, sleeps, locks and processor time on 2, 16 and 64 workers"),
    case("jsonl", 5, large_file::json_lines, "Reading JSON Lines: count and sum per minute"),
    case("csv", 5, large_file::csv, "Reading CSV: count and sum per minute"),
    case("narrow-csv", 5, large_file::narrow_csv, "Reading CSV of three columns, with few results"),
    case("join", 5, join::beside_duckdb, "Rows per second: an interval join of two CSV files"),
    case("kafka", 3, kafka::measure, "From a topic through a window to a topic"),
    case("spill", 1, spill::beside_flink, "Dedup, totals and a join with state twenty times the memory"),
    case("nexmark", 3, nexmark::measure, "The queries of Nexmark, in SQL"),
    case("updating", 3, nexmark::updating, "The queries of Nexmark whose answers change, kept current"),
    case("latency-100ms", 1, latency::slide_100ms, "p99 latency (lower is better): windows every 100 ms"),
    case("latency-10ms", 1, latency::slide_10ms, "p99 latency (lower is better): windows every 10 ms"),
    SILENCE,
];

pub fn all() -> impl Iterator<Item = &'static Case> {
    OWN_CASES.iter().chain(PEER_CASES.iter().filter(|case| case.name != SILENCE.name))
}

/// Has Millrace run these jobs in turns, and checks the rows of each run.
fn compare<const N: usize>(rig: &Rig, jobs: [Job; N]) -> Result<Turns<Cost, N>> {
    let contenders = jobs.map(|job| {
        let expected = job.expected();
        move || Ok(rig.run_and_check(&job.flags(), &expected)?.cost)
    });
    Turns::take(rig.runs, contenders.each_ref().map(|contender| contender as _))
}
