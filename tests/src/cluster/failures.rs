use std::net::TcpListener;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Folder, Node, Page, Running, wait_until};

const ENDLESS: &str = "run --plugin generator --set generator.every=10ms --set generator.duration=1h \
                       --window tumbling:100ms --lag 0s --format json";

fn running(folder: &Folder, nodes: &[Node]) -> Running {
    let mut job = folder.start(&format!("{ENDLESS} {}", Node::flags(nodes)));
    job.wait_for("window_end");
    job
}

#[test]
fn a_closed_or_silent_port_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for address in [closed, silent.local_addr().unwrap()] {
        Folder::new().host(&format!("{ENDLESS} --nodes {address}")).exits(1).says(&[&format!("node {address}")]);
    }
}

#[test]
fn a_killed_or_frozen_node_is_named_and_the_others_clean_up() {
    for (signal, hits_job) in [(Signal::KILL, false), (Signal::STOP, false), (Signal::KILL, true), (Signal::STOP, true)]
    {
        let (nodes, folder) = ([Node::start(""), Node::start("")], Folder::new());
        let job = running(&folder, &nodes);
        let child = nodes[1].children()[0];
        kill_process(if hits_job { child } else { Pid::from_raw(nodes[1].process.id() as i32).unwrap() }, signal)
            .unwrap();
        let ended = job.finish().exits(1).says(&[&format!("node {} was lost", nodes[1].address)]);
        assert!(!ended.stderr.contains("panicked"), "{}", ended.stderr);
        wait_until("the other node to clean up", || nodes[0].children().is_empty());
        nodes[1].process.signal(Signal::KILL);
        let state = || std::fs::read_to_string(format!("/proc/{child}/status")).unwrap_or("zombie".into());
        wait_until("the lost node's job to end", || state().contains("zombie"));
    }
}

#[test]
fn nodes_clean_up_after_a_killed_submitter_and_serve_the_next_job() {
    let (nodes, folder) = ([Node::start(""), Node::start("")], Folder::new());
    running(&folder, &nodes).signal(Signal::KILL);
    wait_until("the nodes to clean up", || nodes.iter().all(|node| node.children().is_empty()));
    let job = running(&folder, &nodes);
    job.signal(Signal::INT);
    job.finish().ok().says(&["stopped"]);
    assert!(!nodes.iter().any(|node| node.process.stderr().contains("panicked")));
}

#[test]
fn a_node_that_stands_still_stops_the_sources_until_it_goes_on() {
    let (nodes, folder) = ([Node::start("")], Folder::new());
    let flags = "--plugin sequence --set sequence.events=1000000000000 --agg count --ui 0";
    let mut job = folder.start(&format!("run {flags} {}", Node::flags(&nodes)));
    let page = Page::of(&mut job);
    let records = || page.await_status(|status| status["job"].is_object())["job"]["counts"]["records"].as_u64();
    wait_until("the first records", || records() > Some(0));
    kill_process(nodes[0].children()[0], Signal::STOP).unwrap();
    let mut held_at = None;
    // Without a lag, only back pressure can stop the submitter's own splits. Counts are published every 250 ms.
    wait_until("the sources to stop", || {
        std::thread::sleep(std::time::Duration::from_millis(600));
        std::mem::replace(&mut held_at, records()) == held_at
    });
    kill_process(nodes[0].children()[0], Signal::CONT).unwrap();
    wait_until("the sources to go on", || records() > held_at);
}

#[test]
fn an_error_on_a_node_reaches_the_submitter_whole() {
    let (nodes, folder) = ([Node::start("")], Folder::new());
    for folder in [&folder, &nodes[0].folder] {
        folder.write("a.csv", "n\n1\n").write("b.csv", "n\n2\nmany\n");
    }
    let command = format!("run --input a.csv --input b.csv --agg sum:n --shared-input {}", Node::flags(&nodes));
    folder.host(&command).exits(1).says(&[&nodes[0].address, "b.csv, line 3", "many", "--rejects"]);
}
