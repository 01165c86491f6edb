"""A git client that waits for upstream is told how it is going, and is kept from timing out."""

import re

import pytest

from support import BACKFILL, KIB, SHORT_SECONDS, asks_for_pack

pytestmark = pytest.mark.concurrent

SIZE = r"[\d.]+ (?:B|KiB|MiB)"


@pytest.mark.parametrize("protocol, options", [(2, []), (2, ["--depth=1"]), (0, [])],
                         ids=["v2", "v2 shallow", "v0"])
def test_a_waiting_clone_shows_bytes_rate_and_retries(server, origin, big, protocol, options):
    origin.answer(big.url, 503, times=2, only=asks_for_pack)
    gate = origin.hold(big.url, after=600 * KIB)
    process, clone = server.client(protocol=protocol).start_clone(big.url, *options)
    gate.wait_for_arrival()
    line = process.wait_for_line("depmirror: fetching", "2 retries")
    assert re.fullmatch(
        rf"remote: depmirror: fetching \S*acme/big: {SIZE}, {SIZE}/s, 2 retries\s*", line)
    gate.open()
    process.finish()
    assert clone.verified_head() == big.id()


@pytest.mark.needs("host-git", "2.21")
def test_a_waiting_fetch_into_an_existing_clone_shows_progress(depmirror, origin, lib):
    server = depmirror.serve(settings=BACKFILL)
    client = server.client()
    clone = client.clone(lib.url, "--depth=1")
    server.wait_until_complete(lib.url)
    wanted = lib.grow(8, size=25 * KIB, branch="gone")[-1]
    lib.delete("refs/heads/gone")
    gate = origin.hold(lib.url, after=100 * KIB)
    process = client.start("git", "fetch", "--progress", "origin", wanted, cwd=clone.path)
    process.wait_for_line("remote: depmirror: fetching")
    gate.open()
    process.finish()
    assert clone.id("FETCH_HEAD") == wanted


@pytest.mark.slow
@pytest.mark.parametrize("quiet", [[], ["--quiet", "--no-progress"]], ids=["plain", "quiet"])
def test_a_client_with_a_low_speed_limit_outlasts_a_slow_fetch(server, origin, big, quiet):
    origin.trickle(big.url, big.pack_size())
    client = server.client()
    client.add_git_config(f"[http]\nlowSpeedLimit = 1\nlowSpeedTime = {SHORT_SECONDS}\n")
    # A filtered clone is not streamed, so only our own lines keep it alive.
    clone = client.clone(big.url, "--filter=blob:limit=1m", *quiet)
    assert clone.head == big.id()
    assert ("depmirror: fetching" in clone.transcript) == (not quiet)


def test_progress_is_not_replayed_to_a_later_client(client, origin, big):
    gate = origin.hold(big.url, after=600 * KIB)
    process, _ = client.start_clone(big.url)
    process.wait_for_line("depmirror: fetching")
    gate.open()
    process.finish()
    assert "depmirror: fetching" not in client.clone(big.url).transcript


def test_a_failure_after_progress_began_still_reaches_the_user(server, origin, big, protocol):
    gate = origin.hold(big.url, after=600 * KIB)
    process, _ = server.client(protocol=protocol).start_clone(big.url)
    process.wait_for_line("depmirror: fetching")
    origin.fail()
    gate.open()
    assert f"depmirror sync {big.url}" in process.finish(128).stderr
