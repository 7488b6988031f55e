//! Changes around a join whose rows are waiting.

use super::FollowingJob;

const RUN: &str = "run job.sql --output out.jsonl";

fn define(job: &FollowingJob, query: &str) {
    let table = |(name, file)| {
        format!(
            "CREATE TABLE {name} WITH (input = '{file}', follow = true, time = 't', time_format = 'unix', lag = '0s');"
        )
    };
    job.folder.write("job.sql", [("orders", "in.csv"), ("payments", "paid.csv")].map(table).concat() + query);
}

fn unpaid(columns: &str, threshold: u32, condition: &str) -> String {
    format!(
        "SELECT {columns} FROM orders o WHERE v > {threshold} AND NOT EXISTS (SELECT 1 FROM payments p \
         WHERE p.k = o.k AND p.t BETWEEN o.t AND o.t + INTERVAL '100' SECOND {condition})"
    )
}

fn outer_join(filter: &str) -> String {
    format!(
        "SELECT o.k FROM orders o LEFT JOIN payments p ON p.k = o.k AND p.t BETWEEN o.t AND o.t + INTERVAL '100' SECOND {filter}"
    )
}

fn waiting(query: &str) -> FollowingJob {
    let mut job = FollowingJob::reading("1,unpaid,50 2,paid,50");
    define(job.feed_file("paid.csv", "2,other,0"), query);
    job.run(RUN);
    job.feed("3,small,15 4,later,60 1000,last,99").feed_file("paid.csv", "5,paid,50 1000,other,0");
    job
}

#[test]
fn another_threshold_and_another_column_keep_the_rows_that_wait() {
    let job = waiting(&unpaid("k", 10, ""));
    define(&job, &unpaid("k, v", 20, ""));
    job.assert_refused(RUN, &["add --allow-changes."]);
    job.run(&format!("{RUN} --allow-changes")).says(&["`v` is null in the rows that were waiting"]);
    assert_eq!(job.rows("out.jsonl", &["k", "v"]), ["unpaid null", "later 60"]);
}

#[test]
fn a_field_that_was_not_held_decides_nothing() {
    let by_minute = |figure: &str, columns: &str| {
        format!("SELECT {figure} FROM ({}) GROUP BY date_trunc('minute', t)", unpaid(columns, 10, ""))
    };
    for (before, after) in [
        (unpaid("k", 10, ""), unpaid("k", 10, "AND p.v >= o.v")),
        (unpaid("k", 10, ""), unpaid("k, coalesce(v, 0) AS v", 10, "")),
        (unpaid("k", 10, ""), unpaid("k, sum(v) OVER (ORDER BY t) AS v", 10, "")),
        (outer_join(""), outer_join("WHERE p.v IS NULL")),
        (by_minute("count(*)", "t"), by_minute("count(*), sum(v)", "t, v")),
    ] {
        let job = waiting(&before);
        define(&job, &after);
        job.assert_refused(&format!("{RUN} --allow-changes"), &["rows that wait without", "--reset main"]);
    }
}

#[test]
fn a_field_that_an_earlier_change_added_decides_nothing_either() {
    let mut job = waiting(&unpaid("k", 10, ""));
    define(&job, &unpaid("k, v", 10, ""));
    job.run(&format!("{RUN} --allow-changes"));
    define(&job, &unpaid("k, v", 10, "AND o.v > length(p.k)"));
    job.assert_refused(&format!("{RUN} --allow-changes"), &["rows that wait without `v`", "--reset main"]);
    job.feed("1001,a,99").run(&format!("{RUN} --reset main"));
    job.feed("1002,b,99").run(RUN);
}

#[test]
fn the_sides_of_a_join_do_not_change_places_with_its_state() {
    let join = |tables: &str| {
        format!(
            "SELECT o.k FROM {tables} ON p.k = o.k AND p.t BETWEEN o.t - INTERVAL '100' SECOND AND o.t + INTERVAL '100' SECOND"
        )
    };
    let job = waiting(&join("orders o JOIN payments p"));
    define(&job, &join("payments o JOIN orders p"));
    job.assert_refused(&format!("{RUN} --allow-changes"), &["--reset main"]);
}
