//! A job that means the same resumes with no flag.

use super::{FollowingJob, READ, READING, WINDOWED};
use crate::support::{Folder, guest, json_lines};

/// Runs a job that sums `v` by key into `out.jsonl`, first in one spelling and then in another.
#[track_caller]
fn assert_resumes(first: &str, second: &str) {
    let mut job = FollowingJob::reading("1,a,1 61,a,2");
    job.run(first);
    let here = job.folder.path("").display().to_string();
    job.feed("62,a,4 200,z,1").run(&second.replace("$PWD/", &here)).says(&["resuming", "4 records", "0 late"]);
    assert_eq!(job.rows("out.jsonl", &["k", "sum_v"]), ["0 a 1", "60 a 6"]);
}

#[test]
fn spaces_in_an_expression_do_not_count() {
    let job = format!("{WINDOWED} --agg sum:v --output out.jsonl");
    assert_resumes(
        &format!("{job} --let 'w=v*2' --where 'w>0' --let-result 'half=sum_v/2' --having 'sum_v>0'"),
        &format!("{job} --let 'w= v * 2' --where ' w  >  0 ' --let-result 'half=sum_v / 2' --having 'sum_v > 0'"),
    );
}

#[test]
fn spaces_in_quoted_text_do_count() {
    let job = FollowingJob::reading("1,a,1");
    job.run(&format!("{WINDOWED} --where \"k <> 'a b'\" --output out.jsonl"));
    for other in ["ab", "a  b"] {
        job.assert_refused(&format!("{WINDOWED} --where \"k <> '{other}'\" --output out.jsonl"), &["--allow-changes"]);
    }
}

#[test]
fn a_path_may_gain_or_lose_a_dot_or_become_absolute() {
    let with_prefix = |prefix: &str| {
        let reading = WINDOWED.replace("in.csv", &format!("{prefix}in.csv"));
        format!("{reading} --agg sum:v --output {prefix}out.jsonl")
    };
    for (first, second) in [("", "./"), ("./", ""), ("", "$PWD/")] {
        assert_resumes(&with_prefix(first), &with_prefix(second));
    }
}

#[test]
fn a_duration_may_be_given_in_other_units() {
    let job = format!("{READ} --key k --agg sum:v --output out.jsonl");
    let respelled = job.replace("--lag 0s", "--lag 0ms");
    assert_resumes(&format!("{job} --window tumbling:1m"), &format!("{respelled} --window tumbling:60s"));
}

#[test]
fn a_list_of_one_is_its_item() {
    let mut job = FollowingJob::reading("1,a,1 11,a,2");
    job.define(&["sums = { from = 'events', window = 'tumbling:10s', agg = 'sum:v', output = 'out.jsonl' }"]);
    job.run("run job.toml");
    let mut text = job.folder.read("job.toml");
    for item in ["'in.csv'", "'k'", "'events'", "'sum:v'"] {
        text = text.replace(item, &format!("[{item}]"));
    }
    job.folder.write("job.toml", text);
    job.feed("12,a,4 20,z,0").run("run job.toml");
    assert_eq!(job.rows("out.jsonl", &["k", "sum_v"]), ["0 a 1", "10 a 6"]);
}

#[test]
fn steps_in_another_order_each_keep_their_own_state() {
    let step = |name: &str| {
        format!(
            "{name} = {{ input = '{name}.csv', {READING}, window = 'tumbling:10s', agg = 'sum:v', \
             output = '{name}.jsonl' }}\n"
        )
    };
    let mut job = FollowingJob::reading("1,a,1");
    job.folder.write("job.toml", format!("[steps]\n{}{}", step("in"), step("other")));
    job.feed_file("other.csv", "51,a,100 52,a,200").run("run job.toml");
    job.folder.write("job.toml", format!("[steps]\n{}{}", step("other"), step("in")));
    job.feed("2,a,2 10,z,0").feed_file("other.csv", "53,a,400 60,z,0").run("run job.toml").says(&["0 late"]);
    assert_eq!(job.rows("in.jsonl", &["k", "sum_v"]), ["0 a 3"]);
    assert_eq!(job.rows("other.jsonl", &["k", "sum_v"]), ["50 a 700"]);
}

#[test]
fn rejects_are_kept_when_their_path_is_spelled_another_way() {
    let mut job = FollowingJob::reading("1,a,1");
    for (run, path) in ["r.jsonl", "./r.jsonl", "r.jsonl"].into_iter().enumerate() {
        job.feed(&format!("never,a,{run}")).run(&format!("{WINDOWED} --output out.jsonl --rejects {path}"));
    }
    let rejects = json_lines(&job.folder.read("r.jsonl"));
    let records = Vec::from_iter(rejects.iter().map(|reject| &reject["record"]));
    assert_eq!(records, ["never,a,0", "never,a,1", "never,a,2"]);
}

#[test]
fn a_password_in_a_sources_option_is_compared_but_neither_saved_nor_shown() {
    let folder = Folder::new();
    let run = |password: &str| {
        let option = format!("--set unruly.footer=https://me:{password}@example.com");
        folder.host(&format!("run --plugin {} {option} --checkpoint saved", guest("unruly")))
    };
    run("hunter2").ok();
    run("hunter2").ok();
    let refusal = run("hunter3").exits(2).says(&["another source", "footer=https://***"]).stderr;
    let checkpoint = std::fs::read(folder.path("saved/checkpoint")).unwrap();
    assert!(!refusal.contains("hunter") && !String::from_utf8_lossy(&checkpoint).contains("hunter"), "{refusal}");
}
