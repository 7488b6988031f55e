"""Seeded expressions of a given kind over some columns."""

from random import Random

from dialects import correlation, either, fraction, quotient, remainder, rounded
from functions import calls
from kinds import NARROWER, Column, Kind

COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]
CONSTANTS = {
    Kind.BOOLEAN: ["true", "false"],
    Kind.INTEGER: ["0", "1", "2", "3", "(-1)", "50"],
    Kind.LONG_ID: ["9007199254740992", "9007199254740993"],
    Kind.DOUBLE: [fraction("0.5"), fraction("2.0"), fraction("(-1.25)")],
    Kind.ROUNDED: [fraction("0.3"), fraction("19.99")],
    Kind.DECIMAL: ["CAST(1.50 AS DECIMAL(8, 2))", "CAST(0 AS DECIMAL(8, 2))"],
    Kind.FINE_DECIMAL: ["CAST(0.07 AS DECIMAL(10, 4))"],
    Kind.TEXT: ["'a'", "'b'", "'Ab'", "'it''s'", "'7'", "'007'"],
    Kind.DATE: ["DATE '2024-03-01'", "DATE '2024-02-29'"],
    Kind.TIME: ["TIME '09:30:00'", "TIME '09:30:00.000250'"],
    Kind.TIMESTAMP: ["TIMESTAMP '2024-03-01 00:00:00'", "TIMESTAMP '2024-02-29 23:59:45.000250'"],
    Kind.INTERVAL: ["INTERVAL '5' SECOND", "INTERVAL '0' SECOND"],
    Kind.ARRAY: ["CAST('[1, 2]' AS BIGINT[])", "CAST('[]' AS BIGINT[])"],
}
SUMMED = {Kind.INTEGER, Kind.DOUBLE, Kind.DECIMAL, Kind.FINE_DECIMAL}


class Expressions:
    def __init__(self, random: Random, columns: list[Column]) -> None:
        self.random = random
        self.columns = columns

    def kind(self) -> Kind:
        """Mostly that of a column."""
        if self.random.random() < 0.1:
            return self.random.choice(list(Kind))
        return self.random.choice(self.columns).kind

    def comparable(self, kind: Kind) -> Kind:
        """Mostly the same kind."""
        return NARROWER.get(kind, kind) if self.random.random() < 0.25 else kind

    def column(self, kind: Kind) -> str | None:
        fitting = [column.text for column in self.columns if column.kind == kind]
        return self.random.choice(fitting) if fitting else None

    def constant(self, kind: Kind) -> str:
        return self.random.choice(CONSTANTS[kind])

    def interval(self) -> str:
        return self.random.choice(["INTERVAL '{}' SECOND", "INTERVAL '{} seconds'"]).format(self.random.randint(0, 12))

    def plain(self, kind: Kind) -> str:
        return self.column(kind) or self.constant(kind)

    def value(self, kind: Kind, depth: int = 2) -> str:
        if depth == 0 or (self.column(kind) and self.random.random() < 0.55):
            return self.plain(kind)
        one = self.value(kind, depth - 1)
        other = self.random.choice([self.value(kind, depth - 1), self.constant(kind)])
        operations = self.operations(kind, one, other)
        if self.random.random() < 0.4:
            operations = calls(kind, self.random, self.plain) or operations
        if operations and self.random.random() < 0.65:
            return self.random.choice(operations)
        mixed = self.plain(NARROWER[kind]) if self.comparable(kind) != kind else other
        choice = self.condition(depth - 1)
        return self.random.choice(
            [
                f"coalesce({one}, {mixed})",
                f"coalesce({mixed}, {one})",
                f"{self.random.choice(['least', 'greatest'])}({one}, {mixed})",
                f"nullif({one}, {other})",
                f"CASE WHEN {choice} THEN {mixed} ELSE {one} END",
                f"CASE WHEN {choice} THEN {one} END",
            ]
        )

    def operations(self, kind: Kind, one: str, other: str) -> list[str]:
        """Forms that give a kind, of two values of that kind and of any columns."""
        random, plain = self.random, self.plain
        whole = plain(Kind.INTEGER)
        match kind:
            case Kind.BOOLEAN:
                return [f"({self.condition(0)})", f"(NOT {one})", f"({one} AND {other})", f"({one} OR {other})"]
            case Kind.INTEGER:
                number = plain(random.choice([Kind.DOUBLE, Kind.DECIMAL]))
                return [
                    f"({one} + {other})",
                    f"({one} - {other} - 1)",
                    f"({one} % 7 * 2)",
                    remainder(one, other),
                    f"abs({one})",
                    rounded(random.choice(["floor", "ceil", "round"]), number),
                    f"length({plain(Kind.TEXT)})",
                    f"second({plain(Kind.TIMESTAMP)})",
                    f"{random.choice(['year', 'month', 'day', 'isodow'])}({plain(Kind.DATE)})",
                    f"({plain(Kind.DATE)} - {plain(Kind.DATE)})",
                    *self.array_reads(),
                ]
            case Kind.DOUBLE:
                return [
                    f"({one} + {other})",
                    f"({whole} - {one})",
                    f"({one} * ({whole} % 5))",
                    f"({whole} * {fraction('0.5')})",
                    f"abs({one})",
                    f"CAST({whole} AS DOUBLE)",
                    quotient(random.choice([one, whole]), f"({plain(Kind.INTEGER)} % 3)"),
                ]
            case Kind.ROUNDED:
                dividend = plain(random.choice([Kind.INTEGER, Kind.DOUBLE, Kind.DECIMAL]))
                return [quotient(dividend, whole), f"CAST({plain(Kind.DECIMAL)} AS DOUBLE)", f"abs({one})"]
            case Kind.DECIMAL:
                return [
                    f"({one} + {other})",
                    f"({one} - {whole})",
                    f"({one} + 0.07)",
                    f"({one} * ({whole} % 5))",
                    f"(round({one}, 1) + {other})",
                    f"abs({one})",
                    f"CAST({plain(random.choice([Kind.INTEGER, Kind.DOUBLE, Kind.FINE_DECIMAL]))} AS DECIMAL(18, 2))",
                ]
            case Kind.FINE_DECIMAL:
                coarse = plain(Kind.DECIMAL)
                return [f"({one} - {other})", f"({one} + {coarse})", f"({coarse} * 0.07)"]
            case Kind.TEXT:
                spelled = random.choice([Kind.INTEGER, Kind.LONG_ID, Kind.DECIMAL, Kind.DATE, Kind.BOOLEAN])
                return [
                    f"upper({one})",
                    f"({one} || {other})",
                    f"substr({one}, 1, 1)",
                    f"CAST({plain(spelled)} AS TEXT)",
                ]
            case Kind.DATE:
                days = f"CAST({whole} % 40 AS INTEGER)"
                return [f"({one} + 1)", f"({one} - {days})", f"CAST({plain(Kind.TIMESTAMP)} AS DATE)"]
            case Kind.TIME:
                return [f"CAST({plain(Kind.TIMESTAMP)} AS TIME)"]
            case Kind.TIMESTAMP:
                return [
                    f"({one} + {self.interval()})",
                    f"({one} - {self.interval()})",
                    f"({one} + {plain(Kind.INTERVAL)})",
                    f"date_trunc('{random.choice(['second', 'minute'])}', {one})",
                    f"({plain(Kind.DATE)} + {self.interval()})",
                    f"CAST({plain(Kind.DATE)} AS TIMESTAMP)",
                ]
            case Kind.INTERVAL:
                return [f"({plain(Kind.TIMESTAMP)} - {plain(Kind.TIMESTAMP)})", f"({one} + {other})"]
        return []

    def array_reads(self) -> list[str]:
        array = self.column(Kind.ARRAY)
        if not array:
            return []
        return [f"{array}[1]", f"{array}[2]", either(f"cardinality({array})", f"len({array})")]

    def condition(self, depth: int = 2) -> str:
        random = self.random
        if depth > 0 and random.random() < 0.3:
            one = self.condition(depth - 1)
            other = self.condition(depth - 1)
            return random.choice([f"({one} AND {other})", f"({one} OR {other})", f"(NOT {one})"])
        kind = self.kind()
        one = self.value(kind, min(depth, 1))
        constant = self.constant(kind)
        other = random.choice([self.plain(self.comparable(kind)), constant])
        negation = random.choice(["", "NOT "])
        forms = [f"{one} {random.choice(COMPARISONS)} {other}"] * 4 + [
            f"{one} IS {negation}NULL",
            f"{one} {negation}IN ({constant}, {other})",
            f"{one} {negation}BETWEEN {other} AND {constant}",
            f"({one} IS {negation}DISTINCT FROM {other})",
        ]
        match kind:
            case Kind.TEXT:
                forms.append(f"{one} {negation}LIKE '%b'")
            case Kind.BOOLEAN:
                forms += [one, f"{one} IS TRUE"]
            case Kind.DECIMAL | Kind.FINE_DECIMAL:
                forms += [f"{one} = 1.5", f"{one} <= 0.06 + 0.01"]
        return random.choice(forms)

    def tautology(self) -> str:
        """A condition that reads columns, and that every row passes."""
        condition = self.condition(1)
        return f"(({condition}) OR NOT ({condition}) OR ({condition}) IS NULL)"

    def aggregate(self, is_over: bool = False) -> Column:
        random = self.random
        kind = self.kind()
        value = self.value(kind, 1)
        forms = [Column("count(*)", Kind.INTEGER), Column(f"count({value})", Kind.INTEGER)]
        forms += [Column(f"{name}({value})", kind) for name in ["min", "max"]]
        if kind in SUMMED:
            forms += [Column(f"sum({value})", kind)] * 2
        if kind in (Kind.INTEGER, Kind.DOUBLE):
            forms.append(Column(f"avg({value})", Kind.ROUNDED))
        if kind == Kind.BOOLEAN:
            forms += [Column(f"{name}({value})", kind) for name in ["bool_and", "bool_or"]]
        if not is_over:
            forms += [Column(call.text.replace("(", "(DISTINCT ", 1), call.kind) for call in forms[1:]]
        if not is_over and random.random() < 0.3:
            forms = self.ordered_aggregates()
        call = random.choice(forms)
        if random.random() < 0.15:
            call = Column(f"{call.text} FILTER (WHERE {self.condition(0)})", call.kind)
        return self.statistic() if not is_over and random.random() < 0.1 else call

    def ordered_aggregates(self) -> list[Column]:
        """Each order ends with the value, so that rows that are level in it cannot be told apart."""
        whole, text = f"CAST({self.value(Kind.INTEGER, 1)} AS BIGINT)", f"({self.value(Kind.TEXT, 1)} || '')"
        direction = self.random.choice(["", " DESC", " NULLS FIRST"])
        keys = [column.text for column in self.columns if column.kind != Kind.ARRAY]
        first = f"{self.random.choice([*keys, whole])}{direction}"
        return [
            Column(f"array_agg({whole} ORDER BY {first}, {whole})", Kind.ARRAY),
            Column(f"array_agg(DISTINCT {whole} ORDER BY {whole}{direction})", Kind.ARRAY),
            Column(f"string_agg({text}, '; ' ORDER BY {first}, {text})", Kind.TEXT),
            Column(f"string_agg(DISTINCT {text}, '' ORDER BY {text}{direction})", Kind.TEXT),
            Column(f"any_value({whole} ORDER BY {first}, {whole})", Kind.INTEGER),
            # It is exact for so few values.
            Column(either(f"approx_count_distinct({text})", f"count(DISTINCT {text})"), Kind.INTEGER),
        ]

    def statistic(self) -> Column:
        """The engines add in different orders, so only its first digits are compared."""
        one, other = self.plain(Kind.INTEGER), self.plain(self.random.choice([Kind.INTEGER, Kind.DOUBLE]))
        call = self.random.choice(
            [f"{name}({other})" for name in ["var_pop", "stddev_pop", "var_samp", "stddev_samp"]]
            + [f"{name}({one}, {other})" for name in ["covar_pop", "covar_samp"]]
            + [correlation(one, other)]
        )
        return Column(rounded("floor", f"{call} * 100 + {fraction('0.0137')}"), Kind.INTEGER)
