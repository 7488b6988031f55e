//! Aggregates that are added, removed, renamed or moved.

use super::{FollowingJob, READ, WINDOWED};

fn aggregating(start: &str, aggregates: &[&str]) -> String {
    let flags = String::from_iter(aggregates.iter().map(|aggregate| format!(" --agg {aggregate}")));
    format!("{start}{flags} --output out.jsonl")
}

/// Runs the job with other aggregates, after checking that this needs `--allow-changes`.
#[track_caller]
fn change(job: &FollowingJob, start: &str, aggregates: &[&str], words: &[&str]) {
    let arguments = aggregating(start, aggregates);
    job.assert_refused(&arguments, &["main", "--allow-changes"]);
    job.run(&format!("{arguments} --allow-changes")).says(words);
}

#[test]
fn a_new_aggregate_is_null_for_every_key_of_a_window_that_had_begun() {
    let mut job = FollowingJob::reading("1,a,1 10,a,2");
    job.run(&aggregating(WINDOWED, &["sum:v"]));
    change(job.feed("12,a,4 13,b,8 21,a,16 30,z,0"), WINDOWED, &["sum:v", "count"], &["kept", "began"]);
    let expected = ["0 a 1 absent", "10 a 6 null", "10 b 8 null", "20 a 16 1"];
    assert_eq!(job.rows("out.jsonl", &["k", "sum_v", "count"]), expected);
}

#[test]
fn a_new_aggregate_stays_null_in_those_windows_through_later_runs() {
    let sliding = format!("{READ} --window sliding:30s/10s");
    let mut job = FollowingJob::reading("25,a,1");
    job.run(&aggregating(&sliding, &["count"]));
    change(job.feed("26,a,2"), &sliding, &["count", "sum:v"], &["began"]);
    job.feed("35,a,4 90,z,0").run(&aggregating(&sliding, &["count", "sum:v"]));
    assert_eq!(job.rows("out.jsonl", &["count", "sum_v"]), ["0 2 null", "10 3 null", "20 3 null", "30 1 4"]);
}

#[test]
fn a_new_aggregate_goes_by_the_newest_event_and_not_by_the_watermark() {
    let lagging = WINDOWED.replace("--lag 0s", "--lag 30s");
    let mut job = FollowingJob::reading("21,a,1 1,a,2");
    job.run(&aggregating(&lagging, &["count"]));
    change(job.feed("11,a,4 22,a,8 31,a,16 90,z,0"), &lagging, &["count", "sum:v"], &["began"]);
    assert_eq!(job.rows("out.jsonl", &["count", "sum_v"]), ["0 1 null", "10 1 null", "20 2 null", "30 1 16"]);
}

#[test]
fn a_new_aggregate_is_null_in_a_session_that_had_begun_however_long_it_lasts() {
    let sessions = format!("{READ} --key k --window session:10s");
    let mut job = FollowingJob::reading("1,a,1");
    job.run(&aggregating(&sessions, &["count"]));
    change(job.feed("2,b,2 9,a,4 18,a,8 40,a,16 90,z,0"), &sessions, &["count", "sum:v"], &["began"]);
    assert_eq!(job.rows("out.jsonl", &["k", "count", "sum_v"]), ["2 b 1 2", "1 a 3 null", "40 a 1 16"]);
}

#[test]
fn a_removed_aggregate_leaves_the_others_their_state() {
    let mut job = FollowingJob::reading("1,a,5 2,a,7");
    job.run(&aggregating(WINDOWED, &["min:v", "sum:v", "max:v"]));
    change(job.feed("3,a,6 10,z,0"), WINDOWED, &["sum:v", "max:v"], &["kept", "dropped"]);
    assert_eq!(job.rows("out.jsonl", &["min_v", "sum_v", "max_v"]), ["0 absent 18 7"]);
}

#[test]
fn renamed_and_moved_aggregates_keep_their_state() {
    let mut job = FollowingJob::reading("1,a,5 2,a,7");
    job.run(&aggregating(WINDOWED, &["min:v", "max:v", "sum:v"]));
    change(job.feed("3,a,6"), WINDOWED, &["min:v", "max:v", "total=sum:v"], &["kept"]);
    change(job.feed("4,a,6 10,z,0"), WINDOWED, &["total=sum:v", "max:v", "min:v"], &["kept"]);
    assert_eq!(job.rows("out.jsonl", &["min_v", "max_v", "total"]), ["0 5 7 24"]);
}

#[test]
fn an_old_name_on_another_function_or_field_is_a_new_aggregate() {
    let mut job = FollowingJob::reading("1,a,5");
    job.run(&aggregating(WINDOWED, &["x=min:v", "y=sum:v", "count"]));
    let start = format!("{WINDOWED} --let w=v+1");
    change(job.feed("2,a,7 11,a,1 20,z,0"), &start, &["x=max:v", "y=sum:w", "count"], &["began", "dropped"]);
    assert_eq!(job.rows("out.jsonl", &["x", "y", "count"]), ["0 null null 2", "10 1 2 1"]);
}

#[test]
fn an_aggregate_that_was_removed_is_new_when_it_comes_back() {
    let mut job = FollowingJob::reading("1,a,1");
    job.run(&aggregating(WINDOWED, &["count", "sum:v"]));
    change(job.feed("2,a,2"), WINDOWED, &["count"], &["dropped"]);
    change(job.feed("3,a,4 11,a,8 20,z,0"), WINDOWED, &["count", "sum:v"], &["began"]);
    assert_eq!(job.rows("out.jsonl", &["count", "sum_v"]), ["0 3 null", "10 1 8"]);
}

// A field is taken as written until something reads its value, and then as a number.

#[test]
fn a_key_stays_one_key_when_a_new_aggregate_reads_its_value() {
    let by_value = format!("{READ} --key v --window tumbling:10s");
    let mut job = FollowingJob::reading("1,a,7");
    job.run(&aggregating(&by_value, &["count"]));
    change(job.feed("2,a,7"), &by_value, &["count", "sum:v"], &["began"]);
    change(job.feed("3,a,7 10,z,0"), &by_value, &["count"], &["dropped"]);
    assert_eq!(job.rows("out.jsonl", &["v", "count"]), ["0 7 3"]);
}

#[test]
fn a_distinct_value_stays_one_value_when_a_new_aggregate_reads_its_field() {
    let mut job = FollowingJob::reading("1,a,7");
    job.run(&aggregating(WINDOWED, &["distinct:v"]));
    change(job.feed("2,a,7 3,a,8"), WINDOWED, &["distinct:v", "sum:v"], &["began"]);
    change(job.feed("4,a,8 10,z,0"), WINDOWED, &["distinct:v"], &["dropped"]);
    assert_eq!(job.rows("out.jsonl", &["distinct_v"]), ["0 2"]);
}

#[test]
fn a_figure_added_to_totals_is_null_only_for_the_keys_that_were_held() {
    for (fillers, memory) in [(0, ""), (30_000, "--max-state 1MiB")] {
        let mut job = FollowingJob::reading("1,old,1");
        job.folder.append("in.csv", String::from_iter((0..fillers).map(|n| format!("1,filler-{n},1\n"))));
        job.records += fillers;
        let totals = |workers: usize| format!("{READ} --key k --workers {workers} {memory}");
        job.run(&aggregating(&totals(2), &["count"]));
        change(job.feed("2,old,2 2,middle,4"), &totals(3), &["count", "sum:v"], &["began"]);
        job.feed("3,middle,8").run(&aggregating(&totals(1), &["count", "sum:v"]));
        let all = ["count", "sum:v", "max:v"];
        change(job.feed("4,old,16 4,middle,32 4,new,64"), &totals(2), &all, &["began"]);
        let to_its_end = aggregating(&totals(2).replace("--follow", ""), &all);
        job.folder.host(&format!("{to_its_end} --checkpoint saved --allow-changes")).ok();
        let (filled, own): (Vec<_>, Vec<_>) = (job.rows("out.jsonl", &["k", "count", "sum_v", "max_v"]).into_iter())
            .partition(|row| row.starts_with("filler"));
        assert_eq!(own, ["middle 3 44 null", "new 1 64 64", "old 3 null null"]);
        assert_eq!(filled.iter().filter(|row| row.ends_with(" 1 null null")).count(), fillers);
    }
}

#[test]
fn totals_that_change_may_gain_figures_and_nothing_else() {
    let run = "run job.sql --output out.jsonl --changes diff";
    for (fillers, memory) in [(0, ""), (30_000, "--max-state 1MiB")] {
        let mut job = FollowingJob::reading("1,old,1");
        job.folder.append("in.csv", String::from_iter((0..fillers).map(|n| format!("1,filler-{n},1\n"))));
        job.records += fillers;
        let select = |job: &FollowingJob, columns: &str| {
            let table = "CREATE TABLE t WITH (input = 'in.csv', follow = true)";
            job.folder.write("job.sql", format!("{table}; SELECT k, {columns} FROM t GROUP BY k HAVING count(*) > 0"));
            format!("{run} {memory} --allow-changes")
        };
        job.run(&select(&job, "count(*) AS n"));
        for columns in [
            "count(*) AS m, sum(v) AS n",
            "sum(v) AS n, count(*) AS m",
            "count(*) AS n, coalesce(sum(v), 0) AS s",
            "count(*) AS n, count(*) AS m",
            "count(*) AS n, sum(v) + 1 AS s",
            "count(*) AS n, k AS s",
        ] {
            job.assert_refused(&select(&job, columns), &["could not take back", "an empty output"]);
        }
        job.feed("2,old,2 2,middle,4");
        job.run(&select(&job, "count(*) AS n, sum(v) AS s"));
        job.feed("3,old,8 3,middle,16 3,new,32");
        job.run(&select(&job, "count(*) AS n, sum(v) AS s, max(v) AS x"));
        let mut standing = std::collections::BTreeMap::<String, i32>::new();
        for row in job.rows("out.jsonl", &["diff", "k", "n", "s", "x"]).iter().filter(|row| !row.contains("filler")) {
            let (weight, values) = row.split_once(' ').unwrap();
            *standing.entry(values.replace("absent", "null")).or_default() += weight.parse::<i32>().unwrap();
        }
        standing.retain(|_, weight| *weight != 0);
        assert_eq!(standing, ["middle 2 20 null", "new 1 32 32", "old 3 null null"].map(|row| (row.into(), 1)).into());
    }
}
