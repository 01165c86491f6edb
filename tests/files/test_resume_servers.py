"""A broken download finds a server with its own version, and never joins two versions."""

import itertools
import random

import pytest

from support import KIB, MIB, Response, noise, pin_file

URL = "https://origin.test/toolkit.run"
CONTENT = noise(MIB, "toolkit")
NEWER = noise(MIB, "newer toolkit")


def add_server(origin, name, content=CONTENT):
    """Like nginx, each server makes its validator from its own file's date."""
    return origin.add_file(f"https://{name}.test/pub/toolkit.run", content, etag=False,
                           modified=f"date of {name}")


def redirect_in_turn(origin, targets):
    turns = itertools.cycle(targets)
    origin.route(URL, lambda _: Response(302, headers={"Location": next(turns)}))


def balance(origin, choose):
    """Several servers behind one name. `choose` gives each request's ETag and content."""
    def answer(request):
        tag, content = choose()
        if request.headers.get("if-range", tag) != tag:
            del request.headers["range"]
        request.headers.pop("if-range", None)
        origin.add_file(URL, content, etag=False, headers={"ETag": tag})
        return origin.content_for(request)

    origin.route(URL, answer)


def test_a_download_stays_with_the_mirror_that_the_redirect_chose(client, origin):
    redirect_in_turn(origin, [add_server(origin, f"m{n}") for n in range(60)])
    origin.cut("", after=100 * KIB)
    assert client.download(URL) == CONTENT
    assert len(origin.requests(URL)) == 1
    assert origin.bytes_sent() == origin.bytes_sent("m0.test") == len(CONTENT)


@pytest.mark.parametrize("servers", [2, 5])
def test_it_asks_again_until_the_same_validator_answers(client, origin, servers):
    draw = random.Random(servers)
    balance(origin, lambda: (f'"{draw.randrange(servers)}"', CONTENT))
    origin.cut(URL, after=100 * KIB)
    assert client.download(URL) == CONTENT
    assert sum(each.sent for each in origin.requests() if each.status == 206) == MIB - 100 * KIB


def test_servers_with_two_versions_give_the_one_that_was_begun(client, origin):
    turns = itertools.cycle([('"old"', CONTENT), ('"new"', NEWER), ('"new"', NEWER)])
    balance(origin, lambda: next(turns))
    origin.cut(URL, after=300 * KIB)
    assert client.download(URL) == CONTENT


def test_a_validator_that_never_returns_ends_the_search(client, origin):
    serial = itertools.count()
    balance(origin, lambda: (f'"{next(serial)}"', CONTENT))
    origin.cut(URL, after=300 * KIB, times=1)
    assert client.download(URL) == CONTENT
    assert len(origin.requests()) <= 50


@pytest.mark.parametrize("status", [404, 503])
def test_a_mirror_that_fails_is_left_for_another(client, origin, status):
    redirect_in_turn(origin, [add_server(origin, "m0")])
    origin.cut("m0.test", after=300 * KIB)
    origin.answer("m0.test", status, only=lambda request: "range" in request.headers)
    origin.route(URL, lambda _: Response(302, headers={"Location": add_server(origin, "m1")}),
                 only=lambda request: "range" in request.headers)
    assert client.download(URL) == CONTENT


def test_the_mirror_is_kept_across_a_restart(depmirror, origin):
    # On a busy machine, a second connection could fetch the rest before the kill.
    server = depmirror.serve(settings={"upstream.connections": "1"})
    redirect_in_turn(origin, [add_server(origin, f"m{n}") for n in range(60)])
    origin.hold("m0.test", after=800 * KIB, times=1)
    wire = server.wire().request("GET", "/origin.test/toolkit.run")
    wire.head()
    wire.read(768 * KIB)
    server.kill()
    origin.forget_requests()
    assert depmirror.serve().client().download(URL) == CONTENT
    assert 0 < origin.bytes_sent("m0.test") <= 256 * KIB


def test_credentials_do_not_go_to_the_mirror_on_a_resume(client, origin):
    redirect_in_turn(origin, [add_server(origin, "m0")])
    origin.require(URL, "Authorization", "Bearer secret")
    origin.cut("m0.test", after=300 * KIB)
    assert client.download(URL, "-H", "Authorization: Bearer secret") == CONTENT
    assert [each.headers.get("authorization") for each in origin.requests("m0.test")] == [None] * 4


def test_a_pinned_file_is_joined_across_validators(depmirror, origin):
    serial = itertools.count()
    balance(origin, lambda: (f'"{next(serial)}"', CONTENT))
    origin.cut(URL, after=100 * KIB)
    server = depmirror.serve("--lock", depmirror.write_lock(pin_file(URL, CONTENT)))
    assert server.client().download(URL) == CONTENT
    assert origin.bytes_sent() == len(CONTENT)


def test_after_a_wrong_hash_a_pinned_file_keeps_to_one_validator(depmirror, origin):
    turns = itertools.cycle([('"old"', CONTENT), ('"new"', NEWER)])
    balance(origin, lambda: next(turns))
    origin.cut(URL, after=300 * KIB)
    server = depmirror.serve("--lock", depmirror.write_lock(pin_file(URL, CONTENT)))
    assert server.client().download(URL) == CONTENT


@pytest.mark.parametrize("resuming", [False, True])
def test_a_bare_429_is_waited_out(depmirror, origin, resuming):
    origin.add_file(URL, CONTENT)
    origin.cut(URL, after=300 * KIB, times=1)
    rule = origin.answer(URL, 429, times=12,
                         only=lambda request: ("range" in request.headers) == resuming)
    assert depmirror.serve(settings={"upstream.backoff": "1ms"}).client().download(URL) == CONTENT
    assert rule.count == 12


def test_the_429_of_an_api_reaches_its_client(client, origin):
    origin.answer(URL, 429, b'{"error": "quota"}', {"Content-Type": "application/json"})
    assert client.curl(URL).status == 429
    assert len(origin.requests()) == 5
