//! Finds what is quadratic. All rows have one key, and a frame or a window is a tenth of the input.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use anyhow::{Context, Result};

use crate::figure::{Figure, Unit};
use crate::rig::Rig;
use crate::turns::Turns;

const FEWER_ROWS: u64 = 40_000;
const LONG_VALUES: u64 = 20;
/// Sorting and larger tables cost a little more for each row.
const MOST_GROWTH: f64 = 20.0;

const AGGREGATES: [&str; 19] = [
    "count(v)",
    "sum(v)",
    "avg(f)",
    "min(f)",
    "max(word)",
    "stddev(f)",
    "corr(f, v)",
    "first(v)",
    "last(word)",
    "arg_max(word, f)",
    "count(DISTINCT v)",
    "count(DISTINCT word)",
    "approx_count_distinct(v)",
    "mode(v)",
    "median(f)",
    "quantile_cont(f, 0.9)",
    "approx_quantile(f, 0.99)",
    "sum(DISTINCT v)",
    "median(DISTINCT f)",
];

/// Each gives a column `x`. `$CALL` is an aggregate, and `$TENTH` a tenth of the rows, which are a second apart.
const USES: [(&str, &str); 4] = [
    ("in a group", "SELECT $CALL AS x FROM t GROUP BY k"),
    ("so far", "SELECT $CALL OVER (PARTITION BY k ORDER BY n) AS x FROM t"),
    ("in a frame", "SELECT $CALL OVER (ORDER BY n ROWS BETWEEN $TENTH PRECEDING AND CURRENT ROW) AS x FROM t"),
    (
        "sliding",
        "SELECT $CALL AS x FROM HOP(t, time, INTERVAL '10' SECOND, INTERVAL '$TENTH' SECOND) GROUP BY window_end",
    ),
];

const OPERATORS: [(&str, &str); 20] = [
    ("ORDER BY", "SELECT word AS x FROM t ORDER BY word, f LIMIT 1 OFFSET $TENTH"),
    ("DISTINCT", "SELECT DISTINCT word AS x FROM t"),
    ("array_agg", "SELECT array_agg(v ORDER BY f) AS x FROM t GROUP BY k"),
    ("string_agg", "SELECT string_agg(word, ',') AS x FROM t GROUP BY k"),
    ("rank", "SELECT rank() OVER (PARTITION BY k ORDER BY f) AS x FROM t"),
    ("ntile", "SELECT ntile(7) OVER (ORDER BY f) AS x FROM t"),
    ("lag", "SELECT lag(word, $TENTH) OVER (ORDER BY n) AS x FROM t"),
    ("lead", "SELECT lead(word, $TENTH) OVER (ORDER BY n) AS x FROM t"),
    ("a median of all rows", "SELECT median(f) OVER (PARTITION BY k) AS x FROM t"),
    ("sessions", "SELECT count(*) AS x FROM SESSION(t, time, INTERVAL '5' SECOND) GROUP BY window_start, k"),
    ("EXCEPT", "SELECT v AS x FROM t EXCEPT SELECT n FROM t"),
    ("a join", "SELECT b.f AS x FROM t a JOIN t b ON a.v = b.n"),
    ("a full join", "SELECT b.f AS x FROM t a FULL JOIN t b ON a.v = b.n"),
    ("an as-of join", "SELECT b.f AS x FROM t a ASOF JOIN t b ON a.k = b.k AND a.v >= b.n"),
    ("NOT IN", "SELECT n AS x FROM t WHERE n NOT IN (SELECT v FROM t)"),
    ("EXISTS a higher value", "SELECT n AS x FROM t a WHERE EXISTS (SELECT 1 FROM t b WHERE b.k = a.k AND b.f > a.f)"),
    ("EXISTS a later row", "SELECT n AS x FROM t a WHERE EXISTS (SELECT 1 FROM t b WHERE b.k = a.k AND b.n > a.n)"),
    (
        "EXISTS a later row, in a table at rest",
        "SELECT n AS x FROM t a WHERE EXISTS (SELECT 1 FROM u b WHERE b.k = a.k AND b.n > a.n)",
    ),
    (
        "EXISTS an even sum, in a table at rest",
        "SELECT n AS x FROM t a WHERE EXISTS (SELECT 1 FROM u b WHERE b.k = a.k AND (a.v + b.v) % 2 = 0)",
    ),
    (
        "EXISTS another value",
        "SELECT n AS x FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE b.k = a.k AND b.v <> a.v)",
    ),
];

/// The functions whose work depends on how long a value is. `pairs` is text, and `$ITEMS` the array of its parts.
const FUNCTIONS: [&str; 57] = [
    "pairs LIKE '%=1%=2%=3%never'",
    "pairs ILIKE '%W1_%never'",
    "regexp_matches(pairs, '(w.*=)+never')",
    "regexp_extract(pairs, '(.*);(.*)', 2)",
    "regexp_replace(pairs, '[0-9]+', 'n', 'g')",
    "concat_ws(' ', pairs, pairs)",
    "length(pairs)",
    "lower(pairs)",
    "upper(pairs)",
    "initcap(pairs)",
    "trim(pairs, pairs)",
    "replace(pairs, 'w', 'word')",
    "substr(pairs, cardinality($ITEMS))",
    "right(pairs, cardinality($ITEMS))",
    "strpos(pairs, right(pairs, cardinality($ITEMS)))",
    "locate('never', pairs, 2)",
    "split_part(pairs, ';', -1)",
    "split_index(pairs, ';', 1000000)",
    "lpad('x', length(pairs), pairs)",
    "repeat('x', length(pairs))",
    "reverse(pairs)",
    "translate(pairs, pairs, upper(pairs))",
    "overlay(pairs, pairs, 9)",
    "is_alpha(pairs)",
    "hash(pairs)",
    "md5(pairs)",
    "sha256(pairs)",
    "sha512(pairs)",
    "from_base64(to_base64(pairs))",
    "from_hex(hex(pairs))",
    "url_decode(url_encode(pairs))",
    "parse_url('http://localhost/?' || replace(pairs, ';', '&'), 'QUERY', 'never')",
    "range(cardinality($ITEMS))",
    "array_append($ITEMS, 'x')",
    "array_prepend('x', $ITEMS)",
    "array_concat($ITEMS, $ITEMS)",
    "array_contains($ITEMS, 'never')",
    "array_position($ITEMS, 'never')",
    "array_remove($ITEMS, 'never')",
    "array_distinct($ITEMS)",
    "array_reverse($ITEMS)",
    "array_slice($ITEMS, 2)",
    "array_sort($ITEMS)",
    "array_max($ITEMS)",
    "array_to_string($ITEMS, ' ')",
    "list_zip($ITEMS, $ITEMS)",
    "map_from_arrays($ITEMS, $ITEMS)",
    "str_to_map(pairs, ';', '=')",
    "map_keys(str_to_map(pairs, ';', '='))",
    "map_values(str_to_map(pairs, ';', '='))",
    "to_json($ITEMS)",
    "json_valid(json_string($ITEMS))",
    "json_extract(json_string(map_from_arrays($ITEMS, $ITEMS)), '$.never')",
    "json_get(to_json(map_from_arrays($ITEMS, $ITEMS)), 'never')",
    "$ITEMS = array_reverse(array_reverse($ITEMS))",
    "map_from_arrays($ITEMS, $ITEMS) = map_from_arrays(array_reverse($ITEMS), array_reverse($ITEMS))",
    "greatest(pairs, lower(pairs))",
];

/// A few rows, each with a tenth as many pairs as the other table has rows.
fn write_long_values(rig: &Rig, rows: u64) -> Result<()> {
    let mut file = BufWriter::new(File::create(rig.path(&format!("long-{rows}.csv")))?);
    writeln!(file, "n,pairs")?;
    for n in 0..LONG_VALUES {
        let pairs: Vec<_> = (0..rows / 10).map(|item| format!("wé{:05}={n}", item * 7919 % rows)).collect();
        writeln!(file, "{n},{}", pairs.join(";"))?;
    }
    Ok(file.flush()?)
}

fn write_table(rig: &Rig, rows: u64) -> Result<()> {
    let mut file = BufWriter::new(File::create(rig.path(&format!("{rows}.csv")))?);
    writeln!(file, "time,n,k,v,f,word")?;
    for n in 0..rows {
        let v = n.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29) % rows;
        writeln!(file, "{},{n},hot,{v},{v}.{},w{v}", 1_700_000_000 + n, n % 7)?;
    }
    Ok(file.flush()?)
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let sizes = [1, 10].map(|times| times * rig.scaled(FEWER_ROWS).next_multiple_of(100));
    for rows in sizes {
        write_table(rig, rows)?;
        write_long_values(rig, rows)?;
    }
    let uses = AGGREGATES
        .iter()
        .flat_map(|call| USES.map(|(name, sql)| (format!("{call} {name}"), sql.replace("$CALL", call))));
    let functions = FUNCTIONS.map(|call| {
        let sql = format!("SELECT {} AS x FROM long", call.replace("$ITEMS", "string_split(pairs, ';')"));
        (call.replace("$ITEMS", "items"), sql)
    });
    let queries = uses.chain(OPERATORS.map(|(name, sql)| (name.to_owned(), sql.to_owned()))).chain(functions);
    let figure = |(name, sql): (String, String)| {
        let [fewer, more] = sizes.map(|rows| {
            let query = sql.replace("$TENTH", &(rows / 10).to_string());
            move || {
                let tables = format!(
                    "CREATE TABLE t WITH (input = '{rows}.csv', time = 'time');
                     CREATE TABLE u WITH (input = '{rows}.csv');
                     CREATE TABLE long WITH (input = 'long-{rows}.csv');"
                );
                fs::write(rig.path("growth.sql"), format!("{tables} SELECT count(x) FROM ({query})"))?;
                Ok(rig.run("growth.sql")?.cost.cpu_seconds)
            }
        });
        let turns = Turns::take(rig.runs, [&fewer, &more]).with_context(|| name.clone())?;
        Ok(turns
            .figure(format!("{name}, processor time"), Unit::Times, |[fewer, more]| more / fewer)
            .at_most(MOST_GROWTH))
    };
    queries.map(figure).collect()
}
