"""`lock`: scan, mirror and pin, so that the first build can be offline."""

import hashlib

import pytest

from support import sha256, tarball


@pytest.fixture
def path(sandbox):
    return sandbox.path("lock")


@pytest.fixture
def lock(depmirror, sandbox, path):
    def lock(text, *options, status=0):
        tree = sandbox.directory("tree")
        (tree / "CMakeLists.txt").write_text(text)
        return depmirror.run("lock", tree, "--lock", path, *depmirror.options(), *options,
                             status=status)
    return lock


def clone(url, ref=""):
    return f"ExternalProject_Add(x GIT_REPOSITORY {url} {ref and 'GIT_TAG'} {ref})\n"


def pins(path):
    return {line for line in path.read_text().splitlines() if not line.startswith("#")}


def usual_pins(lib):
    return {f"git {lib.url} {pin}" for pin in [
        "HEAD refs/heads/main", f"refs/heads/main {lib.id()}", f"refs/tags/v1 {lib.id('v1')}",
        f"refs/tags/v2 {lib.id('v2^{}')} tag:{lib.id('v2')}"]}


def file_pin(url, content):
    return f"file {url} sha256:{sha256(content)} {len(content)}"


def test_the_first_build_can_be_offline(depmirror, origin, lock, path, lib, archive):
    text = clone(lib.url, "v1") + f"file(DOWNLOAD {archive.url} out)"
    lock(text)
    assert pins(path) == usual_pins(lib) | {file_pin(archive.url, archive.content)}
    first = path.read_bytes()
    path.unlink()
    origin.forget_requests()
    lock(text, "--offline")
    assert path.read_bytes() == first
    client = depmirror.serve("--frozen", "--offline", "--lock", path).client()
    assert client.clone(lib.url, "--branch=v2").verified_head() == lib.id("v2^{}")
    assert client.download(archive.url) == archive.content
    assert not origin.requests()


def test_named_branches_and_commits_are_pinned_too(lock, path, lib):
    old = lib.id("main~1")
    review = lib.commit(branch="refs/pull/1/head")
    lock(clone(lib.url, "origin/stable") + clone(lib.url, old[:9])
         + clone(lib.url, "refs/pull/1/head"))
    assert pins(path) - usual_pins(lib) == {
        f"git {lib.url} refs/heads/stable {lib.id('stable')}", f"git {lib.url} commit {old}",
        f"git {lib.url} refs/pull/1/head {review}"}


def test_pins_stay_until_they_are_updated(origin, lock, path, lib, archive):
    text = clone(lib.url) + f"file(DOWNLOAD {archive.url} out)"
    lock(text)
    before = pins(path)
    lib.tag("v1", lib.commit())
    origin.add_file(archive.url, b"newer")
    lock(text)
    assert pins(path) == before
    lock(text, f"--update={lib.url}")
    assert pins(path) == usual_pins(lib) | {file_pin(archive.url, archive.content)}
    lock(text, "--update")
    assert file_pin(archive.url, b"newer") in pins(path)
    before = pins(path)
    origin.remove(archive.url)
    lock(text, "--update", status=1)
    assert pins(path) == before


@pytest.mark.parametrize("algorithm", ["md5", "sha1", "sha256", "sha512"])
def test_a_file_is_pinned_only_if_it_has_its_declared_hash(lock, path, archive, algorithm):
    right = hashlib.new(algorithm, archive.content).hexdigest()
    text = f"ExternalProject_Add(x URL {archive.url} URL_HASH {algorithm.upper()}=%s)"
    assert right in lock(text % right[::-1], status=1).stderr
    assert pins(path) == set()
    lock(text % right.upper())
    assert pins(path) == {file_pin(archive.url, archive.content)}


def test_failures_are_named_and_the_rest_is_still_pinned(lock, path, lib):
    errors = lock(clone("${NOWHERE}/a") + clone("https://origin.test/gone")
                  + clone(lib.url, "v9"), status=1).stderr
    for words in ("CMakeLists.txt:1: NOWHERE has no value", "origin.test/gone", "'v9'"):
        assert words in errors
    assert pins(path) == usual_pins(lib)


def test_one_of_several_urls_is_enough(lock, path, archive):
    lock(f"ExternalProject_Add(x URL https://files.test/gone {archive.url})")
    assert pins(path) == {file_pin(archive.url, archive.content)}


def test_what_was_fetched_is_scanned_in_turn(depmirror, origin, publish, lock, path, lib):
    inner = publish("acme/inner")
    last = origin.add_file("https://files.test/last", b"last")
    packed = tarball({"p-1/CMakeLists.txt": f"file(DOWNLOAD {last} out)".encode(),
                      "../../../escaped.cmake": b"#", "p-1/../../escaped.cmake": b"#"})
    url = origin.add_file("https://files.test/p.tar.gz", packed)
    inner.commit({"CMakeLists.txt": f"FetchContent_Declare(p URL {url})"},
                 submodules={"lib": ("../lib", lib.id("main~2"))})
    inner.tag("v1")
    inner.commit({"CMakeLists.txt": clone("https://origin.test/not-at-the-tag")})
    lock(clone(inner.url, "v1"))
    assert pins(path) > usual_pins(lib) | {
        file_pin(url, packed), file_pin(last, b"last"), f"git {lib.url} commit {lib.id('main~2')}"}
    assert not list(path.parent.rglob("escaped.cmake"))


def test_only_the_optional_needs_of_a_dependency_may_fail(publish, lock):
    inner = publish("acme/inner")
    gone = clone("https://origin.test/gone") + clone("${NOWHERE}")
    optional = inner.commit({"CMakeLists.txt": f"if(BUILD_TESTING)\n{gone}endif()"})
    required = inner.commit({"CMakeLists.txt": gone})
    assert lock(clone(inner.url, optional)).stderr.count("warning: optional") == 2
    assert f"CMakeLists.txt:1 in {inner.url}" in lock(clone(inner.url, required), status=1).stderr


def test_a_commit_on_another_branch_can_be_checked_out_when_frozen(depmirror, lock, path, lib):
    wanted = lib.id("stable")
    lib.commit(branch="stable")
    lock(clone(lib.url, wanted))
    script = f"git clone -q {lib.url}; cd lib; git checkout -q {wanted}; git rev-parse HEAD"
    assert depmirror.build(script, "--lock", path, "--frozen", "--offline").stdout == f"{wanted}\n"


def test_a_commit_past_the_pin_of_its_branch_asks_for_an_update(lock, path, lib):
    lock(clone(lib.url, "v1"))
    bumped = clone(lib.url, lib.commit())
    assert f"--update={lib.url}" in lock(bumped, status=1).stderr
    lock(bumped, f"--update={lib.url}")
    assert usual_pins(lib) <= pins(path)


def test_a_branch_that_a_later_step_checks_out_is_pinned_and_outlasts_an_update(lock, path, lib):
    lock(f"ExternalProject_Add(x GIT_REPOSITORY {lib.url} GIT_TAG v1\n"
         "PATCH_COMMAND git checkout CMakeLists.txt && git checkout stable)")
    assert pins(path) == usual_pins(lib) | {f"git {lib.url} refs/heads/stable {lib.id('stable')}"}
    moved = lib.commit(branch="stable")
    lock(clone(lib.url, "v1"), "--update")
    assert f"git {lib.url} refs/heads/stable {moved}" in pins(path)
