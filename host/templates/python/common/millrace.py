"""What a Millrace plugin is made of. `plugin.py` holds a class `Plugin` that extends one of the roles here.

Whatever a plugin prints is logged under its name.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Value = bool | int | float | datetime | str | bytes | None
"""One cell. A `datetime` must know its zone; a formatter gets it in the job's."""

Options = Mapping[str, bool | int | float | str]
"""The options that were set or have a default. Durations and times are whole milliseconds."""

Framing = Literal["lines", "json-values", "u8", "u16-be", "u16-le", "u32-be", "u32-le", "varint"] | int
"""How a file is cut into records: as text, by a length before each, or into this many bytes each."""


@dataclass(frozen=True)
class Field:
    """A named column. An extractor may fill a `time` with text or a number, for the host to read."""

    name: str
    type: Literal["whole", "float", "number", "text", "bytes", "boolean", "time", "any"]
    use: Literal["value", "key", "time", "window-start", "window-end"] = "value"


@dataclass(frozen=True)
class Option:
    """An option that users can give with `--set`."""

    name: str
    type: Literal["text", "whole", "float", "boolean", "duration", "time"]
    help: str
    default: str | None = None


class Role:
    """What a plugin says of itself."""

    name: str
    version = "0.1.0"
    summary = ""
    option_specs: Sequence[Option] = ()


class Extractor(Role, ABC):
    """Turns records into events. Any instance may get any record, so it must remember nothing of them."""

    fields: Sequence[Field]
    framing: Framing = "lines"
    time_formats: Sequence[str] = ()
    """As for `--time-format`, used if the job gives none."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def extract(self, record: bytes) -> Iterable[Sequence[Value]]:
        """Yields events, each with a value per field. With none the record is skipped; an exception makes it bad."""


class Formatter(Role, ABC):
    """Turns rows into the text or bytes of one output. An exception fails the job."""

    def __init__(self, options: Options, fields: Sequence[Field]) -> None:
        self.options = options
        self.fields = fields

    def header(self) -> str | bytes:
        """What precedes the first row."""
        return ""

    @abstractmethod
    def row(self, values: Sequence[Value]) -> str | bytes:
        """One row, with its line break."""

    def footer(self) -> str | bytes:
        """What follows the last row."""
        return ""


def parse_number(text: str) -> int | float:
    """Reads a whole number, or else a float."""
    try:
        return int(text)
    except ValueError:
        return float(text)


def show(value: Value) -> str:
    """A value without quotes or escapes: null as nothing, a time in RFC 3339, bytes in hexadecimal."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case datetime():
            return value.isoformat(timespec="milliseconds" if value.microsecond else "seconds").replace("+00:00", "Z")
        case bytes():
            return value.hex()
        case _:
            return str(value)
