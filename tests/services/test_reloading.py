"""SIGHUP while an output's server is away."""

import re
import signal

import pytest
from hooks import Hook
from proxy import Proxy
from servers import Postgres
from support import HOUR, as_csv, events, free_port, wait_until, window_sums
from test_postgres import sums_in
from test_typed_inputs import sums

RUN = "run job.toml --checkpoint saved --checkpoint-every 50ms --allow-changes"
STEP = "input = 'in.csv', follow = true, lag = '0s', time = 't', key = 'k', window = 'tumbling:1m', agg = 'sum:v'"


def send_to(folder, output):
    folder.write("job.toml", f"[steps]\nsums = {{ {STEP}, output = '{output}' }}")


def feed(folder, data):
    folder.append("in.csv", as_csv(data).removeprefix("t,k,v\n"))


def test_a_webhook_that_is_down_can_be_replaced(folder):
    old, new, data = Hook(), Hook(), events(1000)
    folder.write("in.csv", as_csv(data[:500]))
    send_to(folder, f"{old.origin}/")
    job = folder.host(RUN)
    wait_until("the first rows", lambda: old.rows)
    old.status = 503
    feed(folder, [*data[500:], (data[-1][0] + HOUR, "k0", 0)])
    job.wait_for("tries again")
    send_to(folder, f"{new.origin}/")
    job.signal(signal.SIGHUP).wait_for("goes on from the last checkpoint")
    wait_until("the rest", lambda: sorted(set(sums(old.rows + new.rows))) == window_sums(data, 60_000))
    job.signal(signal.SIGTERM).ok()


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_database_that_is_away_can_be_given_another_address(folder, postgres, has_begun):
    address, data = postgres.address(table := f"moved_{has_begun}".lower()), events(1000)
    server = re.search(r"(?:127.0.0.1|localhost):(\d+)", address)
    proxy = Proxy(int(server[1]))
    folder.write("in.csv", as_csv(data[:500]))
    send_to(folder, address.replace(server[0], proxy.address if has_begun else f"127.0.0.1:{free_port()}"))
    job = folder.host(RUN)
    if has_begun:
        wait_until("a checkpoint", (folder / "saved/published").exists)
        proxy.cut()
    else:
        job.wait_for("tries again")
    feed(folder, [*data[500:], (data[-1][0] + HOUR, "k0", 0)])
    send_to(folder, address)
    job.signal(signal.SIGHUP).wait_for("goes on with what was read again")
    exists = f"SELECT to_regclass('{table}')"
    wait_until(
        "the rows", lambda: postgres.query(exists)[0][0] and sums_in(postgres, table) == window_sums(data, 60_000)
    )
    job.signal(signal.SIGTERM).ok()


def test_a_new_job_that_fails_before_its_first_checkpoint_is_taken_back(folder):
    old, new, data = Hook(503), Hook(400), events(500)
    folder.write("in.csv", as_csv([*data, (data[-1][0] + HOUR, "k0", 0)]))
    send_to(folder, f"{old.origin}/")
    job = folder.host(RUN.replace("50ms", "1h")).wait_for("tries again")
    send_to(folder, f"{new.origin}/")
    job.signal(signal.SIGHUP).wait_for("the job goes on as it was").says("400")
    old.status = 200
    wait_until("the rows", lambda: sorted(set(sums(old.rows))) == window_sums(data, 60_000))


def test_a_new_job_that_cannot_reach_its_server_is_taken_back(folder, postgres):
    data = events(1000)
    folder.write("in.csv", as_csv(data[:500]))
    send_to(folder, address := postgres.address("kept"))
    job = folder.host(RUN)
    wait_until("a checkpoint", (folder / "saved/published").exists)
    send_to(folder, address.replace(f":{postgres.port}/", f":{free_port()}/"))
    job.signal(signal.SIGHUP).wait_for("the job goes on as it was").says("unable to go on")
    feed(folder, [*data[500:], (data[-1][0] + HOUR, "k0", 0)])
    wait_until("the rows", lambda: sums_in(postgres, "kept") == window_sums(data, 60_000))


def test_a_table_can_move_to_a_server_that_lacks_it(folder, postgres):
    data = events(1000)
    folder.write("in.csv", as_csv(data[:500]))
    send_to(folder, postgres.address("moving"))
    job = folder.host(RUN)
    wait_until("a checkpoint", (folder / "saved/published").exists)
    with Postgres() as other:
        send_to(folder, other.address("moving"))
        job.signal(signal.SIGHUP).wait_for("goes on with what was read again")
        feed(folder, [*data[500:], (data[-1][0] + HOUR, "k0", 0)])
        wait_until("the table", lambda: other.query("SELECT to_regclass('moving')")[0][0])
        expected = set(window_sums(data, 60_000))
        wait_until("the rows", lambda: {*sums_in(postgres, "moving"), *sums_in(other, "moving")} == expected)
        job.signal(signal.SIGTERM).ok()
