"""A `git` for depmirror's PATH that notes each pack build, and can hold builds up."""

from __future__ import annotations

import fcntl
import shutil
from typing import IO

from .process import eventually
from .sandbox import Sandbox


class PackBuilds:
    def __init__(self, sandbox: Sandbox, environment: dict[str, str]) -> None:
        directory = sandbox.directory("git-wrapper")
        self._log, self._gate = directory / "builds", directory / "gate"
        self._log.touch()
        self._gate.touch()
        self._holder: IO[bytes] | None = None
        script = directory / "git"
        script.write_text(
            f'#!/bin/sh\nif test "$1" = upload-pack; then\n    echo >> "{self._log}"\n'
            f'    flock --shared "{self._gate}" true\nfi\nexec "{shutil.which("git")}" "$@"\n')
        script.chmod(0o755)
        environment["PATH"] = f"{directory}:{environment['PATH']}"

    @property
    def count(self) -> int:
        """How many have started."""
        return len(self._log.read_text())

    def wait_for(self, count: int) -> None:
        eventually(lambda: self.count >= count, f"{count} builds")

    def hold(self) -> None:
        self._holder = self._gate.open("rb")
        fcntl.flock(self._holder, fcntl.LOCK_EX)

    def release(self) -> None:
        if self._holder:
            self._holder.close()
