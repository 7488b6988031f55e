//! Every build must resume the checkpoints in `tests/fixtures/checkpoints`, which are never written again.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use super::assert_close;
use crate::support::{Folder, json_lines, repository, wait_until};

const RUN: &str = "run job.toml --checkpoint saved --checkpoint-every 20ms --rejects rejects";
const OUTPUTS: [&str; 4] = ["sliding.jsonl", "sessions.jsonl", "silences.jsonl", "source.jsonl"];

fn fixtures() -> PathBuf {
    repository().join("tests/fixtures/checkpoints")
}

fn copy(from: &Path, to: &Path) {
    assert!(std::process::Command::new("cp").arg("-r").arg(from.join(".")).arg(to).status().unwrap().success());
}

/// The job, with the first half of its input, and a build of its processor.
fn prepared() -> Folder {
    let folder = Folder::new();
    copy(&fixtures().join("job"), &folder.path(""));
    fs::copy(crate::support::guest("silent-sensors").trim_matches('\''), folder.path("silent_sensors.wasm")).unwrap();
    folder
}

fn run_until(folder: &Folder, flags: &str, outputs: &[(&str, &str)]) {
    let mut job = folder.start(&format!("{RUN} {flags}"));
    for (name, text) in outputs {
        wait_until(name, || {
            job.has_ended() || fs::read_to_string(folder.path(name)).is_ok_and(|rows| rows.contains(text))
        });
    }
    assert!(!job.has_ended(), "{}", job.stderr());
    job.signal(Signal::INT);
    job.finish().ok();
}

fn run_second_half(folder: &Folder) {
    folder.append("in.csv", folder.read("more.txt"));
    let last = OUTPUTS.map(|name| (name, if name == "source.jsonl" { "00:00:02" } else { "last" }));
    run_until(folder, "--workers 2", &last);
}

#[test]
fn checkpoints_of_every_released_format_resume() {
    let undisturbed = prepared();
    run_second_half(&undisturbed);
    for format in ["format-1"] {
        let folder = prepared();
        copy(&fixtures().join(format), &folder.path(""));
        run_second_half(&folder);
        for name in OUTPUTS.into_iter().chain(["rejects"]) {
            let rows = |folder: &Folder| {
                let mut rows = json_lines(&folder.read(name));
                rows.sort_by_key(|row| {
                    ["window_end", "k", "n", "sensor", "last_seen"].map(|field| row[field].to_string())
                });
                rows
            };
            assert_close(&rows(&folder), &rows(&undisturbed), &format!("{name} of {format}"));
        }
    }
}

#[test]
#[ignore = "run it once, when the format's version changes, and commit what it writes"]
fn write_the_fixture_of_a_new_format() {
    let folder = prepared();
    run_until(&folder, "--workers 3", &[("sliding.jsonl", "00:00:10"), ("source.jsonl", "00:00:00.5")]);
    let version = fs::read(folder.path("saved/checkpoint")).unwrap()[8];
    let fixture = fixtures().join(format!("format-{version}"));
    fs::create_dir(&fixture).expect("a format's fixture is written only once");
    fs::create_dir(fixture.join("saved")).unwrap();
    copy(&folder.path("saved"), &fixture.join("saved"));
    for name in OUTPUTS.into_iter().chain(["rejects"]) {
        fs::copy(folder.path(name), fixture.join(name)).unwrap();
    }
}
