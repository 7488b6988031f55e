//! Changes around a join whose rows are waiting.

use super::FollowingJob;

const RUN: &str = "run job.sql --output out.jsonl";

fn define(job: &FollowingJob, query: &str) {
    let table =
        |(name, file)| format!("CREATE TABLE {name} WITH (input = '{file}', follow = true, time = 't', time_format = 'unix', lag = '0s');");
    job.folder.write("job.sql", [("orders", "in.csv"), ("payments", "paid.csv")].map(table).concat() + query);
}

fn unpaid(columns: &str, threshold: u32, condition: &str) -> String {
    format!(
        "SELECT {columns} FROM orders o WHERE v > {threshold} AND NOT EXISTS (SELECT 1 FROM payments p \
         WHERE p.k = o.k AND p.t BETWEEN o.t AND o.t + INTERVAL '100' SECOND {condition})"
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
        (by_minute("count(*)", "t"), by_minute("count(*), sum(v)", "t, v")),
    ] {
        let job = waiting(&before);
        define(&job, &after);
        job.assert_refused(&format!("{RUN} --allow-changes"), &["rows that wait without", "--reset main"]);
    }
}
