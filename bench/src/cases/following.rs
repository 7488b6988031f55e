//! Changes from a PostgreSQL table on the same cores.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::FLAT;
use crate::figure::{Figure, Unit, percentile};
use crate::postgres::Postgres;
use crate::process::Process;
use crate::rig::{Rig, THREADS};
use crate::turns::Turns;

const SMALL: u64 = 1000;
const ROWS_IN_TRANSACTION: u64 = 100;
const BETWEEN_COMMITS: Duration = Duration::from_millis(5);

/// A job that keeps the sum of a table's `n`, by way of a group for each row.
struct Follower {
    job: Process,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Follower {
    fn start(rig: &Rig, server: &Postgres, rows: u64) -> Result<Self> {
        server.query(&format!(
            "DROP TABLE IF EXISTS items; CREATE TABLE items (id bigint PRIMARY KEY, kind int, note text, n int);
             INSERT INTO items SELECT id, id % 100, md5(id::text), 1 FROM generate_series(0, {rows} - 1) id; ANALYZE items"
        ))?;
        let script = format!(
            "CREATE TABLE items WITH (input = '{}', follow = true);
             SELECT sum(n) AS n FROM (SELECT kind, note, sum(n) AS n FROM items GROUP BY ALL)",
            server.address("items")
        );
        std::fs::write(rig.path("follow.sql"), script)?;
        let arguments = format!("run follow.sql --format csv --workers {THREADS}");
        let mut job = Process::start(rig.host(&arguments).stdout(Stdio::piped()))?;
        let lines = BufReader::new(job.child.stdout.take().context("no output")?).lines();
        let mut follower = Self { job, lines };
        follower.await_sum(rows).map(|()| follower)
    }

    fn await_sum(&mut self, sum: u64) -> Result<()> {
        let wanted = format!("{sum},1");
        for line in &mut self.lines {
            if line? == wanted {
                return Ok(());
            }
        }
        bail!("the job ended before its sum was {sum}:\n{}", self.job.stderr())
    }
}

/// The job is held still while the updates are made, so that the server's pace in making them does not count.
fn rate(rig: &Rig, server: &Postgres, rows: u64) -> Result<f64> {
    let mut follower = Follower::start(rig, server, rows)?;
    follower.job.signal("STOP")?;
    server.query(&format!(
        "DO $$ BEGIN FOR low IN 0 .. {rows} BY {ROWS_IN_TRANSACTION} LOOP
             UPDATE items SET n = 2 WHERE id >= low AND id < low + {ROWS_IN_TRANSACTION}; COMMIT;
         END LOOP; END $$"
    ))?;
    let started = Instant::now();
    follower.job.signal("CONT")?;
    follower.await_sum(2 * rows)?;
    Ok(rows as f64 / started.elapsed().as_secs_f64())
}

/// From before each update is sent, so with its commit. They are sorted.
fn latencies(rig: &Rig, server: &Postgres, rows: u64) -> Result<Vec<f64>> {
    let mut follower = Follower::start(rig, server, rows)?;
    server.query("CHECKPOINT")?;
    let (mut client, mut latencies) = (server.client()?, Vec::new());
    let statements = client.child.stdin.as_mut().context("no input")?;
    for number in 1..=rig.scaled(1000) {
        sleep(BETWEEN_COMMITS);
        let (id, started) = (crate::digest::scramble(number) % rows, Instant::now());
        statements.write_all(format!("UPDATE items SET n = n + 1 WHERE id = {id};\n").as_bytes())?;
        follower.await_sum(rows + number)?;
        latencies.push(started.elapsed().as_secs_f64());
    }
    latencies.sort_by(f64::total_cmp);
    Ok(latencies)
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let (server, large) = (Postgres::start()?, rig.scaled(1_000_000));
    let rates = Turns::take(rig.runs, [&|| rate(rig, &server, large)])?;
    let waits = Turns::take(rig.runs, [&|| latencies(rig, &server, SMALL), &|| latencies(rig, &server, large)])?;
    Ok(vec![
        rates.figure("updates", Unit::MillionsPerSecond, |&[rate]| rate).at_least(100_000.0),
        waits.figure("from an update to its row, p50", Unit::Milliseconds, |[_, all]| percentile(all, 50.0)),
        waits.figure("the same, p99", Unit::Milliseconds, |[_, all]| percentile(all, 99.0)).at_most(0.05),
        waits
            .figure("p50 ÷ that with 1,000 rows", Unit::Times, |[few, all]| {
                percentile(all, 50.0) / percentile(few, 50.0)
            })
            .at_most(FLAT),
    ])
}
