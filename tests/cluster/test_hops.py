"""What holds for a single mirror holds with a hop before upstream: to a tier, or within a fleet."""

import pytest

from support import KIB, MIB, SHORT_TIMEOUT, Response, asks_for_pack, noise, pin_file, sha256
from support.indexes import NpmRegistry
from support.credentials import basic, restrict

COPY = "https://copy.test/mirrors"


@pytest.fixture
def lower_tier(depmirror, new_mirror):
    """Starts two tiers with the same settings. The lower one alone gets the arguments."""
    def lower_tier(*arguments, settings=None):
        upper = depmirror.serve(settings=settings)
        return new_mirror().serve(
            *arguments, settings=(settings or {}) | {"upstream.mirror": upper.url})
    return lower_tier


@pytest.fixture
def lock(depmirror, archive):
    return depmirror.write_lock(pin_file(archive.url, archive.content))


def member(server):
    client = server.client()
    client.add_git_config(f"[http]\nextraHeader = Authorization: {basic('first')}\n")
    return client


def wants(content):
    return "-H", f"X-Depmirror-Wants: {sha256(content)} {len(content)} own"


def test_a_damaged_transfer_of_a_pinned_file_is_named_and_not_kept(lower_tier, depmirror, origin):
    # A file above 64 KiB starts to stream after a second, and its status can then name no error.
    content = noise(60 * KIB, "small")
    url = origin.add_file("https://files.test/small.tgz", content)
    client = lower_tier("--lock", depmirror.write_lock(pin_file(url, content))).client()
    origin.flip(url, at=1000, times=1)
    reply = client.curl(url)
    assert reply.status == 502 and reply.text.count("sha256:") == 2
    assert sha256(content) in reply.text
    assert client.download(url) == content


def test_a_pinned_file_resumes_without_a_validator(lower_tier, lock, origin, archive):
    origin.add_file(archive.url, archive.content, etag=False)
    origin.cut(archive.url, after=100 * KIB)
    assert lower_tier("--lock", lock).client().download(archive.url) == archive.content
    assert origin.bytes_sent(archive.url) == len(archive.content)


def test_a_pinned_file_leaves_a_crawling_origin_for_any_fallback(lower_tier, lock, origin, archive):
    copy = origin.add_file(archive.url.replace("https://files.test", COPY), archive.content)
    origin.throttle("files.test", 10 * KIB)
    server = lower_tier("--lock", lock, settings={
        "fallback.crawl": "100K", "fallback.window": "300ms",
        "fallback.source": f"files.test {COPY}"})
    assert server.client().download(archive.url) == archive.content
    assert len(origin.requests(copy)) == 1


def test_a_pinned_file_serves_the_clients_above_too(depmirror, new_mirror, lock, origin, archive):
    upper = depmirror.serve()
    origin.cut(archive.url, after=100 * KIB, times=1)
    new_mirror().serve("--lock", lock, settings={"upstream.mirror": upper.url}).client().download(
        archive.url)
    assert upper.client().download(archive.url) == archive.content
    assert origin.bytes_sent(archive.url) == len(archive.content)


def test_all_nodes_share_one_transfer_of_a_pinned_file(fleet, lock, origin, archive):
    fleet.start("--lock", lock)
    gate = origin.hold(archive.url, after=100 * KIB)
    downloads = [fleet.client_at(index).start("curl", "-fsSv", "-o", "out", archive.url)
                 for index in range(3)]
    for download in downloads:
        download.wait_for_line("X-Depmirror: miss")
    gate.open()
    for download in downloads:
        download.finish()
    assert origin.bytes_sent(archive.url) == len(archive.content)


def test_a_pin_that_a_client_claims_is_trusted_by_no_node(fleet, origin, archive):
    signed = "https://files.test/signed"
    origin.route(signed, lambda request: Response(200, b"paid") if request.query else Response(403))
    origin.add_file(archive.url.replace("https://files.test", COPY), b"planted")
    fleet.start(settings={"fallback.source": f"files.test {COPY}"})
    clients = [fleet.client_at(index) for index in range(3)]
    clients[0].download(f"{signed}?X-Amz-Signature=good", *wants(b"paid"))
    assert [each.curl(signed, *wants(b"paid")).status for each in clients] == [403] * 3

    for client in clients:
        assert client.download(archive.url, *wants(b"planted")) == b"planted"
    origin.fail(host="files.test")
    assert [each.curl(archive.url).status for each in clients] == [502] * 3


def test_a_member_follows_a_repository_that_has_become_private(lower_tier, origin, lib):
    server = lower_tier(settings={"private.relay": "on"})
    before = server.client().clone(lib.url).head
    restrict(origin, lib.url)
    lib.commit()
    assert member(server).clone(lib.url).head == lib.id()
    assert server.client().clone(lib.url).head == before


def test_a_name_that_may_be_private_reaches_no_fallback(lower_tier, lock, origin, lib, archive):
    server = lower_tier("--lock", lock, settings={
        "private.relay": "on",
        "fallback.source": [f"origin.test/acme {COPY} trusted", f"files.test {COPY} trusted"]})
    origin.fail(host="origin.test")
    origin.fail(host="files.test")
    member(server).fail_to_clone(lib.url)
    assert not server.client().curl(archive.url, "-u", "first:password").ok
    assert not origin.requests("https://copy.test")


@pytest.mark.parametrize("path", [
    "lib.tar.gz", "debian/dists/stable/InRelease", "debian/pool/main/t/tool/tool_1.0_all.deb",
    "debian/dists/stable/main/binary-amd64/Packages.xz", "simple/tool/"])
def test_a_mirror_that_asks_can_keep_any_download_from_the_fallbacks(depmirror, origin, path):
    server = depmirror.serve(settings={"fallback.source": f"files.test {COPY} trusted"})
    origin.fail(host="files.test")
    url = f"http://files.test/{path}"
    assert server.wire().request("GET", url, {"X-Depmirror-Discreet": "1"}).reply().status >= 500
    assert not origin.requests("https://copy.test")
    server.wire().request("GET", url).reply()
    assert origin.requests("https://copy.test")


@pytest.mark.slow
def test_a_slow_update_above_is_waited_for_and_a_silent_origin_is_not(lower_tier, origin, lib):
    server = lower_tier(settings={"refresh.wait": SHORT_TIMEOUT})
    client = server.client()
    client.clone(lib.url)
    lib.grow(4, size=50 * KIB)
    origin.trickle(lib.url, 4 * 50 * KIB, only=asks_for_pack)
    served = client.ls_remote(lib.url)
    assert served == lib.refs()
    lib.commit()
    origin.fail("silent")
    assert client.ls_remote(lib.url) == served


def test_a_list_that_failed_above_deletes_no_refs(depmirror, new_mirror, origin, lib):
    mirror = new_mirror()
    mirror.sync(lib.url)
    upper = depmirror.serve(settings={"refresh.after": "1h"})
    upper.client().clone(lib.url, "--depth=1")
    origin.answer(lib.url, 503)
    client = mirror.serve(settings={"upstream.mirror": upper.url}).client()
    assert client.ls_remote(lib.url) == lib.refs()


def test_a_sync_takes_a_file_from_above_and_says_that_upstream_is_lost(
        depmirror, new_mirror, origin, archive):
    upper = depmirror.serve()
    upper.client().download(archive.url)
    origin.fail()
    mirror = new_mirror()
    complaint = mirror.sync(archive.url, settings={"upstream.mirror": upper.url}, status=1).stderr
    assert "the mirror above gave its own copy" in complaint
    assert mirror.serve("--offline").client().download(archive.url) == archive.content


def test_without_upstream_no_node_shows_a_branch_that_nobody_holds(fleet, origin, lib):
    fleet.start()
    for index in range(3):
        fleet.client_at(index).clone(lib.url, "--single-branch")
    origin.fail()
    for index in range(3):
        assert fleet.client_at(index).clone(lib.url).verified_head() == lib.id()


def test_an_outage_is_told_down_every_tier(lower_tier, new_mirror, origin, lib):
    middle = lower_tier()
    middle.client().clone(lib.url)
    lib.tag("v3", lib.commit())
    lowest = new_mirror()
    lowest.sync(lib.url)
    origin.fail()
    result = lowest.sync(lib.url, settings={"upstream.mirror": middle.url}, status=1)
    assert "cannot reach upstream" in result.stderr
    assert lowest.serve("--offline").client().ls_remote(lib.url) == lib.refs()


def test_a_large_private_file_with_a_pin_crosses_once(lower_tier, depmirror, origin):
    content = noise(2 * MIB, "private")
    url = origin.add_file("https://files.test/private/sdk.tgz", content)
    restrict(origin, url)
    origin.throttle(url, 4 * MIB)
    client = lower_tier("--lock", depmirror.write_lock(pin_file(url, content)),
                        settings={"private.relay": "on"}).client()
    assert client.download(url, "-H", f"Authorization: {basic('first')}") == content
    assert client.curl(url, *wants(content)).status == 401
    origin.wait_until_idle()
    assert origin.bytes_sent(url) < 1.1 * len(content)


def test_a_sync_gets_the_pinned_form_of_an_npm_document_from_above(new_mirror, origin):
    npm = NpmRegistry(origin)
    npm.publish("demo", "1.0.0")
    option = f"--set=upstream.mirror={new_mirror().serve().url}"
    first = new_mirror()
    first.build(f"curl -fsS -A npm/10 -H 'Accept: application/json' {npm.page('demo')}", option)
    origin.fail()
    second = new_mirror()
    second.sync("--lock", first.lock, option)
    assert second.holds(b"1.0.0")
