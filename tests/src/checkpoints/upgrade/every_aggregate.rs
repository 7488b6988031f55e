//! Every aggregate, sessions, a keyed processor, a source plugin and rejects.

use std::fs;

use serde_json::Value;

use super::{Fixture, copy, format_of};
use crate::checkpoints::assert_close;
use crate::checkpoints::progress::stop;
use crate::support::{Folder, guest, json_lines, wait_until};

/// It lies at the top of the fixtures' folder, with the job that all its formats share in `job`.
pub const FIXTURE: Fixture = Fixture { name: ".", begin };

const RUN: &str = "run job.toml --checkpoint saved --checkpoint-every 20ms --rejects rejects";
const OUTPUTS: [&str; 4] = ["sliding.jsonl", "sessions.jsonl", "silences.jsonl", "source.jsonl"];

/// Formats 1 and 2 have `v` as numbers, where a later job would find text for its one stray word.
const DECLARATION: &str = "type = 'v=DOUBLE'\n";

/// Adds the job, the first half of its input, and a build of its processor. `declaration` goes in the step that reads.
fn add_job(folder: &Folder, declaration: &str) {
    copy(&FIXTURE.path().join("job"), &folder.path(""));
    fs::copy(guest("silent-sensors").trim_matches('\''), folder.path("silent_sensors.wasm")).unwrap();
    let step = "[steps.events]\n";
    folder.write("job.toml", folder.read("job.toml").replace(step, &format!("{step}{declaration}")));
}

fn run_until(folder: &Folder, flags: &str, outputs: &[(&str, &str)]) {
    let mut job = folder.start(&format!("{RUN} {flags}"));
    for (name, text) in outputs {
        wait_until(name, || {
            assert!(!job.has_ended(), "{}", job.stderr());
            fs::read_to_string(folder.path(name)).is_ok_and(|rows| rows.contains(text))
        });
    }
    stop(job);
}

fn begin(folder: &Folder) {
    add_job(folder, DECLARATION);
    run_until(folder, "--workers 3", &[("sliding.jsonl", "00:00:10"), ("source.jsonl", "00:00:00.5")]);
    for name in ["job.toml", "in.csv", "more.txt", "silent_sensors.wasm"] {
        fs::remove_file(folder.path(name)).unwrap();
    }
}

fn run_to_the_end(folder: &Folder, declaration: &str) {
    add_job(folder, declaration);
    folder.append("in.csv", folder.read("more.txt"));
    let last = OUTPUTS.map(|name| (name, if name == "source.jsonl" { "00:00:02" } else { "last" }));
    run_until(folder, "--workers 2", &last);
}

fn sorted_rows(folder: &Folder, name: &str) -> Vec<Value> {
    let mut rows = json_lines(&folder.read(name));
    rows.sort_by_key(|row| ["window_end", "k", "n", "sensor", "last_seen"].map(|field| row[field].to_string()));
    rows
}

#[test]
fn checkpoints_of_every_released_format_resume() {
    let undisturbed = Folder::new();
    run_to_the_end(&undisturbed, DECLARATION);
    for folder in FIXTURE.formats() {
        run_to_the_end(&folder, if format_of(&folder) < 3 { "" } else { DECLARATION });
        for name in OUTPUTS.into_iter().chain(["rejects"]) {
            assert_close(&sorted_rows(&folder, name), &sorted_rows(&undisturbed, name), name);
        }
    }
}
