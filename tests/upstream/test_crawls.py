"""A refresh that crawls is bounded like an outage, and one URL that hangs is not its host."""

import pytest

from support import KIB, MIB, SHORT_TIMEOUT, Response, eventually, noise

BOUNDED = {"refresh.wait": "1s", "refresh.limit": "1s"}
OTHER = "https://files.test/other.zip"


def test_a_changed_file_that_crawls_arrives_behind_the_old_copy(depmirror, origin, archive):
    depmirror.sync(archive.url)
    newer = noise(MIB, "newer")
    origin.add_file(archive.url, newer)
    origin.throttle(archive.url, 2 * KIB)
    origin.forget_requests()
    server = depmirror.serve(settings=BOUNDED)
    for _ in range(2):
        reply = server.client().curl(archive.url)
        assert (reply.outcome, reply.body) == ("stale", archive.content)
    server.wait_for_log("serving the mirror's copy", "refresh.limit")
    origin.heal()
    eventually(lambda: server.client().download(archive.url) == newer, "the new file is served")
    assert origin.bytes_sent() == len(newer)


def test_a_crawling_repository_is_refreshed_behind_the_old_copy(depmirror, origin, lib, protocol):
    depmirror.sync(lib.url)
    old, new = lib.id(), lib.grow(20, size=50 * KIB)[-1]
    origin.throttle(lib.url, 20 * KIB)
    origin.forget_requests()
    client = depmirror.serve(settings=BOUNDED).client(protocol=protocol)
    assert client.clone(lib.url).head == old
    origin.heal()
    eventually(lambda: client.clone(lib.url).head == new, "the new commit is served")
    assert len(origin.pack_requests()) == 1


def test_during_a_crawl_an_old_tag_is_served_and_a_new_one_is_waited_for(
        depmirror, origin, lib, protocol):
    old = lib.id()
    lib.tag("old")
    depmirror.sync(lib.url)
    new = lib.grow(20, size=50 * KIB)[-1]
    lib.tag("new")
    origin.throttle(lib.url, 20 * KIB)
    server = depmirror.serve(settings=BOUNDED)
    client = server.client(protocol=protocol)
    assert client.clone(lib.url, "--branch=old", "--depth=1").head == old
    assert client.ls_remote(lib.url)["refs/heads/main"] == old
    waiting, clone = client.start_clone(lib.url, "--branch=new")
    eventually(lambda: server.log.count("(refresh.limit)") >= 3, "the clone has its old refs")
    origin.heal()
    waiting.finish()
    assert clone.head == new


def test_an_index_that_crawls_is_served_from_the_mirror(depmirror, origin):
    url, html = "https://pypi.test/simple/demo/", {"Content-Type": "text/html"}
    origin.add_file(url, b"<html>old</html>", headers=html)
    client = depmirror.serve(settings=BOUNDED).client()
    client.download(url)
    origin.add_file(url, b"<html>new</html>" * 50_000, headers=html, framing="chunked")
    origin.throttle(url, 2 * KIB)
    assert client.download(url) == b"<html>old</html>"


def test_a_long_refresh_that_does_not_crawl_gives_the_new_content(depmirror, origin, lib, archive):
    depmirror.sync(lib.url, archive.url)
    newest, newer = lib.grow(4, size=50 * KIB)[-1], noise(200 * KIB, "newer")
    origin.add_file(archive.url, newer)
    origin.throttle("", 100 * KIB)
    client = depmirror.serve(settings=BOUNDED | {"refresh.crawl": "1K"}).client()
    assert client.clone(lib.url).head == newest
    assert client.download(archive.url) == newer


def test_a_remembered_404_is_not_served_while_the_file_crawls_in(depmirror, origin):
    client = depmirror.serve(settings=BOUNDED).client()
    assert client.curl(OTHER).status == 404
    content = noise(20 * KIB, "late")
    origin.add_file(OTHER, content)
    origin.throttle(OTHER, 10 * KIB)
    assert client.download(OTHER) == content


@pytest.mark.parametrize("after", [None, 1000], ids=["before the head", "in the body"])
def test_a_mirrored_url_that_hangs_leaves_the_others_fresh(depmirror, origin, archive, after):
    depmirror.sync(archive.url, origin.add_file(OTHER, b"old"))
    origin.add_file(archive.url, noise(10 * KIB, "newer"))
    origin.hold(archive.url, after=after)
    client = depmirror.serve(settings={"refresh.wait": SHORT_TIMEOUT}).client()
    for content in (b"new", b"newer"):
        assert client.curl(archive.url).outcome == "stale"
        assert client.download(origin.add_file(OTHER, content)) == content


def test_a_repository_that_hangs_leaves_the_others_fresh(depmirror, origin, lib):
    hanging = origin.add_repository(f"{lib.url}-copy", lib.path)
    depmirror.sync(lib.url, hanging)
    old, new = lib.id(), lib.commit()
    origin.hold(hanging)
    client = depmirror.serve(settings={"refresh.wait": SHORT_TIMEOUT}).client()
    assert client.clone(hanging).head == old
    assert client.clone(lib.url).head == new


def test_a_second_url_that_hangs_ends_the_waiting_for_the_host(depmirror, origin):
    urls = [origin.add_file(f"https://files.test/{n}.zip", bytes([n])) for n in range(3)]
    depmirror.sync(*urls)
    origin.hold("files.test", only=lambda request: request.path != "/")
    server = depmirror.serve(settings={"refresh.wait": "1s"})
    assert [server.client().curl(url).outcome for url in urls] == ["stale"] * 3
    server.wait_for_log("2.zip", "is asked in the background")


@pytest.mark.parametrize("redirected", [False, True])
def test_a_new_url_that_hangs_does_not_send_the_others_to_a_fallback(
        depmirror, origin, archive, redirected):
    if redirected:
        origin.route(OTHER, lambda _: Response(302, headers={"Location": "https://cdn.test/a.zip"}))
    origin.hold("cdn.test" if redirected else OTHER)
    origin.add_file("https://copy.test/other.zip", b"copy")
    client = depmirror.serve(settings={
        "upstream.stall": "1s", "fallback.source": "files.test https://copy.test trusted"}).client()
    assert client.download(OTHER) == b"copy"
    assert client.download(archive.url) == archive.content
    assert len(origin.requests("copy.test")) == 1
