"""One test's directories, environments and processes, cut off from the machine's settings."""

import itertools
import os
import socket
import subprocess
from pathlib import Path
from typing import Mapping, Sequence

from .process import Argument, Process


def tool_environment() -> dict[str, str]:
    """Built from nothing, so that no proxy, CA, pip or git variable can leak in."""
    return {
        "PATH": os.environ["PATH"],
        "LC_ALL": "C",
        "CMAKE_GENERATOR": os.environ.get("DEPMIRROR_GENERATOR", "Unix Makefiles"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_AUTHOR_NAME": "Tester",
        "GIT_AUTHOR_EMAIL": "tester@origin.test",
        "GIT_COMMITTER_NAME": "Tester",
        "GIT_COMMITTER_EMAIL": "tester@origin.test",
    }


def run_tool(*argv: Argument, stdin: bytes = b"") -> str:
    """Run a program that builds or inspects a fixture, and return what it printed."""
    done = subprocess.run(argv, input=stdin, env=tool_environment(), capture_output=True)
    if done.returncode != 0:
        output = (done.stdout + done.stderr).decode(errors="replace")
        raise AssertionError(f"{argv} exited {done.returncode}:\n{output}")
    return done.stdout.decode().strip()


class Sandbox:
    def __init__(self, root: Path) -> None:
        self.root = root
        (root / "no-system-cas").mkdir(exist_ok=True)
        self._numbers = itertools.count(1)
        self._processes: list[Process] = []
        # Bound but never listening: connections are refused, and nobody else can take the port.
        self._dead_end = socket.socket()
        self._dead_end.bind(("127.0.0.1", 0))
        self.dead_end = f"http://127.0.0.1:{self._dead_end.getsockname()[1]}"

    def path(self, stem: str) -> Path:
        """A name that nothing has used."""
        return self.root / f"{stem}-{next(self._numbers)}"

    def directory(self, stem: str) -> Path:
        path = self.path(stem)
        path.mkdir()
        return path

    def environment(self) -> dict[str, str]:
        """A new user's, in which every way off this machine fails before a name is looked up."""
        home = self.directory("home")
        return tool_environment() | {
            "HOME": str(home),
            "TMPDIR": str(home),
            "XDG_CONFIG_HOME": str(home / ".config"),
            "XDG_DATA_HOME": str(home / ".local/share"),
            "XDG_CACHE_HOME": str(home / ".cache"),
            "XDG_STATE_HOME": str(home / ".local/state"),
            "http_proxy": self.dead_end,
            "https_proxy": self.dead_end,
            # Or each git would parse the system's CAs, which no test needs.
            "GIT_SSL_CAPATH": str(self.root / "no-system-cas"),
            "GIT_SSH_COMMAND": "false",
            "GIT_PROXY_COMMAND": "false",
            "SYSTEM_WGETRC": os.devnull,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "DEPMIRROR_SYSTEM_CA": "off",
        }

    def start(self, argv: Sequence[Argument], env: Mapping[str, str], cwd: Path) -> Process:
        process = Process(argv, env, cwd)
        self._processes.append(process)
        return process

    def close(self) -> None:
        for process in self._processes:
            process.abandon()
        self._dead_end.close()
