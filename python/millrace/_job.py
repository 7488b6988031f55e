"""One run of the program."""

import functools
import json
import os
import subprocess
import tempfile
import threading
import warnings
from collections import deque
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from ._errors import JobError, JobWarning, QueryError

MISTAKE_STATUS = 2
SECONDS_TO_STOP = 5
KEPT_MESSAGES = 1000


@functools.cache
def program(name: str, distribution: str) -> Path:
    """One that was installed with a package, whether or not its folder is on PATH."""
    for file in metadata.files(distribution) or []:
        if file.name == name:
            return Path(file.locate()).resolve()
    raise JobError(f"the program {name} is missing; install {distribution} again")


class Job:
    """It writes an Arrow stream to `output`."""

    def __init__(self, query: str, flags: Sequence[str]) -> None:
        self.is_live = False
        self._errors: deque[str] = deque(maxlen=KEPT_MESSAGES)
        self._warnings: deque[str] = deque(maxlen=KEPT_MESSAGES)
        self._planned = threading.Event()
        binary = str(program("millrace", "millrace"))
        command = [binary, "sql", "-", "--format=arrow", "--log=json", "--verbose", *flags]
        # Other users could read a command line, and a query may hold a password.
        with tempfile.TemporaryFile() as script:
            script.write(query.encode())
            script.seek(0)
            # So that the job ends even if this process is killed.
            environment = os.environ | {"MILLRACE_PARENT": str(os.getpid())}
            self._process = subprocess.Popen(
                command, stdin=script, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
            )
        assert self._process.stdout
        self.output = self._process.stdout
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        assert self._process.stderr
        with self._process.stderr as lines:
            for line in lines:
                self._hear(line.decode(errors="replace").rstrip())
        self._planned.set()

    def _hear(self, line: str) -> None:
        # A mistake in the flags is told before the log's format is known.
        is_json = line.startswith('{"')
        message: dict[str, Any] = json.loads(line) if is_json else {"level": "error", "message": line}
        stats = message.get("stats", {})
        if message["level"] == "error":
            self._errors.append(message["message"].removeprefix("error: "))
        elif message["level"] == "warning" or stats.get("late") or stats.get("bad") or stats.get("skipped"):
            self._warnings.append(message["message"])
        elif "live" in message:
            self.is_live = message["live"]
            self._planned.set()

    def await_plan(self) -> None:
        """Returns once it is known whether the job is live, or the job has ended."""
        self._planned.wait()

    def warn(self) -> None:
        """Passes on the warnings since the last call."""
        while self._warnings:
            warnings.warn(self._warnings.popleft(), JobWarning, stacklevel=4)

    def await_end(self) -> None:
        """Raises the job's error, if it has one."""
        status = self._process.wait()
        self._listener.join()
        self.warn()
        if status != 0:
            text = "\n".join(self._errors) or f"the job was ended, with the status {status}"
            raise (QueryError if status == MISTAKE_STATUS else JobError)(text) from None

    def stop(self) -> None:
        """It may have ended already."""
        self._process.terminate()
        # It may be waiting for room in the pipe.
        self.output.close()
        try:
            self._process.wait(SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
