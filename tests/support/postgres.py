"""A private PostgreSQL server. Mark tests that use it `extra`.

`database_url` is an empty database of a test's own, and `postgres` is the server, to stop and restart.
"""

import importlib.util
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PASSWORD = "test-only-password"

# Under this locale "aa" follows "z", so a query that relies on the order of bytes must say so.
_AWKWARD_LOCALE = "--locale-provider=icu --icu-locale=da-DK --locale=C"


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).resolve().parent


class Postgres:
    """Listens on a free loopback port, from `with` until its end."""

    def __init__(self):
        self._names = (f"demur{number}" for number in itertools.count())
        # The server will not run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="demur-postgres-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in self._folder, self._folder / "password":
                shutil.chown(path, self._user)
        self._run(f"initdb -D data -U demur --pwfile password -A scram-sha-256 -E UTF8 -N {_AWKWARD_LOCALE}")
        with (self._folder / "data" / "postgresql.conf").open("a") as file:
            file.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    @property
    def running(self):
        return (self._folder / "data" / "postmaster.pid").exists()

    def start(self):
        if not self.running:
            self._run("pg_ctl start -w -D data -l log")

    def stop(self, *, crash=False):
        """After a crash, the next start has to recover from the write-ahead log."""
        if self.running:
            self._run(f"pg_ctl stop -w -D data -m {'immediate' if crash else 'fast'}")

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def url(self, name):
        return f"postgresql://demur:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """Returns its URL."""
        name = next(self._names)
        execute(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, command):
        program, *arguments = command.split()
        subprocess.run(
            [programs() / program, *arguments],
            cwd=self._folder,
            user=self._user,
            stdout=subprocess.DEVNULL,
            check=True,
        )


def execute(url, *statements):
    """Returns the rows of the last statement."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        last = [connection.execute(statement) for statement in statements][-1]
        return last.fetchall() if last.description else []


@pytest.fixture(scope="session")
def postgres():
    if not importlib.util.find_spec("psycopg"):
        pytest.skip("needs the postgres extra")
    if not programs():
        pytest.skip("needs PostgreSQL 15 or later, such as Debian's postgresql package")
    with Postgres() as server:
        yield server


@pytest.fixture
def database_url(postgres):
    postgres.start()
    url = postgres.new_database()
    yield url
    postgres.start()
    execute(postgres.url("postgres"), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.extra)])
def either_database(request, home, monkeypatch):
    """Runs a test twice, the second time with `DEMUR_DATABASE` set."""
    if request.param == "postgres":
        monkeypatch.setenv("DEMUR_DATABASE", request.getfixturevalue("database_url"))
    return request.param
