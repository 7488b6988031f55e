use serde_json::{Value, json};

use super::{FARES, run_on};
use crate::support::{Folder, json_lines};

#[test]
fn a_bad_record_stops_the_job_with_its_place_and_the_way_on() {
    let text = format!("k,v\n{}\nx,many\n", "x,1\n".repeat(100_000));
    let run = run_on("a.csv", text, "--agg sum:v --workers 3").exits(1);
    let run = run.says(&["a.csv, line 100003", "field `v`", "`many`", "x,many", "--rejects"]);
    assert_eq!(run.stdout.lines().nth(1), None);
}

#[test]
fn rejects_and_stats_account_for_every_record() {
    let folder = Folder::new();
    folder.write("a.csv", b"t,v\n5,1\n6,x\n\n1,2\n,\n7,\xff\n8,4\n");
    let job = "--time t --time-format unix --lag 1s --window tumbling:1m --type v=BIGINT --agg sum:v --format json";
    let run = folder.host(&format!("run --input a.csv {job} --rejects r.jsonl --stats s.json"));
    assert_eq!(run.says(&["1 late", "--lag 4s", "2 bad", "1 skipped", "r.jsonl"]).rows()[0]["sum_v"], 5);

    let mut rejects = json_lines(&folder.read("r.jsonl"));
    rejects.sort_by_key(|reject| reject["position"].as_u64());
    let gist = |reject: &Value| json!(["reason", "split", "position", "record"].map(|name| &reject[name]));
    assert_eq!(
        json!(Vec::from_iter(rejects.iter().map(gist))),
        json!([["bad", "a.csv", 3, "6,x"], ["late", "a.csv", 5, "1,2"], ["bad", "a.csv", 7, "7,\u{fffd}"]])
    );
    assert!(rejects[0]["error"].as_str().unwrap().contains("`x` is not a number"));
    assert_eq!(rejects[2]["bytes"], "372cff");

    let stats = &json_lines(&folder.read("s.json"))[0];
    let counts = ["records", "events", "late", "bad", "skipped", "rows"].map(|name| &stats[name]);
    assert_eq!(json!(counts), json!([6, 3, 1, 2, 1, 1]));
    assert!(stats["seconds"].is_f64());
}

#[test]
fn a_job_that_rejects_everything_has_failed() {
    run_on("a.csv", FARES, "--agg sum:city --rejects r").exits(1).says(&["none of the 3 records"]);
}

#[test]
fn a_mistaken_command_says_what_would_do() {
    let folder = Folder::new();
    folder.write("a.csv", FARES).write("a.wasm", "text");
    for (flags, words) in [
        ("--key town", &["a.csv", "`town`", "at, city, fare"][..]),
        ("--where 'town = 1'", &["`town`", "at, city, fare"]),
        ("--windwo tumbling:1m", &["--window"]),
        ("--window tumbling:1m", &["--time"]),
        ("--time at --window tumbling:5", &["--window", "`5`", "30s"]),
        ("--time at --window hopping:5s", &["sliding:"]),
        ("--time at --lag soon", &["--lag", "`soon`"]),
        ("--time at --time-format yyyy", &["--time-format", "%Y"]),
        ("--tz Mars/Base", &["`Mars/Base`", "Europe/Paris"]),
        ("--agg skew:fare", &["`skew`", "median"]),
        ("--agg sum", &["sum:price"]),
        ("--set csv.separator=x", &["`separator`", "delimiter"]),
        ("--set cvs.null=x", &["`cvs`", "csv"]),
        ("--plugin cvs", &["cvs", "csv"]),
        ("--plugin a.wasm", &["a.wasm", "component"]),
        ("--format xml", &["`xml`", "json"]),
        ("--workers 257", &["256"]),
    ] {
        assert_eq!(folder.host(&format!("run --input a.csv {flags}")).exits(2).says(words).stdout, "", "{flags}");
    }
    folder.host("run").exits(2).says(&["--input"]);
    folder.host("run a.csv").exits(2).says(&["--input a.csv"]);
}

#[test]
fn a_record_cannot_steer_the_terminal_through_an_error() {
    assert!(!run_on("a.csv", "k,v\nx,\x1b[2J\n", "--agg sum:v").exits(1).says(&["[2J"]).stderr.contains('\x1b'));
}
