"""The hook's side of the background process: finding it, starting it and asking it. `background_main` is its own side.

The socket's name is a digest of all that a process is started with, so a hook never meets one that was started
for another. The hook makes the socket and hands it over, so callers queue while the process loads, and are cut off
if it dies.
"""

import json
import os
import socket
import sys
from importlib.util import source_hash

from demur import __version__
from demur.core.errors import DemurError
from demur.integrations.hooks.adapters.base import Json
from demur.integrations.hooks.options import Options

FOLDER = "hook"
PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))

# The process gets no other variable, so no other can sway it, and it holds none of the client's keys.
_VARIABLES = ("HOME", "TMPDIR", "LANG", "TZ", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "LD_LIBRARY_PATH")
_FAMILIES = ("DEMUR_", "PG", "LC_")
_PYTHON = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE")


def ask(calls: list[Json], project: str, protected: list[str], options: Options) -> list[Json] | None:
    """An assessment for each call, or None if no process could be had."""
    if os.name != "posix":
        return None
    try:
        process = _Process(options)
        request = {"calls": calls, "project": project, "protected": [*protected, process.folder]}
        reply = process.exchange(json.dumps(request).encode())
    except (OSError, ValueError):
        return None
    if "error" in reply:
        raise DemurError(reply["error"])
    answers: list[Json] = reply["answers"]
    return answers if len(answers) == len(calls) else None


class _Process:
    def __init__(self, options: Options) -> None:
        home, config = _absolute(options.home), _absolute(options.config)
        self.folder = os.path.join(home or _usual_home(), FOLDER)
        self._arguments = [PACKAGE, home, config]
        self._environment = _environment()
        # A variable may name a file relative to the working folder. Otherwise one process serves every project.
        has_settings = any(
            name.upper().startswith("DEMUR_") for name in self._environment.keys() - {"DEMUR_HOME"}
        )
        self._cwd = os.getcwd() if has_settings else "/"
        python = (os.uname().nodename, sys.executable, sys.version, __version__)
        identity = ascii((python, self._arguments, sorted(self._environment.items()), self._cwd))
        self._name = f"{source_hash(identity.encode()).hex()}.sock"  # `hashlib` would load OpenSSL.
        self._patience = options.deadline / 2  # The rest is for deciding in process.

    def exchange(self, request: bytes) -> Json:
        try:
            return self._send(request)
        except ConnectionError:  # It was just leaving, or found its code replaced.
            return self._send(request)

    def _send(self, request: bytes) -> Json:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
            connection.settimeout(self._patience)
            try:
                self._connect(connection)
                connection.sendall(request)
                connection.shutdown(socket.SHUT_WR)
                reply = stream.read()
            except TimeoutError:
                os.unlink(os.path.join(self.folder, self._name))  # Or every later call would wait for it too.
                raise
        if not reply:
            raise ConnectionResetError
        return dict(json.loads(reply))

    def _connect(self, connection: socket.socket) -> None:
        """From inside the folder, since a socket's address holds only about 100 bytes."""
        earlier = os.getcwd()
        try:
            _enter_private(self.folder)
            if connection.connect_ex(self._name):
                self._start_and_connect(connection)
        finally:
            os.chdir(earlier)

    def _start_and_connect(self, connection: socket.socket) -> None:
        import fcntl
        from contextlib import suppress

        with open("lock", "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not connection.connect_ex(self._name):  # Another hook has just started it.
                return
            with suppress(FileNotFoundError):
                os.unlink(self._name)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(self._name)
                os.chmod(self._name, 0o600)
                listener.listen()
                self._start(listener.fileno())
                connection.connect(self._name)

    def _start(self, listener: int) -> None:
        from subprocess import DEVNULL, Popen

        module = [sys.executable, "-P", "-m", "demur.integrations.hooks.background_main"]
        # A client waits until the hook's pipes close, and may end the hook's whole group.
        Popen(  # noqa: S603
            [*module, str(listener), os.path.join(self.folder, self._name), *self._arguments],
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=DEVNULL,
            pass_fds=[listener],
            start_new_session=True,
            cwd=self._cwd,
            env=self._environment,
        )


def _enter_private(folder: str) -> None:
    """Whoever else could put a socket here could answer for the gate."""
    if not os.path.isdir(folder):
        os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
        os.makedirs(folder, 0o700, exist_ok=True)
    os.chdir(folder)
    found = os.stat(".")
    if found.st_uid != os.geteuid() or found.st_mode & 0o077 or os.path.islink(folder):
        raise PermissionError(folder)


def _environment() -> dict[str, str]:
    names = _VARIABLES if sys.flags.ignore_environment else _VARIABLES + _PYTHON
    return {
        name: value
        for name, value in os.environ.items()
        if name in names or name.upper().startswith(_FAMILIES)
    }


def _absolute(path: str | None) -> str:
    return os.path.join(os.getcwd(), os.path.expanduser(path)) if path else ""


def _usual_home() -> str:
    from demur.files.home import home_path

    return str(home_path(None).absolute())
