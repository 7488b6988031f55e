"""Queries whose input does not end."""

import os
import select
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import millrace

QUERY = "CREATE TABLE t WITH (input = 'in.csv', follow = true); SELECT CAST(v AS BIGINT) AS v FROM t"


@pytest.fixture(autouse=True)
def no_job_is_left():
    Path("in.csv").write_text("k,v\na,1\n")
    yield
    assert psutil.Process().children() == []


def append(text):
    with open("in.csv", "a") as file:
        file.write(text)


def test_batches_come_as_the_file_grows_and_leaving_the_loop_ends_the_job():
    rows, seen = millrace.sql(QUERY), []
    for batch in rows:
        seen += batch["v"].to_pylist()
        if len(seen) == 3:
            break
        append(f"a,{len(seen) + 1}\n")
    assert (seen, rows.is_live, psutil.Process().children()) == ([1, 2, 3], True, [])
    with pytest.raises(millrace.QueryError, match="has ended"):
        list(rows)


def test_a_job_that_is_never_read_ends_with_its_block_or_its_rows():
    with millrace.sql(QUERY):
        assert len(psutil.Process().children()) == 1
    millrace.sql(QUERY)


def test_a_failure_is_raised_in_the_loop():
    with pytest.raises(millrace.JobError, match="line 3"):
        for _ in millrace.sql(QUERY):
            append("a,x\n")


def test_a_job_does_not_outlive_a_python_that_is_killed():
    program = f"import millrace; rows = millrace.sql({QUERY!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as python:
        python.stdout.readline()
        [job] = psutil.Process(python.pid).children()
        ended = os.pidfd_open(job.pid)
        python.kill()
    assert select.select([ended], [], [], 30)[0] == [ended]
