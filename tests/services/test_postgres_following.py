"""Tables that are read from PostgreSQL, at rest and through its log."""

import json
import random
import re
import signal
import threading
import time
from collections import Counter

import pytest
from servers import PASSWORD, Postgres
from support import fetch, free_port, json_lines, rounds, wait_until
from test_postgres_tables import own

SAVING = "--checkpoint saved --checkpoint-every 20ms"


@pytest.fixture(autouse=True)
def without_slots_left(postgres, folder):
    yield
    drop_slots(postgres, folder)


def drop_slots(postgres, folder):
    for process in folder.processes:
        process.kill()
    wait_until("the slots to be idle", lambda: not postgres.query("SELECT 1 FROM pg_replication_slots WHERE active"))
    postgres.query("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")


def slots(postgres):
    return [name for (name,) in postgres.query("SELECT slot_name FROM pg_replication_slots")]


def sum_of_changes(text):
    counts = Counter()
    for line in text.split("\n")[:-1]:
        *row, weight = json.loads(line).values()
        counts[tuple(row)] += weight
        assert counts[tuple(row)] >= 0, line
    return +counts


def await_rows(running, postgres, query, text=None):
    def has_them():
        assert running.is_running(), running.stderr
        return sum_of_changes(text() if text else running.stdout) == Counter(postgres.query(query))

    wait_until(f"the rows of {query}", has_them)


def follow(folder, address, query, flags="--format json"):
    folder.write("job.sql", f"CREATE TABLE t WITH (input = '{address}', follow = true);\n{query}")
    return folder.host(f"run job.sql {flags}")


def test_a_table_at_rest_has_its_types(folder, postgres):
    columns = "n int, big numeric(20, 2), f float8, ok bool, day date, at timestamptz, tags text[], doc jsonb, b bytea"
    address = own(postgres, "resting", columns)
    postgres.query(r"""INSERT INTO resting VALUES (1, 123456789012345678.90, 0.1, true, '2024-02-29',
        '2024-02-29 23:00:00.000250+01', '{"a,b",NULL,""}', '{"a": [1]}', '\x00ff'); INSERT INTO resting DEFAULT VALUES""")
    full, empty = folder.host(f"sql \"SELECT * FROM '{address}' ORDER BY n\" --format json").ok().stdout.splitlines()
    assert full == (
        '{"n":1,"big":123456789012345678.90,"f":0.1,"ok":true,"day":"2024-02-29","at":"2024-02-29T22:00:00.000250Z",'
        '"tags":["a,b",null,""],"doc":{"a":[1]},"b":"00ff"}'
    )
    assert set(json.loads(empty).values()) == {None}
    assert slots(postgres) == []


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_every_kind_of_change_reaches_the_output_and_no_slot_is_left(folder, postgres, identity):
    table = f"kinds_{identity.lower()}"
    address = own(postgres, table, "id int PRIMARY KEY, n int, large text")
    postgres.query(f"ALTER TABLE {table} REPLICA IDENTITY {identity}, ALTER large SET STORAGE EXTERNAL")
    postgres.query(f"INSERT INTO {table} SELECT n, n, repeat(md5(n::text), 1000) FROM generate_series(1, 5) n")
    running = follow(folder, address, "SELECT id, n, large FROM t")
    for change in [
        "SELECT",
        "UPDATE {} SET n = n + 10 WHERE id < 3",
        "UPDATE {} SET id = id + 100 WHERE id IN (2, 4)",
        "DELETE FROM {} WHERE id = 1",
        "ALTER TABLE {0} ADD more text; UPDATE {0} SET n = NULL, more = 'x' WHERE id = 3",
        "INSERT INTO {0} VALUES (7); TRUNCATE {0}; INSERT INTO {0} VALUES (8, 8, 'small')",
    ]:
        postgres.query(change.format(table))
        await_rows(running, postgres, f"SELECT id, n, large FROM {table}")
    postgres.query(f"ALTER TABLE {table} DROP n; INSERT INTO {table} VALUES (9)")
    running.exits(1).says("`n`")
    wait_until("the slot to go", lambda: slots(postgres) == [])


def test_nothing_is_made_for_a_table_that_cannot_be_followed(folder, postgres):
    keyless, keyed = own(postgres, "keyless", "n int"), own(postgres, "keyed", "n int PRIMARY KEY")
    postgres.query("CREATE TABLE foreign_one (n int PRIMARY KEY); GRANT SELECT ON foreign_one, keyed TO job, secure")
    publications = postgres.query("SELECT pubname FROM pg_publication")
    follow(folder, keyless, "SELECT * FROM t").exits(2).says("no primary key", "REPLICA IDENTITY FULL")
    follow(folder, postgres.address("foreign_one"), "SELECT * FROM t").exits(2).says("CREATE PUBLICATION")
    follow(folder, keyed.replace("job:", "secure:"), "SELECT * FROM t").exits(2).says("REPLICATION")
    assert (slots(postgres), postgres.query("SELECT pubname FROM pg_publication")) == ([], publications)
    with Postgres(wal_level="replica") as plain:
        follow(folder, own(plain, "t", "n int PRIMARY KEY"), "SELECT * FROM t").exits(2).says("wal_level is replica")


def test_a_slot_moves_on_while_its_table_is_quiet_and_its_loss_is_an_error(folder, postgres):
    address = own(postgres, "quiet", "id int PRIMARY KEY")
    postgres.query("INSERT INTO quiet VALUES (1)")
    running = follow(folder, address, "SELECT * FROM t", f"{SAVING} --format json")
    await_rows(running, postgres, "SELECT * FROM quiet")
    postgres.query("CREATE TABLE busy AS SELECT generate_series(1, 10000)")
    [(written,)] = postgres.query("SELECT pg_current_wal_lsn()::text")
    confirmed = f"SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn >= '{written}'"
    wait_until("the slot to move on", lambda: postgres.query(confirmed))
    [slot] = slots(postgres)
    assert f"{slot}  in use  holds back" in folder.host(f"slots {address}").ok().stdout
    folder.host(f"slots {address} --drop {slot}").exits(1).says("stop it first")
    running.signal(signal.SIGTERM).ok().says(slot)
    assert PASSWORD not in running.stderr + str(folder.bytes_under("saved"))
    wait_until("the slot to be idle", lambda: "idle" in folder.host(f"slots {address}").ok().stdout)
    folder.host(f"slots {address} --drop {slot}").ok()
    assert slots(postgres) == postgres.query("SELECT 1 FROM pg_publication_tables WHERE tablename = 'quiet'") == []
    follow(folder, address, "SELECT * FROM t", f"{SAVING} --format json").exits(1).says("are lost")


def test_a_snapshot_that_is_cut_short_starts_anew(folder, postgres):
    address = own(postgres, "wide", "id int PRIMARY KEY, k int")
    postgres.query("INSERT INTO wide SELECT n, n % 5 FROM generate_series(1, 600000) n")
    query = "SELECT k, count(*) AS n, sum(id) AS total FROM {} GROUP BY k"
    flags = "--output out.jsonl --changes diff --checkpoint saved --checkpoint-every 1ms"
    for k in range(2):
        running = follow(folder, address, query.format("t"), flags).wait_for("the slot")
        time.sleep(0.1)
        running.kill()
        postgres.query(f"DELETE FROM wide WHERE id < 1000 AND k = {k}")
    output = lambda: (folder / "out.jsonl").read_text() if (folder / "out.jsonl").exists() else ""
    await_rows(follow(folder, address, query.format("t"), flags), postgres, query.format("wide"), output)
    assert len(slots(postgres)) == 1


@pytest.mark.parametrize("seed", range(rounds(1)))
def test_the_total_of_accounts_never_wavers_through_transfers_and_kills(folder, postgres, seed):
    accounts, banks, chance = f"accounts{seed}", f"banks{seed}", random.Random(seed)
    address = own(postgres, accounts, "id int PRIMARY KEY, bank int, balance bigint")
    postgres.query(f"INSERT INTO {accounts} SELECT n, n % 7, 1000 FROM generate_series(1, 5000) n")
    query = f"""CREATE TABLE banks WITH (output = '{postgres.address(banks)}');
        INSERT INTO banks SELECT bank, sum(balance) AS total FROM t GROUP BY bank"""
    is_over, totals = threading.Event(), set()

    def transfer():
        with postgres.connect(autocommit=True) as connection:
            while not is_over.is_set():
                payer, amount, payees = chance.randint(1, 5000), chance.randint(1, 99), chance.choice([1] * 50 + [4000])
                connection.execute(f"""UPDATE {accounts} SET balance = balance - {amount * payees} WHERE id = {payer};
                    UPDATE {accounts} SET balance = balance + {amount}, bank = (bank + 1) % 9 WHERE id <= {payees}""")

    def watch(seconds):
        deadline = time.monotonic() + seconds
        with postgres.connect(autocommit=True) as connection:
            while time.monotonic() < deadline:
                totals.add(connection.execute(f"SELECT sum(total) FROM {banks}").fetchone()[0])

    running = follow(folder, address, query, SAVING)
    wait_until("the table", lambda: postgres.query(f"SELECT 1 FROM pg_tables WHERE tablename = '{banks}'"))
    wait_until("its rows", lambda: postgres.query(f"SELECT 1 FROM {banks}"))
    (transfers := threading.Thread(target=transfer)).start()
    try:
        for workers in [3, 1, 2]:
            watch(chance.uniform(0.5, 1))
            assert running.is_running(), running.stderr
            running.kill()
            running = follow(folder, address, query, f"{SAVING} --workers {workers}")
    finally:
        is_over.set()
        transfers.join()
    postgres.restart()
    postgres.query(f"UPDATE {accounts} SET bank = 9 WHERE bank = 0")
    truth = postgres.query(f"SELECT bank, sum(balance) FROM {accounts} GROUP BY bank ORDER BY bank")
    wait_until("the last answer", lambda: postgres.query(f"SELECT bank, total FROM {banks} ORDER BY bank") == truth)
    assert totals == {5_000_000}


def test_a_transaction_over_two_tables_is_seen_whole(folder, postgres):
    tables = ["checking", "savings", "unused"]
    for table in tables:
        own(postgres, table, "id int PRIMARY KEY, balance bigint")
        postgres.query(f"INSERT INTO {table} SELECT n, 10 FROM generate_series(1, 9000) n")
    script = "".join(f"CREATE TABLE {t} WITH (input = '{postgres.address(t)}', follow = true);" for t in tables)
    query = """SELECT CAST(sum(balance) AS BIGINT) AS total, CAST(sum(balance * saved) AS BIGINT) AS saved FROM
        (SELECT balance, 0 AS saved FROM checking UNION ALL SELECT balance, 1 FROM savings
         UNION ALL SELECT balance, 0 FROM unused) accounts"""
    folder.write("job.sql", script + query)
    folder.write("out.jsonl", "")
    chance, job = random.Random(0), f"run job.sql --output out.jsonl --changes diff {SAVING}"
    with postgres.connect(autocommit=True) as connection:
        for workers in [2, 1, 3]:
            running, lines = folder.host(f"{job} --workers {workers}"), (folder / "out.jsonl").read_text().count("\n")

            def has_gone_on(running=running, lines=lines):
                for last in chance.choices([1, 9000], [200, 1], k=20):
                    connection.execute(f"""UPDATE checking SET balance = balance - 1 WHERE id <= {last};
                        UPDATE savings SET balance = balance + 1 WHERE id <= {last}""")
                assert running.is_running(), running.stderr
                return (folder / "out.jsonl").read_text().count("\n") > lines + 200

            wait_until("a hundred steps", has_gone_on)
            running.kill()
    await_rows(folder.host(job), postgres, query, (folder / "out.jsonl").read_text)
    assert {row["total"] for row in json_lines((folder / "out.jsonl").read_text())} == {270_000}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("DROP TABLE {0}; CREATE TABLE {0} (n int)", "cannot read"),
        ("ALTER TABLE {} ALTER n TYPE bigint", "another type"),
    ],
)
def test_a_quiet_table_that_is_altered_fails_the_job(folder, postgres, change, cause):
    table = f"altered{len(change)}"
    address = own(postgres, table, "n int PRIMARY KEY, wide numeric(50)")
    postgres.query(f"INSERT INTO {table} VALUES (1, 10::numeric ^ 45 + 1)")
    running = follow(folder, address, "SELECT * FROM t")
    await_rows(running, postgres, f"SELECT n, wide::text FROM {table}")
    postgres.query(change.format(table))
    running.exits(1).says(cause)


def test_a_top_three_in_a_table_loses_the_rows_that_leave_it(folder, postgres):
    folder.write("in.csv", "k,v\na,1\nb,2\nc,3\n")
    folder.write(
        "job.sql",
        f"""CREATE TABLE t WITH (input = 'in.csv', follow = true);
        CREATE TABLE best WITH (output = '{postgres.address("best")}');
        INSERT INTO best SELECT k, sum(v) AS total FROM t GROUP BY k ORDER BY total DESC LIMIT 3""",
    )
    running = folder.host("run job.sql")
    wait_until("the table", lambda: postgres.query("SELECT 1 FROM pg_tables WHERE tablename = 'best'"))
    for more, best in [("", "abc"), ("d,4\n", "bcd"), ("a,9\n", "acd")]:
        folder.append("in.csv", more)
        wait_until(best, lambda best=best: postgres.query("SELECT string_agg(k, '' ORDER BY k) FROM best") == [(best,)])
    running.signal(signal.SIGTERM).ok()

    folder.write("in.csv", "k,v\nz,1\n")
    folder.host("run job.sql").exits(2).says("already has rows", "--overwrite")
    running = folder.host("run job.sql --overwrite --checkpoint saved")
    wait_until("only the new row", lambda: postgres.query("SELECT k FROM best") == [("z",)])
    running.signal(signal.SIGTERM).ok()
    folder.append("in.csv", "y,2\n")
    running = folder.host("run job.sql --overwrite --checkpoint saved")
    wait_until("both rows", lambda: postgres.query("SELECT k FROM best ORDER BY k") == [("y",), ("z",)])
    running.signal(signal.SIGTERM).ok()
    folder.write("job.sql", (folder / "job.sql").read_text().replace("table=best", "table=other"))
    folder.host("run job.sql --checkpoint saved --reset best").exits(2).says("a new checkpoint folder")


def test_overwrite_empties_no_input_and_no_other_table(folder, postgres):
    address, parent = own(postgres, "looped", "id int PRIMARY KEY"), own(postgres, "parent", "id int PRIMARY KEY")
    postgres.query("""INSERT INTO looped VALUES (1); INSERT INTO parent VALUES (2);
        CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE)""")
    for output, cause in [(postgres.address("public.looped"), "also an input"), (parent, "child")]:
        folder.host(f"run --input {address} --follow --output {output} --overwrite").exits(2).says(cause)
    assert postgres.query("SELECT * FROM looped, parent") == [(1, 2)]


def test_a_late_event_corrects_its_window_in_a_table_by_default(folder, postgres):
    folder.write("in.csv", "t,v\n2024-01-01T00:00:10Z,1\n2024-01-01T00:30:00Z,2\n")
    job = f"run --input in.csv --follow --time t --window tumbling:1m --agg sum:v --output {postgres.address('fixed')}"
    running = folder.host(job)
    wait_until("the table", lambda: postgres.query("SELECT 1 FROM pg_tables WHERE tablename = 'fixed'"))
    wait_until("the window", lambda: postgres.query("SELECT sum_v FROM fixed") == [(1,)])
    folder.append("in.csv", "2024-01-01T00:00:20Z,10\n")
    wait_until("its correction", lambda: postgres.query("SELECT sum_v FROM fixed") == [(11,)])
    running.signal(signal.SIGTERM).ok().says("0 late")


def test_the_metrics_have_the_log_that_a_slot_holds_back(folder, postgres):
    address, port = own(postgres, "backlogged", "id int PRIMARY KEY"), free_port()
    follow(folder, address, "SELECT id FROM t", f"--checkpoint saved --checkpoint-every 1h --ui {port}")
    wait_until("the slot", lambda: slots(postgres))
    postgres.query("INSERT INTO backlogged SELECT generate_series(1, 20000)")
    found = wait_until("the backlog", lambda: re.search(r"slot_backlog_bytes{(.*)} (\d{7,})", fetch(port, "metrics")))
    assert "backlogged" in found[1] and PASSWORD not in found[1]
