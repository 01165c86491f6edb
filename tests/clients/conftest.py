"""Real package managers, against `.test` registries. `make test-clients` installs and runs them."""

import os
import shlex
import textwrap
from pathlib import Path

import pytest

from support import PROJECT, Client
from support.differential.comparison import Comparison

PREFIXES = PROJECT / os.environ.get("DEPMIRROR_TEST_CLIENTS", "build/clients")


@pytest.fixture
def installed(monkeypatch, tmp_path_factory):
    """Puts programs of one conda environment in PATH, without its git, curl and Python."""
    def installed(name, *programs, **aliases):
        directory, prefix = tmp_path_factory.mktemp("bin"), (PREFIXES / name).resolve()
        for alias, program in ({each: each for each in programs} | aliases).items():
            assert (prefix / "bin" / program).exists(), "run `make test-clients`"
            (directory / alias).write_text(f'#!/bin/sh\nexec "{prefix}/bin/{program}" "$@"\n')
            (directory / alias).chmod(0o755)
        monkeypatch.setenv("PATH", f"{directory}:{os.environ['PATH']}")
        return prefix
    return installed


@pytest.fixture(params=["run", "env", "setup.sh"])
def works(request, sandbox, parent, authority, new_mirror, origin):
    """Runs a script through depmirror, and again with the origin down. Both must print `expected`.

    Under `run` the recording must have no warning, and is replayed from an export.
    """
    def under_run(script, expected):
        comparison = Comparison(sandbox, parent, authority.certificate, new_mirror)
        recorded = comparison.record_and_replay(script, None)
        assert recorded.status == 0 and expected in recorded.stdout, recorded.stderr[-3000:]
        assert "warning" not in recorded.summary and " 0 failed" in recorded.summary

    def in_a_shell(script, expected):
        depmirror = new_mirror()
        for options in ((), ("--offline",)):
            server, user = depmirror.restart(*options), Client(sandbox)
            env = shlex.join(map(str, [
                depmirror.binary, "env", "--proxy", server.url, "--data", depmirror.data]))
            user.source(f'eval "$({env})"' if request.param == "env" else
                        f'eval "$(curl -fsS {server.url}/-/setup.sh)"')
            work = sandbox.directory("work")
            result = user.run("bash", "-euc", textwrap.dedent(script), cwd=work)
            assert expected in result.stdout and "trust" not in server.log
            origin.fail()

    return under_run if request.param == "run" else in_a_shell


@pytest.fixture
def notices_cache(new_mirror):
    """Runs a script twice in one home directory. Only the second run has a cache to warn of."""
    def notices_cache(script, client):
        depmirror, script = new_mirror(), textwrap.dedent(script)
        assert "so the lock may lack" not in depmirror.build(script).stderr
        depmirror.lock.unlink()
        assert f"took files from the {client} cache" in depmirror.build(script).stderr
    return notices_cache


@pytest.fixture
def bypasses_cache(new_mirror):
    """Runs a script twice in one home directory. The second run must pin as much as the first."""
    def bypasses_cache(script):
        depmirror, script = new_mirror(), textwrap.dedent(script)
        depmirror.build(script)
        pins = depmirror.pins()
        depmirror.lock.unlink()
        depmirror.build(script)
        assert pins and depmirror.pins() == pins
    return bypasses_cache


@pytest.fixture
def serve_tree(origin):
    def serve_tree(url, root: Path):
        for path in root.rglob("*"):
            if path.is_file():
                origin.add_file(f"{url}/{path.relative_to(root)}", path)
    return serve_tree
