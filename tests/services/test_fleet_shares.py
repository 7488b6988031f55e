"""The members of a submitted job share its outputs, and the splits that appear while it runs."""

import json
import random
import re
import shutil
import time

import pytest
from fleet import Fleet, overheard_fleet
from support import EPOCH, HOUR, as_csv, events, guest, json_lines, rounds, wait_until, window_sums
from test_postgres import SUMS, sums_in
from test_typed_inputs import sums


def asked(heard, request):
    return [set(re.findall(request, b"".join(own))) for own in heard]


def feed_with_kills(fleet, seed, parts):
    """Calls each of the parts, and kills a node after some."""
    chance = random.Random(seed)
    doomed = chance.sample(range(len(parts)), 2)
    for index, feed in enumerate(parts):
        feed()
        time.sleep(chance.uniform(0, 0.3))
        if index in doomed:
            victim = chance.choice(fleet.await_nodes(3))
            victim.process.kill()
            victim.start(next(other for other in fleet.nodes if other is not victim))


def feed_all_with_kills(fleet, seed, data):
    ended, part = [*data, (data[-1][0] + 2 * HOUR, "k0", 0)], len(data) // 8 + 1
    feed_with_kills(fleet, seed, [lambda: fleet.feed(ended, part)] * 8)


@pytest.mark.parametrize("seed", range(rounds(1)))
def test_each_member_uploads_some_of_the_files(folder, minio, bucket, seed):
    (fleet, heard), data = overheard_fleet(folder, minio, bucket), events(8000, keys=12, seed=seed)
    output = f"{bucket}/out/{{k}}/{{window_start:%F-%H}}.jsonl"
    fleet.submit(f"--output '{output}' --checkpoint {bucket}/saved --min-nodes 3").ok()
    feed_all_with_kills(fleet, seed, data)
    wait_until("three hours of files", lambda: len(bucket.keys("out/k")) == 3 * 12)
    fleet.host("stop sums").ok()
    files = [json_lines(bucket.get(key).decode()) for key in bucket.keys("out/k")]
    assert sums(row for rows in files for row in rows) == window_sums(data, 60_000)
    assert all(rows == sorted(rows, key=lambda row: row["window_end"]) for rows in files)
    assert all(asked(heard, rb"PUT /\S+/out/(k\S+)"))


@pytest.mark.parametrize("seed", range(rounds(1)))
def test_members_append_to_files_by_key_in_order(folder, seed):
    fleet, data = Fleet(folder), events(20_000, keys=12, seed=seed)
    fleet.output = "out/"
    fleet.submit("--output 'out/{k}.jsonl' --checkpoint saved --min-nodes 3").ok()
    feed_all_with_kills(fleet, seed, data)
    wait_until("the rows", lambda: fleet.written("k*").count("\n") >= len(window_sums(data, 60_000)))
    fleet.host("stop sums").ok()
    assert sums(json_lines(fleet.written("*"))) == window_sums(data, 60_000)
    for path in (folder / "out").iterdir():
        ends = [row["window_end"] for row in json_lines(path.read_text())]
        assert ends == sorted(ends)


@pytest.mark.parametrize("seed", range(rounds(1)))
def test_members_upsert_their_shares_of_a_table(folder, postgres, seed):
    fleet, table = Fleet(folder, f"--allow-net 127.0.0.1:{postgres.port}"), f"shared{seed}"
    data = events(160_000, keys=5000, step=5, seed=seed)
    postgres.query(f"""
        CREATE TABLE {table} (window_start timestamptz, window_end timestamptz, k text, sum_v bigint,
            PRIMARY KEY (window_start, k));
        CREATE TABLE {table}_writers (pid int);
        CREATE FUNCTION {table}_note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
            AS 'BEGIN INSERT INTO {table}_writers VALUES (pg_backend_pid()); RETURN NULL; END';
        CREATE TRIGGER note AFTER INSERT ON {table} EXECUTE FUNCTION {table}_note();
        ALTER TABLE {table} OWNER TO job""")
    fleet.submit(f"--output {postgres.address(table)} --checkpoint saved --min-nodes 3").ok()
    fleet.feed(data, 80_000)
    wait_until("three writers", lambda: postgres.query(f"SELECT count(DISTINCT pid) FROM {table}_writers") == [(3,)])
    feed_all_with_kills(fleet, seed, data)
    wait_until("the rows", lambda: sums_in(postgres, table) == window_sums(data, 60_000))


@pytest.mark.parametrize("seed", range(rounds(1)))
def test_each_member_has_an_instance_of_a_parallel_sink(folder, seed):
    fleet, data = Fleet(folder, "--allow-write ."), events(20_000, keys=12, seed=seed)
    shutil.copy(guest("drafts"), folder / "drafts.wasm")
    fleet.submit("--plugin drafts.wasm --allow-write drafts=. --checkpoint saved --min-nodes 3").ok()
    committed = lambda: [path for path in (folder / "rows").glob("*") if not path.suffix]

    def has_three_instances():
        fleet.feed(data, 60)
        return len({path.name.split("-")[0] for path in committed()}) == 3

    wait_until("three instances", has_three_instances)
    feed_all_with_kills(fleet, seed, data)
    lines = lambda: [line.split("\t") for path in committed() for line in path.read_text().splitlines()]
    wait_until("the rows", lambda: len(lines()) >= len(window_sums(data, 60_000)))
    fleet.host("stop sums").ok()
    rows = [{"window_start": start, "k": key, "sum_v": int(total)} for start, _, key, total in lines()]
    assert sums(rows) == window_sums(data, 60_000)


@pytest.mark.parametrize("seed", range(rounds(1)))
def test_members_share_the_objects_that_appear(folder, minio, bucket, seed):
    (fleet, heard), data = overheard_fleet(folder, minio, bucket), events(9000, seed=seed)
    bucket.put("in/first.csv", as_csv(data[:1000]))
    job = f"--input {bucket}/in/ --follow --lag 0s {SUMS} --output out.jsonl --checkpoint-every 50ms"
    fleet.host(f"submit --name sums {job} --checkpoint saved --min-nodes 3").ok()

    def put(hour):
        bucket.put(f"in/{hour}.csv", as_csv(data[1000 * hour : 1000 * hour + 1000]))

    # Those that are listed together must not make each other late, whichever is read first.
    for hour in range(1, 5):
        put(hour)
    wait_until("their rows", lambda: (folder / "out.jsonl").exists() and "2023-11-14T23:2" in fleet.written("*"))
    read = asked(heard, rb"GET /\S+/in/(\d)")
    assert all(read) and sum(map(len, read)) == 4
    feed_with_kills(fleet, seed, [lambda hour=hour: put(hour) for hour in range(5, 9)])
    bucket.put("in/last.csv", as_csv([(EPOCH + 9 * HOUR, "k0", 0)]))
    wait_until("the rows", lambda: fleet.written("*").count("\n") >= len(window_sums(data, 60_000)))
    fleet.host("stop sums").ok()
    assert sums(map(json.loads, fleet.written("*").splitlines())) == window_sums(data, 60_000)


def test_an_object_that_ended_before_a_crash_still_closes_windows(folder, minio, bucket):
    fleet, early = Fleet(folder, f"--allow-s3 {bucket.name}", count=3), events(3_000_000, step=1)
    late = [(EPOCH + 5 * HOUR + minute * 60_000, "k0", 1) for minute in range(100)]
    for number, rows in enumerate([early[:10], early[10:], late]):
        bucket.put(f"in/{number}.csv", as_csv(rows))
    job = f"--input {bucket}/in/ --follow --lag 0s {SUMS} --output out.jsonl --checkpoint-every 50ms"
    fleet.host(f"submit --name sums {job} --checkpoint saved --min-nodes 3 --workers 1").ok()
    wait_until("some rows", lambda: (folder / "out.jsonl").exists() and fleet.written("*").count("\n") >= 14)
    for node in fleet.nodes:
        node.process.kill()
    fleet.start()

    closed = window_sums(early + late[:-1], 60_000)
    wait_until("the rows", lambda: fleet.written("*").count("\n") >= len(closed))
    fleet.host("stop sums").ok()
    assert sums(map(json.loads, fleet.written("*").splitlines())) == closed


@pytest.mark.parametrize("link", ["k0", "k0/k0.jsonl"])
def test_no_member_writes_through_a_link_out_of_its_root(folder, tmp_path_factory, link):
    fleet, outside = Fleet(folder, "", count=3), tmp_path_factory.mktemp("outside")
    folder.write("d.csv", as_csv(events(2000)))
    (folder / "o" / link).parent.mkdir(parents=True)
    (folder / "o" / link).symlink_to(outside.joinpath(*link.split("/")[1:]))
    fleet.host(
        f"submit --name sums --input d.csv {SUMS} --output 'o/{{k}}/{{k}}.jsonl' --checkpoint saved --min-nodes 3"
    ).ok()
    wait_until("the refusal", lambda: "outside the node's --root" in fleet.host("logs sums").ok().stdout)
    assert not list(outside.iterdir())
