//! State that is many times the memory that it may have, through the real binary.

mod crashes;
mod limits;
mod processors;

use std::fmt::Write as _;

use crate::support::Folder;
use crate::support::guest;

const LITTLE_MEMORY: &str = "--max-state 1MiB --state-dir state";

const TABLES: &str = "CREATE TABLE a WITH (input = 'a.csv', time = 't', lag = '1s');
                      CREATE TABLE b WITH (input = 'b.csv', time = 't', lag = '1s');";

/// Each has a kind of state of its own, which grows with the keys.
const QUERIES: &[(&str, &str)] = &[
    ("totals", "SELECT id, count(*) AS c, sum(n) AS s, max(note) AS m FROM a GROUP BY id"),
    ("distinct", "SELECT n % 2 AS odd, count(DISTINCT id) AS ids, count(DISTINCT note) AS notes FROM a GROUP BY n % 2"),
    (
        "hot",
        "SELECT n % 2 AS odd, median(x) AS m, quantile_cont(x, 0.9) AS q, mode(id) AS o, sum(DISTINCT x) AS s, count(DISTINCT x) AS d
         FROM (SELECT n, id, hash(id || note) % 1000000007 AS x FROM a) h GROUP BY n % 2",
    ),
    (
        "sliding",
        "SELECT id, window_end, count(*) AS c, count(DISTINCT n) AS d
         FROM TABLE(HOP(TABLE a, DESCRIPTOR(t), INTERVAL '3' MINUTE, INTERVAL '6' MINUTE))
         GROUP BY id, window_start, window_end",
    ),
    (
        "sessions",
        "SELECT id, window_start, sum(n) AS s FROM TABLE(SESSION(TABLE a PARTITION BY id, DESCRIPTOR(t), INTERVAL '4' MINUTE))
         GROUP BY id, window_start, window_end",
    ),
    ("dedup", "SELECT DISTINCT id FROM a"),
    ("joined", "SELECT a.id, a.n, b.note FROM a FULL JOIN b ON a.id = b.id AND a.n < b.n"),
    (
        "bounded",
        "SELECT a.id, a.n, b.n AS m FROM a LEFT JOIN b ON a.id = b.id AND b.t BETWEEN a.t AND a.t + INTERVAL '5' MINUTE",
    ),
    ("missing", "SELECT id, n FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.id = a.id)"),
    ("versions", "SELECT a.id, a.n, b.note FROM a ASOF JOIN b ON a.id = b.id AND a.t >= b.t"),
    ("running", "SELECT id, sum(n) OVER (PARTITION BY id ORDER BY t) AS s, lag(note) OVER (PARTITION BY id ORDER BY t) AS l FROM a"),
    ("following", "SELECT id, n, lead(n) OVER (PARTITION BY id ORDER BY t) AS l FROM a"),
    ("sorted", "SELECT note, id, n FROM a ORDER BY note DESC, id, n"),
];

/// Two files of ten minutes each. A key comes about twice in each, and some are null or short.
fn inputs(rows: u64) -> Folder {
    let folder = Folder::new();
    for (seed, name) in [(1, "a.csv"), (2, "b.csv")] {
        let (mut random, mut text) = (fastrand::Rng::with_seed(seed), "t,id,n,note\n".to_owned());
        for row in 0..rows {
            let id = match random.u64(..rows / 2) {
                number if number % 500 == 0 => String::new(),
                number if number % 3 == 0 => format!("k{number}"),
                number => format!("customer-{number:020}"),
            };
            let time = 1_700_000_000_000 + row * 600_000 / rows;
            writeln!(text, "{time},{id},{},note {}", random.u8(..9), random.u32(..5000)).unwrap();
        }
        folder.write(name, text);
    }
    folder
}

/// The lines of a query's result, sorted unless the query has done that.
fn lines_of(query: &str, text: &str) -> Vec<String> {
    let mut lines = Vec::from_iter(text.lines().map(String::from));
    if !query.contains("FROM a ORDER BY") {
        lines.sort();
    }
    lines
}

#[track_caller]
fn assert_same_lines(found: &[String], expected: &[String], story: &str) {
    let first_difference = found.iter().zip(expected).find(|(found, expected)| found != expected);
    assert_eq!((found.len(), first_difference), (expected.len(), None), "{story}");
}

#[test]
fn every_kind_of_state_gives_the_same_rows_from_disk_and_leaves_nothing_there() {
    let folder = inputs(60_000);
    for (index, (name, query)) in QUERIES.iter().enumerate() {
        folder.write("job.sql", format!("{TABLES}{query}"));
        let run = |flags: &str| folder.host(&format!("run job.sql --format csv --workers {} {flags}", 1 + index % 3));
        let expected = lines_of(query, &run("--max-disk 1").ok().stdout);
        assert!(expected.len() > 2, "{name}");
        assert_same_lines(&lines_of(query, &run(LITTLE_MEMORY).ok().stdout), &expected, name);
        run(&format!("{LITTLE_MEMORY} --max-disk 1")).exits(1).says(&["cannot keep the state of", "--max-disk"]);
    }
    assert_eq!(folder.path("state").read_dir().unwrap().count(), 0);
}

#[test]
fn a_table_that_is_too_large_to_look_up_is_joined_and_stays_so() {
    let folder = inputs(60_000);
    let query = "SELECT x.id, x.n, y.note, z.n AS m FROM 'a.csv' x LEFT JOIN 'b.csv' y ON x.id = y.id AND y.n > 3 \
                 JOIN 'a.csv' z ON z.id = x.id";
    let expected = lines_of(query, &folder.host(&format!("sql \"{query}\" --format csv")).ok().stdout);
    let job = format!("sql \"{query}\" --output out.csv --checkpoint saved --checkpoint-every 1ms");
    // Which step follows the first checkpoint depends on the machine's speed.
    for step in (3..).step_by(3).take_while(|_| !folder.path("saved/checkpoint").exists()) {
        let killed = folder.start_with_fault(&format!("{job} {LITTLE_MEMORY}"), "KILL_AT_STEP", step);
        assert_eq!(killed.finish().status, None);
    }
    folder.host(&job).ok().says(&["resuming"]);
    assert_same_lines(&lines_of(query, &folder.read("out.csv")), &expected, "a large table");

    let live =
        "sql \"CREATE TABLE a WITH (input = 'a.csv', follow = true); SELECT b.n FROM a JOIN 'b.csv' b ON a.id = b.id\"";
    folder
        .start(&format!("{live} {LITTLE_MEMORY}"))
        .wait_for("b.csv is too large for --max-state, so it is read only once");
    let looking_up = folder.start(&format!("{live} --checkpoint live"));
    crate::support::wait_until("a row", || looking_up.stdout().lines().count() > 1);
    crate::checkpoints::progress::stop(looking_up);
    folder.host(&format!("{live} --checkpoint live {LITTLE_MEMORY}")).exits(2).says(&["too large", "--max-state"]);
}

#[test]
fn a_lookup_by_flags_takes_any_size_and_still_refuses_a_key_with_two_rows() {
    let folder = inputs(60_000);
    let table = String::from_iter((0..60_000).map(|row| format!("customer-{:020},tier {}\n", row % 40_000, row % 8)));
    folder.write("tiers.csv", format!("id,tier\n{table}"));
    let lookup = "run --input a.csv --lookup tiers.csv --on id --format csv";
    let expected = lines_of("", &folder.host(lookup).ok().stdout);
    let found = folder.host(&format!("{lookup} {LITTLE_MEMORY} --workers 3")).ok().says(&["joined on disk"]);
    assert_same_lines(&lines_of("", &found.stdout), &expected, "a large lookup");

    let job = format!("{lookup} --output out.csv --checkpoint saved --checkpoint-every 1ms {LITTLE_MEMORY}");
    for step in (3..).step_by(3).take_while(|_| !folder.path("saved/checkpoint").exists()) {
        assert_eq!(folder.start_with_fault(&job, "KILL_AT_STEP", step).finish().status, None);
    }
    folder.host(&format!("{job} --workers 3")).ok().says(&["resuming"]);
    assert_same_lines(&lines_of("", &folder.read("out.csv")), &expected, "a large lookup that was killed");

    folder.append("tiers.csv", format!("customer-{:020},another\n", 7));
    folder.host(&format!("{lookup} {LITTLE_MEMORY}")).exits(1).says(&["tiers.csv has different rows for `customer-0"]);
}

#[test]
fn a_plugins_aggregate_spills_too() {
    let (folder, plugin) = (inputs(60_000), crate::support::guest("whole-sum"));
    let job = format!("run --input a.csv --key id --plugin {plugin} --agg whole_sum:n --format csv");
    let expected = folder.host(&job).ok().stdout;
    assert!(folder.host(&format!("{job} {LITTLE_MEMORY}")).ok().stdout == expected);
    folder.host(&format!("{job} {LITTLE_MEMORY} --max-disk 1")).exits(1).says(&["--max-disk"]);
}

#[test]
fn a_lookup_runs_under_every_limit_near_its_size() {
    let folder = inputs(1000);
    // The first and the last row are the same, though `tier` widens to text between them.
    let table = String::from_iter((0..150_000).map(|row| format!("k{row},{}\n", row % 8)));
    folder.write("tiers.csv", format!("id,tier\n{table}odd,gold\nk0,0\n"));
    let lookup = "run --input a.csv --lookup tiers.csv --on id --format csv";
    let expected = lines_of("", &folder.host(lookup).ok().stdout);
    for limit in [1, 3, 4, 6, 8, 10, 12, 16] {
        let found = folder.host(&format!("{lookup} --max-state {limit}MiB")).ok().stdout;
        assert_same_lines(&lines_of("", &found), &expected, &format!("{limit} MiB"));
    }
    let processor = format!("{lookup} --time t --key id --plugin {} {LITTLE_MEMORY}", guest("keeper-first"));
    assert!(folder.host(&processor).says(&["too large to look rows up in"]).status != Some(0));
}
