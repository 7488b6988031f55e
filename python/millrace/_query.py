"""`sql`, and the rows that it gives."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from ._errors import QueryError
from ._functions import plugins_for
from ._job import Job
from ._tables import Source, as_input

if TYPE_CHECKING:
    import pandas


def sql(query: str, /, *flags: str, **tables: Source) -> "Rows":
    """Runs a query or a script, with any flags of `millrace sql`. Each table is a data frame or a path.

    A query of input at rest has run to its end when this returns. A live one has only begun.
    """
    folder = Path(tempfile.mkdtemp(prefix="millrace-"))
    try:
        named = enumerate(tables.items())
        inputs = [f"--table={name}={as_input(name, source, folder / f'{n}.arrows')}" for n, (name, source) in named]
        plugins = [f"--plugin={plugin}" for plugin in plugins_for(query)]
        job = Job(query, [*inputs, *plugins, *flags])
    except BaseException:
        shutil.rmtree(folder)
        raise
    return Rows(job, folder)


def end(job: Job, folder: Path) -> None:
    job.stop()
    shutil.rmtree(folder)


class Rows:
    """A query's rows. pandas, Polars, DuckDB and pyarrow take them as they are, and iterating gives Arrow batches.

    Those of a live query can be read once. Its job ends when the loop or the `with` block is left.
    """

    __module__ = "millrace"

    def __init__(self, job: Job, folder: Path) -> None:
        self._job = job
        self._end = weakref.finalize(self, end, job, folder)
        self._table: pa.Table | None = None
        self._schema = pa.schema([])
        try:
            job.await_plan()
        except BaseException:
            self.close()
            raise
        if not job.is_live:
            self._table = self._read_all()

    @property
    def is_live(self) -> bool:
        """Whether rows come as their input does."""
        return self._job.is_live

    def close(self) -> None:
        """Ends the job, if it still runs."""
        self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self._read() if self._table is None else iter(self._table.to_batches())

    def _read(self) -> Iterator[pa.RecordBatch]:
        if not self._end.alive:
            raise QueryError("this live query has ended; run it again")
        try:
            yield from self._read_stream()
            self._job.await_end()
        except (pa.ArrowInvalid, OSError):
            # A job that fails may leave its stream cut short, and its own error says more.
            self._job.output.close()
            self._job.await_end()
            raise
        finally:
            self.close()

    def _read_stream(self) -> Iterator[pa.RecordBatch]:
        # A script of INSERTs alone writes nothing here.
        if not self._job.output.peek(1):  # type: ignore[attr-defined]  # A pipe is buffered.
            return
        stream = pa.ipc.open_stream(self._job.output)  # type: ignore[arg-type]  # So it has all that this calls.
        self._schema = stream.schema
        for batch in stream:
            self._job.warn()
            yield batch

    def _read_all(self) -> pa.Table:
        batches = list(self._read())
        return pa.Table.from_batches(batches, self._schema)

    def to_arrow(self) -> pa.Table:
        """All the rows. For a live query, it waits for the input to end."""
        if self._table is None:
            self._table = self._read_all()
        return self._table

    def to_pandas(self) -> "pandas.DataFrame":
        """Whole numbers stay exact, in a column with nulls too."""
        import pandas

        table = self.to_arrow()
        frame: pandas.DataFrame = table.to_pandas(integer_object_nulls=True)
        wholes = (
            field.name
            for field, column in zip(table.schema, table.columns, strict=True)
            if column.null_count and field.type == pa.int64()
        )
        return frame.astype(dict.fromkeys(wholes, "Int64"))

    def to_pylist(self) -> list[dict[str, Any]]:
        """A dict for each row."""
        return self.to_arrow().to_pylist()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:  # noqa: ANN401  # It is a capsule.
        return self.to_arrow().__arrow_c_stream__(requested_schema)  # type: ignore[no-untyped-call]

    def __repr__(self) -> str:
        if self._table is None:
            return "<millrace.Rows of a live query>"
        return f"<millrace.Rows: {self._table.num_rows:,} rows>\n{self._table.to_string(preview_cols=20)}"
