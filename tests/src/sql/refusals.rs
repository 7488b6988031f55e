//! A clause is honoured, or refused by name and place.

use super::with_trades;
use crate::support::Folder;

/// `query` has `^` before the word that the caret must be under.
#[track_caller]
fn assert_refused(folder: &Folder, table_keys: &str, query: &str, words: &str) {
    let table = format!("CREATE TABLE t WITH (input = 'trades.csv', time = 'time'{table_keys});");
    let (column, line) = (query.find('^').unwrap(), query.replace('^', ""));
    let pointer = format!("\n    {line}\n    {}^", " ".repeat(column));
    folder.write("job.sql", format!("{table}\n{line}")).host("run job.sql").exits(2).says(&[
        "job.sql, line 2",
        words,
        &pointer,
    ]);
}

#[test]
fn what_is_not_supported_is_named_and_pointed_at() {
    let folder = with_trades();
    for (query, words) in [
        ("SELECT ^symbl FROM t", "did you mean `symbol`?"),
        ("SELECT qty FROM ^trades", "there is no table `trades`"),
        ("SELECT ^qty FROM t a JOIN t b ON a.code = b.code", "ambiguous"),
        ("SELECT ^qty, count(*) FROM t GROUP BY symbol", "must be in GROUP BY"),
        ("SELECT (SELECT max(qty) FROM t b WHERE b.code = a.^cod) FROM t a", "did you mean `code`?"),
        (
            "SELECT (SELECT max(qty) FROM (SELECT * FROM t b WHERE b.code = ^a.code)) FROM t a",
            "column of an outer query",
        ),
        ("SELECT nth_value(qty, 2 ^IGNORE NULLS) OVER (ORDER BY time) FROM t", "IGNORE NULLS"),
        ("WITH ^RECURSIVE r AS (SELECT qty FROM t) SELECT * FROM r", "RECURSIVE is not supported"),
        ("SELECT qty FROM t ^TABLESAMPLE SYSTEM (10)", "TABLESAMPLE is not supported"),
        ("SELECT qty FROM t WHERE time > TIMESTAMP '2024-03-02' - ^7", "7 * INTERVAL '1' DAY"),
        ("SELECT json_extract(code, ^'$.a[*]') FROM t", "only names and indexes"),
        ("SELECT ^nonesuch(qty) FROM t", "there is no function `nonesuch`"),
    ] {
        assert_refused(&folder, "", query, words);
    }
}

#[test]
fn a_quoted_line_shows_no_secret() {
    for keys in [
        "output = 'postgres://me:hunter2@127.0.0.1:1/db?table=t'",
        "output = 'http://127.0.0.1:1/hunter2'",
        "schema_registry = 'http://me:hunter2@127.0.0.1:1'",
        "header = ['a: b', 'c: it''s hunter2']",
        "'connector' = 'jdbc', 'password' = 'hunter2'",
        "'url' = 'jdbc:postgresql://127.0.0.1:1/db?password=hunter2'",
        "'properties.sasl.jaas.config' = 'x password=hunter2'",
    ] {
        let folder = with_trades();
        let error = folder.write("job.sql", format!("CREATE TABLE t WITH ({keys}) NONSENSE")).host("run job.sql");
        let error = error.exits(2).says(&["NONSENSE", "***"]).stderr;
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_query_past_a_limit_is_refused() {
    let folder = with_trades();
    let doubling = String::from_iter(
        (1..40).map(|n| format!(", v{n} AS (SELECT * FROM v{0} UNION ALL SELECT * FROM v{0})", n - 1)),
    );
    let joins = String::from_iter((0..300).map(|n| format!(" JOIN 'trades.csv' t{n} ON t.code = t{n}.code")));
    for (query, words) in [
        (format!("SELECT qty FROM 'trades.csv' -- {}", "x".repeat(1 << 20)), "1 MiB"),
        (format!("SELECT {}1 FROM 'trades.csv'", "1+".repeat(150_000)), "200000"),
        (format!("SELECT {}qty{} FROM 'trades.csv'", "(".repeat(5000), ")".repeat(5000)), "50 levels"),
        (format!("{}'trades.csv'{}", "SELECT * FROM (".repeat(500), ")".repeat(500)), "50 levels"),
        (format!("SELECT t.qty FROM 'trades.csv' t{joins}"), "200"),
        (format!("WITH v0 AS (SELECT qty FROM 'trades.csv'){doubling} SELECT * FROM v39"), "limit of 256"),
    ] {
        folder.write("job.sql", query).host("run job.sql").exits(2).says(&[words]);
    }
}
