"""Every way in which Millrace's manual differs from DuckDB on purpose. The comparison allows for nothing else.

A generated query is written for both engines, with «ours¦theirs» where they part.
"""

import re
from datetime import timedelta

CHOICE = re.compile("«([^«»]*)¦([^«»]*)»")
DUCKDB_INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"}


def either(ours: str, theirs: str) -> str:
    """The same meaning, in two spellings."""
    return f"«{for_millrace(ours)}¦{for_duckdb(theirs)}»"


def for_millrace(text: str) -> str:
    return CHOICE.sub(r"\1", text)


def for_duckdb(text: str) -> str:
    return CHOICE.sub(r"\2", text)


def quotient(dividend: str, divisor: str) -> str:
    """`/` gives a DOUBLE, and null for a division by zero."""
    return either(f"({dividend} / {divisor})", f"(CAST({dividend} AS DOUBLE) / nullif({divisor}, 0))")


def remainder(dividend: str, divisor: str) -> str:
    """That of a division by zero is null too."""
    return either(f"({dividend} % {divisor})", f"({dividend} % nullif({divisor}, 0))")


def fraction(digits: str) -> str:
    """A written fraction is a DOUBLE, unless it stands beside a decimal."""
    return either(digits, f"CAST({digits} AS DOUBLE)")


def rounded(function: str, number: str) -> str:
    """`floor`, `ceil` and `round` with no digits give a BIGINT."""
    return either(f"{function}({number})", f"CAST({function}({number}) AS BIGINT)")


def correlation(one: str, other: str) -> str:
    """That of values that do not vary is null, as in PostgreSQL."""
    return either(f"corr({one}, {other})", f"nullif(corr({one}, {other}), 'nan')")


def milliseconds(interval: timedelta) -> int | float:
    """An INTERVAL is read and written as its milliseconds."""
    whole, rest = divmod(interval, timedelta(milliseconds=1))
    return interval / timedelta(milliseconds=1) if rest else whole


def without_precision(name: str) -> str:
    """The engines agree on a decimal's scale, but each has its own rules for the digits before the point."""
    return re.sub(r"DECIMAL\(\d+,", "DECIMAL(*,", name)


def millrace_type(duckdb_type: str) -> str:
    """Every whole number is a BIGINT."""
    element, bracket, rest = duckdb_type.partition("[")
    return "BIGINT" + bracket + rest if element in DUCKDB_INTEGERS else without_precision(duckdb_type)


def parquet_type(name: str) -> str:
    """What DuckDB calls a column of that type in Millrace's Parquet. Every TIMESTAMP is an instant."""
    return {"TIMESTAMP": "TIMESTAMP WITH TIME ZONE", "INTERVAL": "DOUBLE"}.get(name, name)
