"""The two engines that are compared."""

import os
import subprocess
from functools import cache
from pathlib import Path

import duckdb

SECONDS_ALLOWED = 120


@cache
def oracle() -> duckdb.DuckDBPyConnection:
    # It would otherwise fetch missing extensions from the network.
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def run_millrace(host: Path, folder: Path, arguments: list[str]) -> str | None:
    """Answers how it failed, if it did."""
    # Compiled plugins are kept beside the binary, and out of the user's own cache.
    environment = os.environ | {"XDG_CACHE_HOME": str(host.parent.parent / "tmp/cache")}
    try:
        run = subprocess.run(
            [host, *arguments],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            timeout=SECONDS_ALLOWED,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"Millrace did not end within {SECONDS_ALLOWED} s"
    return f"Millrace failed: {run.stderr.strip()}" if run.returncode != 0 else None
