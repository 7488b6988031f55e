//! Whole jobs in this process, on a clock that moves only when it is told to.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use clap::Parser;
use crossbeam_channel::Receiver;
use millrace_data::Time;
use millrace_frontend::{self as frontend, Step};
use millrace_plan::{Inputs, Options, SavedInputs};

use super::*;

struct ManualClock {
    origin: Instant,
    millis: AtomicI64,
}

impl Clock for ManualClock {
    fn now(&self) -> Instant {
        self.origin + Duration::from_millis(self.millis.load(Ordering::Relaxed) as u64)
    }

    fn wall(&self) -> Time {
        Time(1_700_000_000_000 + self.millis.load(Ordering::Relaxed))
    }
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    step: Step,
    #[command(flatten)]
    options: Options,
}

/// A job that follows some files of times, and counts their events in windows of ten seconds.
struct Trial {
    folder: tempfile::TempDir,
    clock: Arc<ManualClock>,
    job: Arc<RunningJob>,
    outcomes: Receiver<Outcome>,
}

impl Trial {
    /// In `flags`, `@` stands for the trial's folder.
    fn start(files: &[&str], flags: &str) -> Self {
        millrace_plugin::register_bundled(millrace_bundled::PLUGINS);
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("in")).unwrap();
        for (index, times) in files.iter().enumerate() {
            fs::write(folder.path().join(format!("in/{index}.csv")), format!("t\n{}\n", times.replace(' ', "\n")))
                .unwrap();
        }
        let flags = format!(
            "run --input @/in --follow --time t --time-format unix --lag 0s --window tumbling:10s --output @/out.jsonl {flags}"
        );
        let Flags { step, options } =
            Flags::parse_from(flags.split_whitespace().map(|flag| flag.replace('@', folder.path().to_str().unwrap())));
        let (logical, mut registry) =
            frontend::logical_plan(None, step, options, false, SavedInputs::NONE, &mut Default::default()).unwrap();
        let plan = Plan::new(
            &logical,
            &mut registry,
            Inputs::Inspect { workers: 2, may_wait: false, saved: SavedInputs::NONE },
        )
        .unwrap();
        let checkpoints = plan.options.checkpoint.as_ref().map(|path| CheckpointFolder::lock(path, None).unwrap());
        let clock = Arc::new(ManualClock { origin: Instant::now(), millis: AtomicI64::new(0) });
        let (outcome, outcomes) = crossbeam_channel::unbounded();
        let launch = Launch {
            start: StartPoint::fresh(&plan),
            plan,
            topology: Topology { member: 0, members: 1, workers: 2 },
            store: checkpoints.as_ref().map(CheckpointFolder::store),
            folder: checkpoints,
            publishers: None,
            peers: Vec::new(),
            clock: clock.clone(),
            outcome,
        };
        Self { folder, clock, job: start(launch).unwrap(), outcomes }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn rows(&self) -> usize {
        fs::read_to_string(self.path("out.jsonl")).unwrap_or_default().lines().count()
    }

    /// Moves the clock a step at a time until something holds, and returns how far it has then come in all.
    fn advance_until(&self, step: Duration, holds: impl Fn() -> bool) -> Duration {
        wait_until(|| holds() || self.clock.millis.fetch_add(step.as_millis() as i64, Ordering::Relaxed) < 0);
        self.clock.since(self.clock.origin)
    }
}

#[track_caller]
fn wait_until(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never came about");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn a_silent_split_is_set_aside_by_the_jobs_clock() {
    let trial = Trial::start(&["1 2", "3"], "--idle 5s");
    let busy = fs::File::options().append(true).open(trial.path("in/0.csv")).unwrap();
    let waited = trial.advance_until(Duration::from_millis(10), || {
        std::io::Write::write_all(&mut &busy, b"25\n").unwrap();
        trial.rows() == 1
    });
    assert!(waited >= Duration::from_secs(5), "{waited:?}");
    trial.job.halt();
}

#[test]
fn rows_wait_for_a_checkpoint_which_waits_for_the_jobs_clock() {
    let trial = Trial::start(&["1 25"], "--checkpoint @/saved --checkpoint-every 1h");
    let waited = trial.advance_until(Duration::from_secs(20), || trial.rows() == 1);
    assert!(waited >= Duration::from_hours(1), "{waited:?}");
    trial.job.interrupt();
    let (ending, counts) = trial.outcomes.recv().unwrap().unwrap();
    assert_eq!((ending, counts.events, trial.rows()), (Ending::Saved, 2, 1));
}

#[test]
fn an_interrupted_job_without_checkpoints_writes_no_open_window() {
    let trial = Trial::start(&["1 25"], "");
    wait_until(|| trial.rows() == 1);
    trial.job.interrupt();
    assert_eq!((trial.outcomes.recv().unwrap().unwrap().0, trial.rows()), (Ending::Stopped, 1));
}

#[test]
fn a_halted_job_ends_all_its_threads_and_gives_nothing_more() {
    let trial = Trial::start(&["1 25"], "");
    wait_until(|| trial.rows() == 1);
    trial.job.halt();
    wait_until(|| Arc::strong_count(&trial.job) == 1);
    assert!(trial.outcomes.is_empty() && trial.rows() == 1);
}

#[test]
fn the_early_clock_stops_once_the_last_change_has_been_shown() {
    let trial = Trial::start(&["1"], "--early 1s");
    trial.job.halt();
    let (clock, mut early) = (&*trial.clock, early::EarlyClock::of(&trial.job.plan, &*trial.clock).unwrap());
    let mut after_a_second = |input| {
        clock.millis.fetch_add(1000, Ordering::Relaxed);
        early.observe(input, false);
        early.read(Duration::ZERO, clock).0 - 1_700_000_000_000
    };
    assert_eq!([1, 1, 1, 1, 1, 1, 2].map(&mut after_a_second), [1000, 2000, 3000, 4000, 4000, 4000, 7000]);
}
