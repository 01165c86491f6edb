"""What is tried again, what is not, and what a dead host costs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

import pytest

from support import KIB, SHORT_SECONDS, SHORT_TIMEOUT, Authority, asks_for_pack, eventually


@dataclass
class Dependency:
    """A repository or a file, so that one story can be told of both."""

    url: str
    expected: str | bytes
    fetch: Callable

    @property
    def host(self):
        return self.url.split("/")[2]


@pytest.fixture(params=["git", "file"])
def dependency(request):
    if request.param == "git":
        lib = request.getfixturevalue("lib")
        return Dependency(lib.url, lib.id(), lambda client: client.clone(lib.url).head)
    archive = request.getfixturevalue("archive")
    return Dependency(archive.url, archive.content, lambda client: client.download(archive.url))


def complaint(client, dependency):
    with pytest.raises(AssertionError) as failure:
        dependency.fetch(client)
    assert "hung" not in str(failure.value)
    return str(failure.value)


def count_full_waits(server):
    """How many requests took about SHORT_TIMEOUT, or longer."""
    return sum(each.milliseconds > 950 * SHORT_SECONDS for each in server.requests())


@pytest.mark.parametrize("status", [429, 500, 502, 503, 504])
def test_a_passing_upstream_error_is_not_seen_by_the_client(client, origin, dependency, status):
    rule = origin.answer(dependency.url, status, times=3)
    assert dependency.fetch(client) == dependency.expected
    assert rule.count == 3


def test_an_error_in_place_of_the_pack_is_retried(client, origin, lib):
    rule = origin.answer(lib.url, 502, times=2, only=asks_for_pack)
    assert client.clone(lib.url).head == lib.id()
    assert rule.count == 2


@pytest.mark.parametrize("outage", ["down", "resetting"])
def test_a_failed_connection_or_handshake_is_retried(client, origin, parent, dependency, outage):
    origin.fail(outage, times=2)
    assert dependency.fetch(client) == dependency.expected
    assert len(parent.hosts) >= 3


def test_a_request_that_gets_no_answer_is_retried(depmirror, origin, dependency):
    gate = origin.hold(dependency.url, times=1)
    client = depmirror.serve(settings={"upstream.stall": SHORT_TIMEOUT}).client()
    assert dependency.fetch(client) == dependency.expected
    assert gate.count == 1


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_honoured(client, origin, dependency, status):
    origin.answer(dependency.url, status, headers={"Retry-After": "1"}, times=1)
    assert dependency.fetch(client) == dependency.expected
    refused, retried = origin.requests()[:2]
    assert retried.arrived - refused.arrived > 0.95


def test_a_retry_after_of_a_day_fails_now_and_is_not_disobeyed(client, origin, dependency):
    origin.answer(dependency.url, 429, headers={"Retry-After": "86400"})
    assert "429" in complaint(client, dependency)
    assert len(origin.requests()) == 1


def test_pauses_between_attempts_grow(depmirror, origin, archive):
    origin.answer(archive.url, 503, times=4)
    depmirror.serve(settings={"upstream.backoff": "50ms"}).client().download(archive.url)
    fourth, fifth = origin.requests()[3:]
    assert fifth.arrived - fourth.arrived > 0.15  # 400 ms, less any jitter.


def test_attempts_without_progress_end_with_the_cause(depmirror, origin, dependency):
    origin.answer(dependency.url, 503)
    server = depmirror.serve(settings={"upstream.attempts": "3"})
    assert "503" in complaint(server.client(), dependency)
    assert len(origin.requests()) == 3
    server.wait_for_log("error: cannot fetch", dependency.host, "503")


def test_a_stall_counts_as_three_attempts(depmirror, origin, dependency):
    origin.hold(dependency.url)
    server = depmirror.serve(settings={"upstream.stall": "300ms", "upstream.attempts": "5"})
    assert "depmirror sync" in complaint(server.client(), dependency)
    assert len(origin.requests()) <= 2


def test_the_same_bytes_again_are_not_progress(client, origin, archive):
    origin.add_file(archive.url, archive.content, ranges=False)
    origin.cut(archive.url, after=100 * KIB)
    assert not client.curl(archive.url).ok
    # One request that gains bytes, then upstream.attempts and the three that progress earns.
    assert len(origin.requests()) == 1 + 5 + 3


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_refusal_is_not_retried(client, origin, dependency, status):
    origin.answer(dependency.url, status)
    suffix = "/info/refs?service=git-upload-pack" if dependency.host == "origin.test" else ""
    assert client.curl(dependency.url + suffix).status == status
    assert len(origin.requests()) == 1


def test_a_bad_certificate_is_not_retried(client, origin, parent, sandbox, dependency):
    origin.present_certificate(dependency.host, Authority(sandbox.path("rogue")), dependency.host)
    assert "certificate" in complaint(client, dependency)
    assert len(parent.hosts) == 1


def test_a_request_that_changes_something_is_sent_only_once(client, origin):
    origin.answer("api.test", 503)
    assert client.curl("https://api.test/jobs", "--data", "start").status == 503
    assert len(origin.requests()) == 1


@pytest.mark.concurrent
def test_twenty_mirrored_dependencies_wait_once_for_a_silent_host(depmirror, origin, lib):
    repositories = [origin.add_repository(f"{lib.url}{n}", lib.path) for n in range(10)]
    files = [origin.add_file(f"https://origin.test/{n}.zip", bytes([n])) for n in range(10)]
    depmirror.sync(*repositories, *files)
    origin.fail("silent")
    server = depmirror.serve(settings={"refresh.wait": SHORT_TIMEOUT, "upstream.stall": "1h"})
    client, refs = server.client(), lib.refs()
    for number, (repository, file) in enumerate(zip(repositories, files)):
        assert client.ls_remote(repository) == refs
        assert client.download(file) == bytes([number])
    server.stop()
    assert count_full_waits(server) == 1


def test_a_dead_host_does_not_make_another_look_dead(client, origin, lib, archive):
    client.clone(lib.url)
    client.download(archive.url)
    origin.fail(host="files.test")
    assert client.curl(archive.url).outcome == "stale"
    newest = lib.commit()
    assert client.clone(lib.url).head == newest


def test_one_missing_file_does_not_make_its_host_look_dead(client, origin, archive):
    client.download(archive.url)
    assert client.curl("https://files.test/missing").status == 404
    assert client.download(origin.add_file(archive.url, b"newer")) == b"newer"


@pytest.mark.concurrent
def test_a_host_that_comes_back_is_noticed(depmirror, origin, archive):
    depmirror.sync(archive.url)
    origin.fail("silent")
    client = depmirror.serve(settings={"refresh.wait": "300ms"}).client()
    assert client.curl(archive.url).outcome == "stale"
    origin.add_file(archive.url, b"newer")
    origin.heal()
    eventually(lambda: client.download(archive.url) == b"newer", "the new file is served")


def test_what_is_not_mirrored_is_still_tried_on_a_host_that_looked_dead(client, origin, archive):
    origin.fail()
    assert client.curl(archive.url).status == 502
    origin.heal()
    assert client.download(archive.url) == archive.content


def test_a_silent_host_behind_redirects_is_waited_for_once(depmirror, origin, archive):
    urls = [f"https://files.test/{n}.zip" for n in range(3)]
    for n, url in enumerate(urls):
        origin.redirect(url, origin.add_file(f"https://cdn.test/{n}", bytes([n])))
    depmirror.sync(*urls, archive.url)
    origin.fail("silent", host="cdn.test")
    server = depmirror.serve(settings={"refresh.wait": SHORT_TIMEOUT, "upstream.stall": "1h"})
    for n, url in enumerate(urls):
        assert server.client().download(url) == bytes([n])
        server.client().download(archive.url)
    server.stop()
    assert count_full_waits(server) == 1


def test_a_long_retry_after_reaches_the_client_with_its_status(client, origin, archive):
    origin.answer(archive.url, 429, headers={"Retry-After": "3600"})
    reply = client.curl(archive.url)
    assert (reply.status, reply.headers["retry-after"]) == (429, "3600")


def test_a_long_retry_after_spares_the_host_further_refreshes(client, origin, archive):
    client.download(archive.url)
    origin.answer(archive.url, 429, headers={"Retry-After": "3600"})
    origin.forget_requests()
    assert [client.curl(archive.url).outcome for _ in range(3)] == ["stale"] * 3
    assert len(origin.requests()) == 1


def test_a_fetch_that_is_under_way_outlasts_more_failures_than_one_that_is_not(
        depmirror, origin, archive):
    client = depmirror.serve(settings={"upstream.attempts": "2"}).client()
    origin.answer(archive.url, 503, times=4, only=lambda request: "range" in request.headers)
    origin.cut(archive.url, after=1000, times=1)
    assert client.download(archive.url) == archive.content
