"""Submitted jobs, on real nodes that are killed, frozen and cut off."""

import os
import random
import re
import shutil
import signal
import time

import commits
import pytest
from fleet import JOB, Fleet, Node, overheard_fleet
from support import HOST, Process, as_csv, events, json_lines, rounds, wait_until, window_sums
from test_typed_inputs import sums


@pytest.mark.parametrize("seed", range(rounds(2)))
def test_the_rows_are_those_of_an_undisturbed_run(folder, minio, bucket, seed):
    chance, data = random.Random(seed), events(20_000, keys=30, seed=seed)
    fleet, store = Fleet(folder, f"--allow-s3 {bucket.name}"), f"{bucket}/saved" if seed % 2 else "saved"
    # One file is the coordinator's to write, and a folder has a file from each member.
    fleet.output = chance.choice(["out.jsonl", "out/"])

    def for_a_while():
        for _ in range(chance.choice([10, 90])):
            fleet.feed(data, 50)
            time.sleep(0.1)

    def kill(node):
        node.process.kill()
        for_a_while()
        node.start(next(other for other in fleet.nodes if other is not node))

    def freeze(node):
        node.process.signal_group(signal.SIGSTOP)
        for_a_while()
        node.process.signal_group(signal.SIGCONT)

    def cut_in_two(node):
        for other in fleet.nodes:
            other.proxy.cut(node.has_port)
        node.proxy.cut()
        for_a_while()
        for other in fleet.nodes:
            other.proxy.heal()

    def stall_the_store(_):
        minio.process.signal(signal.SIGSTOP)
        for_a_while()
        minio.process.signal(signal.SIGCONT)

    with commits.checked_in_bucket(bucket, "saved") if seed % 2 else commits.checked_in_folder(folder / "saved"):
        fleet.submit(f"--output {fleet.output} --format json --checkpoint {store} --min-nodes 3").ok()
        for fault in chance.sample([kill, freeze, cut_in_two] + [stall_the_store] * (seed % 2), 3):
            nodes = wait_until("the job to run", lambda: (job := fleet.job())["state"] == "running" and job["nodes"])
            victim = nodes[0] if chance.random() < 0.7 else chance.choice(nodes)
            fleet.feed(data, 500)
            time.sleep(chance.uniform(0, 0.1))
            fault(next(node for node in fleet.nodes if node.address == victim))
        fleet.assert_rows(data)


def test_each_member_writes_and_reads_its_own_state_in_a_bucket(folder, minio, bucket):
    fleet, heard = overheard_fleet(folder, minio, bucket)

    def workers(request, is_counted=lambda *_: True):
        """For each node, those whose state it has sent or fetched."""
        found = [re.findall(request, b"".join(own), re.DOTALL) for own in heard]
        return sorted(sorted({int(worker) for worker, *rest in own if is_counted(*rest)}) for own in found)

    put, get = rb"PUT /\S+/state-\d+-\d+-(\d+)\.(\w)", rb"GET /\S+/state-\d+-\d+-(\d+)\..*?range: bytes=(\d+)-(\d+)"
    job = "--plugin sequence --set sequence.events=300000 --set sequence.pace=live --set sequence.rate=10000 --key n"
    job += f" --agg count --output out/ --format json --checkpoint {bucket}/saved --checkpoint-every 200ms"
    submit = f"submit --name counts {job} --workers 1 --min-nodes 3"
    fleet.host(submit).ok()
    wait_until("some state", lambda: fleet.job().get("watermark") and bucket.keys("saved/published"))
    fleet.host("stop counts").ok()
    assert (workers(put), workers(get)) == ([[0], [1], [2]], [[], [], []])
    fleet.host(submit).ok()
    wait_until("its end", lambda: fleet.job()["state"] == "finished")
    # Each also reads the few bytes that the others saved for all, such as their watermarks.
    assert workers(get, lambda start, end: int(end) - int(start) > 200) == [[0], [1], [2]]
    parts = [json_lines(path.read_text()) for path in (folder / "out").iterdir()]
    assert len(parts) == 3 and all(parts) and sum(row["count"] for part in parts for row in part) == 300_000


def test_members_share_the_objects_of_a_bucket(folder, minio, bucket):
    (fleet, heard), data = overheard_fleet(folder, minio, bucket), events(6000)
    for index in range(6):
        bucket.put(f"in/{index}.csv", as_csv(data[index::6]))
    job = f"--input {bucket}/in/ --time t --key k --window tumbling:1m --agg sum:v --output out.jsonl"
    fleet.host(f"submit --name sums {job} --checkpoint saved --min-nodes 3").ok()
    wait_until("its end", lambda: fleet.job()["state"] == "finished")
    assert sums(json_lines(fleet.written("*"))) == window_sums(data, 60_000)
    # The coordinator also looks at the start of each.
    assert sorted(len(set(re.findall(rb"GET /\S+/in/(\d)", b"".join(own)))) for own in heard) == [2, 2, 6]


def test_members_come_and_go_and_all_restart(folder):
    fleet, data = Fleet(folder, count=2), events(5000)
    fleet.submit().ok()
    fleet.feed(data, 1000)
    fleet.nodes.append(Node(folder, ""))
    fleet.nodes[2].start(fleet.nodes[1])
    for count in [3, 2]:
        fleet.feed(data, 1000)
        fleet.await_nodes(count)[3 - count].process.signal(signal.SIGTERM).ok()
    fleet.await_nodes(1)
    log = fleet.host("logs sums").ok().stdout
    assert "stopped and saved" in log and "lost" not in log, log
    for node in fleet.nodes:
        node.process.kill()
    fleet.start()
    fleet.await_nodes(3)
    fleet.submit("--output out.jsonl --checkpoint saved --where 'v >= 0'").exits(2).says("--allow-changes")
    fleet.submit("--output out.jsonl --checkpoint saved --where 'v >= 0' --allow-changes").ok()
    fleet.assert_rows(data)


def test_a_member_that_refuses_a_job_is_left_out(folder):
    fleet = Fleet(folder, count=2)
    fleet.nodes.append(Node(folder, "--max-jobs 0"))
    fleet.nodes[2].start(fleet.nodes[0])
    fleet.submit("--output out.jsonl --checkpoint saved --min-nodes 3").ok().says("runs on 2 nodes")
    assert "--max-jobs" in fleet.host("logs sums").ok().stdout
    fleet.assert_rows(events(500))


def test_a_job_that_keeps_failing_is_shown_as_failed(folder):
    fleet = Fleet(folder, count=1)
    fleet.submit().ok()
    folder.append("in.csv", "1700000000000,a,many\n")
    wait_until("its failure", lambda: fleet.job()["state"] == "failed")
    assert "`many` is not a number" in fleet.job()["cause"]
    assert fleet.host("logs sums").ok().stdout.count("starts again") == 5


def test_a_submitted_job_has_only_what_the_node_allows(folder):
    fleet = Fleet(folder, "--max-jobs 1", count=1)
    os.symlink(folder.path.parent, folder / "link")
    for flags, refusal in {
        "--output ../out.csv --checkpoint saved": "--root",
        "--output link/out.csv --checkpoint saved": "--root",
        "--output out.csv --checkpoint ../saved": "--root",
        "--output out.csv --checkpoint s3://some/saved": "--allow-s3 some",
        "--output kafka://127.0.0.1:1/t --checkpoint saved": "--allow-net 127.0.0.1:1",
        "--output postgres://me@127.0.0.1:1/db?table=t --checkpoint saved": "--allow-net 127.0.0.1:1",
        "--output postgres://me@127.0.0.1:1/db?table=t&sslrootcert=../ca --checkpoint saved": "sslrootcert",
        "--output http://127.0.0.1:1 --header 'a: ${HOME}' --checkpoint saved": "--allow-env HOME",
        "--output http://127.0.0.1:1 --checkpoint saved": "--allow-http",
        "--checkpoint saved": "no standard output",
    }.items():
        fleet.submit(flags).exits(2).says(refusal)
    (folder.path.parent / "private.csv").write_text("k,secret\na,b\n")
    fleet.submit("--output out.csv --checkpoint saved --lookup '.?/private.csv' --on k").exits(2).says("--root")
    fleet.submit("--output out.csv --checkpoint saved").ok()
    assert b"in.csv" not in (folder / "saved/job").read_bytes()
    fleet.host(f"submit --name other {JOB} --output other.csv --checkpoint other").exits(2).says("--max-jobs")
    folder.host(f"run {JOB} --output out.csv --checkpoint saved").exits(1).says("another job")
    folder.write("wrong", "a secret that no member of the cluster has")
    fleet.host("jobs --secret-file wrong").exits(1).says("secret")


def test_a_frozen_submitter_blames_itself_and_a_dead_node_does_not_bar_a_resume(folder):
    fleet = Fleet(folder, count=2)
    fleet.feed(events(500), 500)
    job = f"run {JOB} --output out.csv --checkpoint saved --nodes {','.join(node.join.split()[1] for node in fleet.nodes)}"
    running = folder.host(job)
    wait_until("a checkpoint", (folder / "saved/published").exists)
    running.signal(signal.SIGSTOP)
    wait_until("the nodes to give up", lambda: all("has ended" in node.process.stderr for node in fleet.nodes))
    running.signal(signal.SIGCONT).wait_for("was frozen").wait_for("resuming")
    running.kill()
    assert "was lost" not in running.stderr
    fleet.nodes[1].process.kill()
    folder.host(job).wait_for("going on without it").wait_for("resuming")


def test_a_node_outlives_the_reinstalling_of_its_binary(folder):
    shutil.copy(HOST, folder / "host")
    node = Process(
        [folder / "host", "node", "--listen", "127.0.0.1:0"], cwd=folder.path, env=folder.env, start_new_session=True
    )
    folder.processes.append(node.wait_for("listening"))
    (folder / "host").unlink()
    job = f"run --plugin sequence --set sequence.events=9 --agg count --format json --nodes {node.stderr.split()[2]}"
    assert sum(row["count"] for row in folder.host(job).rows()) == 9
