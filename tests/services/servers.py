"""Real servers on loopback, from `make target/servers/installed`."""

import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import boto3
import psycopg
import trustme
from botocore.config import Config
from support import TARGET, Process, free_port, wait_until

PROGRAMS = TARGET / "servers/bin"
PASSWORD = "correct-horse-battery"


class Server:
    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp()), free_port()

    def revive(self):
        self.process = self.start()

        def is_up():
            assert self.process.is_running(), self.process.stderr
            return self.answers()

        wait_until("the server", is_up)

    def kill(self):
        self.process.kill()

    def restart(self):
        self.kill()
        self.revive()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)


class Postgres(Server):
    """The user `job` must give its password, `secure` must also use TLS, and `certified` a certificate."""

    def __init__(self, wal_level="logical"):
        super().__init__()
        self.wal_level = wal_level
        self.authority, authority = self.folder / "authority.pem", trustme.CA()
        self.issuer = authority
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.folder / "key.pem")
        (self.folder / "key.pem").chmod(0o600)
        # The server refuses to be root.
        self.user = {}
        if os.geteuid() == 0:
            self.user = {"user": pwd.getpwnam("nobody").pw_uid}
            for path in [self.folder, self.folder / "key.pem"]:
                os.chown(path, self.user["user"], -1)
        arguments = ["-D", "data", "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([PROGRAMS / "initdb", *arguments], cwd=self.folder, check=True, capture_output=True, **self.user)
        rules = ["host all admin all trust", "host all job all scram-sha-256", "hostssl all secure all scram-sha-256"]
        rules.append("hostssl all certified all cert")
        (self.folder / "data/pg_hba.conf").write_text("\n".join(rules))
        self.revive()
        for user in ["job", "secure", "certified"]:
            self.query(f"CREATE USER {user} PASSWORD '{PASSWORD}'; GRANT ALL ON SCHEMA public TO {user}")
        self.query("ALTER USER job REPLICATION; GRANT CREATE ON DATABASE postgres TO job")

    def start(self):
        key = self.folder / "key.pem"
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", "ssl=on"]
        settings += [f"ssl_cert_file={key}", f"ssl_key_file={key}", f"ssl_ca_file={self.authority}"]
        settings += [f"wal_level={self.wal_level}"]
        command = [PROGRAMS / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]
        return Process(command, cwd=self.folder, start_new_session=True, **self.user)

    def kill(self):
        """As a crash: each of its processes has a session of its own, and this ends them with no checkpoint."""
        self.process.signal(signal.SIGQUIT).child.wait()

    def answers(self):
        try:
            return self.query("SELECT 1")
        except psycopg.OperationalError:
            return False

    def connect(self, **options):
        return psycopg.connect(host="127.0.0.1", port=self.port, user="admin", dbname="postgres", **options)

    def query(self, sql):
        with self.connect() as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def address(self, table, user=f"job:{PASSWORD}"):
        return f"postgres://{user}@127.0.0.1:{self.port}/postgres?table={table}"


class PgBouncer(Server):
    """Debian's, in front of a server. Each transaction may get another of its connections."""

    def __init__(self, postgres):
        super().__init__()
        self.user = postgres.user
        (self.folder / "users").write_text(f'"job" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            "min_pool_size = 3\nserver_round_robin = 1\n"
        )
        self.folder.chmod(0o755)
        self.revive()

    def start(self):
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        return Process([program, "pgbouncer.ini"], cwd=self.folder, start_new_session=True, **self.user)

    def answers(self):
        return "process up" in self.process.stderr


class Minio(Server):
    def __init__(self):
        super().__init__()
        self.endpoint, self.buckets = f"http://127.0.0.1:{self.port}", 0
        self.env = {"AWS_ENDPOINT_URL": self.endpoint, "AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": PASSWORD}
        # With all of these given, the client looks nothing up.
        self.client = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            region_name="us-east-1",
            aws_access_key_id="tests",
            aws_secret_access_key=PASSWORD,
            config=Config(proxies={}, defaults_mode="legacy"),
        )
        self.revive()

    def start(self):
        env = {"MINIO_ROOT_USER": "tests", "MINIO_ROOT_PASSWORD": PASSWORD, "HOME": str(self.folder)}
        env |= {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off"}
        command = [PROGRAMS / "minio", "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]
        return Process(command, cwd=self.folder, env=env, start_new_session=True)

    def answers(self):
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return direct.open(f"{self.endpoint}/minio/health/cluster").status == 200
        except OSError:
            return False

    def new_bucket(self):
        self.buckets += 1
        return Bucket(self.client, f"bucket-{self.buckets}")


class Bucket:
    def __init__(self, client, name):
        self.client, self.name = client, name
        client.create_bucket(Bucket=name)

    def __str__(self):
        return f"s3://{self.name}"

    def put(self, key, body):
        self.client.put_object(Bucket=self.name, Key=key, Body=body)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [found["Key"] for page in pages for found in page.get("Contents", [])]

    def keep_versions(self):
        self.client.put_bucket_versioning(Bucket=self.name, VersioningConfiguration={"Status": "Enabled"})

    def versions(self, key):
        """Oldest first."""
        pages = self.client.get_paginator("list_object_versions").paginate(Bucket=self.name, Prefix=key)
        ids = [found["VersionId"] for page in pages for found in page.get("Versions", [])]
        return [self.client.get_object(Bucket=self.name, Key=key, VersionId=id)["Body"].read() for id in reversed(ids)]

    def uploads(self, key):
        return self.client.list_multipart_uploads(Bucket=self.name, Prefix=key).get("Uploads", [])


class OciRegistry(Server):
    """Debian's build of the CNCF's. It may ask for the password of the user `team`."""

    # PASSWORD, by bcrypt at its lowest cost.
    LOGIN = "team:$2b$04$xYepzbvcWS.n3GRLiSCRqurLXLyYasjiJELacC1DD/CZaYhnmaLMi"

    def __init__(self, asks_for_password=False):
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": "data"}},
            "http": {"addr": self.address},
        }
        if asks_for_password:
            (self.folder / "users").write_text(self.LOGIN)
            config["auth"] = {"htpasswd": {"realm": "tests", "path": "users"}}
        (self.folder / "config.yml").write_text(json.dumps(config))
        self.revive()

    def start(self):
        return Process(["docker-registry", "serve", "config.yml"], cwd=self.folder, start_new_session=True)

    def answers(self):
        return "listening on" in self.process.stderr
