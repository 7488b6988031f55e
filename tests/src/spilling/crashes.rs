//! Exactly once, with the state on disk.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use super::{LITTLE_MEMORY, QUERIES, TABLES, assert_same_lines, inputs, lines_of};
use crate::support::{Folder, Node, rounds, wait_until};

const SAVING: &str = "run job.sql --checkpoint saved --checkpoint-every 1ms";
/// Checkpoints are taken only while there is input left.
pub const ROWS: u64 = 100_000;

/// One script that writes some of the queries' results, each to its own file.
fn prepared(queries: &[(&str, &str)]) -> Folder {
    let insert = |(name, query): &(&str, &str)| {
        format!("CREATE TABLE {name}_out WITH (output = '{name}.csv'); INSERT INTO {name}_out {query};")
    };
    let folder = inputs(ROWS);
    folder.write("job.sql", TABLES.to_owned() + &String::from_iter(queries.iter().map(insert)));
    folder
}

fn undisturbed() -> Folder {
    let folder = prepared(QUERIES);
    folder.host("run job.sql --max-disk 1").ok();
    folder
}

#[track_caller]
fn assert_same_results(found: &Folder, expected: &Folder, queries: &[(&str, &str)], story: &str) {
    for (name, query) in queries {
        let [found, expected] = [found, expected].map(|folder| lines_of(query, &folder.read(&format!("{name}.csv"))));
        assert_same_lines(&found, &expected, &format!("{name} after {story}"));
    }
}

fn await_checkpoint(folder: &Folder, job: &mut crate::support::Running) {
    let last = || std::fs::read(folder.path("saved/checkpoint")).ok();
    let before = last();
    wait_until("a checkpoint", || last() != before || job.has_ended());
}

/// Stops or kills a job several times, and then lets it finish. Returns what happened.
pub fn disturb(folder: &Folder, job: &str, seed: u64) -> String {
    let (mut random, mut story) = (fastrand::Rng::with_seed(seed), format!("seed {seed}"));
    let command = |random: &mut fastrand::Rng| {
        let memory = [LITTLE_MEMORY, LITTLE_MEMORY, "--max-state 8MiB", ""][random.usize(..4)];
        format!("{job} --workers {} {memory}", random.usize(1..=4))
    };
    for _ in 0..5 {
        let command = command(&mut random);
        let ended = match random.choice(["KILL_AT_STEP", "KILL_IN_seal", "KILL_IN_merge", "KILL_IN_upload", "", ""]) {
            Some("") | None => {
                let mut job = folder.start(&command);
                await_checkpoint(folder, &mut job);
                sleep(Duration::from_micros(random.u64(..30_000)));
                if !job.has_ended() {
                    job.signal(if random.bool() { Signal::INT } else { Signal::KILL });
                }
                job.finish()
            }
            Some(fault) => folder.start_with_fault(&command, fault, random.u32(1..60)).finish(),
        };
        story += &format!("\n{command}: {:?} {}", ended.status, ended.stderr);
        assert!(matches!(ended.status, None | Some(0)), "{story}");
    }
    folder.host(&command(&mut random)).ok();
    story
}

#[test]
fn kills_in_seals_merges_uploads_and_commits_with_changing_workers_and_memory_lose_and_repeat_nothing() {
    let (expected, mut resumed) = (undisturbed(), 0);
    for seed in 0..rounds(4) {
        let queries = fastrand::Rng::with_seed(seed).choose_multiple(QUERIES.iter().copied(), 4);
        let folder = prepared(&queries);
        let story = disturb(&folder, SAVING, seed);
        resumed += story.matches("resuming").count() as u64;
        assert_same_results(&folder, &expected, &queries, &story);
    }
    println!("{resumed} runs resumed in mid-job");
    assert!(resumed >= rounds(4) / 2);
}

#[test]
fn a_full_disk_stops_the_job_with_its_cause_and_loses_nothing() {
    let (folder, job) = (prepared(QUERIES), format!("{SAVING} {LITTLE_MEMORY}"));
    for thread in ["merge", "seal", "upload"] {
        let ended = folder.start_with_fault(&job, &format!("FULL_IN_{thread}"), 3).finish();
        ended.exits(1).says(&["the state of `", "No space left"]);
    }
    folder.host(&format!("{job} --max-disk 4MB")).exits(1).says(&["cannot", "the state of `", "--max-disk"]);
    folder.host(&job).ok();
    assert_same_results(&folder, &undisturbed(), QUERIES, "a full disk");
}

#[test]
fn members_spill_on_their_own_disks_and_others_take_over_their_runs() {
    let (nodes, folder) = (["--max-state 1MiB --state-dir own"; 2].map(Node::start), prepared(QUERIES));
    let mut job = folder.start(&format!("{SAVING} {LITTLE_MEMORY} --workers 1 {}", Node::flags(&nodes)));
    let has_runs = || {
        folder.host("inspect saved").stdout.lines().any(|line| line.contains("in runs") && !line.contains(" 0 B in"))
    };
    wait_until("a checkpoint with runs", || job.has_ended() || has_runs());
    nodes[0].process.signal(Signal::KILL);
    job.finish().ok().says(&["going on without it"]);
    assert_same_results(&folder, &undisturbed(), QUERIES, "the loss of a node");
    assert!(nodes[1].folder.path("own").is_dir() && !nodes[1].folder.path("state").exists());
}
