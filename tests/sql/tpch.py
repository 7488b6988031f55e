"""Runs the 22 queries of TPC-H on bare CSV and on Parquet, and fails unless each gives DuckDB's rows in their order."""

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
import time
from datetime import date
from decimal import Decimal
from pathlib import Path

from engines import oracle, run_millrace

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]
FORMATS = ["csv", "parquet"]
# The last digits of a sum of doubles depend on its order.
DOUBLES_DIFFER_BY = 1e-11


def queries() -> dict[str, str]:
    text = Path(__file__).with_suffix(".sql").read_text(encoding="utf-8")
    return dict(re.findall(r"^-- (q\d+):.*\n((?:.+\n)+)", text, re.MULTILINE))


def generate(folder: Path, scale: float) -> None:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    for suffix in FORMATS:
        command = [generator, suffix, f"--scale-factor={scale}", f"--output-dir={folder}", "--quiet"]
        subprocess.run(command, check=True)


def is_same(found: object, expected: object, suffix: str) -> bool:
    """Bare CSV has doubles where Parquet has decimals, which must be exact."""
    match expected, found:
        case float(), Decimal() | int():
            return math.isclose(found, expected, rel_tol=DOUBLES_DIFFER_BY)
        case Decimal(), Decimal() | int() if suffix == "csv":
            return math.isclose(found, expected, rel_tol=DOUBLES_DIFFER_BY)
        case date(), _:
            return found == expected.isoformat()
    return found == expected


def problem(host: Path, folder: Path, query: str, suffix: str, expected: list[tuple]) -> str | None:
    tables = "".join(f"CREATE VIEW {table} AS SELECT * FROM '{table}.{suffix}';\n" for table in TABLES)
    (folder / "query.sql").write_text(tables + query, encoding="utf-8")
    output = folder / "answer.jsonl"
    output.unlink(missing_ok=True)
    if failure := run_millrace(host, folder, ["run", "query.sql", "--output", output.name]):
        return failure
    lines = output.read_text(encoding="utf-8").splitlines()
    rows = [tuple(json.loads(line, parse_float=Decimal).values()) for line in lines]
    for found, row in zip(rows, expected, strict=False):
        if len(found) != len(row) or not all(is_same(*pair, suffix) for pair in zip(found, row, strict=True)):
            return f"found {found}, and not {row}"
    return None if len(rows) == len(expected) else f"found {len(rows)} rows, and not {len(expected)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("host", type=Path)
    parser.add_argument("--scale", type=float, default=0.05, help="below 0.05, some queries have no rows")
    arguments = parser.parse_args()
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        generate(folder, arguments.scale)
        for table in TABLES:
            oracle().read_parquet(str(folder / f"{table}.parquet")).create_view(table)
        for name, query in queries().items():
            expected = oracle().execute(query).fetchall()
            if not any(value is not None for row in expected for value in row):
                raise SystemExit(f"{name} has no answer at this scale, so it would show nothing")
            for suffix in FORMATS:
                start = time.monotonic()
                verdicts.append(problem(arguments.host.resolve(), folder, query, suffix, expected))
                print(f"{name}, {suffix}: {verdicts[-1] or 'right'} ({time.monotonic() - start:.2f} s)", flush=True)
    print(f"{verdicts.count(None)} of {len(verdicts)} answers are right")
    return 1 if any(verdicts) else 0


if __name__ == "__main__":
    sys.exit(main())
