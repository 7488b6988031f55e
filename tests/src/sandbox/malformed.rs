//! Answers that break the interface's rules.

use crate::support::{Finished, Folder, guest};

fn with_flaw(flaw: &str, flags: &str) -> Finished {
    let job = format!("run --plugin {} --set malformed.flaw={flaw} {flags}", guest("malformed"));
    Folder::new().write("in.txt", "a\nb\n").host(&job)
}

#[track_caller]
fn refused(flags: &str, cases: &[(&str, &str)]) {
    for (flaw, cause) in cases {
        let run = with_flaw(flaw, flags).says(&["plugin `malformed`", cause]);
        assert!(matches!(run.status, Some(1 | 2)) && !run.stderr.contains("panicked"), "{flaw}: {}", run.stderr);
    }
}

#[test]
fn guest_without_a_flaw_runs_in_all_four_roles() {
    assert_eq!(with_flaw("none", "").ok().stdout, "..");
}

#[test]
fn inconsistent_columns_are_refused() {
    let cases = [
        ("no-columns", "0 columns for 1 fields"),
        ("long-column", "column `word` has 3 values for 2 rows"),
        ("many-kinds", "3 kinds"),
        ("unknown-kind", "99 is not a kind"),
        ("wrong-kind", "declared as TEXT, but holds Whole"),
        ("not-json", "no array or object"),
        ("wild-date", "a date outside the years"),
        ("falling-ends", "ends decrease"),
        ("countless-rows", "0 origins for 4294967295 rows"),
        ("origin-past-batch", "an origin is past the end"),
        ("falling-origins", "origins decrease"),
        ("problem-past-batch", "index is past the end"),
        ("bad-with-events", "a bad record has events"),
    ];
    refused("--rejects rejects.jsonl", &cases);
}

#[test]
fn invalid_utf8_is_refused() {
    refused("", &[("not-utf8", "row 1 is not valid UTF-8"), ("split-letter", "row 0 is"), ("error-not-utf8", "utf-8")]);
}

#[test]
fn impossible_layout_is_refused() {
    let cases = [
        ("never-opens", "there is no more"),
        ("repeated-field", "two fields are named `word`"),
        ("endless-type", "nests over 64 deep"),
        ("start-past-head", "past the end of the head"),
        ("empty-records", "a fixed size is 1 byte to 16 MiB"),
    ];
    refused("--input in.txt", &cases);
}

#[test]
fn source_is_held_to_its_limits() {
    let cases = [
        ("many-splits", "limit of 1024"),
        ("records-past-data", "last end is 9"),
        ("long-record", "limit of 16 MiB"),
        ("long-start", "limit of 1 MiB"),
        ("long-position", "limit of 1 MiB"),
    ];
    refused("", &cases);
}

#[test]
fn processors_rows_and_state_are_checked() {
    let cases = [
        ("wild-time", "outside the years 1 to 9999"),
        ("unplanned-fields", "not those that its plan adds"),
        ("retraction", "weight is not 1"),
        ("row-past-batch", "an origin is past the end"),
    ];
    refused("", &cases);
    refused("--checkpoint saved --checkpoint-every 100ms", &[("unknown-group", "never given")]);
}

#[test]
fn formatters_rows_must_fit_its_bytes() {
    refused("", &[("rows-past-data", "do not cut"), ("too-few-ends", "do not cut")]);
}

#[test]
fn huge_or_endless_output_is_refused() {
    refused("", &[("huge-output", "128 MiB"), ("endless-output", "1 GiB"), ("countless-copies", "256 MiB")]);
    refused("--checkpoint saved --checkpoint-every 100ms", &[("endless-state", "4 GiB")]);
}
