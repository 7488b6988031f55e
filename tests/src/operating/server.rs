//! `/metrics`, `/healthz`, and what the server refuses.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;

use super::{EVENTS, JOB, Page, with_events};
use crate::support::{Folder, Node, Running};

const LIVE: &str = "run --plugin generator --set generator.every=50ms --window tumbling:200ms --lag 0s --ui 0";

fn live() -> (Folder, Running, Page) {
    let folder = Folder::new();
    let mut job = folder.start(LIVE);
    let page = Page::of(&mut job);
    page.await_body("/healthz", |body| body == "ok\n");
    (folder, job, page)
}

/// The sum of the samples whose lines start with `start`.
fn metric(text: &str, start: &str) -> f64 {
    let lines = text.lines().filter(|line| line.starts_with(start));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
}

#[test]
fn metrics_count_what_the_job_has_done() {
    let folder = with_events();
    let mut job = folder
        .start(&format!("{JOB} --follow --lag 1s --rejects rejects --checkpoint saved --checkpoint-every 50ms --ui 0"));
    let text = Page::of(&mut job).await_body("/metrics", |text| {
        metric(text, "millrace_rows_total ") == 2.0
            && metric(text, "millrace_split_watermark") == 1_704_067_219.0
            && metric(text, "millrace_operator_taken_total{node=\"submitter\",step=\"\",operator=\"1 ") == 5.0
            && metric(text, "millrace_plugin_calls_total{node=\"submitter\",plugin=\"csv\"}") > 0.0
            && metric(text, "millrace_last_checkpoint_timestamp_seconds ") > 0.0
    });
    for (name, value) in [
        ("records_total", 5.0),
        ("events_total", 4.0),
        ("late_events_total", 1.0),
        ("bad_records_total", 1.0),
        ("lag_needed_seconds", 9.0),
        ("watermark_timestamp_seconds", 1_704_067_219.0),
    ] {
        assert_eq!(metric(&text, &format!("millrace_{name} ")), value, "{name} in {text}");
    }
    assert!(text.contains("# TYPE millrace_records counter\n") && text.ends_with("# EOF\n"), "{text}");
}

#[test]
fn a_file_name_cannot_forge_a_metric() {
    let folder = Folder::new();
    folder.write("in/a\"} 1\nforged 1\\.csv", EVENTS);
    let mut job = folder.start("run --input in/ --follow --time at --window tumbling:1s --rejects rejects --ui 0");
    let text = Page::of(&mut job).await_body("/metrics", |text| text.contains("split=\""));
    assert!(text.contains(r#"a\"} 1\nforged 1\\.csv"}"#), "{text}");
    assert!(text.lines().all(|line| line.starts_with("millrace_") || line.starts_with("# ")), "{text}");
}

#[test]
fn the_submitter_shows_the_whole_cluster() {
    let (folder, nodes) = (Folder::new(), [Node::start("")]);
    let mut job = folder.start(&format!("{LIVE} --workers 2 --stats stats {}", Node::flags(&nodes)));
    let (page, node) = (Page::of(&mut job), &nodes[0].address);
    let status = page.await_status(|status| {
        status["job"]["nodes"][1]["record_rate"].as_f64() > Some(0.0) && status["job"]["open_splits"] == 4
    });
    let splits = status["job"]["splits"].as_array().unwrap();
    assert_eq!(splits.iter().filter(|split| split["node"] == **node).count(), 2);
    assert_eq!(splits.iter().filter(|split| split["holds_back"] == true).count(), 0);
    page.await_body("/metrics", |text| metric(text, &format!("millrace_workers{{node=\"{node}\"}}")) == 2.0);

    job.signal(Signal::INT);
    job.finish().ok();
    let stats: serde_json::Value = serde_json::from_str(&folder.read("stats")).unwrap();
    assert!(stats["exchanged_bytes"].as_u64() > Some(0), "{stats}");
}

#[test]
fn a_job_whose_output_is_not_read_is_unhealthy_until_it_is() {
    let folder = Folder::new();
    let mut command = folder.program("sh");
    // The reader of the pipe starts when a line comes on standard input.
    let script = r#"mkfifo pipe; exec 3<&0; { read -r _ <&3; cat > /dev/null; } < pipe & exec "$0" "$@" > pipe"#;
    command.args(["-c", script]).arg(crate::support::binary());
    command.args(
        "run --plugin sequence --set sequence.pace=live --set sequence.rate=20000 --set sequence.events=100000000"
            .split(' '),
    );
    command.args("--plugin-timeout 3s --workers 1 --ui 0".split(' '));
    let mut job = Running::start(command);
    let page = Page::of(&mut job);
    page.await_body("/healthz", |body| body.starts_with("stalled"));
    assert_eq!(page.get("/healthz").0, 503);
    assert!(page.get("/status").1.contains("An output does not answer"));
    job.feed("\n");
    page.await_body("/healthz", |body| body == "ok\n");
}

#[test]
fn a_port_in_use_fails_before_any_output_is_touched() {
    let (folder, taken) = (with_events(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    folder.write("out.csv", "old").write("rejects", "old");
    let flags = format!("--output out.csv --overwrite --rejects rejects --checkpoint saved --ui {}", address.port());
    folder.host(&format!("{JOB} {flags}")).exits(1).says(&[&address.to_string(), "--ui", "in use"]);
    assert_eq!([folder.read("out.csv"), folder.read("rejects")], ["old", "old"]);
    assert!(!folder.path("saved").exists());
}

#[test]
fn what_is_no_address_is_a_mistake() {
    for address in ["65536", "localhost", "''", "127.0.0.1:", "127.0.0.1:80/"] {
        with_events().host(&format!("{JOB} --ui {address}")).exits(2).says(&["is not an address", "--ui 8080"]);
    }
}

#[test]
fn the_page_is_read_only_and_keeps_to_its_own_name() {
    let (_folder, _job, page) = live();
    assert!(page.address.starts_with("127.0.0.1:"));
    for path in ["/", "/status", "/metrics", "/healthz"] {
        let ask = |method: &str, host: &str| page.ask(&format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\n\r\n"));
        let answer = ask("GET", "localhost:9000");
        assert!(
            answer.starts_with("HTTP/1.1 200") && answer.contains("content-security-policy: default-src 'none'"),
            "{answer}"
        );
        assert!(ask("GET", "rebound.example").starts_with("HTTP/1.1 403"));
        assert!(ask("POST", "localhost").starts_with("HTTP/1.1 405"));
    }
    assert_eq!(page.get("/../Cargo.toml").0, 404);
    assert!(page.ask("\x16\x03\x01 not HTTP\r\n\r\n").starts_with("HTTP/1.1 400"));
}

#[test]
fn silent_clients_keep_out_nobody_and_do_not_hold_up_the_end() {
    let (_folder, job, page) = live();
    let open_files = || std::fs::read_dir(format!("/proc/{}/fd", job.id())).unwrap().count();
    let before = open_files();
    let mut silent = Vec::from_iter((0..200).map(|_| TcpStream::connect(&page.address).unwrap()));
    silent.iter_mut().skip(190).for_each(|socket| socket.write_all(b"GET /status HTTP/1.1\r\nHo").unwrap());
    assert_eq!(page.get("/healthz"), (200, "ok\n".into()));
    assert!(open_files() < before + 150, "{before} open files became {}", open_files());
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0);
    job.signal(Signal::INT);
    job.finish().ok();
}
