//! `host test JOB`.

use std::net::TcpListener;

use super::TRADES;
use crate::support::Folder;

const TEST: &str = "test job.sql --given trades=trades.csv --expect expected.csv";

fn with_query(query: &str) -> Folder {
    let folder = Folder::new();
    let table = "CREATE TABLE trades WITH (input = 'live.csv', follow = true, time = 'at', lag = '1s');";
    folder.write("trades.csv", TRADES).write("job.sql", format!("{table}\n{query}"));
    folder
}

#[test]
fn rows_are_compared_by_value_in_any_order_and_as_often_as_they_come() {
    let folder =
        with_query("SELECT window_start, avg(price) AS p FROM TUMBLE(trades, at, INTERVAL '2' MINUTE) GROUP BY ALL");
    let rows = "22.00,2024-03-01 11:02:00+01:00\n14,2024-03-01T10:00:00Z\n";
    folder.write("expected.csv", format!("p,window_start\n{rows}")).host(TEST).ok();
    folder.write("expected.csv", format!("p,window_start\n{rows}{rows}")).host(TEST).exits(1);
    let wrong = folder.write("expected.csv", format!("p,window_start\n{}", rows.replace("14,", "14.001,")));
    let shown = wrong.host(TEST).exits(1).stdout;
    assert!(shown.ends_with("\n- 2024-03-01T10:00:00Z, 14.001\n+ 2024-03-01T10:00:00Z, 14\n"), "{shown}");
}

#[test]
fn text_is_not_a_number_and_empty_text_is_not_null() {
    let test = TEST.replace("expected.csv", "expected.jsonl");
    let folder = with_query("SELECT '007' AS code, '' AS note FROM trades WHERE qty = 5");
    for (row, status) in
        [(r#""007","note":"""#, 0), (r#"7,"note":"""#, 1), (r#""007","note":null"#, 1), (r#""007""#, 1)]
    {
        folder.write("expected.jsonl", format!("{{\"code\":{row}}}\n")).host(&test).exits(status);
    }
}

#[test]
fn order_counts_if_the_query_asks_for_one() {
    let folder = with_query("SELECT symbol, sum(qty) AS qty FROM trades GROUP BY symbol ORDER BY qty");
    folder.write("expected.csv", "symbol,qty\nB,3\nA,9\n").host(TEST).ok();
    assert!(
        folder.write("expected.csv", "symbol,qty\nA,9\nB,3\n").host(TEST).exits(1).stdout.contains("another order")
    );
}

#[test]
fn update_writes_what_then_passes_and_never_over_an_input() {
    let folder = with_query("SELECT symbol, max(price) AS price FROM trades GROUP BY symbol ORDER BY symbol");
    folder.host(TEST).exits(2).says(&["--update writes it"]);
    folder.host(&format!("{TEST} --update")).ok();
    assert_eq!(folder.read("expected.csv"), "symbol,price\nA,14\nB,22\n");
    folder.host(TEST).ok();
    folder.host(&format!("{} --update", TEST.replace("expected", "./trades"))).exits(2).says(&["which the job reads"]);
    assert_eq!(folder.read("trades.csv"), TRADES);
}

#[test]
fn no_server_is_reached_and_no_output_is_written() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let folder = Folder::new();
    folder.write("trades.csv", TRADES).write("large.csv", "qty\n5\n").write("small.csv", "qty\n1\n1\n").write(
        "job.sql",
        format!(
            "CREATE TABLE trades WITH (input = 'kafka://{address}/trades');
             CREATE TABLE large WITH (output = 'postgres://job@{address}/db?table=large');
             CREATE TABLE small WITH (output = 'http://{address}/');
             CREATE TABLE copy WITH (output = 'copy.csv');
             INSERT INTO large SELECT qty FROM trades WHERE qty > 3;
             INSERT INTO small SELECT qty FROM trades WHERE qty < 2;
             INSERT INTO copy SELECT * FROM trades;"
        ),
    );
    let test = "test job.sql --expect large=large.csv --expect small=small.csv";
    folder.host(test).exits(2).says(&["--given trades=FILE"]);
    folder.host(&format!("{test} --given trades=trades.csv")).ok();
    folder.host(&format!("{test} --given trades=trades.csv --given trade=a.csv")).exits(2).says(&["no such input"]);
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err() && !folder.path("copy.csv").exists());
}

#[test]
fn a_step_of_a_job_file_takes_a_file_of_another_format() {
    let folder = Folder::new();
    let job = "[steps.totals]\ninput = 'live.csv'\nfollow = true\nkey = 'k'\nagg = 'n=sum:v'\noutput = 'out.parquet'";
    folder.write("job.toml", job).write("in.jsonl", "{\"k\":\"a\",\"v\":1}\n{\"k\":\"a\",\"v\":2}\n");
    folder.write("totals.csv", "k,n\na,3\n").host("test job.toml --given totals=in.jsonl --expect totals.csv").ok();
}

#[test]
fn what_is_expected_is_never_rounded_to_the_jobs_type() {
    let folder = with_query(
        "SELECT CAST(0.125 AS DECIMAL(10, 2)) AS share, CAST(at AS DATE) AS day, CAST('a<' AS BYTEA) AS raw
         FROM trades WHERE qty = 5",
    );
    for (row, status) in [
        ("0.130,2024-03-01,613C", 0),
        ("0.125,2024-03-01,613c", 1),
        ("0.13,2024-03-01T10:30:00Z,613c", 1),
        ("0.13,2024-03-01,613d", 1),
    ] {
        folder.write("expected.csv", format!("share,day,raw\n{row}\n")).host(TEST).exits(status);
    }
    folder.host(&format!("{} --update", TEST.replace("expected.csv", "expected.jsonl"))).ok();
}

#[test]
fn only_files_at_rest_are_read_and_none_of_them_is_written() {
    let folder = with_query("SELECT qty FROM trades");
    folder.write("data/in.csv", TRADES).write("made.toml", "[steps.made]\nplugin = 'generator'");
    folder.host("test made.toml --expect a.csv").exits(2).says(&["--given made=FILE"]);
    folder.host("test job.sql --given trades=- --expect a.csv").exits(2).says(&["takes a local file"]);
    for input in ["data/", "'data/*.csv'"] {
        let test = format!("test job.sql --given trades={input} --expect data/in.csv --update");
        folder.host(&test).exits(2).says(&["which the job reads"]);
    }
}

#[test]
fn rows_that_are_written_in_a_query_need_no_stand_in() {
    let folder = with_query("SELECT name FROM trades JOIN (VALUES (5, 'five')) AS n(qty, name) USING (qty)");
    folder.write("expected.csv", "name\nfive\n").host(TEST).ok();
}

#[test]
fn update_says_when_csv_cannot_hold_the_rows() {
    let folder = with_query("SELECT '+49 30 1234' AS phone FROM trades WHERE qty = 5");
    folder.host(&format!("{TEST} --update")).exits(1).says(&["not read back", ".jsonl"]);
    folder.host(&format!("{} --update", TEST.replace("expected.csv", "expected.jsonl"))).ok();
}
