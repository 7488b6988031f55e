"""What a Millrace plugin is made of. `plugin.py` holds a class `Plugin` that extends one of the roles here.

Whatever a plugin prints is logged under its name.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from typing import Any, Literal, TypeAlias

Value = bool | int | float | Decimal | datetime | date | time_of_day | str | bytes | list[Any] | dict[str, Any] | None
"""One cell. A `datetime` must know its zone; a plugin gets it in the job's, or else in UTC.

Times stop at the microsecond. An interval is its milliseconds. Inside a list or a dict, a plugin gets what
`json.loads` gives, so dates and times are text there.
"""

Options = Mapping[str, bool | int | float | str]
"""The options that were set or have a default. Durations and times are whole milliseconds."""

Saved: TypeAlias = Any
"""What a checkpoint keeps: anything that can be pickled."""

Framing = Literal["lines", "json-values", "u8", "u16-be", "u16-le", "u32-be", "u32-le", "varint"] | int
"""How a file is cut into records: as text, by a length before each, or into this many bytes each."""


@dataclass(frozen=True)
class DecimalType:
    """Decimals of at most `precision` digits, of which `scale` follow the point."""

    precision: int
    scale: int


@dataclass(frozen=True)
class ArrayType:
    """Lists."""

    element: "Type"


@dataclass(frozen=True)
class StructType:
    """Dicts with these members."""

    members: Sequence["Field"]


@dataclass(frozen=True)
class MapType:
    """Dicts with any names."""

    value: "Type"


Type: TypeAlias = (
    Literal["whole", "float", "number", "text", "bytes", "boolean", "date", "time-of-day", "time", "interval", "any"]
    | DecimalType
    | ArrayType
    | StructType
    | MapType
)
"""The type of a field. Any may hold `None`. A plugin that asks for a `number` gets an `int` or a `float`."""


@dataclass(frozen=True)
class Field:
    """A named column. An extractor may fill a `time` with text or a number, for the host to read."""

    name: str
    type: Type
    use: Literal["value", "key", "time", "window-start", "window-end"] = "value"


@dataclass(frozen=True)
class Option:
    """An option that users can give with `--set`."""

    name: str
    type: Literal["text", "whole", "float", "boolean", "duration", "time"]
    help: str
    default: str | None = None


@dataclass(frozen=True)
class Row:
    """An event or a result. It has a value for each field that the plugin reads."""

    time: datetime
    values: Sequence[Any]


@dataclass
class Key:
    """One key, and what is remembered for it."""

    values: Sequence[Value]
    state: Saved = None
    timer: datetime | None = None
    """Set it to have `wake` run once every row up to that time has come."""

    def forget(self) -> None:
        """A key with neither a state nor a timer takes no room."""
        self.state = self.timer = None


class Passing(Exception):
    """A sink's error that may pass. The host makes the same call again, after a pause that grows."""


class Role:
    """What a plugin says of itself."""

    name: str
    version = "0.1.0"
    summary = ""
    option_specs: Sequence[Option] = ()

    def __init__(self, options: Options) -> None:
        self.options = options


class Stateful:
    """What has state in checkpoints."""

    state_version = 0
    """Raise this when the state comes to mean something else."""

    def migrate(self, version: int, state: Saved) -> Saved:
        """Makes a state of one that was saved with another version. Without this, such a checkpoint is refused."""
        raise ValueError(f"its state was saved as version {version}, and is now {self.state_version}; add `migrate`")


class Source(Role, ABC):
    """Produces records, in splits that are read independently. An exception fails the job."""

    record_type = ""
    """With `json`, the bundled extractor reads the records."""
    live = False
    """Records arrive as they happen."""
    blocking = False
    """`read` may sleep or wait for I/O."""

    def splits(self, workers: int) -> Sequence[Saved]:
        """The position that each split starts at."""
        return [0]

    @abstractmethod
    def read(self, position: Saved) -> Iterator[tuple[str | bytes, Saved] | timedelta]:
        """Yields each record with the position after it, or how long to wait before it is asked again."""


class Extractor(Role, ABC):
    """Turns records into events. Any instance may get any record, so it must remember nothing of them."""

    fields: Sequence[Field]
    framing: Framing = "lines"
    time_formats: Sequence[str] = ()
    """As for `--time-format`, used if the job gives none."""

    @abstractmethod
    def extract(self, record: bytes) -> Iterable[Sequence[Value]]:
        """Yields events, each with a value per field. With none the record is skipped; an exception makes it bad."""


class Planned(Role):
    """The fields that a processor reads and writes."""

    reads: Sequence[Field] = ()
    adds: Sequence[Field] = ()
    """Each row that it yields has a value for each of these, and extends the row that it was given."""
    emits: Sequence[Field] | None = None
    """If given, it yields new rows of just these fields instead, at the time of the row or the timer."""


class Processor(Planned, ABC):
    """Turns rows into rows, remembering nothing that must outlive a restart."""

    @abstractmethod
    def process(self, row: Row) -> Iterable[Sequence[Value]]:
        """Yields none or more rows. An exception makes the row a bad record."""


class KeyedProcessor(Planned, Stateful, ABC):
    """A processor with a state and a timer for each key."""

    in_time_order = False
    """If so, rows wait for the watermark, and a key's rows and timers come in order of time."""

    @abstractmethod
    def process(self, row: Row, key: Key) -> Iterable[Sequence[Value]]:
        """Yields none or more rows. An exception makes the row a bad record; changes to the key stay."""

    def wake(self, time: datetime, key: Key) -> Iterable[Sequence[Value]]:
        """Runs a timer. To yield rows, the plugin needs `emits`. At the end of input, a new timer is dropped."""
        return ()


class Function(Role, ABC):
    """Works out a value from others, in any expression. The same arguments must give the same value."""

    parameters: Sequence[Type]
    gives: Type
    takes_nulls = False
    """Otherwise an argument that is `None` makes the result so, without a call."""

    @abstractmethod
    def call(self, *arguments: Any, **_: Any) -> Value:  # noqa: ANN401  # A plugin names its own parameters.
        """Takes an argument for each parameter. An exception makes the row a bad record."""


class Aggregate(Role, Stateful, ABC):
    """Folds the rows of a group into a value, in any order and grouping. An exception fails the job.

    It may have a `retract`, which is like `add` but takes a row out again.
    Without, a group that loses a row is worked out anew.
    """

    parameters: Sequence[Type] = ("number",)
    """One or two. Rows with a `None` are left out."""
    gives: Type
    needs_time = False
    """Whether it reads `row.time`."""

    @abstractmethod
    def start(self) -> Saved:
        """The state of no rows."""

    @abstractmethod
    def add(self, state: Saved, row: Row) -> Saved:
        """Returns the state with a row added."""

    @abstractmethod
    def merge(self, state: Saved, other: Saved) -> Saved:
        """Returns the state of the rows of both."""

    @abstractmethod
    def result(self, state: Saved) -> Value:
        """The value of a group."""


class Sink(Role, ABC):
    """Delivers rows, in transactions, as `wit/sink.wit` describes. Any exception but `Passing` fails the job."""

    def __init__(self, options: Options, fields: Sequence[Field]) -> None:
        super().__init__(options)
        self.fields = fields

    @abstractmethod
    def write(self, rows: Sequence[Row]) -> None:
        """Adds rows to the open transaction. After `Passing`, all of them come again."""

    @abstractmethod
    def prepare(self) -> Saved:
        """Ends the open transaction so that it outlasts a crash. Returns what `commit` needs."""

    @abstractmethod
    def commit(self, transaction: Saved) -> None:
        """Shows a prepared transaction, which an earlier run may have prepared, and may already have committed."""

    @abstractmethod
    def abort(self) -> None:
        """Drops whatever earlier runs wrote and did not commit. Those rows will come again."""


class Formatter(Role, ABC):
    """Turns rows into the text or bytes of one output. An exception fails the job."""

    def __init__(self, options: Options, fields: Sequence[Field]) -> None:
        super().__init__(options)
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
        # An exception is slow, so the usual float is spared one.
        return float(text) if "." in text else int(text)
    except ValueError:
        return float(text)


def show(value: Value) -> str:
    """A value without quotes or escapes: null as nothing, a time in RFC 3339, bytes in hexadecimal, and JSON."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case Decimal():
            return f"{value:f}"
        case datetime() | time_of_day():
            digits = "auto" if value.microsecond % 1000 or not value.microsecond else "milliseconds"
            return value.isoformat(timespec=digits).replace("+00:00", "Z")
        case bytes():
            return value.hex()
        case list() | dict():
            return to_json(value)
        case _:
            return str(value)


def to_json(value: Value) -> str:
    """A value as JSON on one line, with every digit of its numbers."""
    match value:
        case list():
            return "[" + ",".join(map(to_json, value)) + "]"
        case dict():
            return "{" + ",".join(f"{to_json(str(name))}:{to_json(member)}" for name, member in value.items()) + "}"
        case Decimal() if value.is_finite():
            return show(value)
        case date() | time_of_day() | bytes():
            return f'"{show(value)}"'
        case _:
            return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
