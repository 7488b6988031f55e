"""The real binary, run in a folder of its own."""

import contextlib
import http.client
import json
import os
import random
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

TARGET = Path(__file__).parents[2] / "target"
HOST = os.environ.get("MILLRACE_HOST", TARGET / "release/host")
# It only turns a hang into a failure.
PATIENCE = 120
EPOCH = 1_699_999_200_000
HOUR = 3_600_000


def rounds(usual):
    return int(os.environ.get("MILLRACE_ROUNDS", usual))


def wait_until(what, holds):
    deadline = time.monotonic() + PATIENCE
    while not (found := holds()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)
    return found


def guest(package):
    """Builds one of `tests/guests`, in the folder and with the flags of the bundled plugins."""
    command = ["cargo", "build", "--target=wasm32-wasip2", "--profile=plugin", "--target-dir", TARGET / "plugins"]
    env = os.environ | {"CARGO_ENCODED_RUSTFLAGS": "-Ctarget-feature=+simd128"}
    subprocess.run([*command, "--package", package], cwd=TARGET.parent, env=env, check=True, capture_output=True)
    return TARGET / f"plugins/wasm32-wasip2/plugin/{package}.wasm"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(port, route):
    """From a status page."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", f"/{route}")
        return connection.getresponse().read().decode()


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def events(count, keys=7, step=1000, seed=0):
    """(time, key, value), in order of time."""
    chance = random.Random(seed)
    return [(EPOCH + index * step, f"k{chance.randrange(keys)}", chance.randrange(100)) for index in range(count)]


def as_csv(events):
    return "t,k,v\n" + "".join(f"{time},{key},{value}\n" for time, key, value in events)


def window_sums(events, size):
    """The model: (start, key, sum) of each tumbling window, sorted."""
    sums = {}
    for at, key, value in events:
        sums[at - at % size, key] = sums.get((at - at % size, key), 0) + value
    return sorted((*window, total) for window, total in sums.items())


def millis(moment):
    return round(moment.timestamp() * 1000)


class Process:
    def __init__(self, command, **options):
        self.streams = [tempfile.NamedTemporaryFile() for _ in range(2)]  # noqa: SIM115
        self.child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=self.streams[0], stderr=self.streams[1], **options
        )

    @property
    def stdout(self):
        return Path(self.streams[0].name).read_text(errors="replace")

    @property
    def stderr(self):
        return Path(self.streams[1].name).read_text(errors="replace")

    def is_running(self):
        return self.child.poll() is None

    def wait_for(self, text):
        def has_printed():
            was_running, found = self.is_running(), text in self.stderr
            assert found or was_running, f"ended without printing {text!r}:\n{self.stderr}"
            return found

        wait_until(text, has_printed)
        return self

    def signal(self, number):
        self.child.send_signal(number)
        return self

    def signal_group(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, number)

    def kill(self):
        if self.is_running():
            self.signal_group(signal.SIGKILL)
        self.child.wait()

    def exits(self, status):
        wait_until("the process to end", lambda: not self.is_running())
        assert self.child.returncode == status, self.stderr
        return self

    def ok(self):
        return self.exits(0)

    def says(self, *words):
        assert all(word in self.stderr for word in words), self.stderr
        return self

    def rows(self):
        return json_lines(self.ok().stdout)


class Folder:
    def __init__(self, path):
        self.path, self.processes = path, []
        # Nothing of the user's own accounts or proxies reaches a job.
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(path),
            "XDG_CACHE_HOME": str(TARGET / "tmp/cache"),
        }

    def __truediv__(self, name):
        return self.path / name

    def write(self, name, contents):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)

    def append(self, name, text):
        with open(self / name, "a") as file:
            file.write(text)

    def host(self, arguments, prefix=(), **env):
        """Starts it. A variable that is None is taken away."""
        env = {name: value for name, value in (self.env | env).items() if value is not None}
        self.processes.append(
            Process([*prefix, HOST, *shlex.split(arguments)], cwd=self.path, env=env, start_new_session=True)
        )
        return self.processes[-1]

    def bytes_under(self, name):
        return b"".join(path.read_bytes() for path in (self / name).rglob("*") if path.is_file())

    def follow_with_kills(self, job, events, seed, disturb=lambda: None):
        """Feeds `in.csv` to a job in parts, and kills it during each. The run that it returns has all the input."""
        chance, lines = random.Random(seed), as_csv(events).splitlines(keepends=True)
        parts = [lines[start : start + 200] for start in range(0, len(lines), 200)]
        self.write("in.csv", "".join(parts.pop(0)))
        command = f"run --input in.csv --follow --lag 0s --checkpoint-every 20ms {job}"
        for share in range(4, 0, -1):
            running = self.host(f"{command} --workers {chance.randint(1, 4)}")
            for _ in range(len(parts) // share):
                self.append("in.csv", "".join(parts.pop(0)))
                time.sleep(chance.uniform(0, 0.06))
            disturb()
            assert running.is_running(), running.stderr
            running.kill()
        return self.host(command)
