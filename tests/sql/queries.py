"""Seeded queries, each of which has only one right answer."""

from random import Random
from typing import NamedTuple

from additions import Addition, optional
from dialects import either
from expressions import COMPARISONS, Expressions
from kinds import Column, Kind
from tables import Table

# The tables' own names are among them, so that aliases shadow columns.
ALIASES = ["k", "v", "s", "id", "ts", "a", "b", "c"]
JOINS = ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "SEMI JOIN", "ANTI JOIN"]


class Query(NamedTuple):
    text: str
    columns: list[Column]


class Queries:
    def __init__(self, random: Random, tables: list[Table]) -> None:
        self.random = random
        self.tables = {table.name: table.columns for table in tables}
        self.common: dict[str, list[Column]] = {}
        self.aliases = 0

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def named(self, text: str, columns: list[Column]) -> Query:
        self.aliases += 1
        alias = f"r{self.aliases}"
        return Query(f"{text} AS {alias}", [Column(f"{alias}.{name}", kind) for name, kind in columns])

    def outermost(self) -> tuple[Query, bool]:
        """Also answers whether the order of its rows is told."""
        definitions = []
        for number in range(self.random.choice([0, 0, 0, 1, 2])):
            query = self.query(1)
            self.common[f"w{number}"] = query.columns
            definitions.append((f"w{number}", query.text))
        text, columns = self.query(self.random.choice([0, 1, 1, 2]))
        is_ordered = self.chance(0.2)
        if is_ordered:
            text += self.order_and_limit(columns)
        if self.chance(0.3):
            views = "".join(f"CREATE VIEW {name} AS {body};\n" for name, body in definitions)
            return Query(views + self.other_output() + text, columns), is_ordered
        if definitions:
            text = "WITH " + ", ".join(f"{name} AS ({body})" for name, body in definitions) + "\n" + text
        self.common.clear()
        return Query(self.other_output() + text, columns), is_ordered

    def other_output(self) -> str:
        statements = f"CREATE TABLE other WITH (output = 'other.csv');\nINSERT INTO other {self.query(0).text};\n"
        return optional(Addition.OUTPUT, statements)

    def direction(self) -> str:
        return self.random.choice(["", "", " DESC", " NULLS FIRST", " DESC NULLS FIRST", " ASC NULLS LAST"])

    def order_and_limit(self, columns: list[Column]) -> str:
        keys = [self.random.choice([name, str(number)]) for number, (name, _) in enumerate(columns, 1)]
        self.random.shuffle(keys)
        limit = self.random.choice(["", " LIMIT 0", " LIMIT 1", " LIMIT 5", " LIMIT 4 OFFSET 2"])
        return " ORDER BY " + ", ".join(key + self.direction() for key in keys) + limit

    def query(self, depth: int) -> Query:
        is_union = self.chance(0.12)
        first = self.select(depth, is_union)
        if not is_union:
            return first
        tables, columns = self.table(0)
        second = Expressions(self.random, columns)
        values = ", ".join(second.value(second.comparable(kind), 1) for _, kind in first.columns)
        union = self.random.choice(["UNION ALL"] * 3 + ["UNION", "EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL"])
        return Query(f"{first.text} {union} SELECT {values} FROM {tables}", first.columns)

    def table(self, depth: int) -> Query:
        if depth > 0 and self.chance(0.4):
            text, columns = self.query(depth - 1)
            return self.named(f"({text}{self.order_and_limit(columns) if self.chance(0.1) else ''})", columns)
        if self.chance(0.04):
            return self.constants()
        name, columns = self.random.choice([*self.tables.items(), *self.common.items()])
        # A window on a table's own column makes a bad record of a null.
        times = ["ts"] if name in self.tables else [column for column, kind in columns if kind == Kind.TIMESTAMP]
        if not times or not self.chance(0.2):
            return self.named(name, columns)
        time, slide, frames = self.random.choice(times), self.random.choice([4, 10, 15]), self.random.randint(1, 3)
        lengths = f"INTERVAL '{slide}' SECOND" + (f", INTERVAL '{slide * frames}' SECOND" if frames > 1 else "")
        function = "HOP" if frames > 1 else "TUMBLE"
        ours = self.random.choice(
            [
                f"{function}({name}, {time}, {lengths})",
                f"TABLE({function}(TABLE {name}, DESCRIPTOR({time}), {lengths}))",
            ]
        )
        start = f"time_bucket(INTERVAL {slide} SECOND, {time}) - to_seconds({slide} * back)"
        theirs = (
            f"(SELECT {name}.*, {start} AS window_start, window_start + INTERVAL {slide * frames} SECOND AS window_end "
            f"FROM {name}, range({frames}) AS frames(back) WHERE {time} IS NOT NULL)"
        )
        bounds = [Column("window_start", Kind.TIMESTAMP), Column("window_end", Kind.TIMESTAMP)]
        return self.named(either(ours, theirs), columns + bounds)

    def constants(self) -> Query:
        values = Expressions(self.random, [])
        columns = [Column("k", Kind.INTEGER), Column("s", Kind.TEXT), Column("ts", Kind.TIMESTAMP)]
        rows = [[values.constant(kind) for _, kind in columns] for _ in range(self.random.randint(1, 4))]
        if len(rows) == 1:
            listed = ", ".join(f"{value} AS {name}" for value, (name, _) in zip(rows[0], columns, strict=True))
            return self.named(f"(SELECT {listed})", columns)
        text, named = self.named("(VALUES " + ", ".join(f"({', '.join(row)})" for row in rows) + ")", columns)
        return Query(f"{text}(k, s, ts)", named)

    def join_condition(self, left: list[Column], right: list[Column]) -> str | None:
        """A condition that compares two sides, or None if they have no type in common."""
        random, sides = self.random, [Expressions(self.random, left), Expressions(self.random, right)]
        shared = [column.kind for column in left if sides[1].column(column.kind)]
        if not shared:
            return None
        conditions = []
        for kind in random.choices(shared, k=random.choice([1, 1, 1, 2])):
            operands = [sides[0].column(kind), sides[1].column(sides[1].comparable(kind)) or sides[1].column(kind)]
            if kind == Kind.INTEGER and self.chance(0.3):
                operands[0] += " % 4"
            random.shuffle(operands)
            operator = random.choice(["="] * 8 + ["IS NOT DISTINCT FROM", random.choice(COMPARISONS)])
            conditions.append("(" + f" {operator} ".join(operands) + ")")
        if Kind.INTEGER in shared and self.chance(0.08):
            point, low, high = (sides[side].column(Kind.INTEGER) for side in [0, 1, 1])
            low_shift, high_shift = random.choices(["", "", " + 2", " - 2"], k=2)
            conditions = [f"{point} BETWEEN {low}{low_shift} AND {high}{high_shift}"]
        if Kind.TIMESTAMP in shared and self.chance(0.5):
            one, other = random.sample([side.column(Kind.TIMESTAMP) for side in sides], 2)
            between = f"{one} BETWEEN {other} - {sides[0].interval()} AND {other} + {sides[0].interval()}"
            conditions.append(random.choice([between, between, f"{one} {random.choice(COMPARISONS)} {other}"]))
        if self.chance(0.3):
            conditions.append(Expressions(random, random.choice([left, right, left + right])).condition(1))
        random.shuffle(conditions)
        return " AND ".join(conditions)

    def as_of(self, left: list[Column]) -> Query:
        """Of rows that are level in time, either engine may take any, so each key has one row for each time."""
        name = self.random.choice(list(self.tables))
        columns = [Column("k", Kind.INTEGER), Column("v", Kind.INTEGER), Column("ts", Kind.TIMESTAMP)]
        table, right = self.named(f"(SELECT k, ts, max(v) AS v FROM {name} GROUP BY k, ts)", columns)
        times = f"{left[-1].text} {self.random.choice(['>=', '>', '<=', '<'])} {right[2].text}"
        keys = f"{left[1].text} = {right[0].text}"
        if self.chance(0.5):
            return Query(f" ASOF {self.random.choice(['', 'LEFT '])}JOIN {table} ON {keys} AND {times}", right)
        ours = f"ASOF JOIN {table} MATCH_CONDITION ({times}) ON {keys}"
        return Query(" " + either(ours, f"ASOF LEFT JOIN {table} ON {keys} AND {times}"), right)

    def joined(self, depth: int) -> Query:
        if self.chance(0.05):
            text, columns = self.named(*self.random.choice(list(self.tables.items())))
            join, right = self.as_of(columns)
            return Query(text + join, columns + right)
        text, columns = self.table(depth)
        for _ in range(self.random.choice([0, 0, 1, 1, 2])):
            (table, right), join = self.table(depth), self.random.choice(JOINS)
            if self.chance(0.05):
                text, columns = f"{text} CROSS JOIN {table}", columns + right
            elif condition := self.join_condition(columns, right):
                text += f" {join} {table} ON {condition}"
                columns = columns if join in ("SEMI JOIN", "ANTI JOIN") else columns + right
        if (array := Expressions(self.random, columns).column(Kind.ARRAY)) and self.chance(0.15):
            self.aliases += 1
            element = f"e{self.aliases}"
            columns = [*columns, Column(element, Kind.INTEGER)]
            if self.chance(0.5):
                text += f" LEFT JOIN UNNEST({array}) WITH ORDINALITY AS {element}s({element}, {element}_at) ON true"
                columns.append(Column(f"{element}_at", Kind.INTEGER))
            else:
                text += f" CROSS JOIN UNNEST({array}) AS {either(element, f'{element}s({element})')}"
        return Query(text, columns)

    def subquery_test(self, outer: list[Column]) -> str:
        table, inner = self.table(0)
        own, theirs = Expressions(self.random, outer), Expressions(self.random, inner)
        kind = own.kind()
        one, other = own.value(kind, 1), theirs.value(kind, 1)
        negation, comparison = self.random.choice(["", "NOT "]), self.random.choice(COMPARISONS)
        forms = [
            f"{one} {negation}IN (SELECT {other} FROM {table} WHERE {theirs.condition(1)})",
            f"{one} {comparison} (SELECT max({other}) FROM {table})",
            f"{one} {comparison} {self.random.choice(['ANY', 'ALL'])} (SELECT {other} FROM {table})",
        ]
        if self.chance(0.3):
            pairs = [[side.plain(Kind.INTEGER), side.plain(Kind.TEXT)] for side in [own, theirs]]
            forms.append(f"({', '.join(pairs[0])}) {negation}IN (SELECT {', '.join(pairs[1])} FROM {table})")
        if condition := self.join_condition(outer, inner):
            forms += [
                f"{negation}EXISTS (SELECT 1 FROM {table} WHERE {condition})",
                f"{negation}EXISTS (SELECT 1 FROM {table} WHERE {condition})",
                f"{one} {negation}IN (SELECT {other} FROM {table} WHERE {condition})",
                f"{one} {comparison} (SELECT min({other}) FROM {table} WHERE {condition})",
            ]
        test = self.random.choice(forms)
        return f"({test} OR {own.condition(0)})" if self.chance(0.25) else test

    def subquery_value(self, outer: list[Column]) -> Column:
        table, inner = self.table(0)
        theirs = Expressions(self.random, inner)
        condition = self.join_condition(outer, inner) or theirs.condition(0)
        call, column = theirs.aggregate(), self.random.choice(inner)
        first = f"SELECT {column.text} FROM {table} WHERE {condition} ORDER BY {column.text}{self.direction()} LIMIT 1"
        return self.random.choice(
            [
                Column(f"(SELECT {call.text} FROM {table} WHERE {condition})", call.kind),
                Column(f"({first})", column.kind),
                Column(f"({self.subquery_test(outer)})", Kind.BOOLEAN),
            ]
        )

    def over(self, columns: list[Column]) -> tuple[list[Column], str]:
        """Calls with OVER. Those that tell level rows apart share one order, which has every column in it."""
        random, values = self.random, Expressions(self.random, columns)
        partition = ", ".join(column.text for column in random.sample(columns, random.randint(0, min(2, len(columns)))))
        partition = f"PARTITION BY {partition} " if partition else ""
        keys = random.sample(columns, len(columns))
        if self.chance(0.6):
            keys.sort(key=lambda column: column.kind != Kind.TIMESTAMP)
        order = [column.text + self.direction() for column in keys]
        whole, first = f"{partition}ORDER BY {', '.join(order)}", f"{partition}ORDER BY {order[0]}"
        ends = ["UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "3 FOLLOWING"]
        start = random.randrange(len(ends))
        frame = f"BETWEEN {ends[start]} AND {random.choice([*ends[max(start, 1) :], 'UNBOUNDED FOLLOWING'])}"
        framed = random.choice([whole, f"{whole} ROWS {frame}"])
        (call, kind), earlier = values.aggregate(is_over=True), random.choice(columns)
        nulls = random.choice(["", "", " IGNORE NULLS"])
        calls = [
            Column(f"row_number() OVER ({whole})", Kind.INTEGER),
            Column(f"{random.choice(['rank', 'dense_rank'])}() OVER ({first})", Kind.INTEGER),
            Column(f"lag({earlier.text}, {random.randint(0, 2)}) OVER ({whole})", earlier.kind),
            Column(f"lag({earlier.text}, 1, {values.constant(earlier.kind)}) OVER ({whole})", earlier.kind),
            Column(f"{call} OVER ({whole} ROWS {random.choice(['UNBOUNDED', '0', '2'])} PRECEDING)", kind),
            Column(f"{call} OVER ({random.choice([first, partition])})", kind),
            Column(f"lead({earlier.text}, {random.randint(0, 2)}) OVER ({whole})", earlier.kind),
            Column(f"lead({earlier.text}, 1, {values.constant(earlier.kind)}) OVER ({whole})", earlier.kind),
            Column(f"{random.choice(['first', 'last'])}_value({earlier.text}{nulls}) OVER ({framed})", earlier.kind),
            Column(f"nth_value({earlier.text}, 2) OVER ({framed})", earlier.kind),
            Column(f"ntile({random.randint(1, 5)}) OVER ({whole})", Kind.INTEGER),
            Column(f"{random.choice(['percent_rank', 'cume_dist'])}() OVER ({first})", Kind.ROUNDED),
            Column(f"{call} OVER ({whole} ROWS {frame})", kind),
            Column(f"{call} OVER ({first} GROUPS {frame})", kind),
        ]
        if reach := {Kind.INTEGER: "2", Kind.TIMESTAMP: values.interval()}.get(keys[0].kind):
            for end in ["CURRENT ROW", f"{reach} FOLLOWING"]:
                calls.append(Column(f"{call} OVER ({first} RANGE BETWEEN {reach} PRECEDING AND {end})", kind))
        return random.sample(calls, random.randint(1, 2)), f"row_number() OVER ({whole})"

    def grouped(self, values: Expressions) -> tuple[list[Column], str]:
        """The select list, and the clauses after WHERE."""
        random = self.random
        keys = random.sample(values.columns, random.randint(0, min(2, len(values.columns))))
        keys += [column for column in values.columns if ".window_" in column.text and self.chance(0.6)][:2]
        if (time := values.column(Kind.TIMESTAMP)) and self.chance(0.2):
            keys.append(Column(f"date_trunc('{random.choice(['second', 'minute', 'day'])}', {time})", Kind.TIMESTAMP))
        if (whole := values.column(Kind.INTEGER)) and self.chance(0.15):
            keys.append(Column(f"({whole} % 2)", Kind.INTEGER))
        calls = [values.aggregate() for _ in range(random.randint(0 if keys else 1, 3))]
        spellings = ["ALL", ", ".join(key.text for key in keys), ", ".join(str(n + 1) for n in range(len(keys)))]
        if keys and self.chance(0.15):
            last = keys[-1].text
            sets = f"GROUPING SETS (({spellings[1]}), ({last}), ())"
            spellings = [f"ROLLUP ({spellings[1]})", f"CUBE ({spellings[1]})", sets]
            calls.append(Column(f"grouping({last})", Kind.INTEGER))
        clauses = f" GROUP BY {random.choice(spellings)}" if keys else ""
        if self.chance(0.25):
            clauses += f" HAVING {Expressions(random, [*keys, values.aggregate()]).condition(0)}"
        return keys + calls, clauses

    def select(self, depth: int, is_in_union: bool) -> Query:
        random = self.random
        tables, columns = self.joined(depth)
        values = Expressions(random, columns)
        conditions = [values.condition() for _ in range(random.choice([0, 0, 1, 1, 2]))]
        if self.chance(0.15):
            conditions.append(self.subquery_test(columns))
        clauses = " WHERE " + " AND ".join(conditions) if conditions else ""
        clauses += optional(Addition.FILTER, f" {'AND' if conditions else 'WHERE'} {values.tautology()}")
        if self.chance(0.35):
            items, grouping = self.grouped(values)
            clauses += grouping
            extra = values.aggregate().text
        else:
            extra = values.value(values.kind())
            unqualified = [Column(text.split(".")[-1], kind) for text, kind in columns]
            if len(columns) == len({column.text for column in unqualified}) and self.chance(0.4):
                values = Expressions(random, unqualified)
            items = [Column(values.value(kind), kind) for kind in [values.kind() for _ in range(random.randint(1, 4))]]
            if self.chance(0.1):
                items.append(self.subquery_value(columns))
            if self.chance(0.3):
                calls, number = self.over(columns)
                if self.chance(0.3):
                    clauses += f" QUALIFY {number} <= {random.randint(1, 2)}"
                else:
                    items += calls
        names = random.sample(ALIASES + [f"x{number}" for number in range(len(items))], len(items))
        listed = ", ".join(f"{item.text} AS {name}" for item, name in zip(items, names, strict=True))
        if self.chance(0.1):
            listed = f"DISTINCT {listed}"
        elif not is_in_union:
            listed += optional(Addition.COLUMN, f", {extra} AS extra")
        columns = [Column(name, item.kind) for item, name in zip(items, names, strict=True)]
        text = f"SELECT {listed} FROM {tables}{clauses}"
        if not is_in_union and self.chance(0.04):
            order = ", ".join(name + self.direction() for name in names)
            listed = ", ".join(names)
            text = f"SELECT {listed} FROM (SELECT DISTINCT ON ({names[0]}) * FROM ({text}) ORDER BY {order})"
        return Query(text, columns)
