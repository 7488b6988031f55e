"""Nodes that find each other, and a job that is submitted to them."""

import contextlib

import psutil
from proxy import Proxy
from support import HOUR, as_csv, free_port, json_lines, wait_until, window_sums
from test_typed_inputs import sums

JOB = "--input in.csv --follow --lag 0s --time t --key k --window tumbling:1m --agg sum:v --checkpoint-every 50ms"


class Node:
    """The others reach it through a proxy."""

    def __init__(self, folder, flags, **env):
        self.folder, self.port, self.flags, self.env = folder, free_port(), flags, env
        self.proxy = Proxy(self.port)
        self.address, self.join = self.proxy.address, f"--join 127.0.0.1:{self.port}"

    def start(self, seed):
        listen = f"--listen 127.0.0.1:{self.port} --advertise {self.address} --join {seed.address}"
        self.process = self.folder.host(f"node {listen} {self.flags}", **self.env).wait_for("listening")

    def connections(self):
        """Its own, and those of its jobs."""
        processes, connections = [], []
        with contextlib.suppress(psutil.Error):
            processes.append(psutil.Process(self.process.child.pid))
            processes += processes[0].children(recursive=True)
        for process in processes:
            with contextlib.suppress(psutil.Error):
                connections += process.net_connections("tcp4")
        return connections

    def has_port(self, port):
        return any(connection.laddr.port == port for connection in self.connections())

    def is_connected_to(self, port):
        return any(connection.raddr and connection.raddr.port == port for connection in self.connections())


class Fleet:
    def __init__(self, folder, flags="", count=3):
        self.folder, self.nodes, self.fed = folder, [Node(folder, flags) for _ in range(count)], 0
        self.output = "out.jsonl"
        folder.write(".config/millrace/secret", "the secret that the tests' members share")
        folder.write("in.csv", as_csv([]))
        self.start()

    def start(self):
        for node in self.nodes:
            node.start(self.nodes[0])

    def host(self, arguments):
        return self.folder.host(f"{arguments} {next(node for node in self.nodes if node.process.is_running()).join}")

    def submit(self, flags="--output out.jsonl --checkpoint saved"):
        return self.host(f"submit --name sums {JOB} --workers 1 {flags}")

    def job(self):
        return next(iter(self.host("jobs --format json").rows()), {"state": None, "nodes": []})

    def await_nodes(self, count):
        def has_them():
            job = self.job()
            assert job["state"] != "failed", self.host("logs sums").ok().stdout
            return job["state"] == "running" and len(job["nodes"]) == count and job["nodes"]

        return [next(node for node in self.nodes if node.address == own) for own in wait_until("the nodes", has_them)]

    def feed(self, data, count):
        self.folder.append("in.csv", as_csv(data[self.fed : self.fed + count]).removeprefix("t,k,v\n"))
        self.fed += count

    def assert_rows(self, data):
        self.feed([*data, (data[-1][0] + HOUR, "k0", 0)], len(data) + 1)
        expected = window_sums(data, 60_000)
        # A member that takes a file over copies it under a hidden name first.
        wait_until("the rows", lambda: self.written("[!.]*").count("\n") >= len(expected))
        self.host("stop sums").ok().says("has stopped")
        assert sums(json_lines(self.written("*"))) == expected

    def written(self, pattern):
        path = self.folder / self.output
        return "".join(file.read_text() for file in (path.glob(pattern) if path.is_dir() else [path]))


def overheard_fleet(folder, minio, bucket):
    """Three nodes, and the bytes that each has sent to the bucket."""
    fleet, heard = Fleet(folder, count=0), [[], [], []]
    for own in heard:
        endpoint = f"http://{Proxy(minio.port, own.append).address}"
        fleet.nodes.append(Node(folder, f"--allow-s3 {bucket.name}", AWS_ENDPOINT_URL=endpoint))
    fleet.start()
    return fleet, heard
