//! SQL through the binary. `tests/sql` compares generated queries with DuckDB.

mod advice;
mod describing;
mod flink;
mod live;
mod refusals;

use crate::checkpoints::progress::{assert_writes, run_until_saved};
use crate::support::{Finished, Folder, Node, Running};

const TRADES: &str = "time,symbol,qty,code
2024-03-01 09:30:05,ACME,10,7
2024-03-01 09:30:50,GLOBEX,5,007
2024-03-01 09:31:10,ACME,20,7
2024-03-01 09:30:20,ACME,1,
";

fn with_trades() -> Folder {
    let folder = Folder::new();
    folder.write("trades.csv", TRADES);
    folder
}

fn sql(folder: &Folder, query: &str, flags: &str) -> Finished {
    let mut command = folder.command(&format!("sql --format csv {flags}"));
    command.arg(query);
    Running::start(command).finish()
}

#[test]
fn a_file_needs_nothing_declared_alone_or_on_a_cluster() {
    let query = "SELECT symbol, minute(window_start) AS m, sum(qty) FROM TUMBLE('trades.csv', time, INTERVAL '1 minute') GROUP BY ALL ORDER BY 2, 1";
    let nodes = [Node::start("")];
    for flags in [String::new(), Node::flags(&nodes)] {
        assert_eq!(
            sql(&with_trades(), query, &flags).ok().stdout,
            "symbol,m,sum(qty)\nACME,30,11\nGLOBEX,30,5\nACME,31,20\n"
        );
    }
}

#[test]
fn a_query_and_the_flags_that_ask_the_same_have_the_same_plan() {
    let table = "CREATE TABLE main_input WITH (input = 'trades.csv', time = 'time', lag = '1m');";
    let tumble = "FROM TUMBLE(main_input, time, INTERVAL '1' MINUTE)";
    for (query, flags) in [
        (
            format!("SELECT window_start, window_end, symbol, count(*), sum(qty) {tumble} WHERE qty > 1 GROUP BY ALL"),
            "--where 'qty > 1' --key symbol --window tumbling:1m --agg count --agg sum:qty",
        ),
        (
            "SELECT window_start, window_end, max(qty) FROM HOP(main_input, time, INTERVAL '10' SECOND, INTERVAL '1' MINUTE) GROUP BY ALL".into(),
            "--window sliding:1m/10s --agg max:qty",
        ),
        (
            "SELECT window_start, window_end, symbol, count(*) FROM SESSION(main_input, time, INTERVAL '5' SECOND) GROUP BY ALL".into(),
            "--key symbol --window session:5s",
        ),
        ("SELECT symbol, avg(qty) FROM main_input GROUP BY symbol".into(), "--key symbol --agg avg:qty"),
        ("SELECT qty FROM main_input WHERE symbol = 'ACME'".into(), "--where \"symbol = 'ACME'\" --select qty"),
    ] {
        let folder = with_trades();
        let of_query = folder.write("job.sql", format!("{table}{query}")).host("explain job.sql").ok().stdout;
        let of_flags = folder.host(&format!("explain --input trades.csv --time time --lag 1m {flags}")).ok().stdout;
        assert_eq!(of_query.replace("main_input: ", "").replace("main: ", ""), of_flags, "{query}");
    }
}

#[test]
fn a_date_that_meets_a_time_in_a_join_stays_a_date() {
    let folder = Folder::new();
    folder.write("a.csv", "day,at,since\n2024-03-01,2024-03-01T00:00:00Z,2024-02-20\n");
    for kind in ["JOIN", "LEFT JOIN", "FULL JOIN"] {
        for keys in ["x.at = y.day", "x.day = y.at", "x.day = y.at AND x.day = y.day", "x.at = y.day AND x.day = y.day"]
        {
            let condition = "x.day - y.since = 10 AND y.day - x.since = 10";
            let query =
                format!("SELECT x.day AS a, y.day AS b FROM 'a.csv' x {kind} 'a.csv' y ON {keys} AND {condition}");
            assert_eq!(sql(&folder, &query, "").ok().stdout, "a,b\n2024-03-01,2024-03-01\n", "{query}");
        }
    }
}

#[test]
fn a_day_after_a_date_is_midnight_when_the_clocks_change() {
    let query =
        "SELECT strftime(DATE '2024-11-02' + n * INTERVAL '1' DAY, '%d %R') AS d FROM range(3) AS t(n) ORDER BY n";
    assert_eq!(sql(&Folder::new(), query, "--tz America/New_York").ok().stdout, "d\n02 00:00\n03 00:00\n04 00:00\n");
}

#[test]
fn the_largest_table_is_streamed_unless_a_checkpoint_or_a_path_needs_the_first() {
    let folder = Folder::new();
    folder
        .write("few.jsonl", "{\"k\":1,\"n\":10,\"more\":{\"n\":7}}\n{\"k\":2,\"n\":20}\n")
        .write("kinds.csv", "k,n\n10,3\n");
    folder.write("many.csv", format!("k,n\n{}", "1,1\n2,1\n3,1\n".repeat(100_000)));
    let tables = "'few.jsonl' f JOIN 'kinds.csv' t ON t.k = f.n JOIN 'many.csv' m ON m.k = f.k";
    for (factor, flags, records, total) in [
        ("f.n", "", "done: 300,000 records", 3_000_000),
        ("f.n", "--checkpoint saved", "done: 2 records", 3_000_000),
        ("f.more.n", "", "done: 2 records", 2_100_000),
    ] {
        let run = sql(&folder, &format!("SELECT sum({factor} * t.n * m.n) AS n FROM {tables}"), flags).ok();
        assert_eq!(run.says(&[records]).stdout, format!("n\n{total}\n"));
    }
}

#[test]
fn a_grouping_set_leaves_out_just_one_of_two_columns_that_have_one_value() {
    let query = "SELECT a, b FROM (SELECT symbol AS a, symbol AS b FROM 'trades.csv' WHERE qty = 5) GROUP BY ROLLUP (a, b) ORDER BY a, b";
    assert_eq!(sql(&with_trades(), query, "").ok().stdout, "a,b\nGLOBEX,GLOBEX\nGLOBEX,\n,\n");
}

#[test]
fn a_sum_of_intervals_is_exact_to_the_nanosecond() {
    let folder = Folder::new();
    folder.write("a.csv", "a,b\n2024-03-01T00:00:00.000001Z,2024-03-01T00:00:04.500Z\n");
    assert_eq!(sql(&folder, "SELECT INTERVAL '5' SECOND + (a - b) AS d FROM 'a.csv'", "").ok().stdout, "d\n500.001\n");
}

#[test]
fn values_that_are_written_alike_group_together_wherever_they_came_from() {
    let query = "SELECT k, count(*) FROM (SELECT code AS k FROM 'trades.csv' UNION ALL SELECT qty + 2 FROM 'trades.csv') \
                 WHERE k IS NOT NULL GROUP BY k HAVING count(*) > 1";
    assert_eq!(sql(&with_trades(), query, "").ok().stdout, "k,count(*)\n7,3\n");
}

#[test]
fn a_condition_that_a_missing_row_can_meet_leaves_an_outer_join_outer() {
    let folder = Folder::new();
    folder.write("a.csv", "k,x\n1,9\n").write("b.csv", "k,lo\n2,0\n");
    let query = "SELECT a.k FROM 'a.csv' a LEFT JOIN 'b.csv' b ON a.k = b.k WHERE (a.x BETWEEN b.lo AND 5) = false";
    assert_eq!(sql(&folder, query, "").ok().stdout, "k\n1\n");
}

#[test]
fn a_part_of_a_path_may_be_a_keyword() {
    let folder = Folder::new();
    folder.write("in.jsonl", r#"{"user":{"name":"Ann"},"case":{"end":2},"interval":{"from":3}}"#);
    let query = "SELECT user.name AS a, case.end + interval.from AS b FROM 'in.jsonl'";
    assert_eq!(sql(&folder, query, "").ok().stdout, "a,b\nAnn,5\n");
    let flags = "--where \"user.name = 'Ann' AND case.end = 2\" --agg count --format csv";
    assert_eq!(folder.host(&format!("run --input in.jsonl {flags}")).ok().stdout, "count\n1\n");
}

#[test]
fn a_range_is_exact_or_refused() {
    let count = |values: &str, kind: &str, reach: &str| {
        let folder = Folder::new();
        let query = format!(
            "SELECT count(*) OVER (ORDER BY x RANGE {reach} PRECEDING) AS n \
             FROM (SELECT CAST(x AS {kind}) AS x FROM 'in.csv') ORDER BY n"
        );
        sql(folder.write("in.csv", format!("x\n{values}\n")), &query, "")
    };
    assert_eq!(count("0.3\n0.4", "DECIMAL(5, 1)", "0.1").ok().stdout, "n\n1\n2\n");
    count("1234567890.1234567", "DECIMAL(20, 7)", "1").exits(1).says(&["over 15 digits"]);
    count("9007199254740993", "BIGINT", "1").exits(1).says(&["over 2^53"]);
    count("1", "BIGINT", "inf").exits(2).says(&["RANGE takes a number"]);
}

#[test]
fn a_step_of_a_job_file_queries_the_others() {
    let folder = with_trades();
    folder.write(
        "job.toml",
        "[steps.minutes]\ninput = 'trades.csv'\ntime = 'time'\nkey = 'symbol'\nwindow = 'tumbling:1m'\n\
         [steps.busiest]\nsql = 'SELECT symbol, count FROM minutes ORDER BY count DESC LIMIT 1'",
    );
    assert_eq!(folder.host("run job.toml --format csv").ok().stdout, "symbol,count\nACME,2\n");
}

#[test]
fn plugins_are_a_tables_source_and_extractor() {
    let query = "CREATE TABLE numbers WITH (plugin = 'sequence', 'sequence.events' = 100, 'sequence.keys' = 1); \
                 SELECT n, count(*) FROM numbers GROUP BY n";
    assert_eq!(sql(&Folder::new(), query, "").ok().stdout, "n,count(*)\n0,100\n");
}

#[test]
fn a_changed_query_keeps_the_state_of_its_views() {
    let script = |condition: &str| {
        format!(
            "CREATE TABLE trades WITH (input = 'trades.csv', follow = true, time = 'time', lag = '2m');
             CREATE VIEW hours AS SELECT symbol, sum(qty) AS qty FROM TUMBLE(trades, time, INTERVAL '1' HOUR) GROUP BY symbol, window_start;
             SELECT * FROM hours WHERE {condition}"
        )
    };
    let (folder, job) = (with_trades(), "run job.sql --output out.csv");
    run_until_saved(folder.write("job.sql", script("qty > 100")), job, 4);
    folder
        .write("job.sql", script("qty > 10"))
        .append("trades.csv", "2024-03-01 09:40:00,ACME,100,7\n2024-03-01 11:00:00,ACME,1,7\n");
    folder.host(&format!("{job} --checkpoint saved")).exits(2).says(&["--allow-changes"]);
    assert_writes(&folder, &format!("{job} --allow-changes"), &[("out.csv", "symbol,qty\nACME,131\n")]);
}

#[test]
fn a_chain_of_thousands_of_steps_runs() {
    let chain = String::from_iter((0..2000).map(|n| format!(", v{} AS (SELECT qty + 1 AS qty FROM v{n})", n + 1)));
    let query = format!(
        "-- A comment is no flag.\nWITH v0 AS (SELECT qty FROM 'trades.csv'){chain} SELECT sum(qty) FROM v2000"
    );
    assert_eq!(sql(&with_trades(), &query, "--workers 1").ok().stdout, "sum(qty)\n8036\n");
}
