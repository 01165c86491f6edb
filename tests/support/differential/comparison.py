"""Runs one shell script three times, and compares what it printed and what it left on disk.

1. directly;
2. under `depmirror run`, with an empty mirror;
3. frozen and offline, on another machine that has imported the first one's export.
"""

from __future__ import annotations

import difflib
import os
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

from ..client import CLIENT_PATH, Client
from ..content import sha256
from ..credentials import PASSWORDS
from ..depmirror import Depmirror
from ..parent import ParentProxy
from ..process import Process
from ..sandbox import Sandbox

# Prints what a user can tell about a repository, and fails if an object is missing or damaged.
DESCRIBE_REPOSITORY = """
git symbolic-ref --quiet HEAD || git rev-parse HEAD
git for-each-ref --format='%(refname) %(objectname) %(symref)'
git rev-list --all --count
git fsck --no-dangling --no-progress 2>/dev/null || echo damaged
"""


class Disagreement(AssertionError):
    """depmirror did worse than a direct client, or a clean recording did not replay."""


@dataclass
class Outcome:
    status: int
    stdout: str
    files: dict[str, str]  # By path: a file's hash, or the description of a repository.
    stderr: str = field(compare=False)  # The script's. Progress lines and wording may differ.
    summary: str = field(compare=False)  # What depmirror printed.

    @property
    def warnings(self) -> list[str]:
        return [line for line in self.summary.splitlines()
                if line.startswith(("warning:", "error:"))]

    def differences(self, other: "Outcome") -> list[str]:
        """As a diff's lines: `-` is this outcome, and `+` the other."""
        return [line for line in difflib.ndiff(self._lines(), other._lines()) if line[0] in "-+"]

    def _lines(self) -> list[str]:
        facts = {"exit status": str(self.status), "output": self.stdout,
                 **dict(sorted(self.files.items()))}
        return [f"{name}: {line}" for name, text in facts.items() for line in text.split("\n")]


class Comparison:
    """Each script starts in an empty directory, with an empty $HOME for whatever may differ."""

    def __init__(self, sandbox: Sandbox, parent: ParentProxy, upstream_ca: Path,
                 new_mirror: Callable[[], Depmirror]) -> None:
        self._sandbox = sandbox
        self._parent = parent
        self._upstream_ca = upstream_ca
        self._new_mirror = new_mirror

    def replays(self, script: str) -> Outcome:
        """The script succeeds, depmirror does not warn, and all three runs agree."""
        recorded = self.works(script)
        if recorded.warnings:
            raise Disagreement(f"the recording is not complete:\n{recorded.summary}")
        return recorded

    def replays_despite(self, warning: str, script: str) -> Outcome:
        """As `replays`, but depmirror gives one warning, which has this text in it."""
        recorded = self.record_and_replay(script, self.run_directly(script), harmless=warning)
        if [warning in line for line in recorded.warnings] != [True]:
            raise Disagreement(f"the warnings are not as expected:\n{recorded.summary}")
        return recorded

    def works(self, script: str) -> Outcome:
        """As `replays`, but depmirror may warn, and then the recording need not replay."""
        direct = self.run_directly(script)
        assert direct.status == 0, f"the script fails without depmirror:\n{direct.stderr}"
        return self.record_and_replay(script, direct)

    def fails(self, script: str) -> Outcome:
        """The script fails directly, and in the same way under `run`."""
        direct = self.run_directly(script)
        assert direct.status != 0, "the script succeeds without depmirror"
        return self.record_and_replay(script, direct)

    def run_directly(self, script: str) -> Outcome:
        user = Client(self._sandbox).use_proxy(self._parent.url, self._upstream_ca)
        if CLIENT_PATH:
            user.env["PATH"] = f"{CLIENT_PATH}:{user.env['PATH']}"
        return self._run(script, user.start)

    def record_and_replay(self, script: str, expected: Outcome | None,
                          harmless: str | None = None) -> Outcome:
        """Holds the one rule: a recording that exits 0 with no warning replays."""
        recorder = self._new_mirror()
        recorded = self._run(script, recorder.start_build)
        if expected:
            _expect("under `run`", expected, recorded)
        lock = recorder.lock.read_text() if recorder.lock.exists() else ""
        if any(password in lock + recorded.summary for password in PASSWORDS.values()):
            raise Disagreement(f"a password is in the lock or summary:\n{lock}{recorded.summary}")
        if recorded.status == 0 and all(harmless and harmless in w for w in recorded.warnings):
            _expect(f"in the replay of\n{lock}", recorded, self._replay(script, recorder))
        return recorded

    def _replay(self, script: str, recorder: Depmirror) -> Outcome:
        archive, player = self._sandbox.path("export"), self._new_mirror()
        for result in (
                recorder.run("export", *recorder.options(), "--private", archive, status=None),
                player.run("import", "--data", player.data, archive, status=None)):
            if result.status != 0:
                raise Disagreement(f"a recording without warnings cannot be moved: {result!r}")
        connections = len(self._parent.hosts)
        replayed = self._run(
            script, lambda *argv: player.start_build(*argv, options=["--frozen", "--offline"]))
        if asked := self._parent.hosts[connections:]:
            raise Disagreement(f"the offline replay contacted {asked}")
        return replayed

    def _run(self, script: str, start: Callable[..., Process]) -> Outcome:
        work, stderr = self._sandbox.directory("work"), self._sandbox.path("stderr")
        script = f'exec 2>"{stderr}"; cd "{work}"\n{textwrap.dedent(script)}'
        result = start("bash", "-euo", "pipefail", "-c", script).finish(None)
        complaints = stderr.read_text(errors="replace") if stderr.exists() else ""
        return Outcome(result.status, result.stdout, self._survey(work), complaints, result.stderr)

    def _survey(self, work: Path) -> dict[str, str]:
        inspector = Client(self._sandbox)  # Has no way out, so git cannot fetch what it lacks.
        found = {}
        for directory, children, names in os.walk(work):
            path = Path(directory)
            if "HEAD" in names and "objects" in children:
                found[str(path.relative_to(work))] = inspector.run(
                    "sh", "-c", DESCRIBE_REPOSITORY, cwd=path).stdout
                children[:] = {"modules"}.intersection(children)
            else:
                found |= {str((path / name).relative_to(work)): sha256(path / name)
                          for name in names}
        return found


def _expect(where: str, expected: Outcome, actual: Outcome) -> None:
    if differences := expected.differences(actual):
        raise Disagreement("\n".join([
            f"the result differs {where}", *differences[:8],
            "--- the script said:", actual.stderr[-1500:],
            "--- depmirror said:", actual.summary[-1500:]]))
