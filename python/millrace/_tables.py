"""Data frames as files that a job can read."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import pyarrow as pa

if TYPE_CHECKING:
    import pandas

# A job decodes a batch whole, and shares batches among its workers.
BATCH_ROWS = 65_536


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...  # noqa: ANN401  # It is a capsule.


Source: TypeAlias = "ArrowStream | pandas.DataFrame | Mapping[str, Sequence[Any]] | str | os.PathLike[str]"


def as_batches(name: str, frame: Any) -> pa.RecordBatchReader:  # noqa: ANN401  # Whatever was passed.
    if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
        has_named_index = any(level is not None for level in frame.index.names)
        return pa.Table.from_pandas(frame, preserve_index=has_named_index).to_reader()
    if hasattr(frame, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(frame)
    if isinstance(frame, Mapping):
        return pa.table(dict(frame)).to_reader()
    raise TypeError(f"the table `{name}` is a {type(frame).__name__}; give a data frame, a dict of columns or a path")


def as_input(name: str, source: Source, file: Path) -> str:
    """A frame is written to `file`."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    batches = as_batches(name, source)
    with pa.OSFile(str(file), "wb") as sink, pa.ipc.new_stream(sink, batches.schema) as writer:
        for batch in batches:
            for start in range(0, batch.num_rows, BATCH_ROWS):
                writer.write_batch(batch.slice(start, BATCH_ROWS))
    return str(file)
