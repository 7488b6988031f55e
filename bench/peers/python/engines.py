"""The engines that are asked the everyday queries. Each is readied, and then gives what is to be timed."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb

ACCESS_LOG = r'^(\S+) \S+ \S+ \[([^\]]+)\] "(\S+) (\S+) [^"]*" (\d+) (\d+) "([^"]*)" "([^"]*)"'
ACCESS_FIELDS = ["client", "time", "method", "path", "status", "bytes", "referrer", "agent"]
ACCESS_NUMBERS = ["status", "bytes"]


@dataclass
class Question:
    # In DuckDB's dialect. A view may come before the query.
    sql: str
    # The file of each table.
    tables: dict[str, str]
    threads: int
    # The same in other dialects, where they need it.
    polars: str | None = None
    clickhouse: str | None = None


def quoted(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def connect_to_duckdb(threads: int) -> duckdb.DuckDBPyConnection:
    # It would otherwise fetch missing extensions from the network.
    connection = duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return connection


def duckdb_table(path: str) -> str:
    if not path.endswith(".log"):
        return f"FROM {quoted(path)}"
    lines = f"read_csv({quoted(path)}, columns = {{line: 'TEXT'}}, auto_detect = false, delim = '\t', quote = '')"
    numbers = ", ".join(f"{field}::BIGINT AS {field}" for field in ACCESS_NUMBERS)
    fields = f"unnest(regexp_extract(line, {quoted(ACCESS_LOG)}, {ACCESS_FIELDS}))"
    return f"SELECT * REPLACE ({numbers}) FROM (SELECT {fields} FROM {lines})"


def as_one_statement(sql: str, tables: dict[str, str]) -> str:
    """So an engine looks at a file's types only as it runs the query. `tables` has a query for each."""
    *views, query = filter(str.strip, sql.split(";"))
    parts = [f"{name} AS ({table})" for name, table in tables.items()]
    parts += [view.strip().removeprefix("CREATE VIEW ").replace(" AS", " AS (", 1) + ")" for view in views]
    return f"WITH {', '.join(parts)} {query}" if parts else query


def ready_duckdb(question: Question, target: Path) -> Callable[[], object]:
    connection = connect_to_duckdb(question.threads)
    tables = {name: duckdb_table(path) for name, path in question.tables.items()}
    statement = f"COPY ({as_one_statement(question.sql, tables)}) TO {quoted(target)}"
    return lambda: connection.execute(statement)


def ready_polars(question: Question, target: Path) -> Callable[[], object]:
    os.environ["POLARS_MAX_THREADS"] = str(question.threads)
    import polars

    def scan(path: str) -> polars.LazyFrame:
        if ".parquet" in path:
            return polars.scan_parquet(path)
        if ".jsonl" in path:
            return polars.scan_ndjson(path)
        if ".csv" in path:
            return polars.scan_csv(path, try_parse_dates=True)
        groups = polars.col("line").str.extract_groups(ACCESS_LOG).struct.rename_fields(ACCESS_FIELDS)
        return polars.scan_lines(path).select(groups).unnest("line").cast(dict.fromkeys(ACCESS_NUMBERS, polars.Int64))

    def run() -> None:
        tables = polars.SQLContext({name: scan(path) for name, path in question.tables.items()})
        tables.execute(as_one_statement(question.polars or question.sql, {})).sink_csv(target)

    # Its threads start with its first query.
    polars.LazyFrame({"n": [1]}).group_by("n").len().sink_csv(target)
    return run


def clickhouse_table(path: str) -> str:
    if ".csv" in path:
        return f"SELECT * FROM file({quoted(path)}, CSVWithNames)"
    if not path.endswith(".log"):
        return f"SELECT * FROM file({quoted(path)})"
    fields = ", ".join(f"{field} {'Int64' if field in ACCESS_NUMBERS else 'String'}" for field in ACCESS_FIELDS)
    return f"SELECT * FROM file({quoted(path)}, Regexp, {quoted(fields)})"


def ready_clickhouse(question: Question, target: Path) -> Callable[[], object]:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    import sqlglot
    from chdb import session

    connection = session.Session()
    settings = {
        "max_threads": question.threads,
        "max_parsing_threads": question.threads,
        "session_timezone": "'UTC'",
        "join_use_nulls": 1,
        "format_csv_null_representation": "''",
        "format_regexp": quoted(ACCESS_LOG.replace("\\", "\\\\")),
        "engine_file_truncate_on_insert": 1,
    }
    connection.query("SET " + ", ".join(f"{name} = {value}" for name, value in settings.items()))
    sql = question.clickhouse or ";".join(sqlglot.transpile(question.sql, read="duckdb", write="clickhouse"))
    query = as_one_statement(sql, {name: clickhouse_table(path) for name, path in question.tables.items()})
    into = f"INSERT INTO FUNCTION file({quoted(target)}, CSVWithNames)"
    # Its functions and formats are loaded with its first query.
    connection.query(f"{into} SELECT number, count() FROM numbers(2) GROUP BY number")
    return lambda: connection.query(f"{into} {query}")


ENGINES = {"DuckDB": ready_duckdb, "Polars": ready_polars, "ClickHouse": ready_clickhouse}
