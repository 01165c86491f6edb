"""Answers to fetches are built once, by a bounded number of gits, and kept within a limit."""

import os
import shutil

import pytest

from support import KIB, pin_ref

pytestmark = pytest.mark.concurrent

SHAPES = {"full": [], "shallow": ["--depth=1"], "blobless": ["--filter=blob:none"],
          "tag": ["--depth=2", "--branch=v2"]}


def answers(depmirror):
    return sorted(path for path in depmirror.data.glob("packs/**/*") if path.is_file())


@pytest.mark.parametrize("shape", SHAPES)
def test_a_repeated_clone_builds_nothing_by_any_access_method(
        pack_builds, depmirror, lib, protocol, shape):
    depmirror.sync(lib.url)
    server = depmirror.serve()
    first = server.client(protocol=protocol).clone(lib.url, *SHAPES[shape])
    built = pack_builds.count
    assert built > 0
    for access_method in ("gateway", "proxy"):
        client = server.client(access_method, protocol=protocol)
        client.add_git_config("[http]\nuserAgent = git/2.99\n")
        again = client.clone(client.address(lib.url) if access_method == "proxy" else lib.url,
                             "--quiet", "--no-progress", *SHAPES[shape])
        assert again.verified_head() == first.head
        assert again.git("show-ref") == first.git("show-ref")
    assert pack_builds.count == built


def test_answers_outlive_a_restart_and_may_be_deleted(pack_builds, depmirror, client, lib):
    client.clone(lib.url)
    client = depmirror.restart("--offline").client()
    assert client.clone(lib.url).verified_head() == lib.id()
    assert pack_builds.count == 1
    shutil.rmtree(depmirror.data / "packs")
    assert client.clone(lib.url).verified_head() == lib.id()
    assert pack_builds.count == 2


def test_a_new_tag_on_a_cached_commit_comes_with_the_next_clone(client, lib):
    assert client.clone(lib.url, "--depth=1").git("tag") == ""
    tag = lib.tag("v3", annotated=True)
    assert client.clone(lib.url, "--depth=1").id("v3") == tag


@pytest.mark.parametrize("damage", ["flip", "cut", "empty"])
def test_a_damaged_answer_is_built_again(depmirror, big, damage):
    server = depmirror.serve(settings={"refresh.after": "1h"})
    for _ in range(3):
        server.client().clone(big.url)
    [path] = answers(depmirror)
    content = bytearray(path.read_bytes())
    content[5000] ^= 1
    path.write_bytes({"flip": content, "cut": content[:4000], "empty": b""}[damage])
    assert server.client().clone(big.url).verified_head() == big.id()
    server.wait_for_log("is damaged")


def test_a_cached_answer_is_refused_to_a_frozen_lock_that_does_not_reach_it(depmirror, client, lib):
    client.fetch_commit(lib.url, lib.id(), "--depth=1")
    lock = depmirror.write_lock(pin_ref(lib.url, "refs/tags/v1", lib.id("v1")))
    checkout = depmirror.restart("--lock", lock, "--frozen").client().init(lib.url)
    assert "is not in the lock" in checkout.fail("fetch", "--depth=1", "origin", lib.id())


def test_a_dropped_repository_is_mirrored_again_despite_its_cached_answers(depmirror, client, lib):
    commit = lib.id("main~")
    client.fetch_commit(lib.url, commit)
    depmirror.stop()
    for place in ("git", "staging", "records"):
        shutil.rmtree(depmirror.data / place)
    depmirror.serve().client().fetch_commit(lib.url, commit)
    shutil.rmtree(depmirror.data / "packs")
    assert depmirror.restart("--offline").client().fetch_commit(lib.url, commit).head == commit


def test_a_cached_answer_does_not_hide_history_that_the_mirror_lacks(depmirror, client, lib):
    client.clone(lib.url, "--single-branch")
    depmirror.stop()
    for place in ("git", "staging", "records"):
        shutil.rmtree(depmirror.data / place)
    client = depmirror.serve().client()
    client.clone(lib.url, "--depth=1")
    client.clone(lib.url, "--single-branch")
    shutil.rmtree(depmirror.data / "packs")
    assert depmirror.restart("--offline").client().clone(lib.url, "--single-branch").depth == 6


def test_a_fetch_into_a_clone_does_not_wait_behind_clones(pack_builds, depmirror, lib):
    server = depmirror.serve(settings={"git.builds": "1"})
    checkout = server.client().clone(lib.url)
    pack_builds.hold()
    server.client().start_clone(lib.url, "--depth=1")
    pack_builds.wait_for(2)
    lib.commit()
    checkout.client.start("git", "fetch", cwd=checkout.path)
    pack_builds.wait_for(3)


def test_clients_that_ask_together_share_one_build(pack_builds, depmirror, big):
    depmirror.sync(big.url)
    server = depmirror.serve(settings={"git.cache": "0"})
    pack_builds.hold()
    clones = [server.client().start_clone(big.url) for _ in range(4)]
    for process, _ in clones:
        process.wait_until(lambda: "building the pack" in process.stderr, "the wait")
    pack_builds.release()
    for process, checkout in clones:
        process.finish()
        assert checkout.verified_head() == big.id()
    assert pack_builds.count == 1
    assert not answers(depmirror)


def test_builds_beyond_the_bound_wait_and_cached_answers_do_not(pack_builds, depmirror, lib):
    depmirror.sync(lib.url)
    server = depmirror.serve(settings={"git.builds": "1"})
    server.client().clone(lib.url)
    pack_builds.hold()
    first, _ = server.client().start_clone(lib.url, "--depth=1")
    pack_builds.wait_for(2)
    second, checkout = server.client().start_clone(lib.url, "--depth=2")
    second.wait_until(lambda: "waiting for a turn" in second.stderr, "the wait")
    assert server.client().clone(lib.url).head == lib.id()
    assert pack_builds.count == 2
    pack_builds.release()
    first.finish()
    second.finish()
    assert checkout.depth == 2


def test_a_client_that_stops_reading_holds_up_no_build(depmirror, publish, lib):
    large = publish("acme/large")
    large.grow(2, size=8192 * KIB)
    depmirror.sync(large.url, lib.url)
    server = depmirror.serve(settings={"git.builds": "1", "git.cache": "0"})
    body = f"0032want {large.id()}\n00000009done\n".encode()
    wire = server.wire().request("POST", "/origin.test/acme/large/git-upload-pack", body=body)
    assert wire.head().status == 200
    assert server.client().clone(lib.url).head == lib.id()


def test_the_least_recently_used_answers_go_first(pack_builds, depmirror, publish):
    repositories = [publish(f"acme/r{number}") for number in range(3)]
    client = depmirror.serve(settings={"git.cache": "250K"}).client()
    for repository in repositories:
        repository.grow(1, size=100 * KIB)
    for age, repository in zip((2, 1), repositories):
        client.clone(repository.url)
        [path] = depmirror.data.glob(f"packs/git/{repository.url[8:]}.git/*")
        os.utime(path, (path.stat().st_atime - age * 3600, path.stat().st_mtime))
    client.clone(repositories[0].url)
    client.clone(repositories[2].url)
    assert [path.parent.name for path in answers(depmirror)] == ["r0.git", "r2.git"]


def test_a_clone_is_served_when_its_answer_cannot_be_written(depmirror, big):
    depmirror.sync(big.url)
    server = depmirror.serve(wrapper=["prlimit", f"--fsize={32 * KIB}"])
    assert server.client().clone(big.url).verified_head() == big.id()
    assert not answers(depmirror)


@pytest.mark.parametrize("frozen", [[], ["--frozen"]], ids=["live", "frozen"])
def test_sync_prepares_what_the_first_client_of_a_lock_asks_for(
        pack_builds, depmirror, lib, protocol, frozen):
    lock = depmirror.write_lock(
        pin_ref(lib.url, "HEAD", "refs/heads/main"),
        pin_ref(lib.url, "refs/heads/main", lib.id("main~")),
        pin_ref(lib.url, "refs/tags/v2", f"{lib.id('v2^{}')} tag:{lib.id('v2')}"),
        pin_ref(lib.url, "commit", lib.id("main~5")))
    lib.tag("unpinned", "main~", annotated=True)
    settings = {} if protocol == 2 else {"sync.prepare": "all"}
    depmirror.sync("--lock", lock, settings=settings)
    prepared = pack_builds.count
    depmirror.sync("--lock", lock, settings=settings)
    client = depmirror.serve("--lock", lock, *frozen).client(protocol=protocol)
    assert client.clone(lib.url).verified_head() == lib.id("main~")
    assert client.clone(lib.url, "--depth=1").verified_head() == lib.id("main~")
    assert client.clone(lib.url, "--depth=1", "--branch=v2").head == lib.id("v2^{}")
    assert client.clone(lib.url, "--depth=1", "--no-single-branch").head == lib.id("main~")
    assert client.fetch_commit(lib.url, lib.id("main~5"), "--depth=1").depth == 1
    assert pack_builds.count == prepared


def test_sync_does_not_build_again_and_again_what_the_cache_cannot_hold(
        pack_builds, depmirror, deep):
    lock = depmirror.write_lock(pin_ref(deep.url, "refs/heads/main", deep.id()))
    for _ in range(2):
        depmirror.sync("--lock", lock, settings={"git.cache": "1M"})
    assert pack_builds.count == len(answers(depmirror)) == 1


def test_sync_prepares_nothing_when_told_not_to(pack_builds, depmirror, lib):
    lock = depmirror.write_lock(pin_ref(lib.url, "refs/heads/main", lib.id()))
    depmirror.sync("--lock", lock, settings={"sync.prepare": "off"})
    assert pack_builds.count == 0


def bitmaps(depmirror, repository):
    return list(depmirror.bare(repository.url).glob("objects/pack/*.bitmap"))


def check_bitmap(depmirror, new_user, repository):
    bare = depmirror.bare(repository.url)
    assert (bare / "objects/info/commit-graph").exists()
    assert len(bitmaps(depmirror, repository)) == 1
    assert "OK!" in new_user.run("git", "-C", bare, "rev-list", "--test-bitmap", "main").stderr


@pytest.mark.needs("host-git", "2.34")
def test_a_server_keeps_the_bitmap_and_the_graph_up(depmirror, server, client, new_user, big):
    client.clone(big.url)
    server.wait_for_log("indexed ")
    check_bitmap(depmirror, new_user, big)
    big.grow(3, size=100 * KIB)
    assert client.clone(big.url).verified_head() == big.id()
    server.wait_for_log("indexed ", count=2)
    check_bitmap(depmirror, new_user, big)
    assert client.clone(big.url, "--single-branch").verified_head() == big.id()


@pytest.mark.slow
@pytest.mark.needs("host-git", "2.34")
def test_a_bitmap_never_outlives_the_packs_that_it_covers(depmirror, new_user, big):
    for _ in range(17):
        big.grow(1, size=90 * KIB)
        depmirror.sync(big.url)
    assert len(list(depmirror.bare(big.url).glob("objects/pack/*.pack"))) < 17
    check_bitmap(depmirror, new_user, big)
    assert depmirror.serve("--offline").client().clone(big.url).verified_head() == big.id()


def test_a_moved_tag_changes_a_clone_that_stops_at_it(client, lib):
    assert client.clone(lib.url, "--shallow-exclude=v1").depth == 4
    lib.tag("v1", "main~2")
    assert client.clone(lib.url, "--shallow-exclude=v1").depth == 2
