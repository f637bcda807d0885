"""Finds and runs a scanner that the change can neither supply nor configure."""

import os
import shutil
import signal
import site
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from demur.core.errors import DemurError

MAX_OUTPUT = 200 << 20

# Enough to start a program. Tokens and a scanner's own variables are left behind.
_INHERITED = ("LD_LIBRARY_PATH", "SYSTEMROOT", "PYENV_ROOT")


class ScanError(DemurError):
    """Its text follows the scanner's name, and never quotes the scanner's output."""


def find_program(name: str) -> Path | None:
    """None if it is not installed. A copy that the change may have written is an error, not an absence."""
    found = [Path(each) for folder in os.get_exec_path() if (each := shutil.which(name, path=folder or "."))]
    if found and not any(map(_is_trusted, found)):
        raise ScanError("was not run, since it lies in the working folder; install it elsewhere")
    return next(filter(_is_trusted, found), None)


def output_of(command: Sequence[str], folder: Path, variables: Mapping[str, str], seconds: float) -> bytes:
    """Runs in `folder` with an empty home, so that no settings file is found."""
    try:
        with tempfile.TemporaryDirectory(prefix="demur-home-") as home, tempfile.TemporaryFile() as output:
            process = subprocess.Popen(  # noqa: S603
                command,
                cwd=folder,
                env={**_environment(home), **variables},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            try:
                process.wait(seconds)
            except subprocess.TimeoutExpired:
                raise ScanError(f"did not finish within {seconds:g} s; see scan_timeout") from None
            finally:
                _stop(process)
            if process.returncode:
                raise ScanError(f"failed with exit status {process.returncode}")
            output.seek(0)
            content = output.read(MAX_OUTPUT + 1)
    except OSError as error:
        raise ScanError(f"could not be run: {error.strerror}") from error
    if len(content) > MAX_OUTPUT:
        raise ScanError(f"wrote more than {MAX_OUTPUT >> 20} MiB")
    return content


def _stop(process: subprocess.Popen[bytes]) -> None:
    """With the workers that it forked."""
    if process.poll() is None:
        if sys.platform != "win32":
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def _environment(home: str) -> dict[str, str]:
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP"), home),
        "PATH": os.pathsep.join(each for each in os.get_exec_path() if _is_trusted(Path(each))),
        "PYTHONUSERBASE": site.getuserbase(),  # Where `pip install --user` put it, under the real home.
        "PYTHONUTF8": "1",
    }


def _is_trusted(path: Path) -> bool:
    """Neither it nor any link on the way to it is in the working folder, or the checkout around that."""
    if not path.is_absolute():
        return False
    here = Path.cwd()
    checkouts = [next((each for each in (here, *here.parents) if os.path.lexists(each / ".git")), here)]
    if (git := Path(os.getenv("GIT_DIR", ""))).name == ".git":
        checkouts.append(git.resolve().parent)
    steps = [Path(os.path.realpath(each)) for each in (path, *path.parents)]
    # A container often starts in /, which holds every program.
    return not any(step.is_relative_to(root) for root in checkouts if root.parents for step in steps)
