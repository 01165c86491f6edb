"""scripts/install-packages.sh, against stand-ins for rpm, dnf and yum."""

import shutil

import pytest

from support.depmirror import PROJECT

SCRIPTS = {
    "rpm": 'for name; do :; done; grep -qx -e "$name" "$HOME/installed"',
    "id": "echo 0",
    # Like yum, it passes over a name that it does not know.
    "manager": """
        case " $* " in
        *" provides "*) grep llhttp "$HOME/available" ;;
        *" install "*) echo "$*" >>"$HOME/calls"
            for name; do grep -x -e "$name" "$HOME/available" >>"$HOME/installed"; done; true ;;
        esac""",
}
COMMON = """gcc make glibc-devel pkgconfig findutils gawk git ca-certificates curl libevent-devel
    libcurl-devel openssl-devel jansson-devel zlib-devel libarchive-devel sqlite-devel""".split()


@pytest.fixture(params=["dnf", "yum"])
def install(request, sandbox):
    home = sandbox.directory("system")
    for name, text in SCRIPTS.items():
        program = home / name.replace("manager", request.param)
        program.write_text(f"#!/bin/sh\n{text}\n")
        program.chmod(0o755)
    for name in ("grep", "sed"):
        (home / name).symlink_to(shutil.which(name))
    (home / "installed").write_text("\n".join([*COMMON, ""]))
    (home / "calls").touch()

    def run(*available, group="build", status=0):
        (home / "available").write_text("\n".join([*available, ""]))
        result = sandbox.start([PROJECT / "scripts/install-packages.sh", group],
                               {"PATH": str(home), "HOME": str(home)}, home).finish(status)
        return (home / "calls").read_text(), result.stderr
    return run


def test_only_what_is_missing_is_installed(install):
    for _ in range(2):
        calls, _ = install("libgit2-devel", "http-parser-devel")
        assert calls == "install -y -q libgit2-devel http-parser-devel\n"


def test_llhttp_is_preferred(install):
    calls, _ = install("libgit2-devel", "http-parser-devel", "llhttp-devel")
    assert calls == "install -y -q libgit2-devel llhttp-devel\n"


def test_a_package_that_no_repository_has_is_an_error(install):
    _, complaint = install("http-parser-devel", status=1)
    assert "could not install all of: libgit2-devel\n" in complaint and "EPEL" in complaint


def test_an_unknown_group_is_an_error(install):
    calls, complaint = install(group="nonsense", status=2)
    assert not calls and "there is no package group 'nonsense'" in complaint
