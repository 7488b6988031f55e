"""Checks an answer in CSV against DuckDB's, which is kept as Parquet."""

from pathlib import Path

from engines import connect_to_duckdb, quoted

# The last digits of a sum of floats depend on its order.
FLOATS_DIFFER_BY = 1e-9


def difference(found: Path, expected: Path, is_ordered: bool) -> str | None:
    connection = connect_to_duckdb(threads=2)
    answer = connection.read_parquet(str(expected))
    types = {f"c{index}": str(column_type) for index, column_type in enumerate(answer.types)}
    # A decimal is read with room for more digits, so that none is rounded away.
    read_as = {name: "DECIMAL(38, 12)" if "DECIMAL" in type_name else type_name for name, type_name in types.items()}
    floats = [name for name, type_name in types.items() if type_name == "DOUBLE"]
    exact = [name for name in types if name not in floats]
    order = "" if is_ordered else f"ORDER BY {', '.join(exact + floats)}"
    csv = f"read_csv({quoted(found)}, columns = {read_as}, header = true, auto_detect = false)"
    connection.execute(f"CREATE TABLE found AS FROM {csv} {order}")
    connection.execute(f"CREATE TABLE expected AS FROM {quoted(expected)} AS answer({', '.join(types)}) {order}")
    counts = [len(connection.table(table)) for table in ["found", "expected"]]
    if counts[0] != counts[1] or counts[1] == 0:
        return f"it has {counts[0]} rows, and DuckDB's {counts[1]}"
    differs = [f"f.{name} IS DISTINCT FROM e.{name}" for name in exact]
    differs += [
        f"coalesce(abs(f.{name} - e.{name}) > {FLOATS_DIFFER_BY} * abs(e.{name}), f.{name} IS DISTINCT FROM e.{name})"
        for name in floats
    ]
    pairs = f"SELECT f::TEXT, e::TEXT FROM found f POSITIONAL JOIN expected e WHERE {' OR '.join(differs)}"
    first = connection.execute(pairs).fetchone()
    return None if first is None else f"it has {first[0]} for {first[1]}"
