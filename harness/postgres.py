"""A private PostgreSQL on a free loopback port, for tests and benchmarks."""

import contextlib
import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg

PASSWORD = "s3cret/of+the-database"


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def children(pid):
    """All descendants."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    found, fresh = [], [pid]
    while fresh := [child for child, parent in parents.items() if parent in fresh]:
        found += fresh
    return found


class Postgres:
    def __init__(self, *options):
        self.port, self._options, self._databases = free_port(), options, []
        self._folder = Path(tempfile.mkdtemp(prefix="warptune-postgres-"))
        self._as = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}  # it refuses to run as root
        (self._folder / "password").write_text(PASSWORD)
        if self._as:
            shutil.chown(self._folder, "nobody")
        arguments = ["-U", "warptune", "-A", "md5", "--pwfile", self._folder / "password", "-E", "UTF8", "--no-locale"]
        command = [programs() / "initdb", "--no-sync", "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=True, capture_output=True, **self._as)
        self.start()

    def start(self):
        options = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", "fsync=off"]
        command = [
            programs() / "postgres",
            "-D",
            self._folder / "data",
            *(f"--{o}" for o in (*options, *self._options)),
        ]
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen(command, stderr=log, **self._as)
        while True:
            with contextlib.suppress(psycopg.OperationalError):
                return self._admin("SELECT 1")
            assert self._process.poll() is None, (self._folder / "log").read_text()
            time.sleep(0.1)

    def _admin(self, statement):
        where = {"host": "127.0.0.1", "port": self.port, "user": "warptune", "password": PASSWORD, "dbname": "postgres"}
        with psycopg.connect(**where, autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        """A plain URL, with no driver named."""
        name = f"test_{uuid.uuid4().hex}"
        self._admin(f"CREATE DATABASE {name}")
        self._databases.append(name)
        return f"postgresql://warptune:{PASSWORD.replace('/', '%2F')}@127.0.0.1:{self.port}/{name}"

    def drop_databases(self):
        """Files that have not reached the disk yet are far quicker to remove."""
        while self._databases:
            self._admin(f"DROP DATABASE {self._databases.pop()} WITH (FORCE)")

    def crash(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    @contextlib.contextmanager
    def frozen(self):
        """Connections stay open and nothing answers, as behind a broken network."""
        self._process.send_signal(signal.SIGSTOP)
        pids = children(self._process.pid)
        send(pids, signal.SIGSTOP)
        try:
            yield
        finally:
            send([*pids, self._process.pid], signal.SIGCONT)

    def close(self):
        self.crash()
        shutil.rmtree(self._folder)


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
