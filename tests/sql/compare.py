"""Runs seeded queries through Millrace and DuckDB, and fails if any column differs in its type or its values.

Some are run again with another column, a true filter or another output, which must change nothing.
"""

import shlex
import sys
from pathlib import Path
from random import Random

from additions import Addition, with_additions
from answers import Answer, difference, from_json, from_parquet, in_parquet
from dialects import for_millrace
from engines import NoAnswer, ask_duckdb, oracle, run_millrace
from queries import Queries
from seeds import Disagreement, run_seeds
from tables import random_table

SHARE_IN_JSON = 0.3
SHARE_OF_EMPTY_KEPT = 0.1
SHARE_WITH_ADDITIONS = 0.4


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
            try:
                self.expected = ask_duckdb(self.query.text)
            except NoAnswer:
                continue
            if self.expected.rows or self.random.random() < SHARE_OF_EMPTY_KEPT:
                break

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


def check(host: Path, folder: Path, seed: int) -> None:
    Case(host, folder, seed).check()


if __name__ == "__main__":
    sys.exit(run_seeds(check, __doc__, "queries", 600))
