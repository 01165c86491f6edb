"""Index pages follow upstream, each form on its own; archives of a release are fetched once."""

import pytest

from support.indexes import HAVE_NPM, NPM_ABBREVIATED, PYPI_JSON, NpmRegistry, PythonIndex
from support.versions import has_version

needs_npm = pytest.mark.skipif(not HAVE_NPM, reason="needs npm")


@pytest.fixture
def index(origin):
    index = PythonIndex(origin)
    index.publish("demo", "1.0")
    return index


@pytest.fixture
def registry(origin):
    registry = NpmRegistry(origin)
    registry.publish("@acme/demo", "1.0.0")
    return registry


def ask(client, url, accept, *options):
    return client.curl(url, "--user-agent", "npm/10", "--header", f"Accept: {accept}", *options)


def test_pip_follows_upstream_and_outlives_it_and_an_extra_index(origin, client, index):
    script = index.script("demo", "--extra-index-url", "https://extra.test/simple")
    assert "1.0" in client.download(index.page("demo"), "-H", f"Accept: {PYPI_JSON}").decode()
    index.publish("demo", "2.0")
    assert "2.0" in client.run("sh", "-c", script).stdout
    origin.fail()
    assert "2.0" in client.run("sh", "-c", script).stdout
    form = PYPI_JSON if has_version("pip", "22.2") else "text/html"  # what pip asked for
    assert ask(client, "https://extra.test/simple/demo/", form).status == 404


@needs_npm
def test_npm_trusts_us_despite_its_own_cafile_and_outlives_upstream(
        origin, authority, server, new_user, registry):
    (new_user.home / ".npmrc").write_text(f"cafile={authority.certificate}\n")
    new_user.source(f'eval "$(curl -fsS {server.url}/-/setup.sh)"')
    assert new_user.run("sh", "-c", registry.script("@acme/demo")).stdout == "1.0.0\n"
    origin.fail()
    assert new_user.run("sh", "-c", registry.script("@acme/demo")).stdout == "1.0.0\n"


def test_each_form_is_kept_and_pinned_although_upstream_sends_no_vary(
        depmirror, origin, index, registry):
    forms = [(index.page("demo"), kind) for kind in (PYPI_JSON, "text/html")] + [
        (registry.page("@acme/demo"), kind) for kind in (NPM_ABBREVIATED, "application/json")]
    script = "\n".join(f"curl -fsS -A npm/10 -H 'Accept: {kind}' -w '\\n%{{content_type}}\\n' {url}"
                       for url, kind in forms)
    printed = depmirror.build(script).stdout
    assert printed.splitlines()[1::2] == [kind for _, kind in forms]
    assert len(depmirror.pins()) == 4
    depmirror.move_to_an_empty_mirror()
    depmirror.sync("--lock", depmirror.lock)
    assert not any(request.query for request in origin.requests())
    assert depmirror.build(script, "--frozen", "--offline").stdout == printed


def test_another_form_stands_in_only_for_a_client_that_accepts_it(origin, client, index, registry):
    registry.publish("brief", "1.0.0")
    page, full, brief = index.page("demo"), registry.page("@acme/demo"), registry.page("brief")
    for url, kind in ((page, "text/html"), (full, "application/json"), (brief, NPM_ABBREVIATED)):
        assert ask(client, url, kind).ok
    origin.fail()
    assert ask(client, page, f"{PYPI_JSON}, text/html;q=0.01").text.startswith("<!DOCTYPE")
    assert "readme" in ask(client, full, f"{NPM_ABBREVIATED}, */*;q=0.1").text
    for url, accept in ((page, PYPI_JSON), (page, f"{PYPI_JSON}, text/html;q=0, */*"),
                        (full, NPM_ABBREVIATED), (brief, "application/json, */*")):
        assert ask(client, url, accept).status == 502


def test_a_pin_of_another_form_holds_for_a_client_that_accepts_it(depmirror, index):
    depmirror.build(f"curl -fsS {index.page('demo')}")
    index.publish("demo", "2.0")
    client = depmirror.serve("--lock", depmirror.lock).client()
    reply = ask(client, index.page("demo"), f"{PYPI_JSON}, text/html;q=0.01")
    assert "demo-1.0" in reply.text and "demo-2.0" not in reply.text


def test_a_scoped_name_is_one_entry_however_it_is_spelled(origin, client, registry):
    body = ask(client, registry.page("@acme/demo"), NPM_ABBREVIATED).body
    origin.fail()
    for name in ("@acme%2fdemo", "%40acme%2fdemo", "@acme/demo"):
        assert ask(client, f"{registry.url}/{name}", NPM_ABBREVIATED).body == body


def test_a_young_page_is_not_asked_for_again_and_answers_conditions(depmirror, origin, index):
    client = depmirror.serve(settings={"refresh.after": "1h"}).client()
    tag = ask(client, index.page("demo"), PYPI_JSON).headers["etag"]
    options = ("-H", "Cache-Control: max-age=0", "-H", f"If-None-Match: {tag}")
    assert ask(client, index.page("demo"), PYPI_JSON, *options).status == 304
    assert len(origin.requests()) == 1
    assert ask(client, index.page("demo"), "text/html", *options).ok


def test_only_the_archives_of_a_release_are_taken_for_immutable(origin, server):
    immutable = ["a/demo-1.0-py3-none-any.whl", "a/demo-1.0-py3-none-any.whl.metadata",
                 f"packages/ab/cd/{'e' * 60}/demo-1.0.tar.gz", "simple/demo/demo-1.0.zip",
                 "demo/-/demo-1.0.0.tgz", "@acme/demo/-/demo-1.0.0-rc.1.tgz",
                 "pool/main/demo_1.0-1_amd64.deb", "pool/main/demo_1.0.orig.tar.xz"]
    moving = ["latest/demo-1.0-py3-none-any.whl", "nightly/cpu/demo-1.0-py3-none-any.whl",
              "a/demo-0.0.0-py3-none-any.whl", "a/demo-1.0.dev0-py3-none-any.whl", "a/demo.whl",
              "dist/demo-1.0.tar.gz", "packages/generic/demo/demo-1.0.tar.gz",
              "group/-/archive/demo-1.0.tgz", "demo_amd64.deb", "demo_current_amd64.deb"]
    wire, seen = server.wire(), {}
    for content in (b"old", b"new"):
        for path in immutable + moving:
            url = origin.add_file(f"http://files.test/{path}", content)
            seen[path] = wire.request("GET", url).reply().body
    assert seen == dict.fromkeys(immutable, b"old") | dict.fromkeys(moving, b"new")


def test_a_portal_is_never_stored_as_an_archive(depmirror, origin, client):
    urls = ["http://files.test/demo-1.0-py3-none-any.whl", "http://files.test/a/-/a-1.0.0.tgz"]
    origin.answer("files.test", 200, b"<!DOCTYPE html>Log in", {"Content-Type": "text/html"})
    assert all("Log in" in client.curl(url).text for url in urls) and not depmirror.stored_files()
    origin.heal()
    for url in urls:
        origin.add_file(url, b"PK archive", headers={"Content-Type": "text/html"})
        assert client.download(url) == b"PK archive"


@pytest.mark.slow
@needs_npm
def test_recorded_installs_cross_an_air_gap(sandbox, depmirror, origin, index, registry):
    script = "\n".join([index.script("demo", "--extra-index-url", "https://extra.test/simple"),
                        registry.script("@acme/demo")])
    printed = depmirror.build(script, "--strict").stdout
    assert printed == "VERSION = '1.0'\n1.0.0\n"
    bundle = sandbox.path("export.tar")
    depmirror.run("export", *depmirror.options(), bundle)
    depmirror.move_to_an_empty_mirror()
    depmirror.run("import", "--data", depmirror.data, bundle)
    origin.fail()
    assert depmirror.build(script, "--frozen", "--offline", "--strict").stdout == printed
