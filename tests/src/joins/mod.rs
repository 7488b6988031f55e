//! Joins, lookups, duplicates, arrays and decimals, given as flags and job files.

mod crashes;
mod decimals;
mod live;
mod lookups;
mod rows;

use crate::support::Folder;

const ORDERS: &str = "ts,id,amount\n10,a,5\n20,b,7\n30,,9\n40,007,1\n";
const PAYMENTS: &str = "ts,order_id,amount\n10,a,2\n25,a,3\n36,b,7\n30,,9\n41,7,1\n";

/// Its files are read with `input_keys` too.
fn job(join: &str, input_keys: &str) -> String {
    let read =
        |name| format!("[steps.{name}]\ninput = '{name}.csv'\ntime = 'ts'\ntime-format = 'unix'\n{input_keys}\n");
    format!(
        "{}{}[steps.paid]\nfrom = 'orders'\njoin = {{ with = 'payments', {join} }}\n",
        read("orders"),
        read("payments")
    )
}

fn shop(job: &str) -> Folder {
    let folder = Folder::new();
    folder.write("orders.csv", ORDERS).write("payments.csv", PAYMENTS).write("job.toml", job);
    folder
}

/// The lines of CSV after its header, sorted.
fn sorted_rows(csv: &str) -> Vec<&str> {
    let mut rows = Vec::from_iter(csv.lines().skip(1));
    rows.sort_unstable();
    rows
}

#[test]
fn each_kind_of_join_gives_its_rows() {
    let (both, left, right) = ("id', 'amount', 'payments.amount", [",9,", "007,1,", "b,7,"], [",,1", ",,7", ",,9"]);
    let pairs = ["a,5,2", "a,5,3"];
    for (kind, columns, mut expected) in [
        ("inner", both, pairs.to_vec()),
        ("left", both, [&pairs[..], &left].concat()),
        ("right", both, [&pairs[..], &right].concat()),
        ("full", both, [&pairs[..], &left, &right].concat()),
        ("semi", "amount", vec!["5"]),
        ("anti", "amount", vec!["1", "7", "9"]),
    ] {
        let join = format!("on = 'id = order_id', within = '0s..15s', kind = '{kind}'");
        let folder = shop(&format!("{}select = ['{columns}']", job(&join, "")));
        expected.sort_unstable();
        assert_eq!(sorted_rows(&folder.host("run job.toml --format csv --workers 3").ok().stdout), expected, "{kind}");
    }
}

#[test]
fn a_condition_decides_who_is_unmatched() {
    let join = "on = 'id = order_id', kind = 'left', where = 'payments.amount >= amount'";
    let folder = shop(&format!("{}select = ['id', 'payments.amount']", job(join, "")));
    assert_eq!(sorted_rows(&folder.host("run job.toml --format csv").ok().stdout), [",", "007,", "a,", "b,7"]);
}

#[test]
fn an_as_of_join_takes_the_latest_row() {
    let folder = shop(&format!("{}select = ['id', 'payments.amount']", job("on = 'id = order_id', kind = 'asof'", "")));
    assert_eq!(folder.host("run job.toml --format csv").ok().stdout, "id,payments.amount\na,2\nb,\n,\n007,\n");
}

#[test]
fn keys_that_never_meet_are_shown() {
    let folder = shop(&job("on = 'id = amount'", ""));
    folder.host("run job.toml --workers 3").ok().says(&["no rows have met", "`007`", "`2`"]);
    let met = folder.write("job.toml", job("on = 'id = order_id'", "")).host("run job.toml --workers 3").ok();
    assert!(!met.stderr.contains("no rows have met"), "{}", met.stderr);
}

#[test]
fn held_rows_count_toward_the_limit_on_state() {
    let folder = shop(&job("on = 'id = order_id'", "follow = true"));
    folder.append("orders.csv", String::from_iter((0..100_000).map(|id| format!("50,order-{id},1\n"))));
    folder
        .host("run job.toml --max-state 1MB --max-disk 1MB")
        .exits(1)
        .says(&["state is over", "inner join on id = order_id"]);
}

#[test]
fn one_key_with_millions_of_pairs_needs_little_state() {
    let folder = shop(&format!("{}agg = ['count', 'sum:payments.amount']", job("on = 'id = order_id'", "")));
    folder.append("orders.csv", "50,hot,1\n".repeat(20));
    folder.append("payments.csv", "50,hot,2\n".repeat(200_000));
    let totals = folder.host("run job.toml --max-state 64MB --max-disk 1 --format csv").ok().stdout;
    assert_eq!(sorted_rows(&totals), ["4000003,8000012"]);
}

#[test]
fn an_as_of_join_tells_times_within_a_millisecond() {
    let folder = shop(&format!("{}select = 'payments.amount'", job("on = 'id = order_id', kind = 'asof'", "")));
    folder
        .write("orders.csv", "ts,id,amount\n1.0005,a,0\n")
        .write("payments.csv", "ts,order_id,amount\n1.0001,a,1\n1.0009,a,2\n");
    assert_eq!(folder.host("run job.toml --format csv").ok().stdout, "payments.amount\n1\n");
}

#[test]
fn the_time_between_a_row_and_no_match_is_null() {
    let join = job("on = 'id = order_id', within = '0s..1m', kind = 'left'", "");
    let folder = shop(&format!("{join}let = 'wait=payments.ts - ts'\nselect = ['id', 'wait']"));
    assert_eq!(
        sorted_rows(&folder.host("run job.toml --format csv").ok().stdout),
        [",", "007,", "a,0", "a,15000", "b,16000"]
    );
}
