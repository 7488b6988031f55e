//! The rows and the keys that joins, dedups and orders hold.

use serde_json::json;

use super::{Fixture, LIVE, LIVE_FLAGS, LongInput, SCRIPT, assert_resumes, begin_live};
use crate::support::Folder;

/// Those that a job with types ends in the same way.
pub const FIXTURES: &[Fixture] = &[COMPUTED_JOIN, DEDUP, SELECT_DISTINCT, LIMIT];

/// A script over the tables `l` and `r`, which have these `columns` if they are declared.
fn write_join(folder: &Folder, columns: &str, query: &str) {
    let table = |name| format!("CREATE TABLE {name} {columns} WITH (input = '{name}.csv', {LIVE});\n");
    folder.write("job.sql", format!("{}{}{query}\n", table("l"), table("r")));
}

const WITHIN_A_MINUTE: &str = "r.t BETWEEN l.t - INTERVAL '1' MINUTE AND l.t + INTERVAL '1' MINUTE";

/// Format 2 holds a date as the midnight that starts it, which here is on the day before in UTC.
const IN_TOKYO: &str = "run job.sql --tz Asia/Tokyo";

const DATE_JOIN: Fixture = Fixture {
    name: "guessed/date-join",
    begin: |folder| {
        let query = format!("SELECT l.day, l.due, r.due AS paid FROM l JOIN r ON l.day = r.day AND {WITHIN_A_MINUTE}");
        write_join(folder, "(t TIMESTAMP, day DATE, due DATE)", &query);
        folder.write("l.csv", "t,day,due\n1,2024-03-01,2024-03-10\n");
        folder.write("r.csv", "t,day,due\n1,2024-03-02,2024-03-21\n");
        begin_live(folder, IN_TOKYO, 2);
    },
};

#[test]
fn held_dates_meet_later_ones_and_keep_their_day() {
    for folder in DATE_JOIN.formats() {
        folder.append("l.csv", "2,2024-03-02,2024-03-11\n");
        folder.append("r.csv", "2,2024-02-29,2024-03-19\n3,2024-03-01,2024-03-20\n");
        let expected = json!([
            { "day": "2024-03-01T00:00:00+09:00", "due": "2024-03-10T00:00:00+09:00", "paid": "2024-03-20T00:00:00+09:00" },
            { "day": "2024-03-02T00:00:00+09:00", "due": "2024-03-11T00:00:00+09:00", "paid": "2024-03-21T00:00:00+09:00" },
        ]);
        assert_resumes(&folder, IN_TOKYO, expected);
    }
}

const COMPUTED_JOIN: Fixture = Fixture {
    name: "guessed/computed-join",
    begin: |folder| {
        let query = format!("SELECT l.name, r.name AS half FROM l JOIN r ON l.n / 2 = r.n AND {WITHIN_A_MINUTE}");
        write_join(folder, "", &query);
        folder.write("l.csv", "t,n,name\n1,14,fourteen\n2,5,five\n");
        folder.write("r.csv", "t,n,name\n1,10,ten\n2,1.5,one and a half\n");
        begin_live(folder, SCRIPT, 4);
    },
};

#[test]
fn held_rows_of_either_side_meet_a_computed_number() {
    for folder in COMPUTED_JOIN.formats() {
        folder.append("l.csv", "3,20,twenty\n4,3,three\n");
        folder.append("r.csv", "3,2,two\n4,7,seven\n5,2.5,two and a half\n");
        let expected = json!([
            { "name": "fourteen", "half": "seven" },
            { "name": "five", "half": "two and a half" },
            { "name": "twenty", "half": "ten" },
            { "name": "three", "half": "one and a half" },
        ]);
        assert_resumes(&folder, SCRIPT, expected);
    }
}

fn dedup() -> String {
    format!("run --input in.csv {LIVE_FLAGS} --dedup id --dedup part --select name")
}

/// The last event still waits for the watermark.
const DEDUP: Fixture = Fixture {
    name: "guessed/dedup",
    begin: |folder| {
        let events = "t,id,part,name\n1,7,1.5,first\n2,8,,second\n3,7,1.5,repeat\n4,9,2,waiting\n";
        begin_live(folder.write("in.csv", events), &dedup(), 4);
    },
};

#[test]
fn numbers_that_were_seen_still_hide_their_duplicates() {
    for folder in DEDUP.formats() {
        folder.append("in.csv", "5,7,1.5,repeat\n6,8,,repeat\n7,9,2,repeat\n8,7,2,last\n60,7,2,repeat\n");
        let expected = ["first", "second", "waiting", "last"].map(|name| json!({ "name": name }));
        assert_resumes(&folder, &dedup(), json!(expected));
    }
}

const SELECT_DISTINCT: Fixture = Fixture {
    name: "guessed/select-distinct",
    begin: |folder| {
        let table = format!("CREATE TABLE events WITH (input = 'in.csv', {LIVE});");
        folder.write("job.sql", format!("{table}\nSELECT DISTINCT k, n + 1 AS next FROM events\n"));
        begin_live(folder.write("in.csv", "t,k,n\n1,a,1\n2,b,\n3,a,1\n"), SCRIPT, 3);
    },
};

#[test]
fn distinct_rows_with_a_computed_number_are_not_given_again() {
    for folder in SELECT_DISTINCT.formats() {
        folder.append("in.csv", "4,a,1\n5,b,\n6,a,2\n60,a,2\n");
        let expected = json!([{ "k": "a", "next": 2 }, { "k": "b", "next": null }, { "k": "a", "next": 3 }]);
        assert_resumes(&folder, SCRIPT, expected);
    }
}

const LIMIT_INPUT: LongInput = LongInput {
    first_lines: "name,n\nnine,9\nhundred,100\nthirty,30\n",
    repeated_line: "x,1\n",
    last_lines: "eighty,80\nten,10\nthousand,1000\n",
};

/// The filter keeps the repeated lines out of the checkpoint.
const LIMIT: Fixture = Fixture {
    name: "guessed/limit",
    begin: |folder| LIMIT_INPUT.begin(folder, "SELECT name, n FROM 'in.csv' WHERE n > 1 ORDER BY n DESC LIMIT 4"),
};

#[test]
fn the_best_rows_so_far_are_ranked_among_later_ones() {
    let expected = json!([
        { "name": "thousand", "n": 1000 },
        { "name": "hundred", "n": 100 },
        { "name": "eighty", "n": 80 },
        { "name": "thirty", "n": 30 },
    ]);
    for folder in LIMIT.formats() {
        assert_eq!(LIMIT_INPUT.finish(&folder), expected);
    }
}
