"""Topics of changes, in and out."""

import json
import signal
from decimal import Decimal

import pytest
from support import wait_until
from test_kafka_schemas import FIELDS, avro_bytes


def latest(topic):
    rows = {message.key(): message.value() for message in topic.messages()}
    return sorted(tuple(json.loads(value).values()) for value in rows.values() if value is not None)


@pytest.mark.parametrize("flags", ["", "--checkpoint saved --checkpoint-every 50ms"])
def test_upserts_and_tombstones_come_in_and_go_out(folder, broker, flags):
    customers, tiers = broker.topic(3), broker.topic(2)
    folder.write(
        "job.sql",
        f"""CREATE TABLE customers (id BIGINT, tier TEXT, PRIMARY KEY (id)) WITH (input = '{customers}', changes = 'upsert');
        CREATE TABLE tiers WITH (output = '{tiers}');
        INSERT INTO tiers SELECT tier, count(*) AS n FROM customers GROUP BY tier""",
    )
    running = folder.host(f"run job.sql {flags}")
    for changes, expected in [
        ({1: "gold", 2: "gold", 3: "tin"}, [("gold", 2), ("tin", 1)]),
        ({2: "tin"}, [("gold", 1), ("tin", 2)]),
        ({1: None, 9: None}, [("tin", 2)]),
    ]:
        for id, tier in changes.items():
            customers.send([tier and json.dumps({"id": id, "tier": tier})], key=json.dumps({"id": id}))
        wait_until(expected, lambda expected=expected: latest(tiers) == expected or not running.is_running())
    running.signal(signal.SIGTERM).ok().says("0 bad")


def test_what_goes_out_as_debezium_comes_in_again(folder, broker):
    folder.write("in.csv", "k,v\na,1\nb,2\n")
    topic = broker.topic(2)
    writer = folder.host(f"run --input in.csv --follow --key k --agg sum:v --changes debezium --output {topic}")
    for more, count in [("", 2), ("a,5\n", 3)]:
        folder.append("in.csv", more)
        wait_until("the changes", lambda count=count: len(topic.messages()) == count)
    writer.signal(signal.SIGTERM).ok()
    table = f"CREATE TABLE t WITH (input = '{topic}', changes = 'debezium', kafka_stop_at_end = true)"
    assert folder.host(f'sql "{table}; SELECT * FROM t ORDER BY k" --format json').rows() == [
        {"k": "a", "sum_v": 6},
        {"k": "b", "sum_v": 2},
    ]


def test_debezium_comes_in_avro_too(folder, broker, registry):
    row = {"type": "record", "name": "Value", "fields": [{"name": "id", "type": "int"}, FIELDS[1]]}
    fields = [
        {"name": "before", "type": ["null", row]},
        {"name": "after", "type": ["null", "Value"]},
        {"name": "op", "type": "string"},
    ]
    topic, (one, two, dearer) = broker.topic(), [{"id": id, "price": Decimal(n)} for id, n in [(1, 1), (2, 2), (1, 7)]]
    for before, after, op in [(None, one, "r"), (None, two, "c"), (one, dearer, "u"), (two, None, "d")]:
        topic.send([avro_bytes(registry, topic, fields, {"before": before, "after": after, "op": op})])
    topic.send([None], key="2")
    job = f"run --input {topic} --plugin avro --schema-registry {registry.url} --input-changes debezium"
    for key in ["", "--primary-key id"]:
        assert folder.host(f"{job} --kafka-stop-at-end --format csv {key}").ok().stdout == "id,price\n1,7.00\n"
