//! Each kind of advice is taken from the message, applied, and seen to work.

use super::{sql, with_trades};
use crate::support::Folder;

/// What a message has between two of its phrases.
#[track_caller]
fn between<'a>(message: &'a str, before: &str, after: &str) -> &'a str {
    let (_, rest) = message.split_once(before).unwrap_or_else(|| panic!("no `{before}` in: {message}"));
    rest.split(after).next().unwrap()
}

#[test]
fn a_suggested_name_is_the_one_that_was_meant() {
    for (query, mistake, answer) in [
        ("SELECT summ(qty) AS n FROM 'trades.csv' GROUP BY symbol ORDER BY n", "summ", "n\n5\n31\n"),
        (
            "SELECT DISTINCT (SELECT max(qty) FROM 'trades.csv' b WHERE b.symbol = a.symbl) AS n FROM 'trades.csv' a ORDER BY n",
            "symbl",
            "n\n5\n20\n",
        ),
    ] {
        let folder = with_trades();
        let error = sql(&folder, query, "").exits(2).stderr;
        let mended = query.replace(mistake, between(&error, "did you mean `", "`"));
        assert_eq!(sql(&folder, &mended, "").ok().stdout, answer);
    }
}

#[test]
fn a_subquery_that_reads_the_table_before_it_is_told_to_be_lateral() {
    let query = |word: &str| {
        format!(
            "SELECT count(*) AS n FROM 'trades.csv' a, {word} (SELECT * FROM 'trades.csv' b WHERE b.symbol = a.symbol)"
        )
    };
    let folder = with_trades();
    let error = sql(&folder, &query(""), "").exits(2).stderr;
    assert_eq!(sql(&folder, &query(between(&error, "needs ", " ")), "").ok().stdout, "n\n10\n");
}

#[test]
fn a_format_of_times_is_offered_as_the_front_end_spells_it() {
    const DAYS: &str = "window_start\n2024-03-13T00:00:00Z\n";
    for day in ["13/03/2024", "45364", "45364.5"] {
        let folder = Folder::new();
        folder.write("in.csv", format!("day,n\n{day},1\n"));
        let days = |table| format!("SELECT window_start FROM TUMBLE({table}, day, INTERVAL '1' DAY) GROUP BY ALL");

        let flags = "run --input in.csv --time day --window tumbling:1d --select window_start --format csv";
        let error = folder.host(flags).exits(1).stderr;
        assert_eq!(folder.host(&format!("{flags} {}", between(&error, "would fit ", "\n"))).ok().stdout, DAYS);

        let error = sql(&folder, &days("'in.csv'"), "").exits(1).stderr;
        assert_eq!(sql(&folder, &days("'in.csv'"), between(&error, "would fit ", "\n")).ok().stdout, DAYS);

        let script = |key: &str| format!("CREATE TABLE t WITH ({key} input = 'in.csv', time = 'day'); {}", days("t"));
        let error = sql(&folder, &script(""), "").exits(1).stderr;
        let key = format!("{},", between(&error, "would fit ", " for table `t`"));
        assert_eq!(sql(&folder, &script(&key), "").ok().stdout, DAYS);

        let step = "[steps.days]\ninput = 'in.csv'\ntime = 'day'\nwindow = 'tumbling:1d'\nselect = 'window_start'\n";
        let error = folder.write("job.toml", step).host("run job.toml").exits(1).stderr;
        folder.append("job.toml", between(&error, "would fit ", " in step"));
        assert_eq!(folder.host("run job.toml --format csv").ok().stdout, DAYS);
    }
}

#[test]
fn a_cast_of_a_day_first_date_or_an_excel_date_is_offered_a_call() {
    for day in ["13/07/2024", "45486"] {
        let folder = Folder::new();
        folder.write("in.csv", format!("day,n\n{day},1\n"));
        let hours = |day: &str| {
            let query = format!("SELECT strftime(CAST({day} AS TIMESTAMP), '%F %R') AS d FROM 'in.csv'");
            sql(&folder, &query, "--tz Europe/Paris")
        };
        let call = between(&hours("day").exits(1).stderr, "would fit ", "\n").replace('…', "day");
        assert_eq!(hours(&call).ok().stdout, "d\n2024-07-13 00:00\n");
    }
}
