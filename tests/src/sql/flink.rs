//! Scripts as they are written for Flink. `tests/services` has those with topics and databases.

use super::sql;
use crate::support::Folder;

const SALES: &str = "CREATE TEMPORARY TABLE sales (
    millis BIGINT NOT NULL, shop STRING, qty INT, twice AS qty * 2, ts AS TO_TIMESTAMP_LTZ(millis, 3), arrival AS PROCTIME(),
    source STRING METADATA FROM 'file.name', WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'sales.csv', 'format' = 'csv');
CREATE TABLE rates (shop STRING, rate INT, since TIMESTAMP(3), PRIMARY KEY (shop) NOT ENFORCED, WATERMARK FOR since AS since)
WITH ('connector' = 'filesystem', 'path' = 'rates.csv', 'format' = 'csv', 'csv.field-delimiter' = ';');
CREATE TABLE shops (shop STRING, place ROW<city STRING, zip INT>, tags ARRAY<STRING>, stock MAP<STRING, INT>)
WITH ('connector' = 'filesystem', 'path' = 'shops', 'format' = 'json');
";

fn with_sales() -> Folder {
    let folder = Folder::new();
    folder
        .write("sales.csv", "10000,a,2\n50000,b,6\n70000,a,1\n150000,a,7\n")
        .write("rates.csv", "shop;rate;since\na;10;1970-01-01 00:00:00\na;20;1970-01-01 00:01:00\n")
        .write("shops/part-0", r#"{"shop":"a","place":{"city":"Oslo","zip":1},"tags":["x","y"],"stock":{"tea":3}}"#);
    folder
}

#[test]
fn tables_windows_and_temporal_joins_have_their_answers() {
    let minutes = |count| format!("INTERVAL '{count}' MINUTE");
    let (one, two) = (minutes(1), minutes(2));
    let first_of_each = |order: &str| {
        format!(
            "SELECT qty FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY shop ORDER BY {order}) AS n FROM sales) WHERE n = 1"
        )
    };
    for (query, rows) in [
        ("SELECT DISTINCT source FROM sales".into(), "sales.csv"),
        (
            format!("SELECT MINUTE(TUMBLE_END(ts, {two})), sum(twice) FROM sales GROUP BY TUMBLE(ts, {two})"),
            "2,18 4,14",
        ),
        (
            format!("SELECT MINUTE(HOP_END(ts, {one}, {two})), sum(qty) FROM sales GROUP BY HOP(ts, {one}, {two})"),
            "1,8 2,9 3,8 4,7",
        ),
        (
            format!("SELECT SECOND(SESSION_START(ts, {one})), sum(qty) FROM sales GROUP BY SESSION(ts, {one})"),
            "10,9 30,7",
        ),
        (
            format!(
                "SELECT MINUTE(window_end), sum(qty) FROM TABLE(CUMULATE(TABLE sales, DESCRIPTOR(ts), {one}, {two})) \
                 GROUP BY window_start, window_end"
            ),
            "1,8 2,9 3,7 4,7",
        ),
        (
            "SELECT qty, rate FROM sales s JOIN rates FOR SYSTEM_TIME AS OF s.ts AS r ON s.shop = r.shop".into(),
            "1,20 2,10 7,20",
        ),
        (
            "SELECT qty, p.place.city, tags[2], stock['tea'] FROM sales s \
             LEFT JOIN shops FOR SYSTEM_TIME AS OF s.arrival AS p ON s.shop = p.shop WHERE qty > 5"
                .into(),
            "6,,, 7,Oslo,y,3",
        ),
        ("SELECT city FROM (SELECT place.city FROM shops)".into(), "Oslo"),
        (first_of_each("arrival"), "2 6"),
        (first_of_each("arrival DESC"), "6 7"),
        ("SELECT sum(qty) OVER (PARTITION BY shop ORDER BY arrival) FROM sales".into(), "2 3 6 10"),
        ("SELECT sum(qty) OVER (ORDER BY p) FROM (SELECT qty, PROCTIME() AS p FROM sales)".into(), "2 8 9 16"),
        ("SELECT JSON_OBJECTAGG(KEY shop VALUE qty) ->> 'b' FROM sales WHERE qty > 5".into(), "6"),
    ] {
        let answer = sql(&with_sales(), &format!("{SALES}{query} ORDER BY 1"), "").ok().stdout;
        assert_eq!(Vec::from_iter(answer.lines().skip(1)).join(" "), rows, "{query}");
    }
}

#[test]
fn a_statement_set_fills_each_of_its_tables() {
    let folder = with_sales();
    let script = "SET 'parallelism.default' = '1';
        CREATE TABLE big (shop STRING, qty INT) WITH ('connector' = 'filesystem', 'path' = 'big', 'format' = 'csv');
        CREATE TABLE shown (n BIGINT) WITH ('connector' = 'print');
        CREATE TABLE lost (qty INT) WITH ('connector' = 'blackhole');
        EXECUTE STATEMENT SET BEGIN
            INSERT INTO big SELECT shop, qty FROM sales WHERE qty > 5;
            INSERT INTO shown SELECT count(*) FROM sales;
            INSERT INTO lost SELECT qty FROM sales;
        END;";
    let run = folder.write("job.sql", format!("{SALES}{script}")).host("run job.sql").ok().says(&["7 rows"]);
    assert_eq!(Vec::from_iter(run.stdout.split_whitespace()), ["n", "4"]);
    assert_eq!(folder.read("big/0"), "b,6\na,7\n");
}

#[test]
fn the_last_row_of_a_key_is_the_last_to_come_of_those_that_are_level() {
    for time in ["ts TIMESTAMP(3), WATERMARK FOR ts AS ts", "at TIMESTAMP(3), ts AS PROCTIME()"] {
        let folder = Folder::new();
        folder.write("in.csv", String::from_iter((0..3000).map(|n| format!("{n},2024-03-01 10:00:00\n"))));
        let script = format!(
            "CREATE TABLE t (n INT, {time}) WITH ('connector' = 'filesystem', 'path' = 'in.csv', 'format' = 'csv'); \
             SELECT n FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY ts DESC) AS place FROM t) WHERE place = 1"
        );
        assert_eq!(sql(&folder, &script, "").ok().stdout, "n\n2999\n", "{time}");
    }
}

#[test]
fn a_connector_writes_times_and_quotients_as_flink_does() {
    let folder = with_sales();
    let script = "SET 'table.local-time-zone' = 'Asia/Tokyo';
        CREATE TABLE o (half INT, wall TIMESTAMP(3), instant TIMESTAMP_LTZ(3))
        WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'csv');
        INSERT INTO o SELECT qty / 2, ts, ts + INTERVAL '0.25' SECOND FROM sales WHERE qty = 7";
    folder.write("job.sql", format!("{SALES}{script}")).host("run job.sql --workers 1").ok();
    assert_eq!(folder.read("out/0"), "3,1970-01-01 09:02:30,1970-01-01 00:02:30.25Z\n");
}

#[test]
fn a_null_in_a_column_that_must_have_none_is_a_bad_record() {
    let folder = with_sales();
    let script = "CREATE TABLE t (millis BIGINT, shop STRING NOT NULL, qty INT) \
                  WITH ('connector' = 'filesystem', 'path' = 'sales.csv', 'format' = 'csv'); SELECT shop FROM t";
    folder.append("sales.csv", "160000,,1\n");
    sql(&folder, script, "").exits(1).says(&["line 5", "NOT NULL"]);
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let table = |options: &str| format!("CREATE TABLE t (n INT) WITH ({options}); SELECT n FROM t");
    let files = "'connector' = 'filesystem', 'path' = 'sales.csv', 'format' = 'csv'";
    let topic =
        "'connector' = 'kafka', 'topic' = 't', 'properties.bootstrap.servers' = '127.0.0.1:1', 'format' = 'json'";
    for (script, name) in [
        (table("'connector' = 'datagen'"), "`datagen`"),
        (table("'connector.type' = 'filesystem'"), "'connector.type'"),
        (table(&format!("{files}, 'csv.ignore-parse-errors' = 'true'")), "'csv.ignore-parse-errors'"),
        (table(&format!("{files}, 'csv.array-element-delimiter' = '|'")), "'csv.array-element-delimiter'"),
        (table(&format!("{topic}, 'scan.startup.mode' = 'group-offsets'")), "'scan.startup.mode'"),
        ("SET 'table.exec.state.ttl' = '1h'; SELECT 1".into(), "`table.exec.state.ttl`"),
        (format!("{SALES}SELECT qty FROM sales /*+ OPTIONS('path' = 'other') */"), "OPTIONS"),
    ] {
        sql(&with_sales(), &script, "").exits(2).says(&[name]);
    }
}
