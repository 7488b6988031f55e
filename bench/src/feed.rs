//! The windows of a job without an end, timed as they arrive on its standard output.

use std::io::{BufRead, BufReader};
use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::job::TOP;
use crate::process::{Cost, Process};
use crate::rows::Row;

const PATIENCE: Duration = Duration::from_secs(180);

/// When a window's last row came.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// The window's end, in milliseconds since 1970.
    pub end: i64,
    pub at: Timestamp,
}

impl Arrival {
    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.at.duration_since(earlier.at).as_secs_f64()
    }

    /// Seconds from the window's end.
    pub fn latency(self) -> f64 {
        (self.at.as_microsecond() - self.end * 1000) as f64 / 1e6
    }
}

pub struct Feed {
    process: Process,
    lines: Receiver<(Timestamp, String)>,
    rows: Vec<Row>,
}

impl Feed {
    /// Every window of the job must have [`TOP`] rows.
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut process = Process::start(command.stdout(Stdio::piped()))?;
        let (output, (sender, lines)) = (process.child.stdout.take().context("no output")?, mpsc::channel());
        thread::spawn(move || stamp_lines(output, &sender));
        Ok(Self { process, lines, rows: Vec::new() })
    }

    pub fn next_window(&mut self) -> Result<Arrival> {
        loop {
            let line = self.lines.recv_timeout(PATIENCE);
            let (at, line) = line.with_context(|| format!("the rows stopped:\n{}", self.process.stderr()))?;
            let row: Row = line.parse()?;
            self.rows.push(row);
            if self.rows.len().is_multiple_of(TOP) {
                return Ok(Arrival { end: row.end, at });
            }
        }
    }

    /// The first window to come that `is_wanted`.
    pub fn skip_to(&mut self, is_wanted: impl Fn(Arrival) -> bool) -> Result<Arrival> {
        loop {
            let window = self.next_window()?;
            if is_wanted(window) {
                return Ok(window);
            }
        }
    }

    /// Kills the job, and returns the rows of the windows taken.
    pub fn stop(self) -> Result<(Cost, Vec<Row>)> {
        Ok((self.process.kill()?, self.rows))
    }
}

fn stamp_lines(output: ChildStdout, sender: &Sender<(Timestamp, String)>) {
    let mut lines = BufReader::new(output).lines().skip(1).map_while(Result::ok);
    _ = lines.try_for_each(|line| sender.send((Timestamp::now(), line)));
}
