//! Once late events have corrected them, results are those of the same events at rest.

use fastrand::Rng;
use rustix::process::Signal;

use super::{spelled, sum_of_changes};
use crate::support::{Folder, Node, rounds, wait_until};

const START: i64 = 1_700_000_000_000;
const BOUNDED: &str = "a.k = b.k AND b.t BETWEEN a.t - INTERVAL '2' SECOND AND a.t + INTERVAL '5' SECOND";

fn queries() -> Vec<String> {
    let grouped = |windows: &str| {
        format!(
            "SELECT window_start, window_end, k, count(*) AS n, sum(v) AS total, max(v) AS most, median(v) AS middle \
             FROM {windows} GROUP BY ALL"
        )
    };
    let tumbling = grouped("TUMBLE(a, t, INTERVAL '10' SECOND)");
    let joins = ["JOIN", "LEFT JOIN", "FULL JOIN"]
        .map(|join| format!("SELECT a.t, a.v, b.v AS w FROM a {join} b ON {BOUNDED}"));
    let others = [
        grouped("HOP(a, t, INTERVAL '4' SECOND, INTERVAL '10' SECOND)"),
        grouped("CUMULATE(a, t, INTERVAL '5' SECOND, INTERVAL '20' SECOND)"),
        grouped("SESSION(a, t, INTERVAL '4' SECOND)"),
        format!("SELECT * FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE {BOUNDED})"),
        format!(
            "WITH j AS ({}) SELECT window_start, count(w) AS n FROM TUMBLE(j, t, INTERVAL '10' SECOND) GROUP BY ALL",
            joins[1]
        ),
        format!(
            "SELECT * FROM ({tumbling}) QUALIFY row_number() OVER (PARTITION BY window_end ORDER BY total DESC, k) = 1"
        ),
        format!("SELECT window_end, sum(n) AS n, min(total) AS least FROM ({tumbling}) WHERE n < 3 GROUP BY ALL"),
        tumbling,
    ];
    joins.into_iter().chain(others).collect()
}

fn script(settings: &str, query: &str) -> String {
    let table = |name| {
        format!(
            "CREATE TABLE all_{name} (t TIMESTAMP, k BIGINT, v BIGINT) WITH (input = '{name}.csv', time = 't'{settings});\n\
             CREATE VIEW {name} AS SELECT * FROM all_{name} WHERE k >= 0;\n"
        )
    };
    table("a") + &table("b") + query
}

#[test]
fn late_events_correct_every_kind_of_result_through_kills() {
    for (seed, query) in (0..2 * rounds(1)).flat_map(|round| (100 * round..).zip(queries())) {
        let (folder, mut random) = (Folder::new(), Rng::with_seed(seed));
        folder.write("a.csv", "t,k,v\n").write("b.csv", "t,k,v\n");
        folder.write("job.sql", script(", follow = true, lag = '1s', correct_for = '10m'", &query));
        let state = random.choice(["", "--max-state 1 --state-dir state"]).unwrap();
        let command =
            format!("run job.sql --output out.jsonl --changes diff --checkpoint saved --checkpoint-every 5ms {state}");
        let nodes = Vec::from_iter((0..seed % 3 / 2).map(|_| Node::start("")));
        let mut job = folder.start(&format!("{command} {}", Node::flags(&nodes)));
        for step in 0..12 {
            for name in ["a.csv", "b.csv"] {
                let mut event = |_| {
                    let offsets = if random.bool() { -100..0 } else { 0..20 };
                    let time = START + 10_000 * step + 500 * random.i64(offsets);
                    format!("{time},{},{}\n", random.u8(..3), random.u8(..20))
                };
                folder.append(name, String::from_iter((0..6).map(&mut event)));
            }
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..40)));
            if random.u8(..4) == 0 {
                assert!(!job.has_ended(), "{query}: {}", job.stderr());
                job.signal(Signal::KILL);
                job.finish();
                job = folder.start(&format!("{command} --workers {}", random.u8(1..4)));
            }
        }
        ["a.csv", "b.csv"].iter().for_each(|name| folder.append(name, format!("{},-1,0\n", START + 300_000)));
        let at_rest = folder.write("rest.sql", script("", &query)).host("run rest.sql --format json").rows();
        let mut expected = Vec::from_iter(at_rest.iter().map(spelled));
        expected.sort();
        assert!(expected.len() > 5, "{query}");
        let found = || sum_of_changes(&std::fs::read_to_string(folder.path("out.jsonl")).unwrap_or_default());
        wait_until(&format!("seed {seed} of {query}"), || job.has_ended() || found() == expected);
        assert!(!job.has_ended(), "{query}: {}", job.stderr());
        job.signal(Signal::TERM);
        job.finish().ok();
        assert_eq!(found(), expected, "seed {seed} of {query}");
    }
}

#[test]
fn an_event_past_the_span_is_late_and_an_output_of_changes_has_an_hour_by_default() {
    for (flags, ending) in [
        ("--lag 0s --correct-for 1h --format json", "1 late and left out"),
        ("--changes diff --rejects bad --format json", "0 late, 1 bad"),
    ] {
        let folder = Folder::new();
        folder.write("in.csv", "t,v\n2024-01-01T00:00:00Z,1\n2024-01-01T00:40:00Z,2\n2024-01-01T01:20:00Z,4\n");
        let job = folder.start(&format!(
            "run --input in.csv --follow --time t --window tumbling:1m --agg sum:v --select sum_v {flags}"
        ));
        wait_until("two windows", || sum_of_changes(&job.stdout()) == ["sum_v=1", "sum_v=2"]);
        folder.append("in.csv", "2024-01-01T00:00:30Z,10\n2024-01-01T00:40:30Z,20\n");
        wait_until("a correction", || sum_of_changes(&job.stdout()) == ["sum_v=1", "sum_v=22"]);
        job.signal(Signal::TERM);
        job.finish().ok().says(&[ending]);
    }
}
