"""What Debezium's own connector writes of a table, as Kafka Connect runs it."""

import pytest
from support import TARGET, Process, free_port, wait_until
from test_postgres_following import await_rows, drop_slots

COLUMNS = "id BIGINT, tier TEXT, amount DECIMAL(10, 2), due DATE, seen TIMESTAMP, large TEXT, PRIMARY KEY (id)"


def start_connect(folder, broker, postgres, table, has_schemas):
    worker = {
        "bootstrap.servers": broker.address,
        "listeners": f"http://127.0.0.1:{free_port()}",
        "rest.advertised.host.name": "127.0.0.1",
        "offset.storage.file.filename": "offsets",
        "plugin.discovery": "service_load",
    }
    for part in ["key", "value"]:
        worker[f"{part}.converter"] = "org.apache.kafka.connect.json.JsonConverter"
        worker[f"{part}.converter.schemas.enable"] = str(has_schemas).lower()
    connector = {
        "name": table,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": "127.0.0.1",
        "database.port": postgres.port,
        "database.user": "admin",
        "database.dbname": "postgres",
        "plugin.name": "pgoutput",
        "publication.name": table,
        "publication.autocreate.mode": "filtered",
        "table.include.list": f"public.{table}",
        "topic.prefix": "shop",
        "skipped.operations": "none",
        "decimal.handling.mode": "precise" if has_schemas else "string",
        "openlineage.integration.enabled": "false",
    }
    for name, properties in [("worker", worker), ("connector", connector)]:
        folder.write(f"{name}.properties", "".join(f"{key}={value}\n" for key, value in properties.items()))
    java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{TARGET}/debezium/*"]
    command = [*java, "org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties", "connector.properties"]
    folder.processes.append(Process(command, cwd=folder.path, start_new_session=True))


@pytest.mark.parametrize("has_schemas", [True, False])
def test_a_table_is_kept_in_step_through_debezium(folder, broker, postgres, has_schemas):
    table = f"debezium{int(has_schemas)}"
    postgres.query(f"""CREATE TABLE {table} ({COLUMNS}); ALTER TABLE {table} ALTER large SET STORAGE EXTERNAL;
        INSERT INTO {table} SELECT n, 'tin', n * -1.25, '2024-02-29', '2024-02-29 10:00:00.000250', repeat('x', 9000 + n)
        FROM generate_series(1, 5) n""")
    topic = broker.topic(name=f"shop.public.{table}")
    start_connect(folder, broker, postgres, table, has_schemas)
    wait_until("the snapshot", lambda: len(topic.messages()) == 5)
    query = """SELECT id, tier, CAST(amount AS TEXT) AS amount, CAST(due AS TEXT) AS due,
        CAST(date_part('microseconds', seen) AS BIGINT) AS micros, length(large) AS letters FROM """
    folder.write("job.sql", f"CREATE TABLE t ({COLUMNS}) WITH (input = '{topic}', changes = 'debezium'); {query} t")
    running = folder.host("run job.sql --format json")
    for change in [
        "SELECT",
        "UPDATE {} SET tier = 'gold', amount = NULL WHERE id < 3",
        "UPDATE {} SET id = id + 100, large = 'small' WHERE id = 4",
        "DELETE FROM {} WHERE id = 1",
        "TRUNCATE {0}; INSERT INTO {0} (id) VALUES (8)",
    ]:
        postgres.query(change.format(table))
        await_rows(running, postgres, query + table)
    # Debezium gives a new key as a new row, with nothing in the place of a large value.
    postgres.query(f"UPDATE {table} SET large = repeat('y', 9000); UPDATE {table} SET id = 9")
    running.exits(1).says("REPLICA IDENTITY FULL")
    drop_slots(postgres, folder)
