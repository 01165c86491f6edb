"""An office's mirror fills from a central one, which alone has a way out."""

import contextlib
import shutil

import pytest

from support import (
    KIB, LFS_FILTER, SHORT_SECONDS, SHORT_TIMEOUT, LfsServer, Response, asks_for_pack, eventually,
    noise, pin_file, pin_ref, sha256)
from support.fleet import reserve_port
from support.credentials import basic, log_in, restrict
from support.registry import pull
from support.relay import Relay

pytestmark = pytest.mark.concurrent

TOKEN = "a-token-for-the-office"


@pytest.fixture
def central(depmirror):
    return depmirror.serve()


@pytest.fixture
def office(sandbox, new_mirror):
    def office(above, *arguments, **settings):
        mirror = new_mirror()
        mirror.parent_url = sandbox.dead_end
        url = above if isinstance(above, str) else above.url
        settings = {name.replace("_", ".", 1): value for name, value in settings.items()}
        return mirror.serve(*arguments, settings={"upstream.mirror": url} | settings)
    return office


def test_the_outside_link_carries_each_dependency_once(
        central, office, origin, lib, archive, access_method):
    first = office(central)
    for server in (first, office(central), office(first)):
        client = server.client(access_method)
        assert client.clone(client.address(lib.url)).verified_head() == lib.id()
        assert client.download(client.address(archive.url)) == archive.content
    assert len(origin.pack_requests()) == 1
    assert origin.bytes_sent(archive.url) == len(archive.content)
    assert {request.scheme for request in origin.requests()} == {
        "http" if access_method == "proxy" else "https"}
    assert not [name for request in origin.requests() for name in request.headers
                if "depmirror" in name]


def test_changes_upstream_come_through_and_an_unchanged_file_does_not(central, office, origin, lib):
    url = origin.add_file("https://files.test/latest", noise(100 * KIB, 1), etag=False)
    server = office(central)
    client = server.client()
    client.clone(lib.url)
    client.download(url)
    before = server.metrics()["depmirror_upstream_bytes_total"]
    assert client.curl(url).outcome == "refreshed"
    assert server.metrics()["depmirror_upstream_bytes_total"] == before

    origin.add_file(url, b"new", etag=False)
    lib.commit()
    lib.delete("refs/heads/stable")
    assert client.download(url) == b"new"
    assert client.ls_remote(lib.url) == lib.refs()


def test_an_office_works_without_upstream_and_then_without_the_central_mirror(
        central, office, origin, lib, archive):
    central.client().clone(lib.url)
    central.client().download(archive.url)
    origin.fail()
    client = office(central).client()
    for _ in range(2):
        assert client.clone(lib.url).verified_head() == lib.id()
        assert client.download(archive.url) == archive.content
        central.stop()
    reply = client.curl("https://files.test/other")
    assert reply.status == 502 and f"the mirror at 127.0.0.1:{central.port}" in reply.text


@pytest.mark.parametrize("options", [[], ["--offline"]])
def test_a_central_copy_that_lags_takes_nothing_from_the_office(
        depmirror, central, new_mirror, origin, lib, archive, options):
    central.client().clone(lib.url)
    central.client().download(archive.url)
    lib.tag("v3", lib.commit())
    origin.add_file(archive.url, b"newer")
    mirror = new_mirror()
    mirror.sync(lib.url, archive.url)
    origin.fail()
    client = mirror.serve(settings={"upstream.mirror": depmirror.restart(*options).url}).client()
    assert client.ls_remote(lib.url) == lib.refs()
    assert client.download(archive.url) == b"newer"


def test_a_sync_takes_the_central_copy_and_says_that_upstream_is_lost(
        central, new_mirror, origin, lib):
    central.client().clone(lib.url)
    origin.fail()
    mirror = new_mirror()
    complaint = mirror.sync(lib.url, settings={"upstream.mirror": central.url}, status=1).stderr
    assert "the mirror above gave its own copy: " in complaint
    assert mirror.serve("--offline").client().clone(lib.url).verified_head() == lib.id()


def test_a_change_reaches_an_office_through_a_central_mirror_that_is_offline(
        depmirror, office, origin, lib, archive):
    depmirror.sync(lib.url, archive.url)
    client = office(depmirror.serve("--offline")).client()
    for content in (archive.content, b"newer"):
        origin.add_file(archive.url, content)
        lib.commit()
        depmirror.sync(lib.url, archive.url)
        assert client.download(archive.url) == content
        assert client.clone(lib.url).head == lib.id()


def test_a_new_pin_of_an_offline_central_mirror_reaches_an_office(depmirror, new_mirror, lib):
    newer = lib.commit(branch="next")
    depmirror.sync(lib.url)
    mirror = new_mirror()
    mirror.sync(lib.url)
    lock = depmirror.write_lock(pin_ref(lib.url, "refs/heads/main", newer))
    central = depmirror.serve("--offline", "--lock", lock)
    client = mirror.serve(settings={"upstream.mirror": central.url}).client()
    assert client.ls_remote(lib.url)["refs/heads/main"] == newer


def test_a_failure_keeps_its_cause_and_is_not_tried_again_by_each_tier(
        central, office, origin, lib):
    client = office(office(central)).client()
    origin.answer("https://files.test/busy", 503)
    reply = client.curl("https://files.test/busy")
    assert reply.status == 503 and "upstream answered 503" in reply.text
    assert len(origin.requests("https://files.test/busy")) == 5
    assert client.curl("https://files.test/none").status == 404

    origin.answer(lib.url, 500, only=asks_for_pack)
    assert "upstream answered 500" in client.fail_to_clone(lib.url)
    assert len(origin.pack_requests()) == 5


@pytest.mark.slow
def test_an_office_waits_for_a_central_mirror_that_is_still_fetching(
        central, office, origin, lib, archive):
    server = office(central, upstream_stall=SHORT_TIMEOUT, upstream_attempts="1")
    gates = [origin.hold(lib.url, only=asks_for_pack), origin.hold(archive.url, after=100 * KIB)]
    client = server.client()
    clone, checkout = client.start_clone(lib.url, "--depth=1")
    download = client.start("curl", "-fsS", "-o", "archive", archive.url)
    clone.wait_for_line("depmirror: fetching", count=2 * SHORT_SECONDS)  # One line a second.
    eventually(lambda: server.metrics()["depmirror_upstream_retries_total"], "the body stalls")
    for gate in gates:
        gate.open()
    clone.finish()
    download.finish()
    assert checkout.verified_head() == lib.id()
    assert (client.home / "archive").read_bytes() == archive.content
    assert server.metrics()["depmirror_upstream_retries_total"] == 1  # Of the download's body.


@pytest.mark.slow
@pytest.mark.parametrize("hangs", [False, True])
def test_a_first_fetch_finishes_on_a_bad_link_between_the_tiers(
        central, office, origin, big, archive, hangs):
    central.client().download(archive.url)
    with contextlib.closing(Relay(central.port, 250 * KIB, hangs)) as relay:
        client = office(relay.url, upstream_stall=SHORT_TIMEOUT).client()
        assert client.download(archive.url) == archive.content
        assert client.clone(big.url).verified_head() == big.id()
        assert relay.carried < 1.5 * (big.pack_size() + len(archive.content))
    assert len(origin.pack_requests()) == 1


def test_an_offices_backfill_gives_way_to_the_central_mirrors_clients(
        central, office, origin, deep, archive):
    server = office(central, git_backfill="on")
    gate = origin.hold(deep.url, after=300 * KIB, times=1, only=asks_for_pack)
    server.client().clone(deep.url, "--depth=1")
    gate.wait_for_arrival()
    download = origin.hold(archive.url, after=KIB)
    process = central.client().start("curl", "-fsS", "-o", "archive", archive.url)
    download.wait_for_arrival()
    # This needs the repository's fill lock, which the backfill had.
    assert central.client().clone(deep.url, "--depth=2").depth == 2
    download.open()
    process.finish()
    server.wait_until_complete(deep.url)


def test_an_offices_pins_are_met_after_upstream_changed(
        depmirror, central, office, origin, lib, archive):
    pinned = lib.id()
    central.client().clone(lib.url)
    central.client().download(archive.url)
    lib.commit(parent=lib.id("v1"))
    lib.prune()
    origin.add_file(archive.url, b"replaced")
    assert central.client().download(archive.url) == b"replaced"
    lock = depmirror.write_lock(pin_file(archive.url, archive.content),
                                pin_ref(lib.url, "HEAD", "refs/heads/main"),
                                pin_ref(lib.url, "refs/heads/main", pinned))
    client = office(central, "--lock", lock, "--frozen").client()
    assert client.download(archive.url) == archive.content
    assert client.clone(lib.url).verified_head() == pinned


def test_a_hash_does_not_stand_in_for_a_signature(central, origin):
    url = "https://files.test/signed"
    origin.route(url, lambda request: Response(200, b"paid") if request.query else Response(403))
    wants = "-H", f"X-Depmirror-Wants: {sha256(b'paid')} 4 own"
    central.client().download(f"{url}?X-Amz-Signature=good", *wants)
    assert central.client().curl(url, *wants).status == 403


def test_what_may_not_be_whole_is_kept_by_no_tier(central, office, origin):
    answers = (noise(100 * KIB, seed) for seed in range(99))
    origin.route("https://files.test/stream",
                 lambda _: Response(200, next(answers), framing="close"))
    client = office(central).client()
    assert len(client.download("https://files.test/stream")) == 100 * KIB
    central.stop()
    assert client.curl("https://files.test/stream").status == 502


def test_the_central_mirrors_token_and_lock_go_in_its_url(depmirror, office, lib):
    lock = depmirror.write_lock(pin_ref(lib.url, "refs/heads/main", lib.id("v1")))
    central = depmirror.serve(settings={
        "serve.loopback": "off", "serve.token": TOKEN, "lock.named": f"old {lock}"})
    assert "gave no token" in office(central).client().fail_to_clone(lib.url)
    for name, tip in (("old", lib.id("v1")), ("default", lib.id())):
        server = office(central.url.replace("//", f"//{name}:{TOKEN}@"))
        assert server.client().clone(lib.url).head == tip
        assert TOKEN not in server.log


def test_credentials_cross_a_plain_hop_only_if_that_is_allowed(central, office, origin, lib):
    restrict(origin, lib.url)
    assert "private.relay" in log_in(office(central).client(), "first").fail_to_clone(lib.url)
    assert not origin.requests(only=lambda request: "authorization" in request.headers)
    server = office(central, private_relay="on")
    assert log_in(server.client(), "first").clone(lib.url).verified_head() == lib.id()
    assert "401" in server.client().curl(f"{lib.url}/info/refs?service=git-upload-pack").text
    log_in(server.client(), "stranger").fail_to_clone(lib.url)


def test_credentials_and_pushes_go_to_a_central_mirror_that_has_tls(
        depmirror, office, origin, authority, archive):
    certificate, key = authority.files("127.0.0.1")
    central = depmirror.serve(settings={"serve.certificate": certificate, "serve.key": key})
    client = office(central.url.replace("http:", "https:")).client()
    restrict(origin, archive.url)
    assert client.download(archive.url, "-H", f"Authorization: {basic('first')}") == archive.content
    assert client.curl(archive.url).status == 401
    origin.route("https://api.test", lambda request: Response(200, request.body[::-1]))
    assert client.download("https://api.test/echo", "-d", "sent") == b"tnes"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_lfs_objects_and_images_come_through(central, office, origin, publish, registry):
    lfs = LfsServer(origin, publish("acme/models"))
    model = noise(50 * KIB, "model")
    lfs.commit({"model.bin": model})
    digest = registry.push("library/app", "1.0")
    for _ in range(2):
        client = office(central).client()
        client.add_git_config(LFS_FILTER)
        assert (client.clone(lfs.repository.url).path / "model.bin").read_bytes() == model
        assert pull(client, "registry.test/library/app:1.0") == digest
    assert origin.bytes_sent(lfs.storage) == len(model)
    assert len(origin.requests("https://blobs.test")) == 2


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_loop_is_named(new_mirror, lib, archive, length):
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(reserve_port()).getsockname()[1] for _ in range(length)]
        servers = [new_mirror().serve(listen=f"127.0.0.1:{port}", settings={
            "upstream.mirror": f"http://127.0.0.1:{ports[(index + 1) % length]}"})
            for index, port in enumerate(ports)]
    # Asked all at once, each could join the next one's fetch, and none see its own come back.
    clones = [server.client().start_clone(lib.url)[0] for server in servers]
    for clone in clones:
        assert "the mirrors form a loop" in clone.finish(128).stderr
    complaint = servers[0].client().curl(archive.url).text
    chain = complaint.split("form a loop: ")[1].splitlines()[0].split(" -> ")
    assert [int(name.split(":")[1]) for name in chain] == [*ports, ports[0]]
    assert "take upstream.mirror out" in complaint


def test_a_page_lists_the_tiers_above(central, office):
    middle = office(central)
    lowest = office(middle)
    lines = lowest.wire().request("GET", "/-/tiers").reply().text.splitlines()
    assert [int(line.split(":")[1]) for line in lines] == [lowest.port, middle.port, central.port]


def test_a_sync_that_names_the_server_of_its_own_store_does_not_wait_for_itself(
        depmirror, central, archive):
    result = depmirror.sync(archive.url, settings={"upstream.mirror": central.url}, status=1)
    assert "the mirrors form a loop" in result.stderr


def test_an_upstream_mirror_that_is_no_depmirror_is_called_so(office, origin, archive):
    reply = office(f"http://{origin.address}").client().curl(archive.url)
    assert not reply.ok and "is not from a depmirror" in reply.text
