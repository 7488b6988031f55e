"""Queries on enough rows to fill many batches and row groups, beside DuckDB. Small tables never take these paths."""

import json
import random
import shlex
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import rounds

ROWS = 60_000
GROUP_ROWS = 10_000


@pytest.fixture(scope="module")
def table():
    chance = random.Random(1)
    sometimes = lambda value: None if chance.random() < 0.1 else value
    start = datetime.fromisoformat("2024-03-01")
    return pa.table(
        {
            "n": range(ROWS),
            "at": [start + timedelta(seconds=n, microseconds=n % 3) for n in range(ROWS)],
            "day": [date(2024, 1, 1) + timedelta(days=n // 1000) for n in range(ROWS)],
            "price": pa.array([sometimes(Decimal(n - 500) / 100) for n in range(ROWS)], pa.decimal128(12, 2)),
            "share": [sometimes(n / 8) for n in range(ROWS)],
            "stage": [sometimes(f"stage-{n // 7000}") for n in range(ROWS)],
            "kind": [sometimes(chance.choice(["", "7", "007", "a", "é" * 40])) for _ in range(ROWS)],
            "side": [chance.choice(["buy", "sell"]) for _ in range(ROWS)],
            "k": [sometimes(chance.randrange(300)) for _ in range(ROWS)],
            "v": [chance.randrange(-9000, 9000) for _ in range(ROWS)],
            "word": [f"w{chance.randrange(20_000)}" * chance.randrange(1, 4) for _ in range(ROWS)],
        }
    )


def answer(folder, query, flags=""):
    """The query's columns must be whole numbers, floats or text."""
    query = query.replace("$T", "'t.parquet'")
    rows = folder.host(f"sql {shlex.quote(query)} --format json --stats stats.json --overwrite {flags}").rows()
    expected = duckdb.sql(query.replace("'t.parquet'", f"'{folder / 't.parquet'}'")).fetchall()
    order = list if query.rpartition(")")[2].count("ORDER BY") else lambda rows: sorted(rows, key=repr)
    assert order(tuple(row.values()) for row in rows) == order(expected), query
    return json.loads((folder / "stats.json").read_text())


def condition(chance, depth=2):
    if depth and chance.random() < 0.6:
        parts = [f"({condition(chance, depth - 1)})" for _ in range(2)]
        return chance.choice([" AND ", " AND ", " OR ", " AND NOT "]).join(parts)
    # The ends of row groups are where a range can be misjudged.
    rows = sorted(chance.randrange(7) * GROUP_ROWS + chance.choice([-1, 0, 1, 3000]) for _ in range(2))
    column, spell = chance.choice(
        [
            ("n", str),
            ("n", lambda n: f"{n}.5"),
            ('"at"', lambda n: f"TIMESTAMP '2024-03-01' + INTERVAL '{n}' SECOND"),
            ("day", lambda n: f"'{date(2024, 1, 1) + timedelta(days=n // 1000)}'"),
            ("price", lambda n: str(Decimal(n - 500) / 100)),
            ("share", lambda n: str(n / 8)),
            ("stage", lambda n: f"'stage-{n // 7000}'"),
        ]
    )
    low, high = map(spell, rows)
    sign = chance.choice(["<", "<=", "=", ">=", ">", "<>"])
    forms = [f"{column} {sign} {low}", f"{low} {sign} {column}", f"{column} BETWEEN {low} AND {high}"]
    return chance.choice([*forms, f"{column} IN ({low}, {high})", f"{column} IS NULL"])


def test_row_groups_are_passed_over_only_if_no_row_would_be_kept(folder, table):
    pq.write_table(table, folder / "t.parquet", row_group_size=GROUP_ROWS)
    assert answer(folder, "SELECT count(*) FROM $T WHERE n BETWEEN 10000 AND 19999")["records"] == GROUP_ROWS
    for seed in range(rounds(150)):
        answer(folder, f"SELECT count(*), min(n), max(n) FROM $T WHERE {condition(random.Random(seed))}")


def test_a_column_that_outgrows_its_dictionary_is_read_whole(folder):
    words = ["a" * 100_000] * 50 + [f"w{n}" for n in range(30_000)]
    options = {"dictionary_pagesize_limit": 110_000, "compression": "zstd"}
    pq.write_table(pa.table({"word": words}), folder / "t.parquet", **options)
    answer(folder, "SELECT count(DISTINCT word), sum(length(word)) FROM $T")


def test_a_range_of_floats_leaves_out_nan_which_is_above_them_all(folder):
    pq.write_table(pa.table({"x": [1.0, float("nan"), 2.0]}), folder / "t.parquet")
    assert folder.host("""sql "SELECT count(*) AS n FROM 't.parquet' WHERE x > 5" --format json""").rows() == [{"n": 1}]


QUERIES = [
    "SELECT kind, stage, side, count(*), count(DISTINCT word), count(DISTINCT v) FROM $T GROUP BY ALL",
    "SELECT upper(stage), kind || side, length(kind), sum(v) FROM $T WHERE kind <> 'a' OR side = 'buy' GROUP BY ALL",
    "SELECT CASE WHEN v < 0 THEN 'low' WHEN k > 9 THEN 'high' END, sum(price * 100)::BIGINT FROM $T GROUP BY ALL",
    "SELECT side, median(share), min(word), max(kind) FROM $T GROUP BY ALL",
    "SELECT n FROM $T ORDER BY kind DESC NULLS FIRST, word, price DESC NULLS LAST, n",
    "SELECT n FROM $T ORDER BY k NULLS LAST, v DESC, n LIMIT 700 OFFSET 5",
    "SELECT n, lag(kind) OVER w, rank() OVER (PARTITION BY side ORDER BY v) FROM $T WINDOW w AS (PARTITION BY k ORDER BY v, n)",
    "SELECT n, median(v) OVER w, sum(DISTINCT k) OVER w FROM $T WINDOW w AS (ORDER BY n ROWS 300 PRECEDING)",
    "SELECT a.n, b.n AS m, b.kind FROM $T a ASOF LEFT JOIN $T b ON a.k = b.k AND a.v > b.n",
    "SELECT a.n, b.n AS m FROM $T a ASOF JOIN $T b ON a.side = b.side AND a.k <= b.n",
    "SELECT a.n, b.stage FROM $T a LEFT JOIN $T b ON a.v = b.n AND (b.side = 'buy' AND a.k > 9 OR b.kind = '')",
    "SELECT a.n, b.n AS m FROM $T a JOIN $T b ON a.word = b.word AND b.k < 40 AND b.stage LIKE '%3'",
    "SELECT n FROM $T a WHERE NOT EXISTS (SELECT 1 FROM $T b WHERE b.k = a.k AND b.n > a.n + 900)",
    "SELECT n FROM $T a WHERE EXISTS (SELECT 1 FROM $T b WHERE b.k = a.k AND (a.v + b.v) % 150 = 0)",
    "SELECT n FROM $T a WHERE v > 0 AND EXISTS (SELECT 1 FROM $T b WHERE b.k = a.k AND b.v > 2 * a.v AND b.n < 30000)",
]


@pytest.mark.parametrize("flags", ["--workers 1", "--workers 9", "--workers 3 --max-state 4MiB"])
@pytest.mark.parametrize("query", QUERIES)
def test_the_rows_are_duckdbs_on_any_workers_and_in_little_memory(folder, table, query, flags):
    pq.write_table(table, folder / "t.parquet", row_group_size=GROUP_ROWS)
    answer(folder, query, flags)
