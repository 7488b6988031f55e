"""Decorated functions."""

import math
import os
import re
import urllib.parse
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest

import millrace

RATES = {"eur": 2, "gbp": math.inf}
DIGITS = re.compile(r"\d+")


def rate_of(currency, otherwise=RATES["eur"]):
    return RATES.get(currency and urllib.parse.unquote(currency), otherwise)


@millrace.function
def label(amount: float, currency: str | None, day: date) -> list[str]:
    if amount < 0:
        return [Path("/etc/passwd").read_text()]
    return [*DIGITS.findall(str(math.floor(amount * rate_of(currency)))), str(day + timedelta(days=1))]


def built():
    return {path: path.stat().st_ino for path in Path(os.environ["XDG_CACHE_HOME"], "millrace").glob("label-*")}


def test_a_function_runs_in_a_sandbox_and_is_built_once():
    table = {"a": [1.75, 4, None], "c": ["eur", None, "eur"], "d": [date(2024, 2, 29)] * 3}
    rows = millrace.sql("SELECT LABEL(a, c, d) AS labels FROM t", t=table).to_arrow()
    assert rows["labels"].to_pylist() == [["3", "2024-03-01"], ["8", "2024-03-01"], None]
    before = built()
    with pytest.raises(millrace.JobError, match="/etc/passwd"):
        millrace.sql("SELECT label(-a, c, d) FROM t", t=table)
    assert built() == before != {}


def test_what_cannot_be_sandboxed_is_named():
    with pytest.raises(millrace.QueryError, match="the parameter `x` of `untyped`"):

        @millrace.function
        def untyped(x) -> int:
            return x

    @millrace.function
    def with_pandas(x: int) -> bool:
        return pd.isna(x)

    with pytest.raises(millrace.QueryError, match="`pd` is or holds a module"):
        millrace.sql("SELECT with_pandas(1)")
