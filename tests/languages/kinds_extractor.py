from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from millrace import Extractor, Field, Option, Value


class Plugin(Extractor):
    """Gives an event of each kind for a record, and skips an empty one."""

    name = "kinds"
    option_specs = (Option("wait", "duration", "The whole number to give", default="1s"),)
    fields = (Field("value", "any"),)
    framing = "u8"

    def extract(self, record: bytes) -> Iterator[Sequence[Value]]:
        print(len(record), "bytes")
        time = datetime.fromtimestamp(1.5, UTC)
        if record:
            for value in (None, True, self.options["wait"], -(2**100) - 1, 0.5, time, "é", record):
                yield (value,)
