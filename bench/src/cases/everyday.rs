//! Everyday queries on files at rest, beside whichever peer is fastest on each.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::figure::{Figure, Unit, geometric_mean};
use crate::peers::{python, self_timed};
use crate::process::Process;
use crate::rig::{RESULTS, Rig, THREADS, kept_or_made, load};
use crate::turns::Turns;

const QUERIES: &str = include_str!("../../everyday/queries.toml");
const TPCH: &str = include_str!("../../../tests/sql/tpch.sql");
const PEERS: [&str; 3] = ["DuckDB", "Polars", "ClickHouse"];
const SMALL_SCALE: f64 = 0.025;
const EXPECTED: &str = "expected.parquet";
const ACCESS_LOG: [(&str, &str); 2] = [("plugin", "regex"), ("regex.preset", "access-log")];

#[derive(Deserialize)]
struct Queries {
    query: Vec<Query>,
}

/// `queries.toml` says what the fields mean.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Query {
    name: String,
    format: String,
    sql: String,
    tpch: Option<String>,
    flags: Vec<String>,
    ordered: bool,
    small: bool,
    aside: bool,
    polars: Option<String>,
    clickhouse: Option<String>,
}

impl Query {
    fn sql(&self) -> Result<&str> {
        let Some(name) = &self.tpch else { return Ok(&self.sql) };
        let with_title = TPCH.split("-- ").find(|query| query.starts_with(&format!("{name}:")));
        Ok(with_title.and_then(|query| query.split_once('\n')).context("TPC-H has no such query")?.1)
    }

    /// The file of each table that it names.
    fn tables(&self, folder: &Path) -> Result<BTreeMap<&str, PathBuf>> {
        let words = self.sql()?.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let files = words.map(|word| (word, folder.join(word).with_extension(&self.format)));
        Ok(files.filter(|(word, file)| !word.is_empty() && file.is_file()).collect())
    }

    /// Those of `host run` that ask it.
    fn arguments(&self, rig: &Rig, tables: &BTreeMap<&str, PathBuf>) -> Result<Vec<String>> {
        let options = if self.format == "log" { &ACCESS_LOG[..] } else { &[] };
        if self.flags.is_empty() {
            let options = String::from_iter(options.iter().map(|(key, value)| format!(", '{key}' = '{value}'")));
            let table = |(name, file): (&&str, &PathBuf)| {
                format!(
                    "CREATE TABLE {name} WITH (input = '{}'{options});\n",
                    file.display().to_string().replace('\'', "''")
                )
            };
            let script = format!("{}.sql", self.name);
            fs::write(rig.path(&script), String::from_iter(tables.iter().map(table)) + self.sql()?)?;
            return Ok(vec![script]);
        }
        let option = |&(key, value): &(&str, &str)| match key {
            "plugin" => format!("--plugin={value}"),
            _ => format!("--set={key}={value}"),
        };
        let inputs = tables.values().map(|file| format!("--input={}", file.display()));
        Ok(inputs.chain(options.iter().map(option)).chain(self.flags.clone()).collect())
    }

    /// Compares the last contender's rows with DuckDB's.
    fn check(&self, rig: &Rig) -> Result<()> {
        let mut check = python("everyday.py");
        check.arg("check").args([rig.path(RESULTS), rig.path(EXPECTED)]).args(self.ordered.then_some("--ordered"));
        Process::start(&mut check)?.finish().map(drop)
    }
}

pub fn tables_at(scale: f64) -> Result<PathBuf> {
    kept_or_made(&format!("everyday-{scale}"), |folder| {
        Process::start(python("tables.py").arg(folder).arg(scale.to_string()))?.finish().map(drop)
    })
}

/// The seconds of Millrace, of each peer, and of Millrace on one core. A peer that fails, or whose answer is not DuckDB's, has none.
fn race(rig: &Rig, query: &Query) -> Result<Turns<Option<f64>, 5>> {
    let folder = tables_at(rig.settings.scale * if query.small { SMALL_SCALE } else { 1.0 })?;
    let tables = query.tables(&folder)?;
    tables.values().try_for_each(|file| load(file))?;
    let (arguments, Query { polars, clickhouse, .. }) = (query.arguments(rig, &tables)?, query);
    let question = serde_json::json!({
        "sql": query.sql()?, "tables": tables, "threads": THREADS, "polars": polars, "clickhouse": clickhouse,
    });
    let ask = |peer: &str, target: &str| {
        _ = fs::remove_file(rig.path(target));
        let mut command = python("everyday.py");
        command.args(["ask", peer, &question.to_string()]).arg(rig.path(target));
        anyhow::Ok(self_timed(rig, command)?.seconds)
    };
    ask(PEERS[0], EXPECTED)?;
    let ours = || {
        let seconds = rig.finish(rig.start_with(&arguments, THREADS)?)?.cost.seconds;
        query.check(rig).map(|()| Some(seconds))
    };
    let on_one_core = || Ok(Some(Rig::on_one_core(|| rig.finish(rig.start_with(&arguments, 1)?))?.cost.seconds));
    let ask = &ask;
    let [duckdb, polars, clickhouse] = PEERS.map(|peer| {
        let (is_out, is_checked) = (Cell::new(rig.settings.alone), Cell::new(false));
        move || {
            let checked =
                |seconds| if is_checked.replace(true) { Ok(seconds) } else { query.check(rig).map(|()| seconds) };
            let outcome = (!is_out.get()).then(|| ask(peer, RESULTS).and_then(checked));
            if let Some(Err(error)) = &outcome {
                eprintln!(
                    "{}: {peer} is left out: {:.200}",
                    query.name,
                    error.to_string().lines().last().unwrap_or_default()
                );
                is_out.set(true);
            }
            Ok(outcome.and_then(Result::ok))
        }
    });
    Turns::take(rig.runs, [&ours, &duckdb, &polars, &clickhouse, &on_one_core])
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let Queries { query: queries } = toml::from_str(QUERIES)?;
    let (chosen, mut figures, mut leads) = (&rig.settings.queries, Vec::new(), [Vec::new(), Vec::new()]);
    let mut gains = Vec::new();
    for query in queries.iter().filter(|query| chosen.is_empty() || chosen.contains(&query.name)) {
        let turns = race(rig, query).with_context(|| query.name.clone())?;
        let time = |index: usize| turns.figure(format!("{}, time", query.name), Unit::Milliseconds, |all| all[index]);
        let name = format!("{}, rate on two cores ÷ on one", query.name);
        let gain = turns.figure(name, Unit::Times, |&[two, .., one]| Some(one? / two?)).at_least(1.85);
        gains.push(gain.median());
        figures.extend([time(0), gain]);
        let peers = (1..=PEERS.len()).filter(|&peer| time(peer).is_measured());
        let Some(fastest) = peers.min_by(|&one, &other| time(one).median().total_cmp(&time(other).median())) else {
            continue;
        };
        let name = format!("{}, rate ÷ {}'s", query.name, PEERS[fastest - 1]);
        let lead = turns.figure(name, Unit::Times, |all| Some(all[fastest]? / all[0]?)).at_least(0.7);
        leads[usize::from(query.aside)].push(lead.median());
        figures.push(lead);
    }
    let means = [("tuned on", leads[0].clone()), ("kept aside", leads[1].clone()), ("all", leads.concat())];
    figures.extend(
        means.map(|(name, leads)| geometric_mean(&format!("{name}, rate ÷ the fastest peer's"), &leads).at_least(1.5)),
    );
    figures.push(geometric_mean("rate on two cores ÷ on one", &gains).at_least(1.85));
    Ok(figures)
}
