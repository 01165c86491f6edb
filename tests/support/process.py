"""Child processes whose output can be awaited while they run."""

from __future__ import annotations

import contextlib
import os
import select
import shlex
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Callable, Mapping, Sequence, Union

# Only a failing test waits this long.
TIMEOUT = float(os.environ.get("DEPMIRROR_TEST_TIMEOUT", "60"))
# For a timeout of depmirror's that a test must see expire, but that must not expire during real
# work. One step on loopback, such as a handshake, takes far less even on a busy machine.
SHORT_SECONDS = max(1, round(TIMEOUT / 20))
SHORT_TIMEOUT = f"{SHORT_SECONDS}s"

Argument = Union[str, Path]


def eventually(condition: Callable[[], object], what: str) -> None:
    """Poll, for the few changes that nothing announces."""
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.05)


@dataclass
class Result:
    command: str
    status: int
    stdout: str
    stderr: str

    def __repr__(self) -> str:
        return f"`{self.command}` exited {self.status}\n{self.stdout[-3000:]}{self.stderr[-3000:]}"

    def expect(self, status: int | None) -> "Result":
        if status is not None and self.status != status:
            raise AssertionError(f"expected exit status {status}, but {self!r}")
        return self


class _Output:
    """What a process has written to a pipe."""

    def __init__(self, pipe: IO[bytes], changed: threading.Condition) -> None:
        os.set_blocking(pipe.fileno(), False)
        self._pipe = pipe
        self._changed = changed
        self._bytes = bytearray()

    def text(self) -> str:
        """All that was written before this call, even if the collecting thread is behind."""
        self._read()
        return self._bytes.decode(errors="replace")

    def collect(self) -> None:
        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        while self._read():
            poll.poll()
        with self._changed:
            self._pipe.close()

    def _read(self) -> bool:
        """Take what is in the pipe, and say whether more may come."""
        with self._changed:
            try:
                while not self._pipe.closed and (piece := os.read(self._pipe.fileno(), 65536)):
                    self._bytes += piece
                    self._changed.notify_all()
            except BlockingIOError:
                return True
            return False


class Process:
    def __init__(self, argv: Sequence[Argument], env: Mapping[str, str], cwd: Path) -> None:
        self.command = shlex.join(map(str, argv))
        self._popen = subprocess.Popen(
            argv, env=env, cwd=cwd, start_new_session=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.pid = self._popen.pid
        self._changed = threading.Condition()
        assert self._popen.stdout and self._popen.stderr
        self._stdout = _Output(self._popen.stdout, self._changed)
        self._stderr = _Output(self._popen.stderr, self._changed)
        self._ended = False
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def stdout(self) -> str:
        return self._stdout.text()

    @property
    def stderr(self) -> str:
        return self._stderr.text()

    @property
    def running(self) -> bool:
        return self._popen.returncode is None

    def lines(self, *fragments: str) -> list[str]:
        """The finished lines of stderr that hold every fragment."""
        lines = self.stderr.replace("\r", "\n").split("\n")[:-1]
        return [line for line in lines if all(fragment in line for fragment in fragments)]

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Wait for a condition on the output."""
        with self._changed:
            self._changed.wait_for(lambda: condition() or self._ended, TIMEOUT)
        if not condition():
            raise AssertionError(f"`{self.command}` never printed {what}:\n{self.stderr[-3000:]}")

    def wait_for_line(self, *fragments: str, count: int = 1) -> str:
        self.wait_until(lambda: len(self.lines(*fragments)) >= count, f"{count} of {fragments}")
        return self.lines(*fragments)[count - 1]

    def finish(self, status: int | None = 0, timeout: float = TIMEOUT) -> Result:
        """Wait for the exit, which must have this status unless that is None."""
        if not self._wait(timeout):
            self.abandon()
            raise AssertionError(f"`{self.command}` hung:\n{self.stderr[-3000:]}")
        return Result(self.command, self._popen.returncode, self.stdout, self.stderr).expect(status)

    def send_signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def abandon(self) -> None:
        """Kill the process and its children."""
        if self.running:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self._wait(TIMEOUT)

    def kill_with_descendants(self) -> None:
        """Like a power cut: all stop before any dies, so that none can clean up after another.

        Ninja gives each command its own process group, but they stay in this session.
        """
        stopped: set[int] = set()
        while fresh := self._session_members() - stopped:
            stopped |= fresh
            for pid in fresh:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGSTOP)
        # Children first: the kernel wakes a stopped process group when its parent dies.
        for pid in sorted(stopped, reverse=True):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._wait(TIMEOUT)

    def _session_members(self) -> set[int]:
        members = set()
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(int(name)) == self.pid:
                    members.add(int(name))
        return members

    def _wait(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._ended, timeout)

    def _watch(self) -> None:
        readers = [threading.Thread(target=output.collect, daemon=True)
                   for output in (self._stdout, self._stderr)]
        for reader in readers:
            reader.start()
        self._popen.wait()
        for reader in readers:
            reader.join(5)  # An orphan may hold the pipe open.
        with self._changed:
            self._ended = True
            self._changed.notify_all()
