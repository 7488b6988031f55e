"""Totals a file's events by window and user, or joins two files, and prints the seconds that the query took."""

import argparse
import time

from engines import connect_to_duckdb

# With the types given, DuckDB spends no time guessing them.
READERS = {
    "jsonl": """read_json($source, format = 'newline_delimited',
        columns = {time: 'TIMESTAMP', user: 'VARCHAR', amount: 'BIGINT'})""",
    "csv": """read_csv($source, auto_detect = false, header = true,
        columns = {time: 'TIMESTAMP', user: 'VARCHAR', amount: 'BIGINT', region: 'VARCHAR',
            method: 'VARCHAR', path: 'VARCHAR', status: 'BIGINT', seconds: 'DOUBLE'})""",
    "narrow.csv": """read_csv($source, auto_detect = false, header = true,
        columns = {time: 'TIMESTAMP', user: 'VARCHAR', amount: 'BIGINT'})""",
}

TOTALS = """
COPY (
    SELECT window_start, window_start + INTERVAL 1 {unit} AS window_end, "user", count, sum_amount
    FROM (
        SELECT date_trunc('{unit}', time) AS window_start, "user", count(*) AS count, sum(amount) AS sum_amount
        FROM {reader}
        GROUP BY ALL
    )
    ORDER BY window_start, "user"
) TO $target (FORMAT csv, HEADER)
"""

JOIN = """
COPY (
    SELECT o.id, o.amount, p.paid
    FROM read_csv($source || '/orders.csv', auto_detect = false, header = true,
        columns = {time: 'TIMESTAMP', id: 'VARCHAR', amount: 'BIGINT'}) AS o
    JOIN read_csv($source || '/payments.csv', auto_detect = false, header = true,
        columns = {time: 'TIMESTAMP', order_id: 'VARCHAR', paid: 'BIGINT'}) AS p
    ON o.id = p.order_id AND p.time BETWEEN o.time AND o.time + INTERVAL 15 MINUTE
) TO $target (FORMAT csv, HEADER)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=[*READERS, "join"])
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()

    connection = connect_to_duckdb(arguments.threads)
    if arguments.kind == "join":
        # Its rows may come in any order, which DuckDB's guide says to allow for speed and memory.
        connection.execute("SET preserve_insertion_order = false")
        query = JOIN
    else:
        unit = "hour" if arguments.kind == "narrow.csv" else "minute"
        query = TOTALS.format(reader=READERS[arguments.kind], unit=unit)
    started = time.perf_counter()
    connection.execute(query, {"source": arguments.source, "target": arguments.target})
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main()
