use super::TRADES;
use crate::inputs::{results_of, run_on};
use crate::support::{Folder, Node};

#[test]
fn totals_need_no_time_and_have_no_bounds() {
    let printed = run_on("a.csv", TRADES, "--key symbol --agg count --agg first:price --agg last:price").ok().stdout;
    assert_eq!(printed, "symbol,count,first_price,last_price\nA,3,10,12\nB,2,20,22\n");
}

#[test]
fn totals_of_no_events_have_no_row() {
    assert_eq!(run_on("a.csv", TRADES, "--where 'qty > 9' --agg count").ok().stdout, "count\n");
}

#[test]
fn a_percentile_is_the_nearest_rank_to_three_digits() {
    let flags = "--agg p0:v --agg p50:v --agg p51:v --agg p100:v";
    assert_eq!(results_of("a.csv", "v\n-1\n200\n1234\n98765\n", flags), ["-1.0,200.0,1230.0,98765.0"]);
}

#[test]
fn a_percentile_lies_within_the_values() {
    assert_eq!(results_of("a.csv", "v\n1234.5\n1235.5\n", "--agg p1:v --agg p99:v"), ["1234.5,1235.5"]);
}

#[test]
fn a_median_is_exact() {
    let rows = "k,v\na,1234.5\na,1\na,99999\nb,1001\nb,1002\nb,\nc,\n";
    assert_eq!(results_of("a.csv", rows, "--key k --agg median:v"), ["a,1234.5", "b,1001.5", "c,"]);
}

#[test]
fn first_and_last_go_by_fractions_of_a_millisecond() {
    let trades =
        "at,price\n2024-03-01T10:00:00.000900Z,3\n2024-03-01T10:00:00.000100Z,1\n2024-03-01T10:00:00.000500Z,2\n";
    let rows = results_of("a.csv", trades, "--time at --window tumbling:1m --agg first:price --agg last:price");
    assert_eq!(rows, ["2024-03-01T10:00:00Z,2024-03-01T10:01:00Z,1,3"]);
}

#[test]
fn extremes_are_of_numbers_or_of_text_but_not_of_both() {
    assert_eq!(results_of("a.csv", "k,v\npear,9\nfig,10\n", "--agg max:k --agg max:v"), ["pear,10"]);
    let marked = "k,v\na,n/a\nb,9\n";
    run_on("a.csv", marked, "--agg max:v").exits(1).says(&["line 2", "`n/a`", "csv.null"]);
    assert_eq!(results_of("a.csv", marked, "--agg max:v --rejects r"), ["9"]);
    let late_word = format!("v\n{}many\n", "9\n10\n".repeat(20_000));
    run_on("a.csv", late_word, "--agg max:v").exits(1).says(&["line 40002", "`many`", "--type v=TEXT"]);
}

#[test]
fn all_members_give_a_column_the_same_type() {
    let (nodes, folder) = ([Node::start("")], Folder::new());
    for folder in [&folder, &nodes[0].folder] {
        folder.write("a.csv", "v\n9\n").write("b.csv", "v\nmany\n");
    }
    let command =
        format!("run --input a.csv --input b.csv --agg max:v --format csv --shared-input {}", Node::flags(&nodes));
    assert_eq!(folder.host(&command).ok().stdout, "max_v\nmany\n");
}

#[test]
fn top_is_refused_for_sessions() {
    run_on("a.csv", TRADES, "--time at --window session:1m --top 1").exits(2).says(&["--top", "tumbling or sliding"]);
}

#[test]
fn early_results_come_before_the_final_ones_and_feed_no_window() {
    let folder = Folder::new();
    folder.write(
        "job.toml",
        r#"steps.events = { input = "-", plugin = "json", time = "t", time-format = "unix", lag = "0s" }
        steps.minutes = { from = "events", window = "tumbling:1m", early = "10ms", format = "csv" }
        steps.total = { from = "minutes", agg = "sum:count", output = "total.csv" }"#,
    );
    let mut job = folder.start("run job.toml");
    for count in 1..=2 {
        job.feed("{\"t\":1}\n");
        job.wait_for(&format!(",{count},false\n"));
    }
    let minute = "1970-01-01T00:00:00Z,1970-01-01T00:01:00Z";
    assert_eq!(
        job.finish().ok().stdout,
        format!("window_start,window_end,count,final\n{minute},1,false\n{minute},2,false\n{minute},2,true\n")
    );
    assert_eq!(folder.read("total.csv"), "sum_count\n2\n");
}

#[test]
fn a_job_that_outgrows_its_state_says_what_grew() {
    let endless = "--plugin sequence --set sequence.events=1000000000000 --set sequence.keys=1000000000";
    for (flags, grown) in [("--agg count", "by n"), ("--window session:1h", "by n")] {
        let run = Folder::new().host(&format!("run {endless} {flags} --max-state 2MiB --max-disk 5MiB"));
        run.exits(1).says(&["5.0 MiB", grown, "--max-disk"]);
    }
}

#[test]
fn sorted_files_a_year_apart_need_the_state_of_one() {
    let folder = Folder::new();
    for (name, start) in [("a.csv", 1_700_000_000), ("b.csv", 1_731_536_000)] {
        let rows: String = (start..start + 1_000_000).map(|second| format!("{second},k{second}\n")).collect();
        folder.write(name, format!("t,k\n{rows}"));
    }
    let job = "--time t --key k --lag 0s --window tumbling:1m --having 'count > 1' --workers 2 --max-state 24MB \
               --max-disk 1";
    folder.host(&format!("run --input '*.csv' {job}")).ok().says(&["2,000,000 events"]);
    folder.host(&format!("run --input b.csv {}", job.replace("0s", "none"))).exits(1).says(&["--max-disk"]);
}
