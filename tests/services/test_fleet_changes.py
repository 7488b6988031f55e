"""Changing, removing and upgrading jobs that were submitted."""

import random
import re
import signal
from pathlib import Path

import pytest
from fleet import JOB, Fleet, Node
from hooks import Hook
from support import HOST, HOUR, Process, as_csv, events, fetch, free_port, json_lines, rounds, wait_until, window_sums
from test_typed_inputs import sums

STORE = "--output out.jsonl --checkpoint saved"


@pytest.mark.parametrize("seed", range(rounds(2)))
def test_random_edits_never_stop_a_job_or_give_a_wrong_row(folder, seed):
    chance, data = random.Random(seed), events(6000, seed=seed)
    fleet, figures = Fleet(folder, count=2), {"count": len, "max:v": max, "min:v": min}
    folder.write("taken.jsonl", '{"another": "job"}\n')
    fleet.feed(data, 100)
    fleet.submit().ok()
    current = STORE
    for step in range(14):
        fleet.feed(data, chance.randrange(400))
        chosen = "".join(f" --agg {figure}" for figure in chance.sample(list(figures), chance.randrange(4)))
        edited = f"{STORE} --where 'v > {-1 - step}'{chosen}"
        mistakes = [
            edited,
            f"{current} --agg sum:vv --allow-changes",
            f"{current} --key v --allow-changes",
            f"{current} --reset nothing",
            f"{current.replace('out.jsonl', 'taken.jsonl')} --allow-changes",
        ]
        if chance.random() < 0.5:
            fleet.submit(chance.choice(mistakes)).exits(2)
        else:
            fleet.submit(f"{edited} --allow-changes").ok()
            current = edited
        assert fleet.job()["state"] == "running"
        if chance.random() < 0.15:
            victim = chance.choice(fleet.nodes)
            victim.process.kill()
            victim.start(next(node for node in fleet.nodes if node is not victim))
            fleet.await_nodes(2)
    fleet.assert_rows(data)
    values = {}
    for at, key, value in data:
        values.setdefault((at - at % 60_000, key), []).append(value)
    known = 0
    for row in json_lines(fleet.written("*")):
        [(start, key, _)] = sums([row])
        for figure, model in figures.items():
            found = row.get(figure.replace(":", "_"))
            assert found in (None, model(values[start, key])), row
            known += found is not None
    assert known > 0


@pytest.mark.parametrize("seed", range(rounds(2)))
def test_random_edits_around_a_join_keep_the_rows_that_wait(folder, seed):
    chance, data, fleet = random.Random(seed), events(3000, seed=seed), Fleet(folder, count=2)

    def submit(columns="", least=-1, seconds=10, condition="", flags="--allow-changes"):
        folder.write(
            "job.sql",
            f"""CREATE TABLE e WITH (input = 'in.csv', follow = true, time = 't', lag = '0s');
            SELECT epoch_ms(t) AS at, k {columns} FROM e WHERE v > {least} AND NOT EXISTS (
                SELECT 1 FROM e later WHERE later.k = e.k {condition}
                AND later.t > e.t AND later.t <= e.t + INTERVAL '{seconds}' SECOND)""",
        )
        return fleet.host(f"submit job.sql --name sums {STORE} --checkpoint-every 50ms --workers 1 {flags}")

    fleet.feed(data, 100)
    submit().ok()
    mistakes = [{"flags": "", "least": -99}, {"seconds": 20}, {"columns": ", vv"}, {"condition": "AND later.v > e.v"}]
    for step in range(12):
        fleet.feed(data, chance.randrange(200))
        if chance.random() < 0.4:
            submit(**chance.choice(mistakes)).exits(2)
        else:
            submit(chance.choice(["", ", v"]), least=-2 - step).ok()
        assert fleet.job()["state"] == "running"
    fleet.feed([*data, (data[-1][0] + HOUR, "k0", 0)], len(data) + 1)
    expected = {
        (at, key): value
        for index, (at, key, value) in enumerate(data)
        if all(later != key for _, later, _ in data[index + 1 : index + 11])
    }
    wait_until("the rows", lambda: fleet.written("*").count("\n") >= len(expected))
    fleet.host("stop sums").ok()
    rows = json_lines(fleet.written("*"))
    assert sorted((row["at"], row["k"]) for row in rows) == sorted(expected)
    assert all(row.get("v") in (None, expected[row["at"], row["k"]]) for row in rows)
    assert any(row.get("v") is not None for row in rows)


def test_a_refused_change_is_told_of_until_one_is_made_and_leaves_a_stopped_job_stopped(folder):
    fleet = Fleet(folder, count=1)
    fleet.feed(events(100), 100)
    fleet.submit().ok()
    fleet.submit(f"{STORE} --agg count").exits(2).says("--allow-changes", "is as it was, and is running")
    assert (fleet.job()["reason"], fleet.job()["cause"]) == ("A change was refused", None)
    fleet.submit(f"{STORE} --agg count --allow-changes").ok()
    assert fleet.job()["reason"] != "A change was refused"
    fleet.host("stop sums").ok()
    fleet.submit().exits(2).says("is stopped")
    assert sum("taken back" in event["text"] for event in fleet.job()["history"]) == 2


def test_a_change_that_fails_before_its_first_checkpoint_is_taken_back(folder):
    good, bad = Hook(), Hook(400)
    fleet = Fleet(folder, f"--allow-http {good.origin} --allow-http {bad.origin}", count=1)
    # The first server holds the job up, so that the second has rows to refuse before it can save.
    good.status = 503
    fleet.feed(data := events(200), 200)
    fleet.submit(f"--output {good.origin}/ --checkpoint saved").ok()
    wait_until("the outage", lambda: fleet.job()["health"] == "trouble")
    assert "503" in fleet.host("jobs").ok().stdout
    submit = f"submit --name sums {JOB.replace('50ms', '1h')} --checkpoint saved --allow-changes"
    fleet.host(f"{submit} --output {bad.origin}/").exits(1).says("400", "is as it was")
    good.status = 200
    wait_until("the rows", lambda: sums(good.rows) == window_sums(data, 60_000)[: len(good.rows)] != [])


def test_a_change_that_cannot_reach_its_server_is_taken_back(folder, postgres):
    away = f"127.0.0.1:{free_port()}"
    fleet = Fleet(folder, f"--allow-net {away}", count=1)
    fleet.feed(data := events(1000), 500)
    fleet.submit().ok()
    moved = fleet.submit(f"--output postgres://job@{away}/db?table=t --checkpoint saved --allow-changes")
    moved.exits(1).says("unable to go on", "is as it was")
    fleet.assert_rows(data)


def test_changes_that_overlap_leave_a_job_that_runs(folder):
    fleet = Fleet(folder, count=2)
    fleet.feed(data := events(1000), 500)
    fleet.submit().ok()
    changes = ["--agg sum:vv", "--where 'v > -1'", "--key v", "--agg sum:ww"] * 2
    for submit in [fleet.submit(f"{STORE} {change} --allow-changes") for change in changes]:
        wait_until("its answer", lambda submit=submit: not submit.is_running())
    fleet.await_nodes(2)
    fleet.assert_rows(data)


def test_a_job_keeps_the_values_that_its_parameters_were_submitted_with(folder):
    fleet = Fleet(folder, count=1)
    fleet.feed(data := events(1000), 500)
    table = "CREATE TABLE t WITH (input = '${FILE}', follow = true, time = 't', lag = '0s');"
    query = "SELECT window_start, k, sum(${FIELD}) AS sum_v FROM TUMBLE(t, t, INTERVAL '1' MINUTE) GROUP BY ALL"
    folder.write("job.sql", table + query)
    submit = f"submit job.sql --name sums {STORE} --checkpoint-every 50ms --var FIELD=v {fleet.nodes[0].join}"
    folder.host(submit, FILE="in.csv").ok()
    fleet.nodes[0].process.kill()
    fleet.start()
    fleet.assert_rows(data)


def test_a_removed_job_stays_removed_and_can_be_submitted_again(folder):
    fleet, data = Fleet(folder, count=2), events(1000)
    fleet.feed(data, 500)
    fleet.submit().ok()
    fleet.host("remove sums").exits(1).says("stop it first")
    fleet.host("remove other").exits(1).says("no job `other`")
    fleet.host("stop sums").ok()
    listed = (folder / ".millrace/jobs/sums").read_bytes()
    fleet.nodes[1].process.kill()
    fleet.host("remove sums").ok()
    # As if that node had a root of its own, from before.
    folder.write(".millrace/jobs/sums", listed)
    fleet.nodes[1].start(fleet.nodes[0])
    wait_until("it to hear", lambda: folder.host(f"jobs --format json {fleet.nodes[1].join}").rows() == [])
    assert fleet.job()["state"] is None
    fleet.submit().ok()
    fleet.assert_rows(data)


def test_a_node_without_the_shared_folder_is_left_out_and_still_answers(folder):
    fleet, data = Fleet(folder, count=1), events(1000)
    fleet.feed(data, 500)
    fleet.submit().ok()
    (folder / "own").mkdir()
    stranger = Node(folder, "--root own")
    stranger.start(fleet.nodes[0])
    assert "does not see the job's store" in wait_until("it", lambda: fleet.job()["left_out"])[stranger.address]
    assert folder.host(f"jobs --format json {stranger.join}").rows()[0]["state"] == "running"
    assert fleet.host("logs sums").ok().stdout.count("running on") == 1
    again = folder.host(f"submit --name sums {JOB} {STORE} {stranger.join}")
    again.ok().says("runs on 1 node", "is left out")
    assert not (folder / "own/saved").exists()
    fleet.assert_rows(data)


def test_a_job_goes_on_after_its_nodes_are_upgraded(folder):
    fleet, data = Fleet(folder, count=1), events(1000)
    fleet.feed(data, 500)
    table = "CREATE TABLE t WITH (input = 'in.csv', follow = true, time = 't', lag = '0s');"
    query = "SELECT window_start, k, sum(v) AS sum_v FROM TUMBLE(t, t, INTERVAL '1' MINUTE) GROUP BY ALL"
    folder.write("job.sql", table + query)
    fleet.host(f"submit job.sql --name sums {STORE} --checkpoint-every 50ms").ok()
    wait_until("some rows", lambda: (folder / "out.jsonl").exists() and fleet.written("*"))
    fleet.nodes[0].process.signal(signal.SIGTERM).ok()
    (folder / "job.sql").unlink()
    # Only its name tells one build from another.
    other, count = re.subn(rb"\(build [0-9a-f]{8}\)", b"(build newer...)", Path(HOST).read_bytes())
    assert count > 0
    folder.write("newer", other)
    (folder / "newer").chmod(0o700)
    command = [folder / "newer", "node", "--listen", "127.0.0.1:0", "--ui", "0"]
    node = Process(command, cwd=folder.path, env=folder.env, start_new_session=True)
    folder.processes.append(node.wait_for("listening"))
    folder.host(f"jobs --join {re.search(r'listening on (.+)', node.stderr)[1]}").exits(1).says("newer...")
    folder.append("in.csv", as_csv([*data[500:], (data[-1][0] + 3_600_000, "k0", 0)]).removeprefix("t,k,v\n"))
    expected = window_sums(data, 60_000)
    wait_until("the rows", lambda: fleet.written("*").count("\n") >= len(expected))
    assert sums(json_lines(fleet.written("*"))) == expected
    port = int(re.search(r"status page at .*:(\d+)", node.stderr)[1])
    wait_until("its metrics", lambda: "millrace_records_total 1001" in fetch(port, "jobs/sums/metrics"))
    assert 'millrace_job_state{job_name="sums",state="running"' in fetch(port, "metrics")


@pytest.mark.parametrize("order", [1, -1])
def test_a_signal_to_stop_is_not_forgotten_when_a_node_stops_with_it(folder, order):
    fleet, data = Fleet(folder, count=1), events(500)
    fleet.feed(data, 500)
    running = folder.host(f"run {JOB} {STORE} --nodes {fleet.nodes[0].join.split()[1]}")
    wait_until("a checkpoint", (folder / "saved/published").exists)
    for process in [running, fleet.nodes[0].process][::order]:
        process.signal(signal.SIGTERM)
    running.ok()
    folder.host("inspect saved").ok()
