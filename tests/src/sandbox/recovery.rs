//! An extractor's crash costs one record.

use serde_json::json;

use super::{attempt, unruly};
use crate::support::{Folder, json_lines};

#[test]
fn crash_is_traced_to_its_line() {
    let run = attempt(&["say a", "", "say b", "panic", "say c"], "").exits(1);
    run.says(&["deeds.txt", "line 4", "the wheel came off", "--rejects"]);
}

#[test]
fn with_rejects_every_other_record_counts_once() {
    let deeds = ["panic", "say a", "hoard", "exit", "say b", "recurse", "sleep", "say c", "panic"];
    let folder = Folder::new();
    let run = folder.host(&unruly(&folder, &deeds, "--rejects bad.jsonl --plugin-timeout 1s --plugin-memory 8MiB"));
    assert_eq!(run.ok().says(&["6 bad"]).stdout, "a\nb\nc\n");
    let rejects = json_lines(&folder.read("bad.jsonl"));
    let expected = [(1, "the wheel"), (3, "memory"), (4, "exit"), (6, "stack"), (7, "took over"), (9, "the wheel")];
    assert_eq!(rejects.len(), expected.len());
    for (reject, (line, cause)) in rejects.iter().zip(expected) {
        assert_eq!((&reject["position"], &reject["record"]), (&json!(line), &json!(deeds[line - 1])));
        assert!(reject["error"].as_str().unwrap().contains(cause), "{reject}");
    }
}

#[test]
fn scattered_crashes_never_stop_the_job() {
    let deeds = Vec::from_iter((0..60_000).map(|line| if line % 400 == 7 { "panic" } else { "say a" }));
    for workers in [1, 3] {
        let run = attempt(&deeds, &format!("--workers {workers} --rejects bad.jsonl --agg count --format json"));
        assert_eq!(run.says(&["150 bad"]).rows(), [json!({"count": 59_850})]);
    }
}

#[test]
fn hundred_crashes_in_a_row_stop_the_job() {
    let crashing = |times| attempt(&[vec!["panic"; times], vec!["say a"]].concat(), "--workers 1 --rejects bad.jsonl");
    assert_eq!(crashing(99).ok().stdout, "a\n");
    crashing(100).exits(1).says(&["the wheel came off", "100 records in a row"]);
}

#[test]
fn three_timeouts_in_a_row_stop_the_job() {
    attempt(&["sleep"; 50], "--rejects bad.jsonl --plugin-timeout 1s").exits(1).says(&["3 records in a row"]);
}
