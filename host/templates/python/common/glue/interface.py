"""Between Python's values and the types of `wit/types.wit`."""

import struct
import traceback
from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone
from itertools import accumulate, pairwise
from pathlib import Path

from componentize_py_types import Err
from wit_world.imports import types

from millrace import Field, Options, Role, Value

Settings = list[tuple[str, types.SettingValue]]
Cell = tuple[int, int, bytes]
"""A value's kind, word and string."""

NULL, BOOLEAN, WHOLE, FLOAT, TIME, TEXT, BYTES, WIDE = range(8)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)


def explain(error: Exception) -> str:
    """An exception, with the last line of the plugin's own that it passed."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).name == "plugin.py"]
    return f"{type(error).__name__}: {error}" + (f" (plugin.py:{frames[-1].lineno})" if frames else "")


class Reporting:
    """Makes an exception the call's error, rather than a crash."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):
            raise Err(explain(error))


def case_of(name: str) -> str:
    return name.upper().replace("-", "_")


def describe(plugin: type[Role]) -> types.Description:
    specs = [
        types.OptionSpec(spec.name, types.OptionType[case_of(spec.type)], spec.default, spec.help)
        for spec in plugin.option_specs
    ]
    return types.Description(plugin.name, plugin.version, plugin.summary, specs, "")


def lift_options(settings: Settings) -> Options:
    return {name: setting.value for name, setting in settings}


def lower_field(field: Field) -> types.Field:
    return types.Field(field.name, types.FieldType[case_of(field.type)], types.FieldUse[case_of(field.use)])


def lift_field(field: types.Field) -> Field:
    type_, use = (case.name.lower().replace("_", "-") for case in (field.type, field.use))
    return Field(field.name, type_, use)  # type: ignore[arg-type]  # The literals are the cases' names.


def unpack(packed: types.Packed) -> list[bytes]:
    return [packed.data[start:end] for start, end in pairwise([0, *packed.ends])]


def lower_value(value: Value) -> Cell:
    match value:
        case str():
            return TEXT, 0, value.encode()
        case None:
            return NULL, 0, b""
        case bool():
            return BOOLEAN, int(value), b""
        case int() if -(2**63) <= value < 2**63:
            return WHOLE, value, b""
        case int():
            return WIDE, 0, value.to_bytes(16, "little", signed=True)
        case float():
            return FLOAT, struct.unpack("q", struct.pack("d", value))[0], b""
        case datetime():
            return TIME, (value - EPOCH) // MILLISECOND, b""
        case bytes():
            return BYTES, 0, value
    raise TypeError(f"a field cannot hold a {type(value).__name__}")


def lower_column(cells: Sequence[Cell]) -> types.Column:
    kinds, words, strings = zip(*cells, strict=True) if cells else ((), (), ())
    return types.Column(bytes(kinds), list(words), types.Packed(b"".join(strings), list(accumulate(map(len, strings)))))


def lift_time(millis: int, offsets: Sequence[types.UtcOffset]) -> datetime:
    latest = max(bisect_right(offsets, millis, key=lambda offset: offset.since) - 1, 0)
    # RFC 3339 has no seconds in an offset.
    zone = timezone(timedelta(minutes=int(offsets[latest].seconds / 60))) if offsets else UTC
    return (EPOCH + millis * MILLISECOND).astimezone(zone)


def lift_column(column: types.Column, rows: int, offsets: Sequence[types.UtcOffset]) -> list[Value]:
    def lift(kind: int, word: int, string: bytes) -> Value:
        if kind == TEXT:
            return string.decode()
        if kind == FLOAT:
            return float(struct.unpack("d", struct.pack("q", word))[0])
        if kind == TIME:
            return lift_time(word, offsets)
        if kind == WIDE:
            return int.from_bytes(string, "little", signed=True)
        return {NULL: None, BOOLEAN: bool(word), WHOLE: word, BYTES: string}[kind]

    kinds = column.kinds * rows if len(column.kinds) == 1 else column.kinds
    return list(map(lift, kinds, column.words or [0] * rows, unpack(column.strings) or [b""] * rows))
