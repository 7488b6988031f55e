//! The offsets and watermarks of a topic's partitions.

use serde_json::json;

use super::{Fixture, format_of};
use crate::checkpoints::progress::{assert_writes, run_until_saved};
use crate::kafka::Broker;
use crate::support::Folder;

pub const FIXTURE: Fixture = Fixture { name: "kafka", begin };

/// The checkpoint names its broker, so this is fixed: a loopback address that nothing else is likely to use, and a
/// port below those that the system hands out.
const ADDRESS: &str = "127.77.82.1:19092";

/// Sends events, each as its partition, its second, its key and its value.
fn send(broker: &Broker, events: &[(i32, i64, &str, u32)]) {
    let messages = events.iter().map(|&(partition, second, key, value)| {
        (partition, 1_700_000_000_000 + second * 1000, Some(json!({ "k": key, "v": value }).to_string()))
    });
    broker.send("events", messages);
}

/// The third partition is still empty, so no window has closed.
fn broker_with_the_first_part() -> Broker {
    let broker = Broker::start_at(ADDRESS);
    broker.topic("events", 3);
    send(&broker, &[(0, 1, "a", 1), (0, 11, "a", 2), (0, 15, "b", 4), (1, 2, "a", 8), (1, 12, "b", 16)]);
    broker
}

fn command(workers: usize) -> String {
    format!(
        "run --input kafka://{ADDRESS}/events --kafka-time --lag 0s --idle 1d --key k --window tumbling:10s \
         --agg sum:v --output out.csv --workers {workers}"
    )
}

fn begin(folder: &Folder) {
    let _broker = broker_with_the_first_part();
    run_until_saved(folder, &command(2), 5);
}

#[test]
#[ignore = "needs a broker"]
fn each_partition_resumes_at_its_offset_with_its_watermark() {
    let broker = broker_with_the_first_part();
    let late = (0, 14, "a", 1000);
    send(&broker, &[late, (1, 14, "a", 32), (2, 3, "c", 64), (0, 20, "z", 0), (1, 20, "z", 0), (2, 20, "z", 0)]);
    let expected = "window_start,window_end,k,sum_v
2023-11-14T22:13:20Z,2023-11-14T22:13:30Z,a,9
2023-11-14T22:13:20Z,2023-11-14T22:13:30Z,c,64
2023-11-14T22:13:30Z,2023-11-14T22:13:40Z,a,34
2023-11-14T22:13:30Z,2023-11-14T22:13:40Z,b,20
";
    for folder in FIXTURE.formats() {
        if format_of(&folder) < 3 {
            assert_writes(&folder, &command(3), &[("out.csv", expected)]).says(&["11 records", "1 late"]);
            continue;
        }
        // It knows its topic's id, which no other broker has. Read again, only the events of `b` are not late.
        folder.host(&format!("{} --checkpoint saved", command(3))).exits(1).says(&["made anew"]);
        let (anew, expected) = (format!("{} --allow-changes", command(3)), expected.replace("b,20", "b,40"));
        assert_writes(&folder, &anew, &[("out.csv", &expected)]).says(&["16 records", "4 late"]);
    }
}
