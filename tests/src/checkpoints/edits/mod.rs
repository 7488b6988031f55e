//! Changing a job that has state.

mod aggregates;
mod allowed;
mod held;
mod inputs;
mod random;
mod refused;
mod resets;
mod spellings;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::progress::{SAVE_OFTEN, run_until_saved};
use crate::model::millis;
use crate::support::{Finished, Folder, json_lines, wait_until};

/// The start of a job given as flags.
const READ: &str = "run --input in.csv --follow --time t --time-format unix --lag 0s";
/// The same, by key in windows of ten seconds.
const WINDOWED: &str = "run --input in.csv --follow --time t --time-format unix --lag 0s --key k --window tumbling:10s";
/// The keys with which a step of a job file reads its input in the same way.
const READING: &str = "follow = true, time = 't', time-format = 'unix', lag = '0s', key = 'k'";

/// A job that follows files of `t,k,v`, and is stopped whenever it has read all that is in them.
struct FollowingJob {
    folder: Folder,
    records: usize,
}

impl FollowingJob {
    /// Takes the first records of `in.csv`, with spaces between them.
    fn reading(records: &str) -> Self {
        let mut job = Self { folder: Folder::new(), records: 0 };
        job.feed(records);
        job
    }

    fn feed(&mut self, records: &str) -> &mut Self {
        self.feed_file("in.csv", records)
    }

    fn feed_file(&mut self, name: &str, records: &str) -> &mut Self {
        if !self.folder.path(name).exists() {
            self.folder.write(name, "t,k,v\n");
        }
        for record in records.split(' ') {
            self.folder.append(name, format!("{record}\n"));
            self.records += 1;
        }
        self
    }

    /// Writes `job.toml`: a step `events` that reads `in.csv`, and these steps, each as `name = { … }`.
    fn define(&mut self, steps: &[&str]) -> &mut Self {
        let events = format!("events = {{ input = 'in.csv', {READING} }}");
        self.folder.write("job.toml", format!("[steps]\n{events}\n{}\n", steps.join("\n")));
        self
    }

    /// It must have been fed since its last run.
    #[track_caller]
    fn run(&self, arguments: &str) -> Finished {
        run_until_saved(&self.folder, arguments, self.records)
    }

    #[track_caller]
    fn assert_refused(&self, arguments: &str, words: &[&str]) {
        assert_refused(&self.folder, arguments, words);
    }

    /// Each row of a JSON output as the second at which its window starts, and then the values of `columns`.
    #[track_caller]
    fn rows(&self, output: &str, columns: &[&str]) -> Vec<String> {
        let describe = |row: &Value| {
            let start = row.get("window_start").map(|start| (millis(start) / 1000).to_string());
            let values = columns.iter().map(|&column| match row.get(column) {
                None => "absent".into(),
                Some(Value::String(text)) => text.clone(),
                Some(value) => value.to_string(),
            });
            Vec::from_iter(start.into_iter().chain(values)).join(" ")
        };
        json_lines(&self.folder.read(output)).iter().map(describe).collect()
    }
}

/// Checks that a run exits with 2, says `words`, and leaves every file in the folder as it was.
#[track_caller]
fn assert_refused(folder: &Folder, arguments: &str, words: &[&str]) {
    let before = files_under(&folder.path(""));
    let mut job = folder.start(&format!("{arguments} {SAVE_OFTEN}"));
    wait_until("the refusal", || job.has_ended() || job.stderr().contains("resuming from checkpoint"));
    assert!(job.has_ended(), "`{arguments}` was not refused:\n{}", job.stderr());
    job.finish().exits(2).says(words);
    let after = files_under(&folder.path(""));
    for path in before.keys().chain(after.keys()) {
        assert!(before.get(path) == after.get(path), "the refusal of `{arguments}` changed {}", path.display());
    }
}

fn files_under(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    files
}
