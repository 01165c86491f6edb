"""`export --shallow` has the history that the build fetched, and no more."""

import pytest

from support import KIB


@pytest.fixture
def export(depmirror, sandbox):
    def export(*options):
        path = sandbox.path("export")
        export.result = depmirror.run("export", *depmirror.options(), "--shallow", *options, path)
        return path
    return export


def replay(depmirror, script, *archives):
    depmirror.move_to_an_empty_mirror()
    for path in archives:
        depmirror.run("import", "--data", depmirror.data, path)
    return depmirror.build(script, "--frozen", "--offline").stdout


@pytest.mark.parametrize("mirror_is_complete", [False, True])
def test_history_that_the_build_never_fetched_is_neither_fetched_nor_exported(
        depmirror, origin, export, deep, mirror_is_complete):
    deep.git("tag", "--message=inside", "inside", "main~2")
    if mirror_is_complete:
        depmirror.sync(deep.url)
    script = f"git clone -q --depth=3 {deep.url}; git -C deep log --format='%H %D'"
    expected = depmirror.build(script).stdout
    origin.forget_requests()
    path = export()
    assert path.stat().st_size < 125 * KIB and not origin.requests() and not export.result.stderr
    assert replay(depmirror, script, path) == expected


@pytest.mark.parametrize("more", [
    "fetch -q --unshallow", "fetch -q --deepen=2", "fetch -q --depth=2 origin stable",
    "fetch -q origin stable", "fetch -q --tags --depth=1"])
def test_each_fetch_of_the_build_replays(depmirror, export, lib, more):
    script = (f"git clone -q --depth=1 {lib.url}; cd lib; git {more}; git fsck --no-dangling\n"
              "git rev-list --all FETCH_HEAD | sort")
    expected = depmirror.build(script).stdout
    assert replay(depmirror, script, export()) == expected


def test_a_lock_that_two_builds_share_serves_both_until_it_is_updated(depmirror, export, deep):
    shallow = f"git clone -q --depth=1 {deep.url}"
    depmirror.build(f"git clone -q {deep.url}")
    depmirror.build(shallow)
    assert export().stat().st_size > 900 * KIB
    depmirror.build(shallow, "--update")
    assert export().stat().st_size < 70 * KIB


def test_a_lock_that_no_build_has_used_here_keeps_its_history(depmirror, export, deep):
    depmirror.build(f"git clone -q --depth=1 {deep.url}")
    other = depmirror.write_lock(*depmirror.pins())
    assert export("--lock", other).stat().st_size > 900 * KIB
    assert "run --frozen" in export.result.stderr
    depmirror.build(f"git clone -q --depth=1 {deep.url}", "--frozen", "--lock", other)
    assert export("--lock", other).stat().st_size < 70 * KIB


def test_since_leaves_out_an_earlier_shallow_export(depmirror, export, deep):
    script = f"git clone -q --depth=1 {deep.url}; git -C deep rev-parse HEAD"
    depmirror.build(script)
    first = export()
    second = export("--since", first)
    assert second.stat().st_size < 10 * KIB
    assert replay(depmirror, script, first, second) == f"{deep.id()}\n"
