//! How changes are read and written, and what is refused.

use rustix::process::Signal;

use super::{spelled, sum_of_changes};
use crate::support::{Folder, guest, json_lines, wait_until};

const TOTALS: &str = "run --input in.csv --follow --key k --agg sum:v --having \"sum_v < 10\" --format json";

#[test]
fn each_form_spells_an_insert_an_update_and_a_delete() {
    let diff =
        [r#"diff=1 k="a" sum_v=1"#, r#"diff=-1 k="a" sum_v=1"#, r#"diff=1 k="a" sum_v=3"#, r#"diff=-1 k="a" sum_v=3"#];
    let debezium = [
        r#"after={"k":"a","sum_v":1} before=null op="c""#,
        r#"after={"k":"a","sum_v":3} before={"k":"a","sum_v":1} op="u""#,
        r#"after=null before={"k":"a","sum_v":3} op="d""#,
    ];
    for (form, expected) in [("diff", &diff[..]), ("upsert", &[diff[0], diff[2], diff[3]]), ("debezium", &debezium)] {
        let folder = Folder::new();
        let job = folder.write("in.csv", "k,v\n").start(&format!("{TOTALS} --changes {form}"));
        for row in ["a,1\n", "a,2\n", "a,20\n"] {
            let before = job.stdout();
            folder.append("in.csv", row);
            wait_until("a change", || job.stdout() != before);
        }
        job.signal(Signal::TERM);
        let written = job.finish().ok().stdout;
        assert_eq!(Vec::from_iter(json_lines(&written).iter().map(spelled)), expected);

        let inserted = written.lines().take(expected.len() - 1).map(|line| format!("{line}\n"));
        folder.write("again.jsonl", String::from_iter(inserted));
        let table = format!(
            "CREATE TABLE t (k TEXT, sum_v BIGINT, PRIMARY KEY (k)) WITH (input = 'again.jsonl', changes = '{form}')"
        );
        let rows = folder.host(&format!("sql \"{table}; SELECT * FROM t\" --format json")).rows();
        assert_eq!(Vec::from_iter(rows.iter().map(spelled)), [r#"k="a" sum_v=3"#]);
    }
}

#[test]
fn a_deletion_takes_the_row_of_its_own_time() {
    let folder = Folder::new();
    folder.write("in.csv", "t,diff\n2024-01-01T00:00:00Z,1\n2024-01-01T00:05:00Z,1\n2024-01-01T00:00:00Z,-1\n");
    let job =
        "run --input in.csv --input-changes diff --time t --window tumbling:1m --select window_start --format csv";
    assert_eq!(folder.host(job).ok().stdout, "window_start\n2024-01-01T00:05:00Z\n");
}

#[test]
fn to_take_back_a_row_that_is_not_there_is_a_bad_record() {
    let folder = Folder::new();
    folder.write("in.csv", "k,diff\na,2\nb,-1\na,-1\n");
    let job = "run --input in.csv --input-changes diff --format csv";
    folder.host(job).exits(1).says(&["in.csv", "not there", "PRIMARY KEY"]);
    assert_eq!(folder.host(&format!("{job} --rejects bad")).ok().says(&["1 bad"]).stdout, "k\na\n");
}

#[test]
fn a_plugins_aggregate_takes_changes_whether_it_retracts_or_not() {
    let folder = Folder::new();
    folder.write("in.csv", "k,n,diff\na,1,2\na,5,1\n");
    let plugins = format!("--plugin {} --plugin {}", guest("whole-sum"), guest("approx-distinct"));
    let flags = format!("--key k {plugins} --agg n=whole_sum:n --agg m=approx_distinct:n --format json");
    let job = folder.start(&format!("run --input in.csv --follow --input-changes diff {flags}"));
    for (more, row) in [("", r#"k="a" m=2 n=7"#), ("a,9,3\na,9,-1\na,1,-2\na,5,-1\n", r#"k="a" m=1 n=18"#)] {
        folder.append("in.csv", more);
        wait_until(row, || sum_of_changes(&job.stdout()) == [row]);
    }
}

#[test]
fn a_processor_that_reads_the_weights_takes_and_gives_changes() {
    let folder = Folder::new();
    folder.write("in.csv", "item,qty,diff\nbolt,12,1\nnut,4,2\n");
    let command =
        |plugin| format!("run --input in.csv --follow --input-changes diff --key item --plugin {}", guest(plugin));
    let job = folder.start(&format!("{} --format json", command("shortage")));
    for (more, row) in [("", r#"item="nut" qty=8"#), ("bolt,12,-1\nbolt,3,1\nnut,20,1\n", r#"item="bolt" qty=3"#)] {
        folder.append("in.csv", more);
        wait_until(row, || sum_of_changes(&job.stdout()) == [row]);
    }
    folder.host(&command("silent-sensors")).exits(2).says(&["silent-sensors", "rows that change", "`diff`"]);
}

#[test]
fn what_cannot_take_changes_is_refused_by_name() {
    let folder = Folder::new();
    folder.write("in.csv", "t,k,v,diff\n2024-01-01T00:00:00Z,a,1,1\n");
    let tables = "CREATE TABLE t WITH (input = 'in.csv', follow = true, changes = 'diff', time = 't')";
    for (query, flags, words) in [
        ("SELECT k, sum(v) FROM t GROUP BY k", "--output out.csv", &["out.csv", "--changes diff"][..]),
        ("SELECT sum(v) FROM t GROUP BY k", "--changes upsert", &["PRIMARY KEY"]),
        ("SELECT k, now() FROM t", "", &["now()", "rows that change"]),
        ("SELECT a.k FROM t a ASOF JOIN t b ON a.k = b.k AND a.t >= b.t", "", &["rows that change"]),
    ] {
        folder.host(&format!("sql \"{tables}; {query}\" {flags}")).exits(2).says(words);
    }
    assert!(!folder.path("out.csv").exists());
}
