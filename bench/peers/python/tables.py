"""Writes the tables of the everyday queries to a folder, in each format that a query reads."""

import argparse
import subprocess
import sys
from pathlib import Path

from engines import connect_to_duckdb

SCRIPT = Path(__file__).parents[2] / "everyday/tables.sql"
TIMES = "TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%S.%gZ'"
OPTIONS = {
    "csv": f"FORMAT csv, {TIMES}",
    "jsonl": f"FORMAT json, {TIMES}",
    "parquet": "FORMAT parquet",
    "log": "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER '\t'",
}
FILES = {
    "trades": ["csv", "csv.gz", "parquet"],
    "quotes": ["parquet"],
    "symbols": ["csv"],
    "sensors": ["csv", "csv.zst", "parquet"],
    "logs": ["jsonl", "jsonl.gz", "jsonl.zst", "parquet"],
    "access": ["log"],
}
ROWS_AT_SCALE_1 = 4_000_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scale", type=float)
    arguments = parser.parse_args()

    connection = connect_to_duckdb(threads=2)
    connection.execute(f"SET VARIABLE rows = {round(ROWS_AT_SCALE_1 * arguments.scale)}::BIGINT")
    connection.execute(SCRIPT.read_text(encoding="utf-8"))
    for table, suffixes in FILES.items():
        for suffix in suffixes:
            options = OPTIONS[suffix.partition(".")[0]]
            connection.execute(f"COPY {table} TO $1 ({options})", [str(arguments.folder / f"{table}.{suffix}")])
    generator = Path(sys.executable).with_name("tpchgen-cli")
    for suffix in ["csv", "parquet"]:
        flags = [f"--scale-factor={arguments.scale}", f"--output-dir={arguments.folder}", "--quiet"]
        subprocess.run([generator, suffix, *flags], check=True)


if __name__ == "__main__":
    main()
