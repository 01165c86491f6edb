"""Forges that refuse our way of asking. What git alone can fetch from them, it can through us."""

import pytest

from support import Response, asks_for_pack, pin_ref, pkt_line
from support.credentials import basic, helper_config, log_in, restrict

RESULT = {"Content-Type": "application/x-git-upload-pack-result"}
LOGIN = {"WWW-Authenticate": 'Basic realm="packs"'}
REFUSALS = {
    "401": Response(401, b"", LOGIN),
    "ERR": Response(200, pkt_line("ERR anonymous downloads are limited, authenticate"), RESULT),
    "temporary ERR": Response(200, pkt_line("ERR limited: retry later or authenticate"), RESULT),
    "403": Response(403),
    "429": Response(429),
}
PUBLIC_HOST = {"git.public_hosts": "origin.test"}


def protect_packs(origin, url, refusal="401"):
    """Anybody may list the refs, but only the user `first` gets objects."""
    return origin.route(url, lambda _: REFUSALS[refusal], only=lambda request: (
        asks_for_pack(request) and request.headers.get("authorization") != basic("first")))


def send_always(client, field):
    client.add_git_config(f'[http]\nextraHeader = "{field}"\n')
    return client


def is_ours(request):
    """We ask for progress with every pack. These clients have no terminal, and do not."""
    return asks_for_pack(request) and b"no-progress" not in request.content


def test_we_name_the_capabilities_that_git_names(server, direct, origin, publish):
    old = publish("org/project/_git/old", protocol=0)
    old.grow(3)

    def capabilities():
        first_line = origin.pack_requests()[-1].content.split(b"\n")[0]
        return set(first_line.split()[2:]) - {b"no-progress"}

    direct.clone(old.url)
    theirs = capabilities()
    assert server.client().clone(old.url).verified_head() == old.id()
    assert b"multi_ack_detailed" in theirs and theirs <= capabilities()


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_token_that_git_sends_gets_a_refused_pack_and_keeps_it_private(
        depmirror, server, origin, lib, protocol, refusal):
    protect_packs(origin, lib.url, refusal)

    def member(server):
        return send_always(server.client(protocol=protocol), f"Authorization: {basic('first')}")

    assert member(server).clone(lib.url).verified_head() == lib.id()
    server.client().fail_to_clone(lib.url)
    offline = depmirror.restart("--offline")
    assert member(offline).clone(lib.url).verified_head() == lib.id()
    offline.client().fail_to_clone(lib.url)


@pytest.mark.parametrize("refusal", ["401", "ERR", "temporary ERR"])
def test_the_credential_helper_is_asked_when_only_the_pack_is_refused(
        depmirror, server, origin, lib, protocol, refusal):
    protect_packs(origin, lib.url, refusal)
    client = log_in(server.client(protocol=protocol), "first")
    clone = client.clone(lib.url)
    lib.commit()
    clone.git("pull")
    assert clone.verified_head() == lib.id() and not (client.home / "erased").exists()
    offline = depmirror.restart("--offline")
    assert log_in(offline.client(protocol=protocol), "first").clone(lib.url).head == lib.id()
    log_in(offline.client(), "stranger").fail_to_clone(lib.url)


def test_a_wrong_password_gets_no_objects_although_it_can_list_the_refs(server, origin, lib):
    protect_packs(origin, lib.url)
    log_in(server.client(), "first").clone(lib.url)
    log_in(server.client(), "second").fail_to_clone(lib.url)
    send_always(server.client(), f"Authorization: {basic('second')}").fail_to_clone(lib.url)


def test_a_request_past_the_post_buffer_is_challenged_at_its_probe(server, origin, publish):
    wide = publish("acme/wide")
    wide.set_refs({f"refs/tags/t{n}": commit for n, commit in enumerate(wide.grow(1500, size=1))})
    protect_packs(origin, wide.url)
    client = log_in(server.client(), "first")
    client.add_git_config("[http]\npostBuffer = 65536\n")
    assert client.clone(wide.url).head == wide.id()


def test_on_a_public_host_a_token_fetches_for_everybody(depmirror, origin, lib, protocol):
    protect_packs(origin, lib.url, "ERR")
    server = depmirror.serve(settings=PUBLIC_HOST)
    log_in(server.client(protocol=protocol), "first").clone(lib.url)
    assert depmirror.restart("--offline").client().clone(lib.url).verified_head() == lib.id()


def test_on_a_public_host_a_commit_that_no_public_ref_names_stays_private(depmirror, origin, lib):
    hidden = lib.commit({"secret": "of a private fork"}, branch="fork", parent=lib.id())
    lib.delete("refs/heads/fork")
    protect_packs(origin, lib.url)
    server = depmirror.serve(settings=PUBLIC_HOST)
    member = log_in(server.client(), "first")
    member.clone(lib.url)
    member.fetch_commit(lib.url, hidden)
    depmirror.restart("--offline").client().init(lib.url).fail("fetch", "origin", hidden)


def test_a_temporary_err_is_retried(client, origin, lib):
    origin.answer(lib.url, 200, pkt_line("ERR the server is busy, try again"), RESULT,
                  times=2, only=asks_for_pack)
    assert client.clone(lib.url).verified_head() == lib.id()


def test_a_final_err_reaches_git_in_upstreams_words(client, origin, lib, protocol):
    origin.answer(lib.url, 200, pkt_line("ERR this project is archived"), RESULT,
                  only=asks_for_pack)
    assert "this project is archived" in client.fail_to_clone(lib.url)


@pytest.mark.parametrize("field", ["X-Site-Pass: made-up", "Cookie: session=made-up"])
def test_what_a_header_unlocks_is_private(depmirror, server, origin, lib, field):
    name, value = field.split(": ")
    origin.answer(lib.url, 403, only=lambda request: request.headers.get(name.lower()) != value)
    assert send_always(server.client(), field).clone(lib.url).verified_head() == lib.id()
    offline = depmirror.restart("--offline")
    assert send_always(offline.client(), field).clone(lib.url).verified_head() == lib.id()
    offline.client().fail_to_clone(lib.url)
    send_always(offline.client(), f"{field}-not").fail_to_clone(lib.url)
    assert not depmirror.holds(b"made-up") and "made-up" not in depmirror.transcript()


def test_a_header_that_unlocks_nothing_leaves_a_repository_public(depmirror, server, lib):
    send_always(server.client(), "X-Build: 1").clone(lib.url)
    assert depmirror.restart("--offline").client().clone(lib.url).head == lib.id()


def test_a_header_that_changes_with_each_build_does_not_void_a_login(
        depmirror, server, origin, lib):
    restrict(origin, lib.url)
    send_always(log_in(server.client(), "first"), "X-Build: 1").clone(lib.url)
    later = send_always(log_in(depmirror.restart("--offline").client(), "first"), "X-Build: 2")
    assert later.clone(lib.url).head == lib.id()


def test_a_cookie_from_info_refs_goes_back_with_the_next_requests(client, origin, lib):
    def set_cookie(request):
        response = origin.content_for(request)
        response.headers["Set-Cookie"] = "node=7; Path=/"
        return response

    origin.route(lib.url, set_cookie, only=lambda request: request.method == "GET")
    origin.answer(lib.url, 400, only=lambda request: (
        request.method == "POST" and request.headers.get("cookie") != "node=7"))
    assert client.clone(lib.url).verified_head() == lib.id()


@pytest.mark.parametrize("status", [400, 403, 413, 500])
def test_when_our_request_is_refused_the_clients_own_is_relayed_and_named(
        depmirror, origin, lib, protocol, status):
    origin.answer(lib.url, status, only=is_ours)
    built = depmirror.build(f"git init -q; git -c protocol.version={protocol} fetch --no-tags "
                            f"{lib.url} main; git rev-parse FETCH_HEAD")
    assert built.stdout.strip() == lib.id()
    assert f"{lib.url} passed through" in built.stderr


def test_a_pin_is_not_got_round_by_a_relay(depmirror, origin, lib):
    lock = depmirror.write_lock(pin_ref(lib.url, "refs/heads/main", lib.id("main~1")))
    origin.answer(lib.url, 400, only=is_ours)
    client = depmirror.serve("--lock", lock).client()
    client.init(lib.url).fail("fetch", "--no-tags", "origin", "main")
    assert all(is_ours(request) for request in origin.pack_requests())


@pytest.mark.parametrize("upstream_protocol", [0, 2])
def test_a_shallow_upstream_is_cloned_as_git_clones_it(
        server, direct, origin, lib, sandbox, protocol, upstream_protocol):
    path = sandbox.path("shallow")
    lib.git("clone", "--bare", "--depth=2", f"file://{lib.path}", path)
    url = "https://origin.test/acme/shallow"
    origin.add_repository(url, path, protocol=upstream_protocol)
    clone = server.client(protocol=protocol).clone(url)
    assert (clone.verified_head(), clone.depth) == (lib.id(), direct.clone(url).depth)


def test_a_dumb_list_of_refs_that_is_labelled_html_is_still_read(client, origin, publish):
    plain = publish("acme/plain", dumb=True)
    plain.grow(2)
    plain.git("update-server-info")
    origin.answer(f"{plain.url}/info/refs", 200, (plain.path / "info/refs").read_bytes(),
                  {"Content-Type": "text/html"})
    assert client.clone(plain.url).verified_head() == plain.id()


def test_a_redirect_to_a_host_that_asks_for_a_login_works(server, origin, lib):
    moved = "https://members.test/acme/lib"
    origin.add_repository(moved, lib.path)
    restrict(origin, moved)
    origin.answer(lib.url, 302,
                  headers={"Location": f"{moved}/info/refs?service=git-upload-pack"})
    client = server.client()
    client.add_git_config(
        helper_config("first").replace("[credential]", '[credential "https://members.test"]'))
    assert client.clone(lib.url).verified_head() == lib.id()
    assert not any("authorization" in request.headers for request in origin.requests(lib.url))


def test_a_build_with_a_login_is_not_given_the_copy_from_before_a_repository_went_private(
        depmirror, origin, lib):
    depmirror.sync(lib.url)
    restrict(origin, lib.url)
    lib.commit()
    (depmirror.home / ".gitconfig").write_text(helper_config("first"))
    built = depmirror.build(f"git clone -q {lib.url} .; git rev-parse HEAD",
                            "--set", "refresh.after=0s")
    assert built.stdout.strip() == lib.id()


@pytest.mark.parametrize("protect", [restrict, protect_packs])
def test_what_a_login_fetched_replays_although_an_older_public_copy_exists(
        depmirror, origin, lib, protocol, protect):
    depmirror.sync(lib.url)
    protect(origin, lib.url)
    lib.commit()
    (depmirror.home / ".gitconfig").write_text(helper_config("first"))
    script = f"git -c protocol.version={protocol} clone -q {lib.url} .; git rev-parse HEAD"
    for options in ((), ("--frozen", "--offline")):
        assert depmirror.build(script, *options).stdout.strip() == lib.id()
    (depmirror.home / ".gitconfig").write_text(helper_config("stranger"))
    depmirror.build(script, "--frozen", "--offline", status=128)


@pytest.mark.parametrize("status, hint", [(400, "upstream"), (403, "credentials"), (404, "URL")])
def test_git_shows_upstreams_explanation_and_a_hint_that_fits(client, origin, lib, status, hint):
    origin.answer(lib.url, status, b"Enable single sign-on.\n", {"Content-Type": "text/plain"})
    complaint = client.fail_to_clone(lib.url)
    assert "Enable single sign-on." in complaint and str(status) in complaint
    assert hint in complaint.split("hint:")[1] and "where there is a network" not in complaint


@pytest.mark.parametrize("charset", ["utf-16", "latin1", "utf-8"])
def test_upstreams_explanation_is_read_in_its_charset(client, origin, lib, charset):
    origin.answer(lib.url, 403, "accès refusé".encode(charset),
                  {"Content-Type": f'text/plain; charset="{charset}"'})
    assert "accès refusé" in client.fail_to_clone(lib.url)


def test_each_challenge_reaches_the_client(client, origin, lib):
    origin.answer(lib.url, 401,
                  headers={"WWW-Authenticate": 'Bearer a="b"', "www-authenticate": "Basic"})
    head = client.run("curl", "-si", f"{lib.url}/info/refs?service=git-upload-pack").stdout
    assert [line.split(": ")[1] for line in head.splitlines()
            if line.lower().startswith("www-auth")] == ['Bearer a="b"', "Basic"]
