"""An old git on the mirror's host serves new clients, or says what it cannot do.

A wrapper imitates old versions here. `make test-old-hosts` runs the git tests with real ones.
"""

import shutil

import pytest

# What `git upload-pack` dies on, and the version that first understood it.
WORDS = {"sideband-all": (2, 21), "combine:": (2, 24), "object-format=sha1$": (2, 28),
         "object:type=": (2, 32), "wait-for-done": (2, 32)}


@pytest.fixture
def old_git(sandbox, depmirror):
    def install(*version):
        unknown = "|".join(word for word, since in WORDS.items() if version < since)
        git, script = shutil.which("git"), sandbox.directory("old-git") / "git"
        script.write_text(f"""#!/bin/sh
            test "$1" != version || exec echo git version {".".join(map(str, version))}
            test "$1" = upload-pack || exec {git} "$@"
            cat >"$0.$$"
            if grep -aE '^[0-9a-f]{{4}}(filter .*)?({unknown})' "$0.$$" >&2; then exit 128; fi
            exec {git} "$@" <"$0.$$"
            """)
        script.chmod(0o755)
        depmirror.env["PATH"] = f"{script.parent}:{depmirror.env['PATH']}"
    return install


@pytest.mark.parametrize("version", [(2, 20, 1), (2, 25, 1)], ids=["2.20", "2.25"])
def test_a_new_client_clones_and_then_fetches(depmirror, old_git, lib, version):
    old_git(*version)
    server = depmirror.serve()
    clone = server.client().clone(lib.url)
    lib.commit()
    clone.git("pull", "-q", "--ff-only")
    assert clone.verified_head() == lib.id()
    assert "passes through" not in server.log


@pytest.mark.parametrize("version, spec, reason", [
    ((2, 23, 0), "combine:blob:none+tree:1", "needs git 2.24 for combined filters"),
    ((2, 20, 1), "tree:1", "needs git 2.21 for --filter=tree:N"),
    ((2, 17, 1), "blob:none", "needs git 2.20 for protocol v2"),
])
def test_what_it_lacks_comes_from_upstream_or_is_refused_with_the_reason(
        depmirror, old_git, lib, version, spec, reason):
    old_git(*version)
    depmirror.sync(lib.url)
    command = ["git", "-c", "protocol.version=2", "clone", "--bare", f"--filter={spec}", lib.url]
    server = depmirror.serve()
    server.client().run(*command)
    assert reason in server.log
    complaint = depmirror.restart("--offline").client().run(*command, status=128).stderr
    assert reason in complaint and "put a newer git" in complaint
