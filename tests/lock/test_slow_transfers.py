"""On a terminal, `run` shows slow transfers and leaves the build's output as it is."""

import shlex
import shutil

import pytest

from support import KIB, eventually
from support.sandbox import run_tool


class Terminal:
    """A tmux window with a shell in it."""

    def __init__(self, socket, env):
        self.socket = socket
        self.tmux("new-session", "-d", "-x", "90", "-y", "12", "-c", env["HOME"], "env", "-i",
                  *(f"{name}={value}" for name, value in env.items()), "TERM=screen", "PS1=ready:",
                  "bash", "--norc")

    def tmux(self, *arguments):
        return run_tool("tmux", "-f", "/dev/null", "-S", self.socket, *arguments)

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def text(self):
        """The screen, and all that has scrolled out of it."""
        return self.tmux("capture-pane", "-p", "-S", "-")

    def wait_for(self, text):
        eventually(lambda: text in self.text(), f"the terminal shows {text!r}")

    def scrolls_all_rows(self):
        return self.tmux("display-message", "-p", "#{scroll_region_lower}") == "11"


@pytest.fixture
def terminal(depmirror, tmp_path_factory):
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    terminal = Terminal(tmp_path_factory.mktemp("tmux") / "socket", depmirror.env)
    yield terminal
    terminal.tmux("kill-server")


def start(terminal, depmirror, script, variables=""):
    command = [depmirror.binary, "run", *depmirror.options(), "--", "sh", "-c", script]
    (depmirror.home / "go").write_text(f"{variables} exec {shlex.join(map(str, command))}")
    terminal.type("sh go", "Enter")


def test_a_slow_clone_shows_below_the_builds_unfinished_line(terminal, depmirror, origin, big):
    gate = origin.hold(big.url, after=200 * KIB)
    start(terminal, depmirror,
          f"seq 20; printf 'cloning...'; git clone -q {big.url}; echo done; seq 21 40")
    terminal.wait_for("KiB in ")
    assert terminal.text().splitlines()[-1].startswith(f"depmirror: fetching {big.url}: ")
    gate.open()
    terminal.wait_for("depmirror: wrote")
    expected = [*range(1, 21), "cloning...done", *range(21, 41), "depmirror: 0 from the mirror"]
    assert "\n".join(map(str, expected)) in terminal.text()
    assert "fetching" not in terminal.text() and terminal.scrolls_all_rows()


def test_the_terminal_is_whole_after_ctrl_z_and_ctrl_c(terminal, depmirror, origin, archive):
    origin.hold(archive.url, after=100 * KIB)
    start(terminal, depmirror, f"curl -sO {archive.url}")
    terminal.wait_for("downloading")
    terminal.type("C-z")
    terminal.wait_for("Stopped")
    assert "downloading" not in terminal.text() and terminal.scrolls_all_rows()
    terminal.type("fg", "Enter")
    terminal.wait_for("downloading")
    terminal.type("C-c")
    terminal.wait_for("from the mirror")
    assert "downloading" not in terminal.text() and terminal.scrolls_all_rows()


def test_a_dumb_terminal_gets_plain_lines_and_a_pipe_gets_none(
        terminal, depmirror, new_mirror, origin, archive):
    gate = origin.hold(archive.url, after=100 * KIB)
    piped = new_mirror().start_build("curl", "-sO", archive.url)
    gate.wait_for_arrival()
    start(terminal, depmirror, f"curl -sO {archive.url}", "TERM=dumb")
    terminal.wait_for("downloading")
    assert terminal.scrolls_all_rows()
    gate.open()
    terminal.wait_for("depmirror: wrote")
    assert "downloading" not in piped.finish().stderr
