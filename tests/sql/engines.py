"""The two engines that are compared."""

import os
import subprocess
from functools import cache
from pathlib import Path

import duckdb
from additions import with_additions
from answers import Answer, from_duckdb
from dialects import for_duckdb
from seeds import Disagreement

SECONDS_ALLOWED = 120


class NoAnswer(Disagreement):
    """DuckDB lacks something that a query needs."""


@cache
def oracle() -> duckdb.DuckDBPyConnection:
    # It would otherwise fetch missing extensions from the network.
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def ask_duckdb(generated: str) -> Answer:
    query = for_duckdb(with_additions(generated, []))
    try:
        return from_duckdb(oracle(), f"DROP VIEW IF EXISTS w1; DROP VIEW IF EXISTS w0; {query}")
    except duckdb.NotImplementedException as error:
        raise NoAnswer(f"{query}\nDuckDB cannot run it: {error}") from error
    except duckdb.Error as error:
        raise Disagreement(f"{query}\nDuckDB failed: {error}") from error


def environment_of(host: Path) -> dict[str, str]:
    """Compiled plugins are kept beside the binary, and out of the user's own cache."""
    return os.environ | {"XDG_CACHE_HOME": str(host.parent.parent / "tmp/cache")}


def run_millrace(host: Path, folder: Path, arguments: list[str]) -> str | None:
    """Answers how it failed, if it did."""
    try:
        run = subprocess.run(
            [host, *arguments],
            cwd=folder,
            env=environment_of(host),
            capture_output=True,
            text=True,
            timeout=SECONDS_ALLOWED,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"Millrace did not end within {SECONDS_ALLOWED} s"
    return f"Millrace failed: {run.stderr.strip()}" if run.returncode != 0 else None
