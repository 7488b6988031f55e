//! Every operator that holds rows, through kills and changes of workers and nodes.

use fastrand::Rng;

use super::sorted_rows;
use crate::support::{Folder, Node, rounds, wait_until};

const OUTPUTS: [(&str, &str); 9] = [
    (
        "pairs",
        "SELECT l.k, l.v, r.v FROM l FULL JOIN r ON l.k = r.k AND r.t BETWEEN l.t AND l.t + INTERVAL '9' SECOND AND l.v <> r.v",
    ),
    (
        "alone",
        "SELECT k, v FROM l WHERE NOT EXISTS (SELECT 1 FROM r WHERE l.k = r.k AND r.t BETWEEN l.t - INTERVAL '4' SECOND AND l.t)",
    ),
    ("latest", "SELECT l.v, r.v FROM l ASOF JOIN r MATCH_CONDITION (l.t >= r.t) ON l.k = r.k"),
    (
        "rolling",
        "SELECT v, lag(v, 2) OVER w, max(v) OVER (PARTITION BY k ORDER BY t ROWS 3 PRECEDING) FROM l WINDOW w AS (PARTITION BY k ORDER BY t)",
    ),
    (
        "best",
        "SELECT k, v, window_end FROM TUMBLE(r, t, INTERVAL '20' SECOND) QUALIFY row_number() OVER (PARTITION BY window_end ORDER BY v DESC) <= 2",
    ),
    (
        "ahead",
        "SELECT v, lead(v) OVER w, sum(v) OVER (w ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING) FROM l WINDOW w AS (PARTITION BY k ORDER BY t)",
    ),
    ("next", "SELECT l.v, r.v FROM l ASOF LEFT JOIN r ON l.k = r.k AND l.t < r.t"),
    (
        "gathered",
        "SELECT window_end, array_agg(v ORDER BY k DESC, v), string_agg(DISTINCT k, ' ' ORDER BY k), mode(k), sum(DISTINCT v), \
         approx_count_distinct(v), round(corr(v, v % 7), 6), round(var_pop(v % 7), 4) \
         FROM CUMULATE(r, t, INTERVAL '10' SECOND, INTERVAL '1' MINUTE) GROUP BY window_start, window_end",
    ),
    ("firsts", "SELECT k, v FROM once"),
];

fn job() -> String {
    let table = |name, file, more| {
        format!(
            "CREATE TABLE {name} (t TIMESTAMP, k TEXT, v DECIMAL(9, 1)) \
             WITH (input = '{file}.csv', follow = true, time = 't', time_format = 'unix', lag = '5s'{more});\n"
        )
    };
    let outputs = OUTPUTS.map(|(name, query)| {
        format!("CREATE TABLE {name} WITH (output = '{name}.csv'); INSERT INTO {name} {query};\n")
    });
    [table("l", "l", ""), table("r", "r", ""), table("once", "l", ", dedup = 'k', dedup_for = '15s'"), outputs.concat()]
        .concat()
}

fn events(random: &mut Rng, seconds: std::ops::Range<u32>) -> String {
    let mut event = |second| format!("{},key {},{}.5\n", second + random.u32(..5), random.u8(..6), random.u16(..));
    seconds.flat_map(|second| [second; 2]).map(&mut event).collect()
}

fn start(folder: &Folder) -> &Folder {
    folder.write("job.sql", job()).write("l.csv", "t,k,v\n").write("r.csv", "t,k,v\n")
}

/// Has the watermark pass every event, and returns the outputs.
fn finish(folder: &Folder, flags: &str, records: usize) -> [String; 9] {
    ["l.csv", "r.csv"].iter().for_each(|file| folder.append(file, "9000,last,0\n"));
    crate::checkpoints::progress::run_until_saved(folder, &format!("run job.sql {flags}"), records + 3);
    OUTPUTS.map(|(name, _)| folder.read(&format!("{name}.csv")))
}

#[test]
fn files_hold_each_row_once_through_kills_and_rescaling() {
    const PARTS: u32 = 5;
    const SECONDS: u32 = 40;
    let nodes = [Node::start("")];
    for seed in 0..rounds(2) {
        let (mut random, disturbed, calm) = (Rng::with_seed(seed), Folder::new(), Folder::new());
        let folders = [start(&disturbed), start(&calm)];
        for part in 0..PARTS {
            for file in ["l.csv", "r.csv"] {
                let lines = events(&mut random, part * SECONDS..(part + 1) * SECONDS);
                folders.iter().for_each(|folder| folder.append(file, &lines));
            }
            let cluster = if part == 2 { Node::flags(&nodes) } else { String::new() };
            let flags = format!("--workers {} {cluster} --checkpoint saved --checkpoint-every 10ms", random.u8(1..5));
            let before = std::fs::read(disturbed.path("saved/checkpoint")).ok();
            let mut job = disturbed.start(&format!("run job.sql {flags}"));
            wait_until("a new checkpoint", || {
                assert!(!job.has_ended(), "{}", job.stderr());
                std::fs::read(disturbed.path("saved/checkpoint")).ok() != before
            });
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..60)));
        }
        let records = (3 * 2 * PARTS * SECONDS) as usize;
        for (found, expected) in
            finish(&disturbed, "--workers 2", records).iter().zip(&finish(&calm, "--workers 1", records))
        {
            assert!(sorted_rows(expected).len() > 10, "{expected}");
            assert_eq!(sorted_rows(found), sorted_rows(expected), "seed {seed}");
        }
    }
}
