//! `DESCRIBE`.

use super::{sql, with_trades};

#[test]
fn each_column_has_its_type_and_where_that_came_from() {
    let folder = with_trades();
    folder.write("sites/region=eu/a.jsonl", r#"{"code":"7","since":"2024-03-01"}"#);
    folder.host("run --input trades.csv --select qty --output typed.parquet").ok();
    let table = "CREATE TABLE t (qty DECIMAL(5, 1), time TIMESTAMP) WITH (input = 'trades.csv', follow = true);";
    for (statement, columns) in [
        (
            "DESCRIBE 'trades.csv'",
            "time,TIMESTAMP,inferred symbol,TEXT,inferred qty,BIGINT,inferred code,TEXT,inferred",
        ),
        ("DESCRIBE 'typed.parquet'", "qty,BIGINT,schema"),
        (
            &format!("{table} DESCRIBE SELECT qty, qty > 1 AS many FROM t"),
            "qty,\"DECIMAL(5, 1)\",declared many,BOOLEAN,computed",
        ),
        (
            "DESCRIBE SELECT t.time, s.since, s.region FROM 'trades.csv' t JOIN 'sites' s ON s.code = t.code",
            "time,TIMESTAMP,inferred since,DATE,inferred region,TEXT,path",
        ),
    ] {
        let rows = sql(&folder, statement, "").ok().stdout;
        assert_eq!(Vec::from_iter(rows.lines()).join(" "), format!("name,type,source {columns}"), "{statement}");
    }
}
