//! What a live job with much state writes, holds and shows.

use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

use rustix::process::Signal;

use super::{LITTLE_MEMORY, inputs};
use crate::checkpoints::progress::await_saved;
use crate::support::{Folder, Page, guest, wait_until};

const ROWS: usize = 60_000;
const FOLLOWING: &str = "run --input a.csv --follow --checkpoint saved --checkpoint-every 20ms --output out.csv";

/// The sum of a metric over all its labels.
fn metric(page: &Page, name: &str) -> f64 {
    let (_, text) = page.get("/metrics");
    let lines = text.lines().filter(|line| line.starts_with(&format!("millrace_{name}")));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

fn state_files(folder: &Folder) -> BTreeSet<(u64, String)> {
    let files = folder.path("saved").read_dir().unwrap().flatten();
    let sized = files.filter_map(|file| Some((file.metadata().ok()?.len(), file.file_name().into_string().ok()?)));
    sized.filter(|(_, name)| name.starts_with("state-")).collect()
}

#[test]
fn a_checkpoint_writes_what_has_changed_whether_or_not_the_state_fits_in_memory() {
    let processor = format!("--time t --lag 0s --key id --plugin {}", guest("keeper-first"));
    let totals = "--key id --agg count";
    for (work, memory) in [(totals, LITTLE_MEMORY), (totals, ""), ("--dedup id", ""), (&processor, "")] {
        let folder = inputs(2 * ROWS as u64);
        let mut job = folder.start(&format!("{FOLLOWING} {work} {memory} --workers 2 --ui 0"));
        let page = Page::of(&mut job);
        await_saved(&folder, &mut job, 2 * ROWS);
        let mut written = Vec::new();
        for row in 1..=5 {
            folder.append("a.csv", format!("1700000600000,new-{row},1,x\n"));
            await_saved(&folder, &mut job, 2 * ROWS + row);
            written.push(metric(&page, "last_checkpoint_written_bytes"));
        }
        // A merge may end meanwhile, and its run is new.
        written.sort_by(f64::total_cmp);
        assert!(
            written[2] < 10e3 && metric(&page, "last_checkpoint_state_bytes") > 1e6,
            "{work} {memory}: {written:?}"
        );
        wait_until("the bytes on disk to be shown", || metric(&page, "operator_disk_bytes") > 1e6);
        let inspected = folder.host("inspect saved").ok().stdout;
        assert!(
            inspected.contains("MiB in runs on disk") && inspected.contains("stopped the input for"),
            "{inspected}"
        );
    }
}

#[test]
fn disk_is_given_back_as_the_watermark_passes() {
    let folder = inputs(ROWS as u64);
    let work = "--time t --lag 1h --dedup id --dedup-for 1h --key id --window tumbling:1h";
    let mut job = folder.start(&format!("{FOLLOWING} {work} {LITTLE_MEMORY} --ui 0"));
    let page = Page::of(&mut job);
    wait_until("the state to spill", || metric(&page, "operator_disk_bytes") > 1e6);
    await_saved(&folder, &mut job, ROWS);
    folder.append("a.csv", "1700090000000,last,1,x\n");
    wait_until("the disk to be free", || metric(&page, "operator_disk_bytes") < 1e3);
    wait_until("the store to be free", || state_files(&folder).iter().map(|(size, _)| size).sum::<u64>() < 10_000);
}

#[test]
fn a_damaged_run_is_named_and_gives_no_wrong_row() {
    let folder = inputs(ROWS as u64);
    let command = format!("{FOLLOWING} --time t --lag 0s --key id --window tumbling:1d {LITTLE_MEMORY}");
    let mut job = folder.start(&command);
    await_saved(&folder, &mut job, ROWS);
    job.signal(Signal::INT);
    job.finish().ok();
    let (size, name) = state_files(&folder).pop_last().unwrap();
    let file = std::fs::File::options().write(true).open(folder.path("saved").join(&name)).unwrap();
    file.write_all_at(b"damage", size / 2).unwrap();
    folder.append("a.csv", "1700900000000,last,1,x\n");
    folder.host(&command).exits(1).says(&[&name, "is damaged"]);
}

#[test]
fn a_job_that_cannot_write_to_its_home_spills_beside_its_checkpoints() {
    let folder = inputs(ROWS as u64);
    let mut command =
        folder.command("run --input a.csv --key id --agg count --top 1 --max-state 1MiB --checkpoint saved");
    command.env("XDG_CACHE_HOME", folder.path("a.csv/cache"));
    crate::support::Running::start(command).finish().ok();
}

#[test]
fn a_few_keys_that_are_too_large_together_stop_the_job() {
    let (folder, wide) = (Folder::new(), "x".repeat(2000));
    folder.write(
        "a.csv",
        String::from_iter(
            ["k,n,text\n".into()].into_iter().chain((0..40_000).map(|n| format!("{},{n},{wide}\n", n % 50))),
        ),
    );
    let query = "SELECT text, lead(n, 5000) OVER (PARTITION BY k ORDER BY n) AS later FROM 'a.csv'";
    folder
        .host(&format!("sql \"{query}\" --max-state 32MiB --workers 1"))
        .exits(1)
        .says(&["the keys of one batch", "--max-state"]);
}

#[test]
fn a_folder_that_cannot_be_used_is_named_only_when_it_is_needed() {
    let folder = inputs(ROWS as u64);
    let job = "run --input a.csv --key id --agg count --state-dir a.csv/state";
    folder.host(job).ok();
    folder.host(&format!("{job} --max-state 1MiB")).exits(1).says(&[
        "cannot keep the state of",
        "a.csv/state",
        "--state-dir",
        "by id",
    ]);
}
