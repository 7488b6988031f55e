"""Runs seeded queries through Millrace and DuckDB, and fails if any column differs in its type or its values.

Some are run again with another column, a true filter or another output, which must change nothing.
"""

import argparse
import shlex
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random

import duckdb
from additions import Addition, with_additions
from answers import Answer, difference, from_duckdb, from_json, from_parquet, in_parquet
from dialects import for_duckdb, for_millrace
from engines import oracle, run_millrace
from queries import Queries
from tables import random_table

SHARE_IN_JSON = 0.3
SHARE_OF_EMPTY_KEPT = 0.1
SHARE_WITH_ADDITIONS = 0.4


class Disagreement(Exception):
    pass


class Case:
    """One seed's tables, which it writes to a folder, and its query."""

    def __init__(self, host: Path, folder: Path, seed: int) -> None:
        self.host = host
        self.folder = folder
        self.random = Random(seed)
        self.tables = [random_table(self.random, name) for name in ["t", "u", "w"]]
        for table in self.tables:
            table.load(oracle())
            table.write(folder, self.random, oracle())
        self.is_json = self.random.random() < SHARE_IN_JSON
        self.workers = self.random.choice([1, 2, 3])
        # Half of all queries have no rows. Those show only types, so most of them are passed over.
        while True:
            self.query, self.is_ordered = Queries(self.random, self.tables).outermost()
            self.expected = self.ask_duckdb()
            if self.expected.rows or self.random.random() < SHARE_OF_EMPTY_KEPT:
                break

    def ask_duckdb(self) -> Answer:
        query = for_duckdb(with_additions(self.query.text, []))
        try:
            return from_duckdb(oracle(), f"DROP VIEW IF EXISTS w1; DROP VIEW IF EXISTS w0; {query}")
        except duckdb.Error as error:
            raise Disagreement(f"{query}\nDuckDB failed: {error}") from error

    def check(self) -> None:
        expected = self.expected if self.is_json else in_parquet(self.expected)
        self.check_millrace("plain", [], expected)
        if self.random.random() < SHARE_WITH_ADDITIONS:
            self.check_millrace("added", self.random.sample(list(Addition), self.random.randint(1, 3)), expected)

    def check_millrace(self, name: str, additions: list[Addition], expected: Answer) -> None:
        script = "".join(table.declaration() for table in self.tables)
        script += for_millrace(with_additions(self.query.text, additions)) + "\n"
        (self.folder / f"{name}.sql").write_text(script, encoding="utf-8")
        output = self.folder / f"{name}.{'jsonl' if self.is_json else 'parquet'}"
        arguments = ["run", f"{name}.sql", "--workers", str(self.workers), "--output", output.name]
        problem = run_millrace(self.host, self.folder, arguments)
        if not problem:
            found = from_json(output, expected) if self.is_json else from_parquet(oracle(), output)
            if Addition.COLUMN in additions:
                found = found.first_columns(len(expected.names))
            problem = difference(found, expected, self.is_ordered)
        if problem:
            formats = ", ".join(f"{table.name} is {table.suffix}" for table in self.tables)
            cause = "".join(f"with {addition.value}, " for addition in additions)
            raise Disagreement(f"host {shlex.join(arguments)}, where {formats}\n{script}{cause}{problem}")


def report(host: Path, keep: Path | None, seed: int) -> str | None:
    """None if the engines agree."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            Case(host, keep or Path(scratch), seed).check()
        except Disagreement as disagreement:
            return f"seed {seed}: {disagreement}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("host", type=Path)
    parser.add_argument("--queries", type=int, default=600)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="an empty folder to leave the files of one query in")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + (1 if arguments.keep else arguments.queries))
    failures = 0
    with ProcessPoolExecutor() as pool:
        for text in pool.map(partial(report, arguments.host.resolve(), arguments.keep), seeds, chunksize=10):
            if text:
                failures += 1
                print(text, end="\n\n", flush=True)
    print(f"{len(seeds) - failures} of {len(seeds)} queries agree")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
