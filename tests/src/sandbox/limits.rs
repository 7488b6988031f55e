use std::fs;

use super::attempt;
use crate::support::{Folder, guest};

const TOO_SLOW: [&str; 2] = ["plugin `unruly` took over 1s for one call", "--plugin-timeout"];

#[test]
fn endless_loop_is_interrupted() {
    attempt(&["loop"], "--plugin-timeout 1s").exits(1).says(&TOO_SLOW);
}

#[test]
fn endless_sleep_is_interrupted() {
    attempt(&["sleep"], "--plugin-timeout 1s").exits(1).says(&TOO_SLOW);
}

#[test]
fn endless_logging_is_interrupted() {
    attempt(&["flood 1000000000000"], "--plugin-timeout 1s").exits(1).says(&TOO_SLOW);
}

#[test]
fn memory_stops_at_the_limit_and_the_flag_raises_it() {
    attempt(&["hoard"], "").exits(1).says(&["plugin `unruly` needs over 256.0 MiB of memory", "--plugin-memory"]);
    attempt(&["allocate 20"], "--plugin-memory 16MiB").exits(1).says(&["needs over 16.0 MiB"]);
    assert_eq!(attempt(&["allocate 20"], "--plugin-memory 32MiB").ok().stdout, "done\n");
}

#[test]
fn stack_overflow_is_named() {
    attempt(&["recurse"], "").exits(1).says(&["plugin `unruly`", "its stack"]);
}

#[test]
fn exit_ends_only_the_instance() {
    attempt(&["exit"], "").exits(1).says(&["plugin `unruly` called exit with status 1", "deeds.txt"]);
}

#[test]
fn panic_in_any_call_shows_its_text_and_place() {
    for call in ["splits", "next", "open", "plan", "process", "advance", "row", "footer"] {
        let job = format!("run --plugin {} --set unruly.in={call} --set unruly.deed=panic", guest("unruly"));
        let run = Folder::new().host(&job).says(&["plugin `unruly` panicked: the wheel came off", "deeds.rs:"]);
        assert!(matches!(run.status, Some(1 | 2)) && !run.stderr.contains("RUST_BACKTRACE"), "{call}: {}", run.stderr);
    }
}

#[test]
fn error_from_any_role_fails_the_job_with_its_text() {
    for call in ["next", "advance", "row", "footer"] {
        let job = format!("run --plugin {} --set unruly.in={call} --set unruly.deed=fail", guest("unruly"));
        Folder::new().host(&job).exits(1).says(&["plugin `unruly`: the mill is dry"]);
    }
}

#[test]
fn time_limit_holds_in_every_role() {
    let folder = Folder::new();
    let runs = [("next", "sleep"), ("process", "loop"), ("row", "sleep")].map(|(call, deed)| {
        let options = format!("--set unruly.in={call} --set unruly.deed={deed}");
        folder.start(&format!("run --plugin {} {options} --plugin-timeout 1s", guest("unruly")))
    });
    for run in runs {
        run.finish().exits(1).says(&TOO_SLOW);
    }
}

#[test]
fn output_is_logged_under_the_plugins_name_and_cannot_steer_the_terminal() {
    let run = attempt(&["log one", "print two", "log \x1b[2J"], "").ok();
    assert_eq!(run.stdout, "done\n".repeat(3));
    run.says(&["[unruly] one\n[unruly] two\n[unruly] \\u{1b}[2J\n"]);
}

#[test]
fn log_flood_is_cut_to_a_hundred_lines() {
    let run = attempt(&["flood 20000"], "").ok().says(&["plugin `unruly` logs over 100 lines a second"]);
    // The second may turn once while the lines are written.
    assert!((100..200).contains(&run.stderr.matches("[unruly] ").count()), "{}", run.stderr);
}

#[test]
fn host_holds_neither_a_floods_text_nor_dead_instances() {
    let folder = Folder::new();
    let flags = "--workers 1 --plugin-memory 32MiB --plugin-timeout 2m --rejects rejects.jsonl";
    let mut run = folder.start(&format!("run --input - --plugin {} {flags}", guest("unruly")));
    run.feed(format!("{}spew 512\nsay survived\n", "hoard\n".repeat(16)));
    run.wait_for("survived");
    let status = fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
    let peak: u64 = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    assert!(peak < 400 << 10, "the host held {peak} KiB, of two times 512 MiB");
    run.finish().ok().says(&["16 bad"]);
}
