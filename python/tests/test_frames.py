"""Data frames in, and rows out."""

import shutil
import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import millrace

COLUMNS = {
    "k": ["007", "it's", None],
    "n": [2**53 + 1, None, -1],
    "x": [0.1, 2.0, None],
    "day": [date(2024, 3, 1), None, date(9999, 12, 31)],
    "at": [datetime(2024, 3, 1, 10, 0, 0, 1, UTC), None, datetime(1969, 1, 1, tzinfo=UTC)],
    "price": [Decimal("1.25"), None, Decimal("-3.00")],
    "tags": [["a", None], [], None],
}
TABLE = pa.table(COLUMNS)
FRAMES = {
    "pyarrow": lambda: TABLE,
    "dict": lambda: COLUMNS,
    "polars": lambda: pl.DataFrame(TABLE),
    "pandas": lambda: TABLE.to_pandas(integer_object_nulls=True),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
    "millrace": lambda: millrace.sql("SELECT * FROM t", t=TABLE),
}


def test_the_program_is_installed_and_needs_no_rust():
    assert shutil.which("cargo") is None
    version = subprocess.run(["millrace", "--version"], capture_output=True, text=True, check=True).stdout
    assert version.split()[1] in subprocess.check_output(["pip", "show", "millrace"], text=True)


@pytest.mark.parametrize("library", FRAMES)
def test_a_frame_comes_back_as_it_went_in(library):
    assert millrace.sql("SELECT * FROM t", t=FRAMES[library]()).to_pylist() == TABLE.to_pylist()


def test_each_library_takes_the_rows():
    rows = millrace.sql("SELECT k, n FROM t", t=TABLE)
    expected = list(zip(COLUMNS["k"], COLUMNS["n"], strict=True))
    assert pl.DataFrame(rows).rows() == expected
    assert duckdb.sql("SELECT * FROM rows").fetchall() == expected
    assert pa.table(rows).schema == pa.schema({"k": pa.string(), "n": pa.int64()})
    assert rows.to_pandas()["n"].tolist() == [2**53 + 1, pd.NA, -1]
    assert [batch.num_rows for batch in rows] == [3]


def test_a_frame_joins_a_file_and_flags_apply():
    Path("rates.csv").write_text("k,rate\na,2\nb,3\n")
    sales = pd.DataFrame({"k": pd.Categorical(["a", "b"] * 100_000), "v": range(200_000)}).set_index("k")
    query = "SELECT k, sum(v * rate) AS total FROM sales JOIN rates USING (k) WHERE k = '${KEY}' GROUP BY k"
    rows = millrace.sql(query, "--var", "KEY=b", sales=sales, rates=Path("rates.csv"))
    assert rows.to_pylist() == [{"k": "b", "total": 3 * sum(range(1, 200_000, 2))}]


def test_no_rows_keep_their_columns():
    for query, table in [("SELECT k, n FROM t WHERE false", TABLE), ("SELECT k, n FROM t", TABLE.slice(0, 0))]:
        assert millrace.sql(query, t=table).to_arrow() == TABLE.select(["k", "n"]).slice(0, 0)


def test_errors_have_the_programs_text():
    Path("a.csv").write_text("v\n1\nx\n")
    for query, kind in [
        ("SELECT nothing\nFROM 'a.csv'", millrace.QueryError),
        ("SELECT CAST(v AS BIGINT) FROM 'a.csv'", millrace.JobError),
    ]:
        with pytest.raises(kind) as raised:
            millrace.sql(query)
        printed = subprocess.run(["millrace", "sql", query], capture_output=True, text=True, check=False).stderr
        assert printed == f"error: {raised.value}\n"
    with pytest.raises(millrace.QueryError, match="--no-such-flag"):
        millrace.sql("SELECT 1", "--no-such-flag")


def test_rows_that_are_left_out_are_warned_of():
    Path("a.csv").write_text("v\n1\nx\n")
    with pytest.warns(millrace.JobWarning, match="1 bad"):
        rows = millrace.sql("SELECT CAST(v AS BIGINT) AS v FROM 'a.csv'", "--rejects", "bad.jsonl")
    assert rows.to_pylist() == [{"v": 1}]
