"""What git knows of the project. Only commands that run no hook, filter or monitor of the repository's are used."""

import hashlib
import os
import subprocess
from functools import cached_property
from pathlib import Path

_MOST_QUESTIONS = 50
_LARGEST_FILE = 16 << 20


class Repository:
    def __init__(self, folder: str) -> None:
        self._folder, self._asked = folder, 0

    @cached_property
    def branch(self) -> str:
        return self._git("symbolic-ref", "--short", "HEAD").strip()

    @cached_property
    def remote_urls(self) -> list[str]:
        return self._git("config", "--local", "--get-regexp", r"^remote\..*\.url$").split()[1::2]

    def tracks(self, folder: str) -> bool:
        return folder == self._folder or bool(self._git("--literal-pathspecs", "ls-files", "--", folder))

    def can_restore(self, path: str) -> bool:
        """It is compared with the index here, since `git status` would run the repository's filters."""
        file = Path(path)
        try:
            if not file.is_file() or file.stat().st_size > _LARGEST_FILE:
                return False
            content = file.read_bytes()
        except OSError:
            return False
        blob = b"blob %d\0%s" % (len(content), content)
        ids = {hashlib.sha1(blob).hexdigest(), hashlib.sha256(blob).hexdigest()}  # noqa: S324
        return not ids.isdisjoint(
            self._git("--literal-pathspecs", "ls-files", "--stage", "--", path).split()[:2]
        )

    def _git(self, *arguments: str) -> str:
        """Empty if git cannot say."""
        self._asked += 1
        if self._asked > _MOST_QUESTIONS:
            return ""
        command = ["git", "-c", "core.fsmonitor=false", *arguments]
        environment = {"PATH": os.defpath + ":/usr/local/bin:/opt/homebrew/bin"}
        try:
            done = subprocess.run(  # noqa: S603
                command,
                cwd=self._folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=2,
            )
        except (OSError, ValueError, subprocess.SubprocessError):
            return ""
        return done.stdout.decode(errors="replace")
