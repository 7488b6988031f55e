//! Inputs that are added to a step, or removed from it.

use super::{FollowingJob, WINDOWED};

fn summing(flags: &str) -> String {
    format!("{WINDOWED} --idle 1d --agg sum:v --output out.jsonl {flags}")
}

#[test]
fn an_added_input_is_read_from_its_start_and_what_is_behind_the_watermark_is_late() {
    let mut job = FollowingJob::reading("1,a,1 15,a,2");
    job.run(&summing(""));
    job.feed("20,z,0").feed_file("added.csv", "2,a,100 14,a,200 15,a,4 20,z,0");
    job.assert_refused(&summing("--input added.csv"), &["main", "--allow-changes"]);
    job.run(&summing("--input added.csv --allow-changes")).says(&["7 records", "2 late"]);
    assert_eq!(job.rows("out.jsonl", &["k", "sum_v"]), ["0 a 1", "10 a 6"]);
}

#[test]
fn a_removed_input_keeps_what_it_gave_and_holds_no_window_back() {
    let mut job = FollowingJob::reading("1,a,1");
    let both = summing("").replace("--input in.csv", "--input gone.csv --input in.csv");
    job.feed_file("gone.csv", "2,a,2 3,b,4").run(&both);
    job.folder.append("gone.csv", "4,a,100\n");
    job.feed("5,a,8 10,z,0").assert_refused(&summing(""), &["main", "--allow-changes"]);
    job.run(&summing("--allow-changes"));
    assert_eq!(job.rows("out.jsonl", &["k", "sum_v"]), ["0 a 11", "0 b 4"]);
}

#[test]
fn a_backfill_that_has_been_read_may_expire_and_be_taken_out() {
    let table = |name: &str, options: &str| {
        format!("CREATE TABLE {name} WITH ({options}, time = 't', time_format = 'unix', lag = '0s');")
    };
    let firsts = "CREATE VIEW firsts AS SELECT * FROM events QUALIFY row_number() OVER (PARTITION BY k ORDER BY t) = 1";
    let script = |old: &str, events: &str| {
        let live = table("live", "input = 'in.csv', follow = true");
        format!("{live} {old} CREATE VIEW events AS {events}; {firsts}; SELECT k FROM firsts")
    };
    for input in ["old.csv", "old*.csv"] {
        let (mut job, run) = (FollowingJob::reading("100,b,0 200,b,0"), "run job.sql --output out.jsonl");
        let old = table("old", &format!("input = '{input}'"));
        job.folder.write("job.sql", script(&old, "SELECT * FROM old UNION ALL SELECT * FROM live"));
        job.feed_file("old.csv", "1,a,0").run(run);
        std::fs::remove_file(job.folder.path("old.csv")).unwrap();
        job.feed("300,a,0 400,c,0 500,c,0").run(run);
        job.folder.write("job.sql", script("", "SELECT * FROM live"));
        job.feed("600,a,0 700,d,0 800,d,0").assert_refused(run, &["--allow-changes"]);
        job.run(&format!("{run} --allow-changes"));
        assert_eq!(job.rows("out.jsonl", &["k"]), ["a", "b", "c", "d"]);
    }
}

#[test]
fn a_mistyped_input_is_not_taken_for_one_that_has_expired() {
    let job = FollowingJob::reading("1,a,1");
    job.run(&summing(""));
    let at_rest = summing("--input missing.csv --allow-changes").replace("--follow", "");
    job.assert_refused(&at_rest, &["missing.csv"]);
}
