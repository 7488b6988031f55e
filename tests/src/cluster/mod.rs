//! Real nodes on loopback.

mod failures;
mod trust;

use std::fs;

use crate::model::Scenario;
use crate::support::{Folder, Node, binary, guest, json_lines, rounds};

#[test]
fn one_two_and_three_members_give_the_models_rows_for_every_window() {
    let nodes = [Node::start(""), Node::start("")];
    for seed in 300..300 + rounds(15) {
        let (scenario, folder) = (Scenario::new(seed), Folder::new());
        scenario.write(&folder);
        let members = Node::flags(&nodes[..seed as usize % 3]);
        scenario
            .assert_rows(&folder.host(&format!("{} {members} --workers {}", scenario.command(), 1 + seed % 2)).rows());
    }
}

#[test]
fn shared_input_is_read_by_all_members() {
    let nodes = [Node::start(""), Node::start("")];
    for seed in 400..405 {
        let (scenario, folder) = (Scenario::new(seed), Folder::new());
        nodes.iter().map(|node| &node.folder).chain([&folder]).for_each(|folder| {
            let _ = fs::remove_dir_all(folder.path("in"));
            scenario.write(folder);
        });
        scenario.assert_rows(
            &folder.host(&format!("{} {} --shared-input", scenario.command(), Node::flags(&nodes))).rows(),
        );
    }
    let folder = Folder::new();
    folder.write("a.csv", "n\n1\n").write("b.csv", "n\n2\n");
    nodes[0].folder.write("a.csv", "n\n1\n");
    nodes[1].folder.write("a.csv", "n\n1\n").write("b.csv", "n\n2\n");
    let command = format!("run --input a.csv --input b.csv --agg count --shared-input {}", Node::flags(&nodes));
    folder.host(&command).exits(1).says(&[&nodes[0].address, "b.csv"]);
}

#[test]
fn each_node_writes_the_windows_of_its_own_keys() {
    let (nodes, folder) = ([Node::start(""), Node::start("")], Folder::new());
    let job =
        "run --plugin sequence --set sequence.keys=30 --window tumbling:5s --workers 1 --format json --output out/";
    folder.host(&format!("{job} {}", Node::flags(&nodes))).ok();
    let files = [folder.read("out/0"), nodes[0].folder.read("out/1"), nodes[1].folder.read("out/2")];
    let rows = files.map(|text| json_lines(&text));
    for key in 0..30 {
        let counts = rows.each_ref().map(|rows| rows.iter().filter(|row| row["n"] == key).count());
        assert!(counts.contains(&2) && counts.iter().sum::<usize>() == 2, "key {key}: {counts:?}");
    }
}

#[test]
fn every_member_runs_as_many_workers_as_the_smallest_has_cores() {
    let own = fs::read_to_string("/proc/self/status").unwrap();
    let core = own.split_once("Cpus_allowed_list:\t").unwrap().1.split([',', '-', '\n']).next().unwrap();
    let host = binary();
    let confined = ["taskset".as_ref(), "-c".as_ref(), core.as_ref(), host.as_os_str()];
    let (nodes, folder) = ([Node::start_with(Folder::new(), &confined, "")], Folder::new());
    folder.host(&format!("run --plugin sequence --agg count --format json --output out/ {}", Node::flags(&nodes))).ok();
    let rows = json_lines(&(folder.read("out/0") + &nodes[0].folder.read("out/1")));
    assert_eq!(rows.iter().map(|row| row["count"].as_u64().unwrap()).sum::<u64>(), 1_000_000);
}

#[test]
fn plugins_are_shipped_and_jobs_run_side_by_side() {
    let (nodes, folder) = ([Node::start("")], Folder::new());
    let jobs = [2, 3, 4].map(|beats| {
        let job =
            format!("run --plugin {} --set heartbeat.beats={beats} --set heartbeat.every=10ms", guest("heartbeat"));
        (beats, folder.start(&format!("{job} --agg count --format json {}", Node::flags(&nodes))))
    });
    for (beats, job) in jobs {
        assert_eq!(job.finish().rows()[0]["count"], beats);
    }
}
