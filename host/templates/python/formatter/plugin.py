import json
from collections.abc import Sequence

from millrace import Formatter, Value, show


class Plugin(Formatter):
    """Writes each row as `name=value` pairs."""

    name = "{{name}}"
    summary = "A Millrace formatter"

    def row(self, values: Sequence[Value]) -> str:
        # Text is quoted and escaped, so that it cannot pass for another pair or row.
        texts = (json.dumps(value, ensure_ascii=False) if isinstance(value, str) else show(value) for value in values)
        return " ".join(f"{field.name}={text}" for field, text in zip(self.fields, texts, strict=True)) + "\n"
