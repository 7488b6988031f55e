"""Seeded tables whose inserts, updates and deletes are appended to a file for Millrace, and made in DuckDB."""

from pathlib import Path
from random import Random

from engines import oracle
from tables import Row, as_json, random_table, random_value


class ChangingTable:
    def __init__(self, random: Random, name: str, folder: Path) -> None:
        self.random = random
        self.table = random_table(random, name)
        self.form = random.choice(["diff", "diff", "upsert", "debezium", "debezium by key"])
        self.path = folder / f"{name}.jsonl"
        self.next_id = len(self.table.rows)
        self.publish([line for row in self.table.rows for line in self.lines(None, row)])

    def declaration(self) -> str:
        key = ", PRIMARY KEY (id)" if self.form in ("upsert", "debezium by key") else ""
        settings = f"input = '{self.path.name}', follow = true, changes = '{self.form.split()[0]}'"
        return f"CREATE TABLE {self.table.name} ({self.table.definitions()}{key}) WITH ({settings});\n"

    def change(self) -> None:
        rows, lines = self.table.rows, []
        for _ in range(self.random.choice([1, 1, 2, 5, 20])):
            old = rows.pop(self.random.randrange(len(rows))) if rows and self.random.random() < 0.7 else None
            new = self.successor(old) if old is None or self.random.random() < 0.6 else None
            rows += [new] if new else []
            lines += self.lines(old, new)
        self.publish(lines)

    def successor(self, old: Row | None) -> Row:
        """A new row, or an old one with some cells changed. The `id` and the `ts` are never null."""
        self.next_id += 1
        first, *others, last = self.table.columns
        cells = [None if self.random.random() < 0.15 else random_value(self.random, of, "jsonl") for of in others]
        row = (self.next_id, *cells, random_value(self.random, last, "jsonl"))
        if old is None:
            return row
        shares = [0.1 if column == first else 0.4 for column in self.table.columns]
        return tuple(
            new if self.random.random() < share else was for was, new, share in zip(old, row, shares, strict=True)
        )

    def lines(self, old: Row | None, new: Row | None) -> list[str]:
        keeps_key = old is not None and new is not None and old[0] == new[0]
        if self.form.startswith("debezium"):
            operation = "c" if old is None else "d" if new is None else "u"
            before = None if keeps_key and self.form == "debezium by key" else old
            return [f'{{"before": {self.record(before)}, "after": {self.record(new)}, "op": "{operation}"}}']
        goes = [] if old is None or (keeps_key and self.form == "upsert") else [self.record(old, ', "diff": -1')]
        return goes + ([] if new is None else [self.record(new, ', "diff": 1')])

    def record(self, row: Row | None, more: str = "") -> str:
        if row is None:
            return "null"
        members = (f'"{name}": {as_json(value)}' for (name, _), value in zip(self.table.columns, row, strict=True))
        return "{" + ", ".join(members) + more + "}"

    def publish(self, lines: list[str]) -> None:
        self.table.load(oracle())
        with self.path.open("a", encoding="utf-8") as file:
            file.write("".join(line + "\n" for line in lines))
