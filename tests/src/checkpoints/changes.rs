//! What may change while a job is down.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use super::progress::{await_saved, saved_records, stop};
use crate::support::{Folder, Running, wait_until};

const JOB: &str = "run --input in --follow --output out.csv --checkpoint saved --checkpoint-every 10ms";

fn await_row(folder: &Folder, job: &mut Running, row: &str) {
    wait_until(row, || {
        assert!(!job.has_ended(), "{}", job.stderr());
        fs::read_to_string(folder.path("out.csv")).is_ok_and(|rows| rows.lines().any(|line| line == row))
    });
}

/// Runs the job until it has these rows. A new file is among them, so that the folder has been looked at.
fn run_until(folder: &Folder, flags: &str, rows: &[&str]) {
    let mut job = folder.start(&format!("{JOB} {flags}"));
    rows.iter().for_each(|row| await_row(folder, &mut job, row));
    stop(job);
}

fn rename(folder: &Folder, from: &str, to: &str) {
    fs::rename(folder.path(from), folder.path(to)).unwrap();
}

fn sorted_rows(folder: &Folder) -> String {
    let text = folder.read("out.csv");
    let mut rows = Vec::from_iter(text.lines().skip(1));
    rows.sort_unstable();
    rows.join(" ")
}

#[test]
fn a_file_that_was_rotated_to_any_name_is_not_read_again() {
    let folder = Folder::new();
    let mut job = folder.write("in/app.csv", "n\n1\n").start(&format!("{JOB} --key n"));
    await_row(&folder, &mut job, "1");
    rename(&folder, "in/app.csv", "in/app-monday.csv");
    folder.write("in/app.csv", "n\n2\n");
    await_row(&folder, &mut job, "2");
    stop(job);

    rename(&folder, "in/app.csv", "in/app-tuesday.csv");
    run_until(folder.write("in/app.csv", "n\n3\n").write("in/new.csv", "n\n4\n"), "--key n", &["3", "4"]);
    run_until(folder.write("in/app-monday.csv", "n\n5\n"), "--key n", &["5"]);
    assert_eq!(sorted_rows(&folder), "1 2 3 4 5");
}

#[test]
fn a_file_that_was_renamed_and_not_replaced_is_read_on() {
    let folder = Folder::new();
    run_until(folder.write("in/part.csv", "k,n\na,1\n"), "", &["a,1"]);
    folder.append("in/part.csv", "b,2\n");
    rename(&folder, "in/part.csv", "in/whole.csv");
    run_until(folder.write("in/new.csv", "k,n\nc,3\n"), "", &["b,2", "c,3"]);
    assert_eq!(sorted_rows(&folder), "a,1 b,2 c,3");
}

#[test]
fn files_with_the_same_long_header_are_told_apart() {
    let (folder, header) = (Folder::new(), format!("{},n\n", "k".repeat(2000)));
    run_until(folder.write("in/app.csv", format!("{header}a,1\n")), "", &["a,1"]);
    rename(&folder, "in/app.csv", "in/app.csv.1");
    folder.write("in/app.csv", format!("{header}b,2\n")).write("in/0.csv", format!("{header}c,3\n"));
    run_until(&folder, "", &["b,2", "c,3"]);
    assert_eq!(sorted_rows(&folder), "a,1 b,2 c,3");
}

#[test]
fn a_log_that_had_only_its_long_header_loses_nothing_by_rotation() {
    let (folder, header) = (Folder::new(), format!("{},n\n", "k".repeat(2000)));
    let named = JOB.replace("--input in", "--input in/app.csv --agg sum:n");
    let mut job = folder.write("in/app.csv", &header).start(&named);
    wait_until("a checkpoint", || folder.path("saved/checkpoint").exists());
    stop(job);
    folder.append("in/app.csv", "a,1\n");
    rename(&folder, "in/app.csv", "in/app.csv.1");
    job = folder.write("in/app.csv", format!("{header}b,2\n")).start(&named);
    await_saved(&folder, &mut job, 2);
    stop(job).says(&["2 records"]);
}

#[test]
fn files_that_came_and_were_rotated_away_are_read_in_turn() {
    let folder = Folder::new();
    run_until(folder.write("in/app.csv", "n\n1\n"), "--key n", &["1"]);
    rename(&folder, "in/app.csv", "in/app.csv.3");
    for (hours, name, number) in [(1, "in/app.csv.2", 2), (2, "in/app.csv.1", 3), (3, "in/app.csv", 4)] {
        let file = File::open(folder.write(name, format!("n\n{number}\n")).path(name)).unwrap();
        file.set_modified(SystemTime::now() + Duration::from_hours(hours)).unwrap();
    }
    run_until(&folder, "--key n", &["4"]);
    assert_eq!(folder.read("out.csv"), "n\n1\n2\n3\n4\n");
}

#[test]
fn lines_that_may_be_gone_are_given_up_only_on_request() {
    let folder = Folder::new();
    run_until(folder.write("in/app.csv", "k,n\na,1\n"), "", &["a,1"]);
    folder.write("in/app.csv", "k,n\nc,3\n");
    folder.host(JOB).exits(1).says(&["in/app.csv", "1 record", "--allow-changes"]);
    run_until(&folder, "--allow-changes", &["c,3"]);
    assert_eq!(sorted_rows(&folder), "a,1 c,3");
}

#[test]
fn a_deleted_file_is_forgotten() {
    let (folder, is_saved) = (Folder::new(), |folder: &Folder, name: &str| {
        String::from_utf8_lossy(&fs::read(folder.path("saved/checkpoint")).unwrap()).contains(name)
    });
    let mut job = folder.write("in/old.csv", "k,n\na,1\n").write("in/kept.csv", "k,n\nb,2\n").start(JOB);
    await_saved(&folder, &mut job, 2);
    fs::remove_file(folder.path("in/old.csv")).unwrap();
    wait_until("the split to go", || !is_saved(&folder, "old.csv"));
    assert!(is_saved(&folder, "kept.csv"));
}

#[test]
fn times_with_no_year_go_on_in_the_year_that_they_had_reached() {
    let folder = Folder::new();
    let flags = "--time t --time-format '%b %d %H:%M' --year 2023 --key k";
    run_until(folder.write("in/a.csv", "t,k\nDec 31 23:59,a\nJan 01 00:01,b\n"), flags, &["2024-01-01T00:01:00Z,b"]);
    rename(&folder, "in/a.csv", "in/a.csv.1");
    run_until(folder.write("in/a.csv", "t,k\nFeb 29 12:00,c\n"), flags, &["2024-02-29T12:00:00Z,c"]);
}

#[test]
fn the_columns_stay_those_of_the_first_run() {
    let folder = Folder::new();
    run_until(folder.write("in/a.csv", "price,qty\n100,1\n"), "", &["100,1"]);
    rename(&folder, "in/a.csv", "in/z.csv");
    run_until(folder.write("in/a.csv", "qty,price\n2,200\n"), "", &["200,2"]);
    assert_eq!(folder.read("out.csv"), "price,qty\n100,1\n200,2\n");
}

#[test]
fn a_file_for_rejects_may_be_added() {
    let folder = Folder::new();
    run_until(folder.write("in/a.csv", "k,n\na,1\n"), "", &["a,1"]);
    folder.write("rejects", "stale\n".repeat(100)).append("in/a.csv", "b\nc,3\n");
    run_until(&folder, "--rejects rejects --overwrite", &["c,3"]);
    assert_eq!(crate::support::json_lines(&folder.read("rejects")).len(), 1);
}

#[test]
fn checkpoints_do_not_multiply_the_state() {
    const KEYS: usize = 100_000;
    let folder = Folder::new();
    let mut job = folder.start(&format!(
        "run --plugin sequence --set sequence.keys={KEYS} --set sequence.events=1000000000000 --agg count --top 1 \
         --workers 1 --max-state 25MiB --max-disk 200MiB --checkpoint saved --checkpoint-every 1ms"
    ));
    // A hundred copies of every key's state would be over the limit of the disk.
    for _ in 0..100 {
        await_saved(&folder, &mut job, saved_records(&folder) + KEYS);
    }
    stop(job);
}
