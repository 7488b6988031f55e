"""Calls of the functions that both engines have, by the kind that they give."""

from collections.abc import Callable
from random import Random

from dialects import either
from kinds import Kind

PARTS_OF_DATES = [
    "millennium",
    "century",
    "decade",
    "year",
    "isoyear",
    "quarter",
    "month",
    "week",
    "day",
    "doy",
    "dow",
    "isodow",
]
PARTS_OF_TIMES = ["hour", "minute", "second", "millisecond", "microsecond"]
SPANS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond"]
ZONES = ["UTC", "Europe/Paris", "America/St_Johns", "Asia/Kolkata"]

Plain = Callable[[Kind], str]


def calls(kind: Kind, random: Random, plain: Plain) -> list[str]:
    """`plain` gives a column or a constant of a kind."""
    forms = {
        Kind.BOOLEAN: truths,
        Kind.INTEGER: whole_numbers,
        Kind.TEXT: texts,
        Kind.DATE: dates,
        Kind.TIMESTAMP: timestamps,
        Kind.ARRAY: arrays,
    }
    return forms[kind](random, plain) if kind in forms else []


def small(plain: Plain) -> str:
    """DuckDB takes no BIGINT for a count of letters or days."""
    return f"CAST(abs({plain(Kind.INTEGER)}) % 4 AS INTEGER)"


def truths(random: Random, plain: Plain) -> list[str]:
    text, whole, array = plain(Kind.TEXT), plain(Kind.INTEGER), plain(Kind.ARRAY)
    comparison = random.choice(["=", "<>", "<", ">="])
    return [
        f"{random.choice(['starts_with', 'ends_with', 'contains'])}({text}, {plain(Kind.TEXT)})",
        f"regexp_matches({text}, '^[a-z]')",
        f"({text} ILIKE 'a%')",
        f"array_contains({array}, {whole})",
        f"json_valid({text})" if text.startswith("'7") else f"json_valid(to_json({array}))",
        f"(({whole} + 0, coalesce({text}, '')) {comparison} (1, 'a') AND {whole} IS NOT NULL)",
    ]


def whole_numbers(random: Random, plain: Plain) -> list[str]:
    text, whole, array, time = plain(Kind.TEXT), plain(Kind.INTEGER), plain(Kind.ARRAY), plain(Kind.TIMESTAMP)
    return [
        f"extract({random.choice(PARTS_OF_DATES + PARTS_OF_TIMES)} FROM {time})",
        f"date_part('{random.choice(PARTS_OF_DATES)}', {plain(Kind.DATE)})",
        f"date_diff('{random.choice(SPANS)}', {time}, {plain(Kind.TIMESTAMP)}) % 1000",
        f"date_sub('{random.choice(SPANS)}', {plain(Kind.DATE)}, {time}) % 1000",
        f"{random.choice(['ascii', 'bit_length', 'length'])}({text})",
        f"position({plain(Kind.TEXT)} IN {text})",
        f"sign({whole})",
        f"array_position({array}, coalesce({whole}, 2))",
        f"{random.choice(['list_min', 'list_max', 'len'])}({array})",
        f"[{whole}, {plain(Kind.INTEGER)}][{random.choice([1, 2, 3, -1])}]",
        f"({{'a': {whole}, 'b': {text}}}).a",
        f"struct_pack(a := {text}, b := {whole})['b']",
        f"CAST(json_object('a', {whole}) ->> 'a' AS BIGINT)",
        f"CAST(json_extract_string(to_json({array}), '$[0]') AS BIGINT)",
        f"if({plain(Kind.BOOLEAN)}, {whole}, 4)",
    ]


def texts(random: Random, plain: Plain) -> list[str]:
    text, other, time = plain(Kind.TEXT), plain(Kind.TEXT), plain(Kind.TIMESTAMP)
    return [
        f"{random.choice(['reverse', 'md5', 'sha256', 'url_encode', 'hex', 'lower'])}({text})",
        f"{random.choice(['lpad', 'rpad'])}({text}, {small(plain)}, 'xé')",
        f"{random.choice(['left', 'right', 'repeat'])}({text}, {small(plain)})",
        f"translate({text}, 'aé0', 'E1')",
        f"concat_ws('-', {text}, {other})",
        f"concat({text}, {plain(Kind.INTEGER)})",
        f"chr(97 + {small(plain)})",
        f"string_split({text}, ',')[{random.choice([1, 2, -1])}]",
        f"regexp_replace({text}, '[a0]', '_', 'g')",
        f"{random.choice(['dayname', 'monthname'])}({time})",
        f"(json_object('a', {{'b': {text}}}) -> 'a' ->> 'b')",
        f"(MAP {{'a': {text}, 'b': {other}}})['{random.choice('abc')}']",
        either(f"date_format({time}, 'yyyy/MM/dd HH:mm')", f"strftime({time}, '%Y/%m/%d %H:%M')"),
        either(f"to_char({time}, 'DD Mon YYYY HH24')", f"strftime({time}, '%d %b %Y %H')"),
    ]


def dates(random: Random, plain: Plain) -> list[str]:
    return [
        f"last_day({plain(random.choice([Kind.DATE, Kind.TIMESTAMP]))})",
        f"make_date(2024, 1 + {small(plain)}, 28)",
    ]


def timestamps(random: Random, plain: Plain) -> list[str]:
    time, zone = plain(Kind.TIMESTAMP), random.choice(ZONES)
    seconds = f"{plain(Kind.INTEGER)} * 100000"
    return [
        # Every TIMESTAMP is an instant.
        either(f"(coalesce({time}) AT TIME ZONE '{zone}')", f"(CAST({time} AS TIMESTAMPTZ) AT TIME ZONE '{zone}')"),
        f"CAST(CAST(CAST({time} AS TIMESTAMP) AT TIME ZONE '{zone}' AS TIMESTAMPTZ) AS TIMESTAMP)",
        either(f"to_timestamp({seconds})", f"CAST(to_timestamp({seconds}) AS TIMESTAMP)"),
        f"time_bucket(INTERVAL '{random.choice([7, 20, 45])}' SECOND, {time}, TIMESTAMP '2024-01-01 00:00:03')",
        f"({time} + INTERVAL '{random.randint(1, 13)}' MONTH)",
        f"date_add({time}, INTERVAL '90' MINUTE)",
    ]


def arrays(random: Random, plain: Plain) -> list[str]:
    array, whole = plain(Kind.ARRAY), f"CAST({plain(Kind.INTEGER)} AS BIGINT)"
    return [
        f"[{whole}, {plain(Kind.INTEGER)}]",
        f"ARRAY[{whole}]",
        f"{random.choice(['list_sort', 'list_reverse'])}({array})",
        f"list_append({array}, {whole})",
        f"list_prepend({whole}, {array})",
        # Two null arrays give null, as in PostgreSQL.
        f"list_concat({array}, [{whole}], {plain(Kind.ARRAY)})",
        f"{array}[{random.choice([1, 2, -2])}:{random.choice([1, 2, -1])}]",
        f"range({small(plain)})",
        f"generate_series(1, {small(plain)})",
    ]
