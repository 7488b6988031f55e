"""Rows upserted into PostgreSQL."""

import signal
from decimal import Decimal

import pytest
from servers import PASSWORD
from support import EPOCH, HOUR, as_csv, events, millis, rounds, wait_until, window_sums

SUMS = "--time t --key k --window tumbling:1m --agg sum:v"


def sums_in(postgres, table):
    return sorted(
        (millis(start), *rest) for start, *rest in postgres.query(f"SELECT window_start, k, sum_v FROM {table}")
    )


def test_a_repeat_changes_nothing_and_names_and_values_stay_text(folder, postgres):
    attack = "'); DROP TABLE x; --"
    folder.write("in.csv", f't,"k""; --",v\n{EPOCH},{attack},1.5\n{EPOCH},,2\n{EPOCH},\\N{{}},3\n')
    job = "run --input in.csv --time t --key 'k\"; --' --window tumbling:1m --agg sum:v"
    for _ in range(2):
        folder.host(f"{job} --output {postgres.address('Odd%22%3B%20name')}").ok()
        found = postgres.query('SELECT "k""; --", sum_v FROM "Odd""; name" ORDER BY sum_v')
        assert found == [(attack, Decimal("1.5")), (None, 2), ("\\N{}", 3)]


def test_a_table_of_the_users_own_is_filled_if_it_fits_and_refused_at_the_start_if_not(folder, postgres):
    folder.write("in.csv", as_csv(data := events(500)))
    bounds = "window_start timestamptz, window_end timestamptz"
    tables = {
        f"id serial, {bounds}, k varchar(9), sum_v int, PRIMARY KEY (k, window_start)": None,
        f"{bounds}, k text, PRIMARY KEY (k, window_start)": "no column `sum_v`",
        f"{bounds}, k text, sum_v date, PRIMARY KEY (k, window_start)": "of type date",
        f"{bounds}, k text PRIMARY KEY, sum_v int": "unique index",
        f"{bounds}, k text, sum_v int, more int NOT NULL, UNIQUE (k, window_start)": "`more` is NOT NULL",
    }
    for index, (columns, refusal) in enumerate(tables.items()):
        postgres.query(f"CREATE TABLE own{index} ({columns}); ALTER TABLE own{index} OWNER TO job")
        run = folder.host(f"run --input in.csv {SUMS} --output {postgres.address(f'own{index}')}")
        run.exits(2).says(refusal) if refusal else run.ok()
    assert sums_in(postgres, "own0") == window_sums(data, 60_000)


def test_tls_is_verified_and_passwords_are_never_shown(folder, postgres):
    folder.write("in.csv", as_csv(events(1)))
    job = f"run --input in.csv {SUMS} -v --output '{postgres.address('secured', 'secure')}"
    trusting = f"{job}&sslmode=verify-full&sslrootcert={postgres.authority}'"
    folder.write("passwords", f"*:*:*:secure:{PASSWORD}\n")
    runs = [
        folder.host(f"{trusting} --checkpoint saved", PGPASSWORD=PASSWORD).ok(),
        folder.host(f"{job}&sslmode=require'", PGPASSFILE="passwords").ok(),
        folder.host(f"{job}&sslmode=verify-full'", PGPASSWORD=PASSWORD).exits(2).says("certificate"),
        folder.host(f"{job}&sslmode=disable'", PGPASSWORD=PASSWORD).exits(2).says("no encryption"),
        folder.host(trusting, PGPASSWORD=f"not-{PASSWORD}").exits(2).says("password authentication failed"),
        folder.host(f"run --input in.csv {SUMS} -v --output {postgres.address('plain')} --checkpoint saved/2").ok(),
    ]
    assert PASSWORD not in "".join(run.stderr for run in runs) + str(folder.bytes_under("saved"))


def test_a_refusal_fails_the_job_which_can_then_be_resumed(folder, postgres):
    folder.write("in.csv", as_csv(data := events(500)))
    postgres.query("""CREATE TABLE picky (window_start timestamptz, window_end timestamptz, k text,
        sum_v int CONSTRAINT small CHECK (sum_v < 9), UNIQUE (window_start, k)); ALTER TABLE picky OWNER TO job""")
    job = f"run --input in.csv {SUMS} --output {postgres.address('picky')} --checkpoint saved"
    folder.host(job).exits(1).says("small")
    postgres.query("ALTER TABLE picky DROP CONSTRAINT small")
    folder.host(job).ok()
    assert sums_in(postgres, "picky") == window_sums(data, 60_000)


def test_several_writers_alter_a_table_once_and_keep_the_order_that_a_serial_column_shows(folder, postgres):
    data = [(time, None if key == "k0" else key, value) for time, key, value in events(200_000, keys=5000, step=5)]
    folder.write("in.csv", as_csv(data).replace("None", ""))
    postgres.query("""CREATE TABLE numbered (id serial, window_start timestamptz, window_end timestamptz, k text,
        sum_v bigint, UNIQUE NULLS NOT DISTINCT (window_start, k)); ALTER TABLE numbered OWNER TO job""")
    expected = window_sums([(time, key or "", value) for time, key, value in data], 60_000)
    for table in ["made_by_several", "numbered"]:
        folder.host(f"run --input in.csv {SUMS} --workers 4 --output {postgres.address(table)}").ok()
        assert sums_in(postgres, f"(SELECT window_start, coalesce(k, '') AS k, sum_v FROM {table}) AS t") == expected
    starts = postgres.query("SELECT window_start FROM numbered ORDER BY id")
    assert starts == sorted(starts)


@pytest.mark.parametrize("seed", range(rounds(1)))
def test_each_row_is_there_once_through_kills_of_the_job_and_the_server(folder, postgres, seed):
    data, table = events(12_000, keys=40, seed=seed), f"killed{seed}"
    job = f"{SUMS} --output {postgres.address(table)} --checkpoint saved"
    running = folder.follow_with_kills(job, data, seed, postgres.restart).wait_for("resuming")
    postgres.kill()
    folder.append("in.csv", f"{data[-1][0] + HOUR},k0,0\n")
    running.wait_for("the job waits")
    postgres.revive()
    wait_until("the rows", lambda: sums_in(postgres, table) == window_sums(data, 60_000))
    running.signal(signal.SIGTERM).ok()
