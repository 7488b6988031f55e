//! Every build must resume the checkpoints in `tests/fixtures/checkpoints`, which are never written again.
//!
//! Each module here runs one job in two parts. Its `begin` is run once for each format, by the build that brings the
//! format in. Its test goes on from what that left, so neither the job nor the first part of its input may change.

mod calendar;
mod changing;
mod cluster;
mod every_aggregate;
mod exactly_once_to_kafka;
mod guessed;
mod joins;
mod kafka;
mod rotated;
mod spool;
mod staged;
mod submitted;
mod top;
mod waiting_rows;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Folder, repository};

/// A job that was stopped half way, once for each format.
struct Fixture {
    /// Its folder among the fixtures, which holds a folder `format-N` for each format.
    name: &'static str,
    /// Runs the first part of the job in an empty folder, and leaves only what is to be kept.
    begin: fn(&Folder),
}

impl Fixture {
    fn path(&self) -> PathBuf {
        repository().join("tests/fixtures/checkpoints").join(self.name)
    }

    /// For each format, a copy of the job's folder as that format left it. It prints which, for a test that fails.
    fn formats(&self) -> impl Iterator<Item = Folder> {
        let mut formats = Vec::from_iter(self.path().read_dir().unwrap().map(|entry| entry.unwrap().path()));
        formats.retain(|path| path.file_name().unwrap().to_string_lossy().starts_with("format-"));
        assert!(!formats.is_empty(), "there is no fixture in {}", self.path().display());
        formats.into_iter().map(|format| {
            println!("resuming {}", format.display());
            let folder = Folder::new();
            copy(&format, &folder.path(""));
            folder
        })
    }

    fn write_if_missing(&self) {
        let folder = Folder::new();
        (self.begin)(&folder);
        let destination = self.path().join(format!("format-{}", format_of(&folder)));
        if !destination.exists() {
            fs::create_dir_all(&destination).unwrap();
            copy(&folder.path(""), &destination);
            println!("wrote {}", destination.display());
        }
    }
}

/// From format 3 on, one fraction makes floats of a whole column. Here that is the last of a CSV.
fn as_written_by(format: u32, text: &str) -> String {
    let gains_point = |line: &str| format >= 3 && line.rsplit(',').next().unwrap().parse::<i64>().is_ok();
    text.lines().map(|line| format!("{line}{}\n", if gains_point(line) { ".0" } else { "" })).collect()
}

fn format_of(folder: &Folder) -> u32 {
    let checkpoint = fs::read(folder.path("saved/checkpoint")).unwrap();
    u32::from_le_bytes(checkpoint[8..12].try_into().unwrap())
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-r").arg(from.join(".")).arg(to).status().unwrap().success());
}

#[test]
#[ignore = "run it once, after `make target/kafka/fetched`, when the format's version changes; commit what it writes"]
fn write_the_fixtures_of_a_new_format() {
    for fixture in [
        every_aggregate::FIXTURE,
        calendar::FIXTURE,
        changing::FIXTURE,
        cluster::FIXTURE,
        joins::FIXTURE,
        rotated::FIXTURE,
        staged::FIXTURE,
        top::FIXTURE,
        waiting_rows::FIXTURE,
        kafka::FIXTURE,
        spool::FIXTURE,
        submitted::FIXTURE,
        exactly_once_to_kafka::FIXTURE,
    ] {
        fixture.write_if_missing();
    }
}
