//! Standard error: its levels, its JSON form, and what only a terminal gets.

use serde_json::{Value, json};

use super::{JOB, with_events};
use crate::support::{Folder, Running, binary, json_lines};

const LIVE: &str = "run --plugin generator --set generator.every=50ms --window tumbling:1s --output out.csv";

/// Runs `host` on a terminal, from util-linux's `script`. All that the terminal gets comes on standard output.
fn on_terminal(folder: &Folder, variables: &str, arguments: &str) -> Running {
    let mut command = folder.program("script");
    let line = format!("stty cols 200 rows 50; exec env TERM=xterm {variables} \"$MILLRACE_HOST\" {arguments}");
    command.env("SHELL", "/bin/sh").env("MILLRACE_HOST", binary());
    command.args(["--quiet", "--return", "--flush", "--command", &line, "/dev/null"]);
    Running::start(command)
}

#[test]
fn a_live_job_on_a_terminal_has_a_status_line_until_it_ends() {
    let folder = Folder::new();
    let mut job = on_terminal(&folder, "", LIVE);
    job.wait_for("/s), ");
    job.wait_for("0 late, 0 bad; watermark 2");
    job.feed("\x03");
    job.wait_for("\x1b[2Kstopped, so the last windows are partial");
}

#[test]
fn there_is_no_status_line_off_a_terminal_or_when_asked_for_none() {
    let folders = [(); 3].map(|()| Folder::new());
    let job = format!("{LIVE} --set generator.duration=2s");
    let quiet = on_terminal(&folders[0], "", &format!("{job} -q"));
    let mut json = on_terminal(&folders[1], "", &format!("{job} --log json"));
    assert_eq!(folders[2].host(&job).ok().stderr.lines().count(), 1);
    assert_eq!(quiet.finish().ok().stdout, "");
    json.wait_for("}}");
    assert_eq!(json_lines(&json.stdout()).len(), 1);
}

#[test]
fn errors_have_colour_only_on_a_terminal_that_allows_it() {
    let folder = Folder::new();
    for arguments in ["run --input missing.csv", "run --no-such-flag"] {
        let coloured = ["", "NO_COLOR=", "TERM=dumb CI=true", "TERM=dumb CLICOLOR=1"].map(|set| (set, true));
        let plain = ["NO_COLOR=1", "NO_COLOR=1 CI=true", "TERM=dumb", "CLICOLOR=0"].map(|set| (set, false));
        for (variables, has_colour) in coloured.into_iter().chain(plain) {
            let shown = on_terminal(&folder, variables, arguments).finish().exits(2).stdout;
            assert_eq!(shown.contains('\x1b'), has_colour, "{variables}: {shown:?}");
        }
        assert!(folder.host(arguments).stderr.starts_with("error: "));
    }
}

#[test]
fn quiet_hides_the_summary_unless_something_was_left_out() {
    let folder = with_events();
    let whole = folder.host("-q run --input events.csv --key shop --agg count").ok();
    assert_eq!((whole.stdout.lines().count(), &*whole.stderr), (3, ""));
    folder.host(&format!("{JOB} -q --lag 1s --rejects rejects")).ok().says(&["warning: done", "1 late", "1 bad"]);
    folder.host(&format!("{JOB} -q")).exits(1).says(&["error: events.csv, line 5"]);
    folder.host(&format!("{JOB} -q -v")).exits(2);
}

#[test]
fn verbose_tells_the_plan_the_progress_and_each_checkpoint() {
    let folder = with_events();
    let mut job = folder
        .start(&format!("{JOB} -v --follow --lag 1s --rejects rejects --checkpoint saved --checkpoint-every 100ms"));
    for text in [
        "planned in",
        "source events.csv (1 split)",
        "saved checkpoint ",
        "2 rows, 1 late, 1 bad; watermark 2024-01-01T00:00:19Z",
    ] {
        job.wait_for(text);
    }
}

#[test]
fn a_json_log_has_one_object_for_each_message() {
    let folder = with_events();
    let log =
        json_lines(&folder.host(&format!("{JOB} --log json -v --lag 1s --rejects rejects --stats stats")).ok().stderr);
    let (first, last) = (&log[0], log.last().unwrap());
    assert_eq!([&first["level"], &last["level"]], ["debug", "info"]);
    assert!(log.iter().all(|entry| entry["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()));
    assert_eq!(last["stats"], serde_json::from_str::<Value>(&folder.read("stats")).unwrap());

    folder.write("events.csv", "at,shop\n\"\x1b[2J\"\"}\",a\n");
    let log = json_lines(&folder.host(&format!("{JOB} --log json")).exits(1).stderr);
    let message = log[0]["message"].as_str().unwrap();
    assert_eq!((log.len(), &log[0]["level"]), (1, &json!("error")));
    assert!(message.starts_with("events.csv, line 2") && !message.contains('\x1b'), "{message}");
}

#[test]
fn stats_count_checkpoints_and_their_longest_pause() {
    let folder = Folder::new();
    let mut job = folder.start(&format!("{LIVE} -v --checkpoint saved --checkpoint-every 50ms --stats stats"));
    job.wait_for("saved checkpoint");
    job.signal(rustix::process::Signal::TERM);
    job.finish().ok();
    let stats: Value = serde_json::from_str(&folder.read("stats")).unwrap();
    assert!(
        stats["checkpoints"].as_u64() >= Some(2) && stats["checkpoint_pause_seconds"].as_f64() > Some(0.0),
        "{stats}"
    );
    assert_eq!(stats["exchanged_bytes"], 0);
}
