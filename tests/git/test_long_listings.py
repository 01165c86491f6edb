"""A list of refs, or of wants, that is too long for the link or for upstream."""

import io
import time

import pytest

from support import BACKFILL, KIB, SHORT_SECONDS, SHORT_TIMEOUT, noise


def lists_tags(request):
    return b"ref-prefix refs/tags/\n" in request.content


@pytest.fixture
def tagged(lib):
    """About 250 KiB of refs."""
    names = [f"nightly-{n:05}" for n in range(3000)] + [f"版本/{n}" for n in range(300)]
    names += ["nightly-0", "z"]
    lib.set_refs(dict.fromkeys((f"refs/tags/{name}" for name in names), lib.id()))
    return lib


def fetch_main(client, url):
    checkout = client.init(url)
    checkout.git("fetch", "--depth=1", "--no-tags", "origin", "main")
    return checkout.id("FETCH_HEAD")


def test_only_the_refs_that_the_client_asks_for_are_listed(depmirror, client, origin, tagged):
    origin.cut(tagged.url, after=40 * KIB)
    assert fetch_main(client, tagged.url) == tagged.id()
    assert origin.bytes_sent() < 100 * KIB
    newest = tagged.commit()
    origin.forget_requests()
    assert fetch_main(client, tagged.url) == newest
    assert not origin.requests(only=lists_tags)
    assert fetch_main(depmirror.restart("--offline").client(), tagged.url) == newest


@pytest.mark.parametrize("status", [504, 403])
@pytest.mark.parametrize("is_mirrored", [False, True], ids=["cold", "warm"])
def test_one_branch_is_fetched_although_upstream_fails_to_list_its_tags(
        client, origin, lib, status, is_mirrored):
    if is_mirrored:
        client.clone(lib.url)
    newest = lib.commit()
    origin.answer(lib.url, status, only=lists_tags)
    assert fetch_main(client, lib.url) == newest


def test_a_part_of_the_list_is_not_taken_for_all_of_it(client, origin, lib):
    origin.answer(lib.url, 504, only=lists_tags)
    assert "504" in client.fail_to_clone(lib.url)
    fetch_main(client, lib.url)
    origin.heal()
    assert client.ls_remote(lib.url) == lib.refs()
    assert client.clone(lib.url).id("v2") == lib.id("v2")


def test_a_list_that_is_cut_goes_on_where_it_ended(depmirror, client, origin, tagged):
    origin.cut(tagged.url, after=40 * KIB)
    clone = client.clone(tagged.url)
    assert clone.git("tag") == tagged.git("tag")
    assert origin.bytes_sent() < 400 * KIB


def test_sync_gets_a_list_that_never_arrives_in_one_piece(depmirror, origin, tagged):
    origin.cut(tagged.url, after=40 * KIB)
    depmirror.sync(tagged.url)
    assert depmirror.serve("--offline").client().ls_remote(tagged.url) == tagged.refs()


def test_the_rest_of_the_refs_are_mirrored_in_the_background(depmirror, origin, tagged):
    origin.cut(tagged.url, after=40 * KIB)
    server = depmirror.serve(settings=BACKFILL)
    fetch_main(server.client(), tagged.url)
    server.wait_until_complete(tagged.url)
    assert depmirror.restart("--offline").client().ls_remote(tagged.url) == tagged.refs()


class SlowUplink(io.RawIOBase):
    def __init__(self, stream, rate):
        self._stream, self._rate = stream, rate

    def readable(self):
        return True

    def readinto(self, buffer):
        data = self._stream.read1(min(len(buffer), 4 * KIB))
        buffer[:len(data)] = data
        time.sleep(len(data) / self._rate)
        return len(data)


@pytest.mark.slow
def test_a_request_that_takes_long_to_upload_is_no_stall(depmirror, origin, publish):
    many = publish("acme/many")
    many.commit({f"dir{n % 50}/file{n}": noise(8, n) for n in range(12000)})
    blobs = [line.split()[2] for line in many.git("ls-tree", "-r", "main").splitlines()]
    many.set_refs({f"refs/tags/t{n}": blob for n, blob in enumerate(blobs)})

    def converse(connection):
        connection.limit_receive_buffer(8 * KIB)
        rate = 22 * len(blobs) / (1.8 * SHORT_SECONDS)
        connection.stream = io.BufferedReader(SlowUplink(connection.stream, rate))
        while origin.respond(connection, connection.read_request()):
            pass

    origin.take_over("origin.test", converse)
    depmirror.sync(many.url, settings={"upstream.stall": SHORT_TIMEOUT, "upstream.attempts": "1"})
    assert len(origin.pack_requests()) == 1
