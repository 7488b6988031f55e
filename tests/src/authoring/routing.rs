//! `routing` and `parallelism`, seen from inside a processor.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::{column, guest_file};
use crate::support::{Finished, Folder, Node};

const EVENTS: u64 = 30_000;
const KEYS: usize = 20;

/// Counts the events of one split by key and by the instance of `plugin` that they passed.
fn run(plugin: &str, settings: &str, flags: &str) -> Finished {
    let job = format!(
        r#"
        [steps.events]
        plugin = "sequence"
        options = {{ events = {EVENTS}, keys = {KEYS}, splits = 1 }}
        let = "trail='k' || n"

        [steps.tagged]
        from = "events"
        plugin = "plugin.wasm"
        key = "trail"
        {settings}

        [steps.counts]
        from = "tagged"
        key = ["trail", "instance"]
        agg = "count"
        format = "json"
        "#
    );
    let folder = Folder::new();
    fs::copy(guest_file(plugin), folder.path("plugin.wasm")).unwrap();
    folder.write("job.toml", job).host(&format!("run job.toml --workers 3 {flags}"))
}

/// How many instances had rows, how many keys they had in all, and how often each event came through.
#[track_caller]
fn spread(settings: &str, flags: &str) -> (usize, usize, f64) {
    let rows: Vec<Value> = run("probe", settings, flags).rows();
    let events: u64 = rows.iter().map(|row| row["count"].as_u64().unwrap()).sum();
    (BTreeSet::from_iter(column(&rows, "instance")).len(), rows.len(), events as f64 / EVENTS as f64)
}

#[test]
fn isolated_rows_stay_with_their_split() {
    assert_eq!(spread("", ""), (1, KEYS, 1.0));
    assert_eq!(spread("routing = 'isolated'", ""), (1, KEYS, 1.0));
}

#[test]
fn round_robin_deals_to_every_instance() {
    assert_eq!(spread("routing = 'round-robin'", ""), (3, 3 * KEYS, 1.0));
}

#[test]
fn partitioned_gives_each_key_to_one_instance() {
    assert_eq!(spread("routing = 'partitioned'", ""), (3, KEYS, 1.0));
}

#[test]
fn broadcast_gives_every_row_to_every_instance() {
    assert_eq!(spread("routing = 'broadcast'", ""), (3, 3 * KEYS, 3.0));
}

#[test]
fn parallelism_limits_the_instances() {
    assert_eq!(spread("parallelism = 2\nrouting = 'round-robin'", ""), (2, 2 * KEYS, 1.0));
    assert_eq!(spread("parallelism = 2\nrouting = 'partitioned'", ""), (2, KEYS, 1.0));
    assert_eq!(spread("parallelism = 2\nrouting = 'broadcast'", ""), (2, 2 * KEYS, 2.0));
    assert_eq!(spread("parallelism = 9\nrouting = 'broadcast'", ""), (3, 3 * KEYS, 3.0));
}

#[test]
fn all_to_one_has_one_instance() {
    assert_eq!(spread("routing = 'isolated'", "--set sequence.splits=3").0, 3);
    assert_eq!(spread("routing = 'all-to-one'", "--set sequence.splits=3"), (1, KEYS, 1.0));
    assert_eq!(spread("parallelism = 1", "--set sequence.splits=3"), (1, KEYS, 1.0));
}

#[test]
fn only_round_robin_and_isolated_stay_on_their_node() {
    let nodes = [Node::start("")];
    let flags = Node::flags(&nodes);
    assert_eq!(spread("routing = 'round-robin'", &flags), (3, 3 * KEYS, 1.0));
    assert_eq!(spread("routing = 'broadcast'\nparallelism = 2", &flags), (4, 4 * KEYS, 4.0));
    assert_eq!(spread("routing = 'partitioned'\nparallelism = 1", &flags), (2, KEYS, 1.0));
}

#[test]
fn keyed_processor_refuses_a_routing_that_parts_its_keys() {
    for routing in ["isolated", "round-robin", "broadcast"] {
        run("silent-sensors", &format!("routing = '{routing}'"), "").exits(2).says(&["job.toml", "keeps state by key"]);
    }
}
