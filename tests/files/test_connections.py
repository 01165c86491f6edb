"""A large download gets more connections if each is throttled, and only then."""

import itertools

import pytest

from support import KIB, MIB, Response, eventually, noise, pin_file

pytestmark = pytest.mark.concurrent

URL = "https://files.test/sdk.tar.gz"
CONTENT = noise(12 * MIB, "sdk")
RATE = 500 * KIB


def is_range(request):
    return "range" in request.headers


@pytest.fixture
def throttle(origin):
    origin.add_file(URL, CONTENT)
    return origin.throttle_each("", RATE)


def start(server, path="/files.test/sdk.tar.gz", headers=None):
    wire = server.wire().request("GET", path, headers or {})
    wire.head()
    return wire


def finish(wire, throttle, done=0):
    """Lift the throttle, since the test has seen what it needs."""
    throttle.lift()
    assert wire.read(len(CONTENT) - done) == CONTENT[done:]


def test_a_throttled_download_is_split_and_arrives_in_order(server, origin, throttle):
    wire = start(server)
    assert wire.read(256 * KIB) == CONTENT[:256 * KIB]
    origin.wait_for_request(only=is_range, count=3)
    assert wire.read(len(CONTENT) - 256 * KIB) == CONTENT[256 * KIB:]
    assert origin.bytes_sent() < 1.1 * len(CONTENT)
    assert all("if-range" in each.headers for each in origin.requests(only=is_range))
    origin.fail()
    assert server.client().download(URL) == CONTENT


def test_a_fast_link_gets_one_connection(client, origin):
    assert client.download(origin.add_file(URL, CONTENT)) == CONTENT
    assert len(origin.requests()) == 1


@pytest.mark.slow
def test_a_full_link_gets_one_trial_and_no_more(client, origin):
    origin.throttle(origin.add_file(URL, CONTENT), 1536 * KIB)
    assert client.download(URL) == CONTENT
    assert len(origin.requests()) == 2
    assert origin.bytes_sent() < 1.05 * len(CONTENT)


def test_the_first_429_ends_the_extra_connections_to_that_host(server, origin, throttle):
    refusals = origin.answer("", 429, headers={"Retry-After": "3600"}, only=is_range)
    wire = start(server)
    server.wait_for_log("files.test limits requests")
    other = start(server, "/files.test/" + origin.add_file(f"{URL}.2", CONTENT).split("/")[-1])
    other.read(MIB)
    finish(wire, throttle)
    assert refusals.count == 1


@pytest.mark.parametrize("key", ["upstream.connections", "upstream.host_transfers"])
def test_the_limits_on_connections_hold(depmirror, origin, throttle, key):
    wire = start(depmirror.serve(settings={key: "2"}))
    wire.read(2 * MIB)
    assert len(origin.requests()) == 2
    finish(wire, throttle, 2 * MIB)


def test_an_extra_connection_gives_its_turn_to_a_waiting_request(depmirror, origin, throttle):
    server = depmirror.serve(settings={"upstream.host_transfers": "2"})
    origin.hold(URL, after=MIB, only=is_range)
    wire = start(server)
    origin.wait_for_request(only=is_range)
    assert server.client().download(origin.add_file("https://files.test/a.zip", b"a")) == b"a"
    assert origin.bytes_sent(URL) < len(CONTENT) / 2
    origin.heal()
    finish(wire, throttle)


@pytest.mark.parametrize("trouble", ["range ignored", "other version", "refused", "broken"])
def test_a_range_that_is_of_no_use_does_no_harm(server, origin, throttle, trouble):
    def answer(request):
        first = int(request.headers["range"][len("bytes="):-1])
        other = {"ETag": '"other"',
                 "Content-Range": f"bytes {first}-{len(CONTENT) - 1}/{len(CONTENT)}"}
        return {"range ignored": Response(200, CONTENT), "refused": Response(403),
                "other version": Response(206, bytes(len(CONTENT) - first), other),
                "broken": Response(502)}[trouble]

    origin.route(URL, answer, only=is_range)
    wire = start(server)
    origin.wait_for_request(only=is_range)
    wire.read(MIB)
    finish(wire, throttle, MIB)


def test_connections_that_are_cut_are_replaced(server, origin, throttle):
    origin.cut(URL, after=700 * KIB)
    wire = start(server)
    server.wait_for_log("a download uses several")
    finish(wire, throttle)
    assert origin.bytes_sent() < 1.2 * len(CONTENT)


@pytest.mark.parametrize("replaced", [False, True])
def test_after_a_crash_the_ranges_are_kept_unless_the_file_changed(
        depmirror, server, origin, throttle, replaced):
    wire = start(server)
    eventually(lambda: sum(each.sent for each in origin.requests(only=is_range)) > 2 * MIB,
               "the ranges have brought 2 MiB")
    server.kill()
    wire.close()
    origin.heal()
    origin.wait_until_idle()
    arrived = origin.bytes_sent()
    origin.forget_requests()
    content = CONTENT[::-1] if replaced else CONTENT
    origin.add_file(URL, content)
    # Without a limit, the origin would count what it writes to the socket past a range's end.
    origin.throttle(URL, 16 * MIB)
    assert depmirror.serve().client().download(URL) == content
    assert replaced or origin.bytes_sent() < len(CONTENT) - arrived + MIB


def test_ranges_go_to_the_target_of_the_redirect_without_credentials(server, origin, throttle):
    serial = itertools.count()
    origin.route("origin.test", lambda _: Response(
        302, headers={"Location": f"{URL}?n={next(serial)}"}))
    origin.require("origin.test", "Authorization", "Bearer secret")
    wire = start(server, "/origin.test/sdk.tar.gz", {"Authorization": "Bearer secret"})
    origin.wait_for_request(only=is_range)
    finish(wire, throttle)
    assert {(each.query, each.headers.get("authorization"))
            for each in origin.requests(URL)} == {("n=0", None)}


def test_a_sync_splits_a_pinned_file_that_has_no_validator(depmirror, origin, throttle):
    origin.add_file(URL, CONTENT, etag=False)
    sync = depmirror.start_sync("--lock", depmirror.write_lock(pin_file(URL, CONTENT)))
    origin.wait_for_request(only=is_range, count=2)
    throttle.lift()
    sync.finish()
    assert [path.read_bytes() == CONTENT for path in depmirror.stored_files()] == [True]
