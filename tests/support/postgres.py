"""A real Postgres server, which listens only on a socket in a folder of its own."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

SETTINGS = "listen_addresses = ''\nfsync = off\nshared_buffers = 16MB\nmax_connections = 200\n"


def programs():
    """The folder of the server's programs, or why tests that need it cannot run."""
    path = Path(os.environ.get("FOREPLAN_TEST_POSTGRES", ""), "bin").resolve()
    if not (os.environ.get("FOREPLAN_TEST_POSTGRES") and (path / "initdb").exists()):
        raise LookupError("run .ci/install-postgres DIR, and set FOREPLAN_TEST_POSTGRES=DIR")
    return path


class Server:
    """It keeps its data when it is stopped and started again. Its superuser is `postgres`."""

    def __init__(self):
        self.bin, self._numbers = programs(), itertools.count(1)
        # Postgres refuses to run as root, and other users cannot enter pytest's folders.
        self._user = "nobody" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="foreplan-pg-", dir="/tmp"))
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "data")
        with (self.folder / "data/postgresql.conf").open("a") as file:
            file.write(f"{SETTINGS}unix_socket_directories = '{self.folder}'\n")

    def _run(self, program, *args):
        done = subprocess.run(
            [self.bin / program, *args],
            cwd=self.folder,
            env={"LANG": "C.UTF-8", "PGHOST": str(self.folder), "PGUSER": "postgres"},
            user=self._user,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log")
        return self

    def stop(self):
        """Stop as in a crash: connections are cut, and the next start recovers."""
        self._run("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=immediate")

    def remove(self):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def sql(self, database, statement):
        """What psql prints for it, with no headings."""
        return self._run("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-d", database, "-c", statement)

    def database(self):
        """The name of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        self.sql("postgres", f"create database {name}")
        return name

    def url(self, database):
        return f"postgresql://postgres@/{database}?host={self.folder}"
