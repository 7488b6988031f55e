//! A contender's process, and what it cost.

use std::fs;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use wait4::{ResUse, Wait4};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Cost {
    /// From before the process began until after it ended.
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// Peak resident bytes. Linux starts a child's peak at its parent's, so the harness must itself stay small.
    pub memory: f64,
}

/// Killed when dropped.
pub struct Process {
    pub child: Child,
    name: String,
    stderr: NamedTempFile,
    started: Instant,
    /// Once it has been waited for, its id may be another's.
    is_reaped: bool,
}

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let (name, stderr) = (command.get_program().display().to_string(), NamedTempFile::new()?);
        let started = Instant::now();
        let child = command.stderr(stderr.reopen()?).spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { child, name, stderr, started, is_reaped: false })
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap_or_default()).into_owned()
    }

    /// Waits for `words` on standard error, and returns the rest of their line.
    pub fn announced(&self, words: &str) -> Result<String> {
        loop {
            let stderr = self.stderr();
            if let Some((rest, _)) = stderr.split_once(words).and_then(|(_, rest)| rest.split_once('\n')) {
                return Ok(rest.to_owned());
            }
            ensure!(self.started.elapsed() < PATIENCE, "{} did not print `{words}`:\n{stderr}", self.name);
            thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn signal(&self, name: &str) -> Result<()> {
        let sent = Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]).status()?;
        ensure!(sent.success(), "{} has ended:\n{}", self.name, self.stderr());
        Ok(())
    }

    /// Closes its input and waits for it to succeed.
    pub fn finish(mut self) -> Result<Cost> {
        let used = self.reap()?;
        let cost = self.cost(&used);
        ensure!(used.status.success(), "{} ended with {}:\n{}", self.name, used.status, self.stderr());
        Ok(cost)
    }

    pub fn kill(mut self) -> Result<Cost> {
        self.child.kill()?;
        let used = self.reap()?;
        Ok(self.cost(&used))
    }

    fn reap(&mut self) -> Result<ResUse> {
        let used = self.child.wait4()?;
        self.is_reaped = true;
        Ok(used)
    }

    fn cost(&self, ResUse { rusage, .. }: &ResUse) -> Cost {
        Cost {
            seconds: self.started.elapsed().as_secs_f64(),
            cpu_seconds: (rusage.utime + rusage.stime).as_secs_f64(),
            memory: rusage.maxrss as f64,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.is_reaped {
            _ = self.child.kill();
            _ = self.child.wait();
        }
    }
}
