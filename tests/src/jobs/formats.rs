use serde_json::json;

use super::TRADES;
use crate::inputs::{results_of, run_on};

fn minutes(flags: &str) -> String {
    let job = "--time at --where 'qty < 3' --key symbol --window tumbling:2m --agg sum:qty --agg stddev:price";
    run_on("a.csv", TRADES, &format!("{job} {flags}")).ok().stdout
}

fn records_of(texts: &[&str]) -> String {
    texts.iter().map(|text| format!("{}\n", json!({ "k": text }))).collect()
}

#[test]
fn a_table_is_aligned_under_its_header() {
    assert_eq!(
        minutes("--format table"),
        "window_start         window_end           symbol  sum_qty  stddev_price\n\
         2024-03-01 10:00:00  2024-03-01 10:02:00  A             1             -\n\
         2024-03-01 10:00:00  2024-03-01 10:02:00  B             2             -\n\
         2024-03-01 10:02:00  2024-03-01 10:04:00  B             1             -\n"
    );
    assert_eq!(results_of("a.csv", "k,v\n東京,1\nabc,2\n", "--format table"), ["東京  1", "abc   2"]);
}

#[test]
fn a_line_has_the_end_of_its_window_on_the_local_clock() {
    assert_eq!(minutes("--format line --tz +01:00").lines().next(), Some("11:02:00.000     A    1    -"));
}

#[test]
fn json_has_a_flat_object_for_each_row() {
    assert_eq!(
        minutes("--format json").lines().next().unwrap(),
        r#"{"window_start":"2024-03-01T10:00:00Z","window_end":"2024-03-01T10:02:00Z","symbol":"A","sum_qty":1,"stddev_price":null}"#
    );
}

#[test]
fn text_cannot_steer_a_terminal() {
    for format in ["table", "line"] {
        let printed = run_on("a.jsonl", records_of(&["a\n\x1b[2J"]), &format!("--format {format}")).ok().stdout;
        assert!(printed.ends_with("a\\n\\u{1b}[2J\n"), "{printed}");
    }
}

#[test]
fn csv_keeps_formulas_from_running_unless_raw() {
    let records = records_of(&["=1+1", "@x", " +A1", "-5", "+1.5"]);
    assert_eq!(results_of("a.jsonl", &records, ""), ["'=1+1", "'@x", "\"' +A1\"", "-5", "+1.5"]);
    assert_eq!(results_of("a.jsonl", &records, "--set csv-format.raw=true")[..2], ["=1+1", "@x"]);
}

#[test]
fn csv_and_json_read_back_as_they_were_written() {
    let records = records_of(&["a,b", "say \"x\"", "two\r\nlines", " padded ", "a;b\tc|d", "007", "é\\"]);
    let csv = run_on("a.jsonl", &records, "").ok().stdout;
    assert_eq!(run_on("a.csv", csv, "--format json").ok().stdout, records);
}

#[test]
fn a_sum_past_64_bits_is_printed_whole() {
    for format in ["table", "line", "csv", "json"] {
        let text = format!("v\n{0}\n{0}\n{0}\n", i64::MAX);
        let printed = run_on("a.csv", text, &format!("--agg sum:v --format {format}")).ok().stdout;
        assert!(printed.contains("27670116110564327421"), "{printed}");
    }
}
