//! Keyed processors whose state is larger than their instances.

use super::crashes::{ROWS, disturb};
use super::{LITTLE_MEMORY, assert_same_lines, inputs, lines_of};
use crate::checkpoints::progress::{await_saved, stop};
use crate::support::{Folder, guest, rounds};

/// One has timers and makes new rows; the other takes its rows in order of time, and extends them.
fn jobs() -> [String; 2] {
    let keyed = "run --input a.csv --time t --key id --format csv";
    [
        format!("{keyed} --plugin {} --set silent-sensors.quiet-for=2m", guest("silent-sensors")),
        format!("{keyed} --plugin {}", guest("keeper-first")),
    ]
}

#[test]
fn the_rows_are_the_same_whichever_limit_sends_the_state_to_disk() {
    let folder = inputs(ROWS);
    for job in jobs().iter().flat_map(|job| ["", "--lag 1s"].map(|lag| format!("{job} {lag}"))) {
        let expected = lines_of("", &folder.host(&format!("{job} --max-disk 1")).ok().stdout);
        assert!(expected.len() > 50_000, "{job}");
        for limit in [format!("{LITTLE_MEMORY} --workers 3"), "--plugin-memory 12MiB --workers 1".into()] {
            let found = folder.host(&format!("{job} {limit}")).ok().stdout;
            assert_same_lines(&lines_of("", &found), &expected, &format!("{job} {limit}"));
            folder.host(&format!("{job} {limit} --max-disk 1")).exits(1).says(&["--max-disk"]);
        }
    }
}

#[test]
fn kills_in_seals_of_a_processors_state_lose_and_repeat_nothing() {
    let jobs = jobs().map(|job| format!("{job} --lag 1s"));
    let expected = jobs.each_ref().map(|job| lines_of("", &inputs(ROWS).host(job).ok().stdout));
    for seed in 0..rounds(2) {
        let (folder, index) = (inputs(ROWS), seed as usize % 2);
        let job = format!("{} --output out.csv --checkpoint saved --checkpoint-every 1ms", jobs[index]);
        let story = disturb(&folder, &job, seed);
        assert_same_lines(&lines_of("", &folder.read("out.csv")), &expected[index], &story);
    }
}

#[test]
fn a_new_build_migrates_what_is_on_disk_or_is_refused() {
    let folder = inputs(ROWS);
    let job = |build: &str| {
        let saving = "--output out.csv --checkpoint saved --checkpoint-every 20ms --allow-changes";
        format!("run --input a.csv --follow --time t --lag 0s --key id --plugin {} {saving}", guest(build))
    };
    let mut first = folder.start(&format!("{} {LITTLE_MEMORY}", job("keeper-first")));
    await_saved(&folder, &mut first, ROWS as usize);
    stop(first);
    folder.host(&job("keeper-changed")).exits(2).says(&["`migrate`"]);

    let seen = folder.read("a.csv").lines().filter(|line| line.contains(",k3,")).count();
    folder.append("a.csv", "1700000700000,k3,1,x\n1700000800000,last,1,x\n");
    let mut second = folder.start(&job("keeper-migrating"));
    await_saved(&folder, &mut second, ROWS as usize + 2);
    stop(second);
    assert!(seen > 0 && folder.read("out.csv").contains(&format!(",k3,1,x,{},", seen + 1)));
}

#[test]
fn timers_on_disk_fire_in_order_of_time() {
    let folder = inputs(ROWS);
    let job = format!("{} --lag 1s --workers 1", jobs()[0]).replace("=2m", "=20s").replace("--format csv", "");
    // Those that are left when the input ends fire in any order.
    let first_times = |limit: &str| {
        let rows = folder.host(&format!("{job} {limit} --format json")).ok().rows();
        Vec::from_iter(rows[..rows.len() / 2].iter().map(|row| row["last_seen"].to_string()))
    };
    assert_eq!(first_times(LITTLE_MEMORY), first_times(""));
}

#[test]
fn text_never_passes_for_a_nested_key() {
    let (folder, job) =
        (Folder::new(), format!("run --type id=JSON --time t --key id --plugin {}", guest("keeper-first")));
    folder.write("alike.jsonl", "{\"t\":1700000001,\"id\":[1]}\n{\"t\":1700000002,\"id\":\"[1]\"}\n");
    folder
        .host(&format!("{job} --input alike.jsonl --workers 1"))
        .exits(1)
        .says(&["`id` has both nested values and text"]);
    folder.write("text.jsonl", "{\"t\":1700000001,\"id\":1}\n{\"t\":1700000002,\"id\":\"[1]\"}\n");
    assert_eq!(folder.host(&format!("{job} --input text.jsonl --format json")).ok().rows().len(), 2);
}
