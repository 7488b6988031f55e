"""Several writers for one topic, and several members for the partitions that it gains."""

import json
import signal

import pytest
from confluent_kafka.admin import NewPartitions
from fleet import Fleet
from support import HOUR, as_csv, events, fetch, free_port, json_lines, rounds, wait_until, window_sums
from test_fleet_shares import feed_all_with_kills
from test_kafka_delivery import SUMS, values
from test_typed_inputs import sums


def by_partition(topic):
    partitions = [[] for _ in range(topic.partitions)]
    for message in topic.messages():
        partitions[message.partition()].append((message.key(), message.value()))
    return partitions


def assert_once_and_in_order(topic, data):
    partitions = [[json.loads(value) for _, value in messages] for messages in by_partition(topic)]
    assert sums(row for rows in partitions for row in rows) == window_sums(data, 60_000)
    assert all(rows == sorted(rows, key=lambda row: (row["window_end"], row["k"])) for rows in partitions)


@pytest.mark.parametrize("flags", ["", "--kafka-exactly-once --checkpoint saved{}"])
def test_each_partition_gets_what_one_writer_would_give_it(folder, broker, flags):
    data = [(time, "" if key == "k0" else key, value) for time, key, value in events(60_000, keys=40)]
    folder.write("in.csv", as_csv(data))
    topics = {workers: broker.topic(5) for workers in [1, 4]}
    for workers, topic in topics.items():
        folder.host(f"run --input in.csv {SUMS} --output {topic} --workers {workers} {flags.format(workers)}").ok()
    assert by_partition(topics[4]) == by_partition(topics[1]) and all(by_partition(topics[1]))
    explained = folder.host(f"explain --input in.csv {SUMS} --output {topics[1]} --workers 4").ok().stdout
    assert "(up to 4 workers in all)" in explained


@pytest.mark.parametrize("seed", range(rounds(1)))
def test_the_writers_of_a_topic_deliver_each_row_once_through_kills(folder, broker, seed):
    topic, data = broker.topic(6), events(12_000, keys=40, seed=seed)
    running = folder.follow_with_kills(f"{SUMS} --output {topic} --kafka-exactly-once --checkpoint saved", data, seed)
    folder.append("in.csv", f"{data[-1][0] + HOUR},k0,0\n")
    wait_until("the rows", lambda: len(topic.messages()) >= len(window_sums(data, 60_000)))
    running.signal(signal.SIGTERM).ok()
    assert_once_and_in_order(topic, data)


@pytest.mark.parametrize("seed", range(rounds(1)))
def test_members_stage_their_shares_of_a_topic_in_a_bucket(folder, broker, bucket, seed):
    topic, data = broker.topic(6), events(12_000, keys=40, seed=seed)
    fleet = Fleet(folder, f"--allow-net {broker.address} --allow-s3 {bucket.name}")
    fleet.submit(f"--output {topic} --kafka-exactly-once --checkpoint {bucket}/saved --min-nodes 3").ok()
    feed_all_with_kills(fleet, seed, data)
    wait_until("the rows", lambda: len(topic.messages()) >= len(window_sums(data, 60_000)))
    fleet.host("stop sums").ok()
    assert_once_and_in_order(topic, data)


def test_members_share_the_partitions_that_a_topic_gains(folder, broker):
    topic, data, port = broker.topic(), events(6000), free_port()
    fleet = Fleet(folder, f"--allow-net {broker.address}", count=2)
    nodes = ",".join(node.address for node in fleet.nodes)
    topic.send(values(data[:1]))
    job = f"run --input {topic} {SUMS} --lag 0s --idle 1h --output out.jsonl --checkpoint saved --checkpoint-every 50ms"
    job += f" --nodes {nodes} --shared-input --workers 1 --ui {port}"
    running = folder.host(job)
    wait_until("the first message", lambda: topic.committed() == 1)
    broker.admin.create_partitions([NewPartitions(topic.name, 3)])[topic.name].result()
    wait_until("the new partitions", lambda: "partition 2" in fetch(port, "status"))
    topic.producer.list_topics(topic.name)
    for partition in [2, 1, 0]:
        topic.send(values(data[1 + partition : 3000 : 3]), partition=partition)
    wait_until("some rows", lambda: fleet.written("*").count("\n") > 300)

    # A node connects only once it has a partition.
    assert all(node.is_connected_to(broker.port) for node in fleet.nodes)
    running.kill()
    running = folder.host(job)
    for partition in range(3):
        topic.send(values([*data[3000 + partition :: 3], (data[-1][0] + HOUR, "k0", 0)]), partition=partition)
    wait_until("the rows", lambda: fleet.written("*").count("\n") >= len(window_sums(data, 60_000)))
    running.signal(signal.SIGTERM).ok().says(" 0 late")
    assert sums(json_lines(fleet.written("*"))) == window_sums(data, 60_000)
