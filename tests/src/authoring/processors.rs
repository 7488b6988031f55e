//! The processor role, from flags.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::{column, guest_file};
use crate::support::{Folder, Running, guest, json_lines};

/// A job on standard input whose events have `at`, in milliseconds.
fn live(folder: &Folder, plugin: &str, flags: &str) -> Running {
    let input = "--input - --plugin json --time at --time-format unix-ms --lag 0s";
    folder.start(&format!("run {input} --plugin {} --format json {flags}", guest(plugin)))
}

fn event(at: u32, trail: &str) -> String {
    format!("{}\n", json!({"at": at, "trail": trail}))
}

#[test]
fn processors_run_in_the_order_given_and_before_expressions() {
    let folder = Folder::new();
    for name in ["a.wasm", "b.wasm"] {
        fs::copy(guest_file("probe"), folder.path(name)).unwrap();
    }
    folder.write("in.csv", "trail,n\nx,1\n");
    for (plugins, trail) in [("--plugin a.wasm --plugin b.wasm", "xAB"), ("--plugin b.wasm --plugin a.wasm", "xBA")] {
        let job = format!("run --input in.csv --let seen=trail {plugins} --set a.tag=A --set b.tag=B --format json");
        let rows = folder.host(&job).rows();
        assert_eq!([column(&rows, "seen"), column(&rows, "n")], [[trail], ["1"]]);
    }
}

#[test]
fn processor_is_told_of_each_watermark_and_then_the_end() {
    let folder = Folder::new();
    let mut run = live(&folder, "probe", "--workers 1 --set probe.mode=watermarks");
    for at in [1000, 5000] {
        run.feed(event(at, "x"));
        run.wait_for(&format!("\"{at}\""));
    }
    let rows = run.finish().rows();
    assert_eq!([column(&rows, "watermark"), column(&rows, "rows")], [["1000", "5000", "end"], ["1", "2", "2"]]);
}

#[test]
fn every_instance_is_told_of_the_end_even_without_rows() {
    let job = format!("run --input in.csv --plugin {} --set probe.mode=watermarks --workers 3", guest("probe"));
    let rows = Folder::new().write("in.csv", "trail\n").host(&format!("{job} --format json")).rows();
    assert_eq!(column(&rows, "watermark"), ["end"; 3]);
}

#[test]
fn windows_wait_for_a_processor_that_holds_its_watermark() {
    let folder = Folder::new();
    let mut run = live(&folder, "probe", "--workers 1 --set probe.mode=hold --window tumbling:1s");
    run.feed(event(100, "x") + &event(200, "x") + &event(5000, "x"));
    run.wait_for("holding 3 at 5000");
    assert_eq!(column(&run.finish().rows(), "count"), ["2", "1"]);
}

#[test]
fn row_below_the_processors_own_watermark_fails_the_job() {
    let folder = Folder::new();
    let mut run = live(&folder, "probe", "--workers 1 --set probe.mode=overtaken --window tumbling:1s");
    run.feed(event(100, "x") + &event(5000, "x"));
    run.wait_for("holding 2 at 5000");
    run.finish().exits(1).says(&["plugin `probe` emitted a row at", "below its own watermark"]);
}

#[test]
fn processors_bad_row_is_traced_to_its_line() {
    let folder = Folder::new();
    folder.write("in.csv", "trail\ngood\nbad\nfine\n");
    let job = format!("run --input in.csv --plugin {} --format json", guest("probe"));
    folder.host(&job).exits(1).says(&["in.csv", "line 3", "the trail is bad"]);
    assert_eq!(column(&folder.host(&format!("{job} --rejects bad.jsonl")).rows(), "trail"), ["good", "fine"]);
    assert_eq!(column(&json_lines(&folder.read("bad.jsonl")), "position"), ["3"]);
}

#[test]
fn large_output_arrives_whole_in_pieces() {
    let job = format!("run --input in.csv --plugin {} --set probe.copies=200000 --key trail", guest("probe"));
    let run = Folder::new().write("in.csv", "trail,n\na,1\nb,2\n").host(&format!("{job} --agg sum:n --format json"));
    assert_eq!(column(&run.rows(), "sum_n"), ["200000", "400000"]);
}

#[test]
fn timer_fires_while_the_input_is_still_open() {
    let folder = Folder::new();
    let mut run = live(&folder, "silent-sensors", "--workers 2 --key trail --set silent-sensors.quiet-for=1s");
    run.feed(event(0, "attic") + &event(900, "cellar") + &event(1500, "cellar"));
    run.wait_for("attic");
    assert_eq!(column(&run.finish().rows(), "last_seen"), ["1970-01-01T00:00:00Z", "1970-01-01T00:00:01.500Z"]);
}

#[test]
fn keyed_state_is_split_anew_among_other_workers() {
    let folder = Folder::new();
    let sensors = |at| String::from_iter((0..50).map(|sensor| event(at, &format!("s{sensor}"))));
    folder.write("in.jsonl", event(0, "first") + &sensors(900) + &event(1001, "clock"));
    let input = "--input in.jsonl --follow --time at --time-format unix-ms --lag 0s --key trail";
    let plugin = format!("--plugin {} --set silent-sensors.quiet-for=1s", guest("silent-sensors"));
    let run_until = |workers: u32, text: &str| {
        let mut run =
            folder.start(&format!("run {input} {plugin} --format json --checkpoint saved --workers {workers}"));
        run.wait_for(text);
        run.signal(Signal::TERM);
        run.finish().rows()
    };
    assert_eq!(column(&run_until(2, "first"), "sensor"), ["first"]);

    // Without its state, or on another worker than its key, a sensor would fall silent never or twice.
    folder.append("in.jsonl", sensors(1500).split_inclusive('\n').take(20).collect::<String>() + &event(9000, "end"));
    let mut last_seen = column(&run_until(3, "clock"), "last_seen");
    last_seen.sort();
    let expected = [(30, "00.900"), (1, "01.001"), (20, "01.500")];
    assert_eq!(last_seen, expected.map(|(sensors, time)| vec![format!("1970-01-01T00:00:{time}Z"); sensors]).concat());
}
