//! The keys and the aggregates of open groups.

use serde_json::json;

use super::{Fixture, LIVE, LIVE_FLAGS, LongInput, SCRIPT, assert_resumes, begin_live};
use crate::support::Folder;

/// Those that a job with types ends in the same way. The others are only of format 2.
pub const FIXTURES: &[Fixture] = &[
    ORDERED_KEY,
    KEY_WITH_EXTREMES,
    KEY_WITH_EXTREMES_IN_FLAGS,
    DISTINCT_WITH_SUM,
    COALESCED_KEY,
    TEXT_EXTREMES,
    UNION,
    LOOKUP,
    EMPTY_KEY,
];

/// Only the first of these windows closes.
const MINUTE: &str = "TUMBLE(events, t, INTERVAL '1' MINUTE)";

/// Begins a query of the table `events`, which has these `columns` if they are declared.
fn begin_query(folder: &Folder, columns: &str, query: &str, csv: &str) {
    folder.write("job.sql", format!("CREATE TABLE events {columns} WITH (input = 'in.csv', {LIVE});\n{query}\n"));
    begin_live(folder.write("in.csv", csv), SCRIPT, csv.lines().count() - 1);
}

fn by_the_minute(input: &str, flags: &str) -> String {
    format!("run --input {input} {LIVE_FLAGS} --window tumbling:1m {flags}")
}

const NUMERIC_KEY: Fixture = Fixture {
    name: "guessed/numeric-key",
    begin: |folder| {
        let query = format!("SELECT k, sum(v) AS total FROM {MINUTE} GROUP BY window_start, k");
        begin_query(folder, "", &query, "t,k,v\n1,7,1\n2,1.5,2\n3,1.50,4\n4,,8\n");
    },
};

#[test]
fn a_key_that_was_saved_as_text_stays_text() {
    for folder in NUMERIC_KEY.formats() {
        folder.append("in.csv", "5,7,16\n6,1.50,32\n7,10,64\n8,,128\n60,0,0\n");
        let expected = json!([
            { "k": "7", "total": 17 },
            { "k": "1.5", "total": 2 },
            { "k": "1.50", "total": 36 },
            { "k": "10", "total": 64 },
            { "k": null, "total": 136 },
        ]);
        assert_resumes(&folder, SCRIPT, expected);
    }
}

const ORDERED_KEY_INPUT: LongInput =
    LongInput { first_lines: "k,v\n10,1\n9,2\n100,4\n", repeated_line: "5,1\n", last_lines: "9,8\n10,16\n20,32\n" };

const ORDERED_KEY: Fixture = Fixture {
    name: "guessed/ordered-key",
    begin: |folder| ORDERED_KEY_INPUT.begin(folder, "SELECT k, sum(v) AS total FROM 'in.csv' GROUP BY k ORDER BY k"),
};

#[test]
fn a_key_that_is_also_ordered_becomes_a_number() {
    let expected = json!([
        { "k": 5, "total": LongInput::REPEATS },
        { "k": 9, "total": 10 },
        { "k": 10, "total": 17 },
        { "k": 20, "total": 32 },
        { "k": 100, "total": 4 },
    ]);
    for folder in ORDERED_KEY.formats() {
        assert_eq!(ORDERED_KEY_INPUT.finish(&folder), expected);
    }
}

const KEY_WITH_EXTREMES: Fixture = Fixture {
    name: "guessed/key-with-extremes",
    begin: |folder| {
        let query = format!(
            "SELECT k, count(*) AS n, NULL AS low, NULL AS high FROM {MINUTE} GROUP BY window_start, k UNION ALL\n\
             SELECT NULL, count(*), min(k), max(k) FROM {MINUTE} GROUP BY window_start"
        );
        begin_query(folder, "", &query, "t,k\n1,9\n2,10\n3,30\n");
    },
};

/// As text, the lowest would be 10 and the highest 9.
#[test]
fn a_column_that_is_a_key_and_has_extremes_goes_by_value() {
    for folder in KEY_WITH_EXTREMES.formats() {
        folder.append("in.csv", "4,10\n5,100\n60,0\n");
        let group = |key: u32, count: u32| json!({ "k": key, "n": count, "low": null, "high": null });
        let extremes = json!({ "k": null, "n": 5, "low": 9, "high": 100 });
        assert_resumes(&folder, SCRIPT, json!([group(9, 1), group(10, 2), group(30, 1), group(100, 1), extremes]));
    }
}

fn key_with_extremes() -> String {
    by_the_minute("in.csv", "--key k --agg count --agg max:k --select k --select count --select max_k")
}

const KEY_WITH_EXTREMES_IN_FLAGS: Fixture = Fixture {
    name: "guessed/key-with-extremes-in-flags",
    begin: |folder| begin_live(folder.write("in.csv", "t,k\n1,9\n2,10\n"), &key_with_extremes(), 2),
};

/// `--key` prints as text whatever its type.
#[test]
fn a_flags_key_that_has_extremes_keeps_its_groups() {
    for folder in KEY_WITH_EXTREMES_IN_FLAGS.formats() {
        folder.append("in.csv", "3,10\n4,100\n60,0\n");
        let expected = json!([
            { "k": "9", "count": 1, "max_k": 9 },
            { "k": "10", "count": 2, "max_k": 10 },
            { "k": "100", "count": 1, "max_k": 100 },
        ]);
        assert_resumes(&folder, &key_with_extremes(), expected);
    }
}

/// With `LATER_SPELLINGS`, five texts that are three numbers.
const SPELLINGS: &str = "t,x\n1,1.5\n2,1.50\n3,2\n";
const LATER_SPELLINGS: &str = "4,1.5\n5,2\n6,2.0\n7,3\n60,0\n";

const DISTINCT: Fixture = Fixture {
    name: "guessed/distinct",
    begin: |folder| {
        let query = format!("SELECT count(DISTINCT x) AS n FROM {MINUTE} GROUP BY window_start");
        begin_query(folder, "", &query, SPELLINGS);
    },
};

#[test]
fn distinct_values_that_were_saved_as_text_stay_text() {
    for folder in DISTINCT.formats() {
        folder.append("in.csv", LATER_SPELLINGS);
        assert_resumes(&folder, SCRIPT, json!([{ "n": 5 }]));
    }
}

const DISTINCT_WITH_SUM: Fixture = Fixture {
    name: "guessed/distinct-with-sum",
    begin: |folder| {
        let query = format!("SELECT count(DISTINCT x) AS n, sum(x) AS total FROM {MINUTE} GROUP BY window_start");
        begin_query(folder, "", &query, SPELLINGS);
    },
};

#[test]
fn distinct_values_that_were_saved_as_numbers_stay_numbers() {
    for folder in DISTINCT_WITH_SUM.formats() {
        folder.append("in.csv", LATER_SPELLINGS);
        assert_resumes(&folder, SCRIPT, json!([{ "n": 3, "total": 13.5 }]));
    }
}

fn distinct_in_flags() -> String {
    let aggregates = "--agg texts=distinct:x --agg numbers=distinct:y --agg sum:y";
    by_the_minute("in.csv", &format!("{aggregates} --select texts --select numbers --select sum_y"))
}

const DISTINCT_IN_FLAGS: Fixture = Fixture {
    name: "guessed/distinct-in-flags",
    begin: |folder| {
        begin_live(folder.write("in.csv", "t,x,y\n1,1.5,1.5\n2,1.50,1.50\n3,2,2\n"), &distinct_in_flags(), 3);
    },
};

#[test]
fn each_column_of_flags_keeps_its_own_kind_of_distinct_values() {
    for folder in DISTINCT_IN_FLAGS.formats() {
        folder.append("in.csv", "4,1.5,1.5\n5,2,2\n6,2.0,2.0\n7,3,3\n60,0,0\n");
        assert_resumes(&folder, &distinct_in_flags(), json!([{ "texts": 5, "numbers": 3, "sum_y": 13.5 }]));
    }
}

const COALESCED_KEY: Fixture = Fixture {
    name: "guessed/coalesced-key",
    begin: |folder| {
        let query = format!("SELECT coalesce(a, b) AS k, sum(v) AS total FROM {MINUTE} GROUP BY window_start, 1");
        begin_query(folder, "", &query, "t,a,b,v\n1,7,,1\n2,,7,2\n3,,8,4\n4,,,8\n");
    },
};

/// Format 2 has such a key as a number, unlike a column by itself.
#[test]
fn a_key_that_is_one_of_two_columns_keeps_its_groups() {
    for folder in COALESCED_KEY.formats() {
        folder.append("in.csv", "5,,7,16\n6,8,7,32\n7,9,,64\n8,,,128\n60,0,0,0\n");
        let expected = json!([
            { "k": 7, "total": 19 },
            { "k": 8, "total": 36 },
            { "k": 9, "total": 64 },
            { "k": null, "total": 136 },
        ]);
        assert_resumes(&folder, SCRIPT, expected);
    }
}

const TEXT_EXTREMES: Fixture = Fixture {
    name: "guessed/text-extremes",
    begin: |folder| {
        let query = format!("SELECT k, min(code) AS low, max(code) AS high FROM {MINUTE} GROUP BY window_start, k");
        let events = "t,k,code\n1,kept,9\n2,kept,007\n3,replaced,30\n4,replaced,40\n";
        begin_query(folder, "(t TIMESTAMP, k TEXT, code TEXT)", &query, events);
    },
};

#[test]
fn the_extremes_of_declared_text_go_on_byte_by_byte() {
    for folder in TEXT_EXTREMES.formats() {
        folder.append("in.csv", "5,kept,10\n6,kept,1\n7,replaced,100\n8,replaced,5\n60,beyond,0\n");
        let expected = json!([
            { "k": "kept", "low": "007", "high": "9" },
            { "k": "replaced", "low": "100", "high": "5" },
        ]);
        assert_resumes(&folder, SCRIPT, expected);
    }
}

/// Format 2 holds a date as the midnight that starts it, which here is on the day before in UTC.
const IN_BERLIN: &str = "run job.sql --tz Europe/Berlin";

const DATE_KEY: Fixture = Fixture {
    name: "guessed/date-key",
    begin: |folder| {
        let script = format!(
            "CREATE TABLE events (t TIMESTAMP, day DATE, due DATE) WITH (input = 'in.csv', {LIVE});\n\
             SELECT day, count(DISTINCT due) AS n, min(due) AS soonest FROM {MINUTE} GROUP BY window_start, day\n"
        );
        folder.write("in.csv", "t,day,due\n1,2024-03-01,2024-03-05\n2,2024-07-01,2024-07-09\n");
        begin_live(folder.write("job.sql", script), IN_BERLIN, 2);
    },
};

#[test]
fn a_declared_date_keeps_its_groups_and_its_day() {
    for folder in DATE_KEY.formats() {
        folder.append("in.csv", "3,2024-03-01,2024-03-05\n4,2024-03-01,2024-03-06\n5,2024-07-01,2024-07-08\n60,,\n");
        let expected = json!([
            { "day": "2024-03-01T00:00:00+01:00", "n": 2, "soonest": "2024-03-05T00:00:00+01:00" },
            { "day": "2024-07-01T00:00:00+02:00", "n": 2, "soonest": "2024-07-08T00:00:00+02:00" },
        ]);
        assert_resumes(&folder, IN_BERLIN, expected);
    }
}

const UNION: Fixture = Fixture {
    name: "guessed/union",
    begin: |folder| {
        let query = format!(
            "CREATE VIEW ids AS SELECT window_start, code AS id FROM {MINUTE}\n\
             UNION ALL SELECT window_start, number FROM {MINUTE};\n\
             SELECT id, count(*) AS n FROM ids GROUP BY window_start, id"
        );
        begin_query(folder, "(t TIMESTAMP, code TEXT, number BIGINT)", &query, "t,code,number\n1,7,7\n2,007,8\n");
    },
};

#[test]
fn a_union_of_text_and_numbers_is_grouped_as_text() {
    for folder in UNION.formats() {
        folder.append("in.csv", "3,8,7\n4,007,9\n60,beyond,0\n");
        let expected = json!([
            { "id": "7", "n": 3 },
            { "id": "007", "n": 2 },
            { "id": "8", "n": 2 },
            { "id": "9", "n": 1 },
        ]);
        assert_resumes(&folder, SCRIPT, expected);
    }
}

fn with_a_lookup() -> String {
    let columns = "--select floor --select count --select sum_price";
    by_the_minute(
        "in.csv",
        &format!("--lookup items.csv --on item=id --key floor --agg count --agg sum:price {columns}"),
    )
}

const LOOKUP: Fixture = Fixture {
    name: "guessed/lookup",
    begin: |folder| {
        folder.write("items.csv", "id,floor,price\n7,1,2.5\n8,1,4\n9,10,0.25\n");
        begin_live(folder.write("in.csv", "t,item\n1,7\n2,9\n3,404\n"), &with_a_lookup(), 3);
    },
};

#[test]
fn columns_that_were_looked_up_keep_their_groups() {
    for folder in LOOKUP.formats() {
        folder.append("in.csv", "4,8\n5,9\n6,\n60,7\n");
        let expected = json!([
            { "floor": "1", "count": 2, "sum_price": 6.5 },
            { "floor": "10", "count": 2, "sum_price": 0.5 },
            { "floor": null, "count": 2, "sum_price": null },
        ]);
        assert_resumes(&folder, &with_a_lookup(), expected);
    }
}

const EMPTY_AND_NULL: &str = r#"{"t": 1, "k": "", "v": 1}
{"t": 2, "k": null, "v": 2}
{"t": 3, "k": "a", "v": 4}
"#;
const LATER_EMPTY_AND_NULL: &str = r#"{"t": 4, "k": "", "v": 8}
{"t": 5, "v": 16}
{"t": 60, "k": "beyond", "v": 0}
"#;

const EMPTY_KEY: Fixture = Fixture {
    name: "guessed/empty-key",
    begin: |folder| {
        let script = format!(
            "CREATE TABLE events WITH (input = 'in.jsonl', {LIVE});\n\
             SELECT k, sum(v) AS total FROM {MINUTE} GROUP BY window_start, k\n"
        );
        begin_live(folder.write("job.sql", script).write("in.jsonl", EMPTY_AND_NULL), SCRIPT, 3);
    },
};

#[test]
fn empty_text_stays_a_group_of_its_own() {
    for folder in EMPTY_KEY.formats() {
        folder.append("in.jsonl", LATER_EMPTY_AND_NULL);
        let expected = json!([{ "k": "", "total": 9 }, { "k": null, "total": 18 }, { "k": "a", "total": 4 }]);
        assert_resumes(&folder, SCRIPT, expected);
    }
}

fn empty_key_in_flags() -> String {
    by_the_minute("in.jsonl", "--key k --agg total=sum:v --select k --select total")
}

const EMPTY_KEY_IN_FLAGS: Fixture = Fixture {
    name: "guessed/empty-key-in-flags",
    begin: |folder| begin_live(folder.write("in.jsonl", EMPTY_AND_NULL), &empty_key_in_flags(), 3),
};

/// Format 2 counted a flag's empty key under null, and those events cannot be told apart again.
#[test]
fn a_flags_empty_key_is_a_group_of_its_own_from_the_checkpoint_on() {
    for folder in EMPTY_KEY_IN_FLAGS.formats() {
        folder.append("in.jsonl", LATER_EMPTY_AND_NULL);
        let expected = json!([{ "k": "", "total": 8 }, { "k": null, "total": 19 }, { "k": "a", "total": 4 }]);
        assert_resumes(&folder, &empty_key_in_flags(), expected);
    }
}
