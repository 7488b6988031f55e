//! Dedup, totals and a join on random text keys, with far more state than memory.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use anyhow::{Context, Result};

use super::FLAT;
use crate::digest::{Digest, uuid};
use crate::figure::{Figure, Unit};
use crate::peers::FLINK;
use crate::process::{Cost, Process};
use crate::rig::{PARTS, Rig, THREADS};
use crate::turns::Turns;

/// One key in this many comes again, later.
const REPEATS: u64 = 4;

struct Query {
    name: &'static str,
    columns: &'static str,
    ours: &'static str,
    /// Flink would take rows back where ours waits for the end, so its query is one that only appends.
    flinks: &'static str,
    /// The rows of a key, given its number and how often it is in `a`.
    rows: fn(u64, u64) -> Vec<String>,
}

const QUERIES: [Query; 3] = [
    Query {
        name: "dedup",
        columns: "id STRING",
        ours: "SELECT DISTINCT id FROM a",
        flinks: "SELECT id FROM (SELECT id, ROW_NUMBER() OVER (PARTITION BY id ORDER BY seen) AS nth FROM a) WHERE nth = 1",
        rows: |key, _| vec![uuid(key)],
    },
    Query {
        name: "totals",
        columns: "id STRING, c BIGINT, s BIGINT",
        ours: "SELECT id, count(*) AS c, sum(n) AS s FROM a GROUP BY id",
        flinks: "SELECT id, count(*), sum(n) FROM TABLE(TUMBLE(TABLE a, DESCRIPTOR(t), INTERVAL '1' DAY)) \
                 GROUP BY id, window_start, window_end",
        rows: |key, times| vec![format!("{},{times},{}", uuid(key), times * amount(key))],
    },
    Query {
        name: "join",
        columns: "id STRING, n BIGINT",
        ours: "SELECT a.id, b.n FROM a JOIN b ON a.id = b.id",
        flinks: "SELECT a.id, b.n FROM (SELECT id FROM a) a JOIN (SELECT id, n FROM b) b ON a.id = b.id",
        rows: |key, times| {
            vec![format!("{},{}", uuid(key), amount(key)); if is_in_b(key) { times as usize } else { 0 }]
        },
    },
];

fn amount(key: u64) -> u64 {
    key % 100
}

fn is_in_b(key: u64) -> bool {
    key.is_multiple_of(3)
}

fn script(input: &str, query: &str, columns: &str, more_columns: &str, output: &str) -> String {
    let table = |name: &str, columns: &str, path: &str| {
        format!(
            "CREATE TABLE {name} ({columns}) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '{path}');"
        )
    };
    let read = |name| table(name, &format!("id STRING, n BIGINT{more_columns}"), &format!("{input}/{name}"));
    format!("{}{}{} INSERT INTO results {query}", read("a"), read("b"), table("results", columns, output))
}

/// Two tables, each of a file for each thread. A third of the keys of `a` are in `b`, in the opposite order.
struct Tables {
    name: &'static str,
    keys: u64,
}

impl Tables {
    fn write(rig: &Rig, name: &'static str, keys: u64) -> Result<Self> {
        let in_a =
            (0..keys).flat_map(|key| [key].into_iter().chain(key.is_multiple_of(REPEATS).then_some(key / REPEATS)));
        let in_b = (0..keys).rev().filter(|&key| is_in_b(key));
        let tables: [(&str, Box<dyn Iterator<Item = u64>>); 2] = [("a", Box::new(in_a)), ("b", Box::new(in_b))];
        for (table, keys) in tables {
            let folder = rig.path(&format!("{name}/{table}"));
            fs::create_dir_all(&folder)?;
            let create = |part| Ok(BufWriter::new(File::create(folder.join(format!("{part}.csv")))?));
            let mut files: Vec<_> = (0..THREADS).map(create).collect::<Result<_>>()?;
            for (row, key) in keys.enumerate() {
                writeln!(files[row % THREADS as usize], "{},{}", uuid(key), amount(key))?;
            }
            for file in files {
                file.into_inner()?.sync_all()?;
            }
        }
        Ok(Self { name, keys })
    }

    fn expected(&self, query: &Query) -> Digest {
        let mut digest = Digest::default();
        for key in 0..self.keys {
            (query.rows)(key, 1 + u64::from(key * REPEATS < self.keys)).iter().for_each(|row| digest.add(row, 1));
        }
        digest
    }

    fn run(&self, rig: &Rig, query: &Query, memory: u64, expected: Digest) -> Result<Cost> {
        _ = fs::remove_dir_all(rig.path(PARTS));
        fs::write(rig.path("spill.sql"), script(self.name, query.ours, query.columns, "", PARTS))?;
        let command = rig.host(&format!("run spill.sql --workers {THREADS} --max-state {memory} --state-dir state"));
        let cost = Process::start(&mut rig.confined(command))?.finish()?;
        Digest::of_bare(&rig.path(PARTS))?.require(expected).context(query.name)?;
        Ok(cost)
    }

    fn run_flink(&self, rig: &Rig, query: &Query, expected: Digest) -> Result<Cost> {
        let more_columns =
            ", seen AS PROCTIME(), t AS TO_TIMESTAMP_LTZ(0, 3), WATERMARK FOR t AS t - INTERVAL '1' SECOND";
        let [input, output] = ["$OUTPUT", "from-$OUTPUT"].map(|name| rig.path(name).display().to_string());
        fs::write(rig.path("flink.sql"), script(&input, query.flinks, query.columns, more_columns, &output))?;
        let cost = FLINK.script_on_disk(rig, "flink.sql", self.name)?;
        let results = rig.path(&format!("from-{}", self.name));
        Digest::of_bare(&results)?.require(expected).context("Flink")?;
        fs::remove_dir_all(results)?;
        Ok(cost)
    }
}

pub fn beside_flink(rig: &Rig) -> Result<Vec<Figure>> {
    let (tables, memory) = (Tables::write(rig, "keys", rig.scaled(12_000_000))?, rig.scaled(32 << 20));
    Tables::write(rig, "warm-up", rig.scaled(300_000))?;
    let mut figures = Vec::new();
    for query in &QUERIES {
        let expected = tables.expected(query);
        let ours = || tables.run(rig, query, memory, expected).map(Some);
        let turns = Turns::take(rig.runs, [&ours, &|| rig.unless_alone(|| tables.run_flink(rig, query, expected))])?;
        let name = query.name;
        figures.extend([
            turns.figure(format!("{name}: keys"), Unit::MillionsPerSecond, |[ours, _]| {
                Some(tables.keys as f64 / ours.as_ref()?.seconds)
            }),
            turns.figure(format!("{name}: peak memory"), Unit::Megabytes, |[ours, _]| Some(ours.as_ref()?.memory)),
            turns
                .figure(format!("{name}: rate ÷ Flink's"), Unit::Times, |&[ours, flink]| {
                    Some(flink?.seconds / ours?.seconds)
                })
                .at_least(5.0),
        ]);
    }
    Ok(figures)
}

pub fn tenfold(rig: &Rig) -> Result<Vec<Figure>> {
    let (keys, memory) = (rig.scaled(3_000_000), rig.scaled(32 << 20));
    let (few, many) = (Tables::write(rig, "few", keys)?, Tables::write(rig, "many", 10 * keys)?);
    let mut figures = Vec::new();
    for query in &QUERIES {
        let [small, large] = [&few, &many].map(|tables| {
            let expected = tables.expected(query);
            move || tables.run(rig, query, memory, expected)
        });
        let (turns, name) = (Turns::take(rig.runs, [&small, &large])?, query.name);
        figures.extend([
            turns
                .figure(format!("{name}: time"), Unit::Times, |[small, large]| large.seconds / small.seconds)
                .at_most(13.0),
            turns
                .figure(format!("{name}: peak memory"), Unit::Times, |[small, large]| large.memory / small.memory)
                .at_most(FLAT),
        ]);
    }
    Ok(figures)
}
