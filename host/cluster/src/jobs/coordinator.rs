//! The child process that coordinates a job, as its node sees it.

use std::io::{BufRead, BufReader};
use std::process::ChildStdin;
use std::thread;

use anyhow::Result;
use crossbeam_channel::Receiver;
use serde::{Deserialize, Serialize};

use super::{Submission, Verdict};
use crate::child::Reaped;
use crate::{Policy, Secret, receive, send};

/// From the node, on standard input. Anything after it asks for a stop, and its end for an end at once.
#[derive(Serialize, Deserialize)]
pub struct Charge {
    pub submission: Submission,
    pub policy: Policy,
    pub secret: Secret,
    /// The other members.
    pub nodes: Vec<String>,
    pub lease: u64,
    pub began_at: Option<u64>,
    /// The submission has run before a later one that was refused.
    pub is_fallback: bool,
    /// It has taken the place of one that was running.
    pub has_fallback: bool,
}

/// A job's status page, for two kinds of screen, and its metrics.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub wide: String,
    pub narrow: String,
    pub metrics: String,
}

/// To the node, on standard output.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Alive,
    Log(String),
    /// The number of the checkpoint that it has found.
    Found(u64),
    Running {
        watermark: Option<String>,
        diagnosis: Verdict,
        /// It has replaced another, and has yet to save a checkpoint.
        is_on_trial: bool,
        /// It waits for something without which it cannot save one.
        is_stuck: bool,
    },
    Page(Snapshot),
    Saved,
    Finished,
    Lost(String),
    Failed {
        cause: String,
        is_mistake: bool,
    },
}

pub struct Coordinator {
    _child: Reaped,
    orders: ChildStdin,
    pub reports: Receiver<Report>,
}

impl Coordinator {
    pub fn start(charge: &Charge) -> Result<Self> {
        let (child, mut orders, mut output, log) = Reaped::spawn("coordinator")?;
        let (sender, reports) = crossbeam_channel::bounded(1000);
        let lines = sender.clone();
        thread::Builder::new().spawn(move || {
            BufReader::new(log).lines().map_while(Result::ok).try_for_each(|line| lines.send(Report::Log(line)))
        })?;
        thread::Builder::new().spawn(move || {
            std::iter::from_fn(|| receive(&mut output).ok()).try_for_each(|report| sender.send(report))
        })?;
        send(&mut orders, charge)?;
        Ok(Self { _child: child, orders, reports })
    }

    /// If it has gone, its reports end.
    pub fn ask_to_stop(&mut self) {
        _ = send(&mut self.orders, &());
    }
}
