from collections.abc import Iterator, Sequence

from millrace import Extractor, Field, Value, parse_number


class Plugin(Extractor):
    """Reads lines such as `2024-03-01T10:00:05Z kitchen 21.5`."""

    name = "{{name}}"
    summary = "A Millrace extractor"
    fields = (Field("at", "time", use="time"), Field("sensor", "text", use="key"), Field("celsius", "number"))

    def extract(self, record: bytes) -> Iterator[Sequence[Value]]:
        """An exception makes the record a bad one. The host reads the time's text."""
        match record.decode().split():
            case [at, sensor, celsius]:
                yield at, sensor, parse_number(celsius)
            case _:
                raise ValueError("expected `TIME SENSOR CELSIUS`")
