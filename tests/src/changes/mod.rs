//! Answers that change. `tests/sql/histories.py` compares generated queries over changing tables with DuckDB.

mod corrections;
mod forms;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Folder, json_lines, wait_until};

/// The rows that some changes leave, in order of their text. No row may go that is not there.
fn sum_of_changes(text: &str) -> Vec<String> {
    let mut counts = BTreeMap::<String, i64>::new();
    for mut row in json_lines(text.rsplit_once('\n').map_or("", |(whole_lines, _)| whole_lines)) {
        let weight = row.as_object_mut().unwrap().remove("diff").unwrap().as_i64().unwrap();
        let count = counts.entry(spelled(&row)).or_default();
        *count += weight;
        assert!(*count >= 0, "{row} goes, but is not there");
    }
    counts.into_iter().flat_map(|(row, count)| vec![row; count as usize]).collect()
}

/// With its fields in order of their names.
fn spelled(row: &Value) -> String {
    let fields = BTreeMap::from_iter(row.as_object().unwrap());
    Vec::from_iter(fields.into_iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

#[test]
fn what_no_watermark_settles_is_kept_current_on_live_input() {
    for query in [
        "SELECT k, count(*) AS n FROM t GROUP BY k ORDER BY n DESC, k LIMIT 1",
        "SELECT max(n) AS most FROM (SELECT k, count(*) AS n FROM t GROUP BY k)",
        "SELECT v, rank() OVER (ORDER BY v) AS place, ntile(2) OVER (ORDER BY at) AS half FROM t",
        "SELECT a.v, b.v AS w FROM t a LEFT JOIN t b ON a.v = b.v + 1",
        "SELECT v FROM t EXCEPT SELECT v + 1 FROM t",
        "SELECT v FROM t WHERE v > (SELECT avg(v) FROM t)",
    ] {
        let folder = Folder::new();
        let command =
            |keys| format!("sql \"CREATE TABLE t WITH (input = 'in.csv', time = 'at'{keys}); {query}\" --format json");
        folder.write("in.csv", "at,k,v\n2024-01-01,a,5\n");
        let job = folder.start(&command(", follow = true"));
        for more in ["2024-01-02,b,9\n", "2024-01-03,b,4\n", "2023-01-01,a,8\n2023-01-02,a,30\n"] {
            folder.append("in.csv", more);
            let mut expected = Vec::from_iter(folder.host(&command("")).rows().iter().map(spelled));
            expected.sort();
            wait_until(query, || sum_of_changes(&job.stdout()) == expected);
        }
    }
}
