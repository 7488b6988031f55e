"""Runs seeded queries over tables that change, and fails unless the changes add up to DuckDB's answer after each step.

Between steps a job may be killed, and resumed on other workers.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path
from random import Random

from additions import with_additions
from answers import Answer, difference, read_json_value
from changing_tables import ChangingTable
from dialects import for_millrace
from engines import ask_duckdb, environment_of
from queries import Queries
from seeds import Disagreement, run_seeds

STEPS = 4
SECONDS_FOR_A_STEP = 20
SHARE_WITH_CHECKPOINTS = 0.3
SHARE_SPILLED = 0.2
SHARE_OF_EMPTY_KEPT = 0.1


class History:
    def __init__(self, host: Path, folder: Path, seed: int) -> None:
        self.host = host
        self.folder = folder
        self.random = Random(seed)
        self.tables = [ChangingTable(self.random, name, folder) for name in ["t", "u", "w"]]
        while True:
            self.query = Queries(self.random, [table.table for table in self.tables]).outermost()[0].text
            # A join as of a time takes no changes.
            if "ASOF" not in self.query and (ask_duckdb(self.query).rows or self.random.random() < SHARE_OF_EMPTY_KEPT):
                break
        self.script = "".join(table.declaration() for table in self.tables)
        self.script += for_millrace(with_additions(self.query, [])) + "\n"
        (folder / "job.sql").write_text(self.script, encoding="utf-8")
        self.has_checkpoints = self.random.random() < SHARE_WITH_CHECKPOINTS
        self.flags = ["--checkpoint", "saved", "--checkpoint-every", "10ms"] if self.has_checkpoints else []
        if self.random.random() < SHARE_SPILLED:
            self.flags += ["--max-state", "1", "--state-dir", "state"]
        self.job = self.start()

    def start(self) -> subprocess.Popen[bytes]:
        workers = str(self.random.choice([1, 2, 3]))
        command = ["run", "job.sql", "--output", "out.jsonl", "--changes", "diff", "--workers", workers, *self.flags]
        with (self.folder / "messages").open("a") as messages:
            print("host", *command, file=messages, flush=True)
            return subprocess.Popen(
                [self.host, *command], cwd=self.folder, env=environment_of(self.host), stderr=messages
            )

    def check(self) -> None:
        try:
            self.await_answer("at the start")
            for step in range(1, STEPS + 1):
                for table in self.random.sample(self.tables, self.random.randint(1, len(self.tables))):
                    table.change()
                if self.has_checkpoints and self.random.random() < 0.5:
                    time.sleep(self.random.uniform(0, 0.02))
                    self.job.kill()
                    self.job.wait()
                    self.job = self.start()
                self.await_answer(f"after step {step}")
            # What comes after the right answer would make it wrong again.
            time.sleep(0.03)
            self.await_answer("at the end")
        finally:
            self.job.kill()
            self.job.wait()

    def await_answer(self, when: str) -> None:
        expected, deadline = ask_duckdb(self.query), time.monotonic() + SECONDS_FOR_A_STEP
        while True:
            status = self.job.poll()
            problem = difference(self.sum_of_changes(expected), expected, is_ordered=False)
            if status not in (None, 0):
                raise self.disagreement(f"{when}, Millrace ended with {status}")
            if not problem:
                return
            if status is not None or time.monotonic() > deadline:
                raise self.disagreement(f"{when}, {problem}")
            time.sleep(0.003)

    def sum_of_changes(self, expected: Answer) -> Answer:
        output = self.folder / "out.jsonl"
        counts: Counter[str] = Counter()
        rows, names = {}, expected.names
        for line in (output.read_bytes() if output.exists() else b"").split(b"\n")[:-1]:
            members = json.loads(line, parse_float=Decimal)
            weight = members.pop("diff")
            row, names = repr(members), list(members)
            counts[row] += weight
            if counts[row] < 0:
                raise self.disagreement(f"a row went that was not there: {line.decode()}")
            rows[row] = tuple(map(read_json_value, members.values(), expected.types))
        return Answer(names, expected.types, [rows[row] for row in counts.elements()])

    def disagreement(self, problem: str) -> Disagreement:
        return Disagreement(f"{self.script}{(self.folder / 'messages').read_text(encoding='utf-8')}{problem}")


def check(host: Path, folder: Path, seed: int) -> None:
    History(host, folder, seed).check()


if __name__ == "__main__":
    sys.exit(run_seeds(check, __doc__, "histories", 200))
