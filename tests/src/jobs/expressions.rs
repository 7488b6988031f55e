use super::TRADES;
use crate::inputs::{results_of, run_on};

const SPARSE: &str = "{\"id\":1,\"v\":5}\n{\"id\":2,\"v\":\"50\"}\n{\"id\":3}\n{\"id\":4,\"v\":null}\n";

#[test]
fn a_filter_keeps_only_what_is_true() {
    for (condition, ids) in [
        ("v > 9", "2"),
        ("NOT v > 9", "1"),
        ("v <> 5", "2"),
        ("v IS NULL", "34"),
        ("v > 9 OR id = 3", "23"),
        ("NOT (v > 9 AND id = 3)", "124"),
        ("v NOT IN (5, NULL)", ""),
        ("coalesce(v, 0) BETWEEN 0 AND 5", "134"),
    ] {
        let rows = results_of("a.jsonl", SPARSE, &format!("--where '{condition}' --key id --agg count"));
        assert_eq!(rows.iter().map(|row| &row[..1]).collect::<String>(), ids, "{condition}");
    }
}

#[test]
fn expressions_run_in_their_order_on_fields_that_nothing_else_names() {
    let flags = "--having 'vwap > 12' --having 'shares > 0' --let-result vwap=paid/shares --where 'cost > 10' \
        --let half=price/2 --let cost=2*half*qty --key symbol --agg paid=sum:cost --agg shares=sum:qty";
    assert_eq!(results_of("a.csv", TRADES, &format!("{flags} --top 1")), ["A,102.0,8,12.75"]);
}

#[test]
fn top_ranks_what_having_keeps() {
    assert_eq!(results_of("a.csv", TRADES, "--key symbol --agg count --having 'count < 3' --top 1"), ["B,2"]);
}

#[test]
fn division_is_never_whole_and_by_zero_is_null() {
    assert_eq!(results_of("a.csv", "a,b\n7,2\n7,0\n", "--let q=a/b --let r=a%b"), ["7,2,3.5,1", "7,0,,"]);
}

#[test]
fn a_sum_counts_true_as_one() {
    assert_eq!(results_of("a.csv", TRADES, "--let 'big=qty > 2' --agg sum:big --agg avg:big"), ["2,0.4"]);
    assert_eq!(results_of("a.csv", "ok,v\nTRUE,1\nfalse,1\n", "--agg sum:ok"), ["1"]);
}

#[test]
fn a_field_meets_text_as_written_and_a_number_as_one() {
    let count =
        |condition: &str| results_of("a.csv", "k,v\n007,1\n7,1\n", &format!("--where \"{condition}\" --agg count"));
    assert_eq!([count("k = '007'"), count("k = 7"), count("k LIKE '0%'")], [["1"], ["2"], ["1"]]);
}

#[test]
fn two_fields_compare_by_their_types_also_when_they_are_keys() {
    let flags = "--where 'a < b' --let 'most=greatest(a, b)' --key a --key b --agg last:most";
    assert_eq!(results_of("a.csv", "a,b\n9,10\n100,20\n", flags), ["9,10,10"]);
    assert_eq!(results_of("a.csv", "a,b\n9,10\n100,20\nx,y\n", flags), ["100,20,20", "x,y,y"]);
}

#[test]
fn a_field_of_text_beside_text_stays_as_written() {
    for choice in ["coalesce(v, 'none')", "CASE WHEN v IS NULL THEN 'none' ELSE v END"] {
        let flags = format!("--type v=TEXT --let \"k={choice}\" --key k --agg count");
        assert_eq!(results_of("a.csv", "n,v\n1,1.10\n2,1.1\n3,\n", &flags), ["1.1,1", "1.10,1", "none,1"]);
    }
}

#[test]
fn a_time_is_no_number_since_its_unit_would_be_a_guess() {
    let text = "at,done\n1709287200,1709287205\n";
    for flags in ["--where 'at > 1500000000'", "--let 'd=done - at'", "--let h=at/3600"] {
        run_on("a.csv", text, &format!("--time at {flags}")).exits(2).says(&["epoch_ms"]);
    }
    assert_eq!(results_of("a.csv", text, "--time at --let 'd=done - epoch_ms(at) / 1000' --agg max:d"), ["5.0"]);
}

#[test]
fn a_field_that_must_be_after_a_date_is_read_as_a_time() {
    let flags = "--where \"d >= '2024-03-01 10:00'\" --agg count";
    let text = "d\n2024-03-01T09:00:00Z\n2024-03-01T09:00:00-02:00\n1709287205\n";
    assert_eq!(results_of("a.csv", text, flags), ["2"]);
    run_on("a.csv", "d\n01/05/2024\n", flags).exits(1).says(&["line 2", "strptime(…, '%d/%m/%Y')"]);
}

#[test]
fn the_parts_of_a_time_are_those_of_the_zone() {
    let flags = "--tz Asia/Kolkata --let 'h=hour(at)' --where \"at >= '2024-03-01 15:31'\" --key h --agg count";
    assert_eq!(results_of("a.csv", TRADES, flags), ["15,2"]);
}

#[test]
fn a_mistake_is_pointed_at() {
    let refusal = |flags| run_on("a.csv", TRADES, flags).exits(2);
    refusal("--where 'qty > > 1'").says(&["--where", "\n    qty > > 1\n          ^"]);
    refusal("--let 'x=1 + sqr(qty)'").says(&["--let", "sqrt", "\n    1 + sqr(qty)\n        ^"]);
    refusal("--agg count --having 'sum(qty) > 1'").says(&["--having", "--agg"]);
    refusal("--let qty").says(&["NAME=EXPRESSION"]);
}

#[test]
fn a_value_that_does_not_fit_makes_its_record_bad() {
    let text = "k,v\na,1\nb,many\nc,3\n";
    run_on("a.csv", text, "--where 'v > 0' --agg count").exits(1).says(&["a.csv", "`v > 0`", "`many`"]);
    let run = run_on("a.csv", text, "--where 'v > 0' --agg count --rejects r").ok().says(&["1 bad"]);
    assert_eq!(run.stdout, "count\n2\n");
}

#[test]
fn times_compare_as_times_with_offsets_and_microseconds() {
    let text = "id,at\n1,2024-07-01T10:00:00.000900+02:00\n2,2024-07-01 10:00:00.000100\n3,2024-07-01T09:00:00Z\n";
    for (condition, ids) in [
        ("at > '2024-07-01T08:30:00+00:00'", "3"),
        ("at > '2024-07-01T08:00:00.000500Z'", "13"),
        ("at <= '2024-07-01 10:00:00.000100'", "2"),
        ("at IN ('2024-07-01 11:00', '2024-07-01T08:00:00.0009Z')", "13"),
    ] {
        let rows =
            results_of("a.csv", text, &format!("--tz Europe/Berlin --where \"{condition}\" --key id --agg count"));
        assert_eq!(rows.iter().map(|row| &row[..1]).collect::<String>(), ids, "{condition}");
    }
}

#[test]
fn a_long_expression_runs_and_a_deep_one_is_refused() {
    let run = |condition: String| run_on("a.csv", "v\n7999\n8000\n", &format!("--where '{condition}' --agg count"));
    let terms = Vec::from_iter((0..8000).map(|value| format!("v={value}"))).join(" OR ");
    let nested = |start: &str, end: &str, levels| format!("{}v{}", start.repeat(levels), end.repeat(levels));
    for condition in [terms.clone(), nested("", "+1", 8000) + "=16000", nested("abs(0+1*", ")", 16) + "=8000"] {
        assert_eq!(run(condition).ok().stdout, "count\n1\n");
    }
    run(terms.clone() + " OR").exits(2).says(&["expected an expression"]);
    run(format!("({terms}) IS NFC NORMALIZED")).exits(2).says(&["not supported"]);
    for (start, end) in [("(", ")"), ("abs(", ")"), ("CAST(", " AS INT)"), ("NOT ", ""), ("", " IS NULL"), ("", "=v")] {
        run(nested(start, end, 5000)).exits(2).says(&["over 50 levels"]);
    }
}
