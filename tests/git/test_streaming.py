"""A first fetch reaches the client while it arrives, and is as safe as one from the mirror."""

import errno
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import KIB, asks_for_pack, eventually, pin_ref
from support.differential.git_quirks import lacks_capabilities, speaks_only_v0

pytestmark = pytest.mark.concurrent

DEPTHS = pytest.mark.parametrize("depth", [[], ["--depth=1"], ["--depth=70"]],
                                 ids=["full", "1", "70"])


@pytest.fixture
def large(publish):
    """About 2 MiB, which is enough for the indexing to be put off. It has three annotated tags."""
    large = publish("acme/large")
    commits = large.grow(80, size=25 * KIB)
    large.tag("old", commits[3], annotated=True)
    large.tag("v1", annotated=True)
    large.tag("nested", "v1", annotated=True)
    large.prune()
    return large


def objects(clone):
    return clone.git("cat-file", "--batch-all-objects", "--batch-check")


def has_received(clone, size):
    packs = (clone.path / ".git/objects/pack").glob("tmp_pack_*")
    return sum(path.stat().st_size for path in packs) >= size


def start_held_clone(client, origin, repository, *options):
    """Starts a clone, and returns once it has half of the pack and upstream is silent."""
    gate = origin.hold(repository.url, after=1200 * KIB, times=1)
    # git keeps a pack of few objects only if it is told to.
    client.add_git_config("[transfer]\nunpackLimit = 1\n")
    process, clone = client.start_clone(repository.url, *options)
    eventually(lambda: has_received(clone, 1000 * KIB), "the client receives the pack")
    return gate, process, clone


@DEPTHS
def test_the_client_has_objects_before_upstream_has_sent_the_rest(
        server, direct, origin, large, protocol, depth):
    client = server.client(protocol=protocol)
    gate, process, clone = start_held_clone(client, origin, large, *depth)
    gate.open()
    process.finish()
    again = client.clone(large.url, *depth)
    assert clone.verified_head() == again.verified_head() == large.id()
    assert len(origin.pack_requests()) == 1
    assert clone.depth == again.depth == direct.clone(large.url, *depth).depth


@DEPTHS
def test_the_streamed_pack_becomes_the_cached_answer(server, direct, origin, large, depth):
    first, second = (server.client().clone(large.url, *depth) for _ in range(2))
    metrics = server.metrics()
    assert metrics["depmirror_pack_builds_total"] == 0
    assert metrics["depmirror_pack_cache_hits_total"] == len(origin.pack_requests()) == 1
    expected = direct.clone(large.url, *depth)
    assert objects(first) == objects(second) == objects(expected)
    assert first.depth == second.depth == expected.depth


@DEPTHS
@pytest.mark.parametrize("cut", [300 * KIB, 1500 * KIB])
def test_a_broken_pack_is_finished_from_the_mirror(server, direct, origin, large, depth, cut):
    expected = direct.clone(large.url, *depth)
    origin.cut(large.url, after=cut)
    client = server.client()
    client.add_git_config("[transfer]\nfsckObjects = true\n")
    clone = client.clone(large.url, *depth)
    assert server.metrics()["depmirror_pack_builds_total"] == 0
    assert objects(clone) == objects(expected)
    assert clone.git("for-each-ref") == expected.git("for-each-ref")
    assert (clone.verified_head(), clone.depth) == (large.id(), expected.depth)


def test_a_broken_pack_of_ref_deltas_is_finished_too(server, origin, large):
    origin.add_quirks(large.url, lacks_capabilities("ofs-delta"), speaks_only_v0)
    origin.cut(large.url, after=900 * KIB, times=1, only=asks_for_pack)
    assert server.client().clone(large.url).verified_head() == large.id()
    assert server.metrics()["depmirror_pack_builds_total"] == 0


def test_a_stream_outlasts_a_reload_and_a_gc(depmirror, origin, large):
    server = depmirror.serve("--config", depmirror.write_config(""))
    gate, process, _ = start_held_clone(server.client(), origin, large)
    server.process.send_signal(signal.SIGHUP)
    server.wait_for_log("reload")
    depmirror.run("gc", *depmirror.options({"store.quota": "1K"}), status=None)
    gate.open()
    process.finish()
    origin.fail()
    assert server.client().clone(large.url).verified_head() == large.id()


def test_clients_of_both_protocols_share_one_transfer(server, origin, large):
    gate, first, one = start_held_clone(server.client(protocol=0), origin, large)
    second, other = server.client(protocol=2).start_clone(large.url)
    eventually(lambda: has_received(other, 1000 * KIB), "the second client catches up")
    gate.open()
    first.finish()
    second.finish()
    assert one.verified_head() == other.verified_head() == large.id()
    assert len(origin.pack_requests()) == 1


@DEPTHS
def test_a_clone_is_there_offline_after_a_kill_the_next_instant(depmirror, origin, large, depth):
    server = depmirror.serve()
    server.client().clone(large.url, *depth)
    server.kill()
    origin.fail()
    clone = depmirror.serve("--offline").client().clone(large.url, *depth)
    assert clone.verified_head() == large.id()


def test_a_command_sees_a_clone_that_a_killed_server_has_not_indexed(depmirror, direct, large):
    server = depmirror.serve()
    server.client().clone(large.url)
    server.kill()
    depmirror.status()
    assert direct.clone(str(depmirror.bare(large.url))).verified_head() == large.id()


def test_a_server_that_is_stopped_indexes_first(depmirror, direct, large):
    depmirror.serve(settings={"serve.drain": "60s"}).client().clone(large.url)
    depmirror.stop()
    assert direct.clone(str(depmirror.bare(large.url))).verified_head() == large.id()


def test_run_pins_a_streamed_clone(depmirror, origin, large):
    depmirror.build(f"git clone --depth=1 {large.url} one")
    assert pin_ref(large.url, "refs/heads/main", large.id()) in depmirror.pins()
    assert any("refs/tags/v1 " in pin for pin in depmirror.pins())
    origin.fail()
    depmirror.build(f"git clone --depth=1 {large.url} two", "--frozen", "--offline")


def test_a_client_that_asks_for_no_tags_gets_none(server, direct, large):
    ours, theirs = (each.fetch_commit(large.url, large.id(), "--depth=1", "--no-tags")
                    for each in (server.client(), direct))
    assert objects(ours) == objects(theirs)
    assert server.metrics()["depmirror_pack_builds_total"] == 0


def test_a_frozen_client_gets_no_tag_that_the_lock_lacks(depmirror, large):
    lock = depmirror.write_lock(pin_ref(large.url, "HEAD", "refs/heads/main"),
                                pin_ref(large.url, "refs/heads/main", large.id()))
    clone = depmirror.serve("--lock", lock, "--frozen").client().clone(large.url, "--depth=1")
    assert clone.verified_head() == large.id() and " tag " not in objects(clone)


def test_a_wrong_pin_fails_the_clone_although_the_pack_has_begun(depmirror, large):
    lock = depmirror.write_lock(
        pin_ref(large.url, "refs/tags/v1", f"{large.id('main~1')} tag:{large.id('refs/tags/v1')}"))
    client = depmirror.serve("--lock", lock).client()
    assert "does not name the commit" in client.fail_to_clone(large.url)


def test_an_untrusted_fallback_is_not_streamed(depmirror, origin, large):
    origin.add_repository("https://copy.test/acme/large", large.path)
    origin.answer(large.url, 503, only=asks_for_pack)
    server = depmirror.serve(settings={"fallback.source": "origin.test https://copy.test"})
    assert server.client().clone(large.url).verified_head() == large.id()
    assert server.metrics()["depmirror_pack_builds_total"] == 1


@DEPTHS
def test_a_trusted_fallback_is_streamed(depmirror, origin, large, depth):
    origin.add_repository("https://copy.test/acme/large", large.path)
    origin.answer(large.url, 503, only=asks_for_pack)
    server = depmirror.serve(settings={"fallback.source": "origin.test https://copy.test trusted"})
    assert server.client().clone(large.url, *depth).verified_head() == large.id()
    assert server.metrics()["depmirror_pack_builds_total"] == 0


@pytest.mark.parametrize("mark", ["", " trusted"])
def test_the_history_of_a_fallback_that_is_behind_is_not_taken_for_the_answer(
        depmirror, origin, large, sandbox, mark):
    copy = sandbox.path("copy")
    large.git("clone", "--bare", large.path, copy)
    origin.add_repository("https://copy.test/acme/large", copy)
    newer = large.commit()
    # The origin is back only after the fallback has sent its history.
    origin.answer(large.url, 503, only=lambda request: (
        asks_for_pack(request) and len(origin.pack_requests("https://copy.test")) < 2))
    server = depmirror.serve(settings={"fallback.source": f"origin.test https://copy.test{mark}"})
    assert server.client().clone(large.url).verified_head() == newer


def test_a_clone_has_its_tags_after_a_fetch_that_asked_for_none(depmirror, direct, large):
    server = depmirror.serve(settings={"refresh.after": "1h"})
    server.client().fetch_commit(large.url, large.id(), "--depth=1", "--no-tags")
    ours, theirs = (each.clone(large.url, "--depth=1") for each in (server.client(), direct))
    assert ours.git("tag") == theirs.git("tag") != ""


def test_a_client_that_joins_late_gets_the_tag_that_it_was_shown(server, origin, large):
    gate, first, _ = start_held_clone(server.client(), origin, large, "--depth=1")
    large.tag("v2", annotated=True)
    second, clone = server.client().start_clone(large.url, "--depth=1", "--progress")
    second.wait_for_line("depmirror: fetching")
    gate.open()
    first.finish()
    second.finish()
    assert "v2" in clone.git("tag")


def test_a_pack_is_not_cached_for_a_tag_that_came_after_it(depmirror, server, large):
    server.client().clone(large.url, "--depth=1")
    server.process.send_signal(signal.SIGSTOP)
    large.tag("v2", annotated=True)
    depmirror.sync(large.url)
    server.process.send_signal(signal.SIGCONT)
    assert "v2" in server.client().clone(large.url, "--depth=1").git("tag")


def waits_for_a_lock(server):
    lines = Path("/proc/locks").read_text().splitlines()
    return any({"->", str(server.process.pid)} <= set(line.split()) for line in lines)


def test_nobody_waits_for_the_fetch_that_was_queued_behind_a_stream(server, origin, large):
    gate, first, _ = start_held_clone(server.client(), origin, large, "--depth=1")
    rest = origin.hold(large.url, only=asks_for_pack)
    full, clone = server.client().start_clone(large.url)
    eventually(lambda: waits_for_a_lock(server), "the second fetch is queued")
    gate.open()
    first.finish()
    assert server.client().clone(large.url, "--depth=1").verified_head() == large.id()
    rest.open()
    full.finish()
    assert clone.verified_head() == large.id()


@pytest.fixture
def shallow(origin, large, sandbox):
    path = sandbox.path("shallow")
    large.git("clone", "--bare", "--depth=3", f"file://{large.path}", path)
    shallow = SimpleNamespace(url="https://origin.test/acme/shallow")
    origin.add_repository(shallow.url, path)
    return shallow


def test_an_upstream_with_less_history_than_was_asked_for_passes_through(
        server, origin, shallow):
    gate, process, clone = start_held_clone(server.client(protocol=2), origin, shallow,
                                            "--depth=10")
    gate.open()
    process.finish()
    assert clone.depth == 3
    server.wait_for_log("passes through", "shallow itself")


def test_run_does_not_pin_history_that_upstream_lacks(depmirror, shallow):
    result = depmirror.build(f"git clone --depth=10 {shallow.url} one")
    assert "passes through" in result.stderr
    assert not depmirror.lock.exists() or not depmirror.pins()


def leave_unindexed(depmirror, repository):
    """Returns the directory in which a killed server has left a clone."""
    server = depmirror.serve()
    server.client().clone(repository.url)
    server.kill()
    notes = list(depmirror.data.glob("tmp/fill-*/deferred"))
    if not notes:
        pytest.skip("this machine has the cores to index at once")
    return notes[0].parent


def test_a_clone_that_is_not_indexed_is_never_swept(depmirror, origin, large):
    os.utime(leave_unindexed(depmirror, large), (0, 0))
    origin.fail()
    assert depmirror.serve("--offline").client().clone(large.url).verified_head() == large.id()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_leaves_the_indexing_to_the_owner_of_the_mirror(depmirror, large):
    workdir = leave_unindexed(depmirror, large)
    os.chown(depmirror.data, 1, 1)
    depmirror.status()
    os.chown(depmirror.data, 0, 0)
    assert (workdir / "deferred").exists()


def test_a_clone_that_is_not_indexed_outlasts_a_full_disk(depmirror, disk, origin, large):
    workdir = leave_unindexed(depmirror, large)
    origin.fail()
    disk.fail("write", "*/tmp_pack_*", errno.ENOSPC)
    depmirror.status()
    assert (workdir / "deferred").exists()
    disk.heal()
    assert depmirror.serve("--offline").client().clone(large.url).verified_head() == large.id()


def pack_of(answer):
    pack, at = b"", 0
    while at < len(answer):
        end = at + max(int(answer[at:at + 4], 16), 4)
        if answer[at + 4:end].startswith(b"\1"):
            pack += answer[at + 5:end]
        at = end
    return pack


def announce_other_count(origin, repository, change):
    """Changes the object count in the first pack's header, and cuts that pack."""
    def handler(request):
        response = origin.content_for(request)
        pack = pack_of(b"".join(response.body))
        count = int.from_bytes(pack[8:12], "big") + change
        pack = pack[:8] + count.to_bytes(4, "big") + pack[12:600 * KIB]
        pieces = (pack[at:at + 8000] for at in range(0, len(pack), 8000))
        response.body = [b"000dpackfile\n", *(b"%04x\1%s" % (len(p) + 5, p) for p in pieces)]
        return response
    origin.route(repository.url, handler, times=1, only=asks_for_pack)


def test_a_pack_that_announced_too_many_objects_is_filled_up(server, direct, origin, large):
    announce_other_count(origin, large, +3)
    clone = server.client().clone(large.url)
    assert clone.verified_head() == large.id()
    extra = set(objects(clone).splitlines()) - set(objects(direct.clone(large.url)).splitlines())
    assert [line.split()[1] for line in extra] == ["blob"] * 3


def test_a_pack_that_announced_too_few_fails_visibly_and_the_retry_is_warm(client, origin, large):
    announce_other_count(origin, large, -3)
    assert "run the command again" in client.fail_to_clone(large.url)
    origin.forget_requests()
    assert client.clone(large.url).verified_head() == large.id()
    assert not origin.pack_requests()
