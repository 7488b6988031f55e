"""Flink's connectors for topics and databases, with their options as Flink spells them."""

import json

from servers import PASSWORD
from support import EPOCH, events, millis, window_sums


def topic_options(topic):
    return f"""'connector' = 'kafka', 'topic' = '{topic.name}', 'properties.bootstrap.servers' = '{topic.broker.address}',
        'properties.group.id' = 'sums', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
        'format' = 'json'"""


def test_a_script_reads_a_topic_into_a_table_and_another_topic(folder, broker, postgres):
    data, source, copy = events(300), broker.topic(), broker.topic()
    source.send([json.dumps({"t": time, "k": key, "v": value}) for time, key, value in data], timestamp=EPOCH)
    script = f"""
        CREATE TABLE sales (
            t BIGINT, k STRING, v INT, sent TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', `offset` BIGINT METADATA VIRTUAL,
            ts AS TO_TIMESTAMP_LTZ(t, 3), WATERMARK FOR ts AS ts - INTERVAL '1' MINUTE
        ) WITH ({topic_options(source)});
        CREATE TABLE places (place BIGINT, sent BIGINT) WITH ({topic_options(copy)});
        CREATE TABLE sums (since TIMESTAMP(3), k STRING, total BIGINT, PRIMARY KEY (since, k) NOT ENFORCED) WITH (
            'connector' = 'jdbc', 'url' = 'jdbc:postgresql://127.0.0.1:{postgres.port}/postgres',
            'table-name' = 'flinks_sums', 'username' = 'job', 'password' = '{PASSWORD}');
        EXECUTE STATEMENT SET BEGIN
            INSERT INTO sums
            SELECT TUMBLE_START(ts, INTERVAL '1' MINUTE), k, sum(v) FROM sales GROUP BY TUMBLE(ts, INTERVAL '1' MINUTE), k;
            INSERT INTO places SELECT `offset`, epoch_ms(sent) FROM sales WHERE `offset` = 7;
        END;"""
    folder.write("job.sql", script)
    folder.host("run job.sql").ok()
    found = postgres.query("SELECT since, k, total FROM flinks_sums")
    assert sorted((millis(since), *rest) for since, *rest in found) == window_sums(data, 60_000)
    assert [json.loads(message.value()) for message in copy.messages()] == [{"place": 7, "sent": EPOCH}]
