use millrace_sdk::{Table, Time, testing};

use super::*;

fn value_of(text: &str) -> Result<String> {
    let options = Options { r#where: None, r#let: Some(format!("x={text}")) };
    let reads = Expression::new(&options)?.reads;
    let mut table = Table::new(reads.len());
    let value = |field: &Field| match field.name.as_str() {
        "n" => 7.into(),
        "f" => 7.0.into(),
        "user" => "Ann".into(),
        "a.b" | "two words" => "12".into(),
        "at" => Time(1_709_287_205_000).into(),
        _ => Value::Null,
    };
    table.push(Time(0), reads.iter().map(value));
    Ok(testing::process::<Expression>(options, &[], &table)?.remove(0).remove(0))
}

fn check(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(value_of(text).unwrap(), *expected, "{text}");
    }
}

#[test]
fn arithmetic_never_divides_wholes() {
    check(&[
        ("n / 2", "3.5"),
        ("-n % 4 + 2 * 3", "3"),
        ("n / 0", ""),
        ("a.b + \"two words\"", "24"),
        ("(n > 1) + 1", "2"),
        ("round(312345, -5)", "300000"),
    ]);
}

#[test]
fn a_column_compares_with_a_constant_as_single_values_do() {
    for operator in ["<", "<=", "=", "<>", ">=", ">"] {
        for (field, constant) in ["n", "f"].into_iter().flat_map(|field| ["6", "7", "7.0", "7.5"].map(|at| (field, at)))
        {
            let [column, single] = [field, "7"].map(|left| value_of(&format!("{left} {operator} {constant}")).unwrap());
            assert_eq!(column, single, "{field} {operator} {constant}");
        }
    }
}

#[test]
fn null_follows_sql() {
    check(&[
        ("gone = 1", ""),
        ("NOT gone > 1", ""),
        ("gone > 1 AND false", "false"),
        ("gone > 1 OR true", "true"),
        ("gone > 1 OR false", ""),
        ("n NOT IN (1, NULL)", ""),
        ("n IN (7, NULL)", "true"),
        ("gone IS NULL AND n IS NOT NULL", "true"),
        ("(gone > 1) IS NOT TRUE", "true"),
        ("coalesce(gone, n)", "7"),
        ("user || gone", ""),
    ]);
}

#[test]
fn text_is_matched_and_cut() {
    check(&[
        ("user LIKE 'A_n%' AND user NOT LIKE 'a%' AND user ILIKE 'a%'", "true"),
        ("'a.c' LIKE 'a!_c' ESCAPE '!'", "false"),
        ("user ~ '^A' AND user !~ 'x'", "true"),
        ("a.b > 9 AND a.b < '9'", "true"),
        ("upper(substr(user, 2)) || left(user, 1) || right(user, 1)", "NNAn"),
        ("split_part('/a/b?c', '?', 1)", "/a/b"),
        ("CAST(n AS TEXT) || CAST(2.6 AS INT)", "73"),
        ("round(2.345, 1) + floor(2.5) + abs(-1)", "5.3"),
    ]);
}

#[test]
fn times_compare_with_text_and_have_parts() {
    check(&[
        ("at BETWEEN '2024-03-01' AND '2024-03-01T10:00:05Z'", "true"),
        ("at = '2024-03-01 10:00'", "false"),
        ("hour(at) * 10 + EXTRACT(ISODOW FROM at)", "105"),
        ("at + 1000 - at", "1000"),
    ]);
}

#[test]
fn a_guard_keeps_a_failure_from_counting() {
    assert_eq!(value_of("user + 1").unwrap_err().to_string(), "in `user + 1`: `Ann` is not a number");
    check(&[("CASE WHEN n < 0 THEN user + 1 WHEN n = 7 THEN 'seven' END", "seven"), ("n = 7 OR user > 1", "true")]);
}

#[test]
fn mistakes_point_at_their_place() {
    let error = |text| value_of(text).unwrap_err().to_string();
    assert_eq!(error("n > 1 2"), "expected the end, but found 2\n    n > 1 2\n          ^");
    assert!(error("1 + sqr(n)").ends_with("\n    1 + sqr(n)\n        ^"));
    assert!(error("sqrt(n) + sqr(n)").ends_with("\n    sqrt(n) + sqr(n)\n              ^"));
    assert!(error("n +\n* 2").ends_with("\n    * 2\n    ^"));
    assert_eq!(error("abs(1) + abs(1,2)"), "`abs` takes 1 argument, not 2\n    abs(1) + abs(1,2)\n             ^");
    assert_eq!(error("n ~ '('"), "the pattern is wrong: unclosed group\n    n ~ '('\n        ^");
    assert!(error("n >").ends_with("\n    n >\n       ^"));
}
