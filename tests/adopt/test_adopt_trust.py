"""Who gets adopted content, and how upstream confirms it."""

import json
import os
import stat

import pytest

from support import KIB, asks_for_pack, pin_ref, sha256, tarball
from support.credentials import helper_config, log_in, restrict
from support.trees import empty, git, repair

URL = "https://origin.test/z-1.tar.gz"
CONTENT = tarball({"z/a.txt": b"a"})


@pytest.fixture
def download(sandbox):
    path = sandbox.path("download")
    path.write_bytes(CONTENT)
    return path


def shared_files(depmirror):
    return [path for name in ("git", "staging", "files", "packs", "records/git", "records/files")
            for path in (depmirror.data / name).rglob("*") if path.is_file()]


def adopted_entries(depmirror):
    status = depmirror.status()
    return [each["url"] for each in status["repositories"] + status["files"] if each["adopted"]]


def test_a_server_refuses_it_until_it_is_public(depmirror, user, lib, adopt, offline, download):
    checkout = user.clone(lib.url)
    adopt(checkout.path)
    adopt(download, "--as", URL)
    offline(f"git clone -q {lib.url}; curl -fsO {URL}")
    assert shared_files(depmirror) == []
    [own] = depmirror.data.glob("adopted/*")
    assert stat.S_IMODE(own.stat().st_mode) == 0o700

    server = depmirror.serve("--offline")
    client = server.client()
    assert "adopt --public" in client.fail_to_clone(lib.url)
    assert b"adopt --public" in client.curl(URL).body
    assert adopted_entries(depmirror) == [lib.url, URL]
    adopt(checkout.path, "--public")
    adopt(download, "--as", URL, "--public")
    assert client.clone(lib.url).verified_head() == lib.id()
    assert client.download(URL) == CONTENT
    assert not list(depmirror.data.glob("adopted/*/git/*/*/*.git"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_gets_nothing_from_the_port_of_a_build(depmirror, user, lib, adopt, offline,
                                                            download):
    adopt(user.clone(lib.url).path)
    adopt(download, "--as", URL)
    status = "curl -q -ks -o /dev/null -w '%{http_code} '"
    other = f"setpriv --reuid=65534 --regid=65534 --clear-groups {status}"
    for url in (URL, f"{lib.url}/info/refs?service=git-upload-pack"):
        script = f"unset CURL_CA_BUNDLE SSL_CERT_FILE; {status} {url}; {other} {url}"
        assert offline(script) == "200 502"
    depmirror.build(f"git clone -q {lib.url}", "--offline", "--isolate")
    offline(f"curl -fsO -x http://[::ffff:127.0.0.1]:${{https_proxy##*:}} {URL}")


def test_upstream_sends_only_the_difference(depmirror, origin, user, big, adopt, protocol):
    adopt(user.clone(big.url).path)
    big.commit()
    client = depmirror.serve().client(protocol=protocol)
    assert client.clone(big.url).verified_head() == big.id()
    assert origin.bytes_sent() < 20 * KIB
    assert adopted_entries(depmirror) == []
    origin.fail()
    assert client.clone(big.url).verified_head() == big.id()


@pytest.mark.parametrize("abilities", [{"protocol": 0, "filters": False}, {}])
def test_the_users_own_build_gets_upstreams_refs_once_it_can(depmirror, origin, user, publish,
                                                             adopt, refs, abilities):
    lib = publish("acme/lib", **abilities)
    lib.grow(10, size=25 * KIB)
    checkout = user.clone(lib.url)
    checkout.git("tag", "mine")
    adopt(checkout.path)
    assert "refs/tags/mine" in refs(lib.url)
    lib.commit()
    depmirror.lock.unlink(missing_ok=True)
    built = depmirror.build(f"git clone -q {lib.url} c; git -C c tag; git -C c rev-parse HEAD")
    assert built.stdout.split() == [lib.id()] and origin.bytes_sent() < 20 * KIB
    assert "not yet compared" not in built.stderr
    assert refs(lib.url) == {"refs/heads/main": lib.id()}


def test_the_difference_resumes_after_a_break(depmirror, origin, user, big, adopt):
    adopt(user.clone(big.url).path)
    big.grow(12, size=25 * KIB)
    origin.cut(big.url, after=100 * KIB)
    assert depmirror.serve().client().clone(big.url).verified_head() == big.id()
    assert origin.bytes_sent() < 500 * KIB


@pytest.mark.parametrize("options, abilities, limit", [
    (["--depth=10"], {}, 850), (["--filter=blob:none"], {}, 1050), ([], {"dumb": True}, 100),
    ([], {"protocol": 0, "filters": False, "wants_by_id": False}, 100)])
def test_any_upstream_completes_any_clone(depmirror, origin, user, deep, adopt, options, abilities,
                                          limit):
    adopt(user.clone(deep.url, *options).path)
    origin.add_repository(deep.url, deep.path, **abilities)
    deep.git("update-server-info")
    assert depmirror.serve().client().clone(deep.url).verified_head() == deep.id()
    assert origin.bytes_sent() < limit * KIB


@pytest.mark.parametrize("outage", ["down", "gone", "private"])
def test_the_users_own_build_gets_it_when_upstream_fails(depmirror, origin, user, lib, adopt,
                                                         download, outage):
    adopt(user.clone(lib.url).path)
    adopt(download, "--as", URL)
    if outage == "down":
        origin.fail()
    else:
        origin.answer("https://origin.test/", 404 if outage == "gone" else 401)
    built = depmirror.build(f"git clone -q {lib.url} c; git -C c rev-parse HEAD; "
                            f"curl -fsS {URL} | sha256sum")
    assert built.stdout.split()[:2] == [lib.id(), sha256(CONTENT)]
    assert built.stderr.count("adopted, but not yet compared with upstream") == 2
    assert f"sync --lock {depmirror.lock}`" in built.stderr
    client = depmirror.serve().client()
    assert client.fail_to_clone(lib.url) and client.curl(URL).status >= 400


def test_a_listing_alone_confirms_nothing(depmirror, origin, user, lib, adopt, offline):
    """Some servers list the refs for anybody, and protect only the objects."""
    adopt(user.clone(lib.url).path)
    old = lib.id()
    lib.commit()
    origin.answer(lib.url, 403, only=asks_for_pack)
    client = depmirror.serve().client()
    assert client.ls_remote(lib.url) and client.fail_to_clone(lib.url, "--branch=v1", "--depth=1")
    assert not [path for path in shared_files(depmirror) if path.suffix == ".pack"]
    assert offline(f"git clone -q {lib.url} c; git -C c rev-parse HEAD") == old


def test_a_commit_that_upstream_has_dropped_is_not_shared(depmirror, user, lib, adopt, offline):
    dropped = lib.commit(branch="secret")
    adopt(user.clone(lib.url).path)
    lib.delete("refs/heads/secret")
    lib.prune()
    client = depmirror.serve().client()
    assert client.clone(lib.url).fail("fetch", "origin", dropped)
    pinned = depmirror.serve("--lock", depmirror.write_lock(
        pin_ref(lib.url, "refs/heads/secret", dropped)), "--frozen")
    assert pinned.client().fail_to_clone(lib.url, "--branch=secret")
    assert dropped in offline(f"git init -q; git fetch -q {lib.url} {dropped}; cat .git/FETCH_HEAD")


def test_credentials_confirm_it_only_for_the_private_store(depmirror, origin, user, big, adopt):
    adopt(user.clone(big.url).path)
    restrict(origin, big.url)
    big.commit()
    (depmirror.home / ".gitconfig").write_text(helper_config("first"))
    assert big.id() in depmirror.build(f"git clone -q {big.url} c; git -C c rev-parse HEAD").stdout
    assert origin.bytes_sent() < 20 * KIB and shared_files(depmirror) == []
    server = depmirror.serve()
    assert log_in(server.client(), "stranger").fail_to_clone(big.url)


@pytest.mark.parametrize("options", [[], ["--public"]])
def test_a_ref_that_upstream_gave_never_moves(depmirror, user, lib, adopt, refs, options):
    depmirror.sync(lib.url)
    before = refs(lib.url)
    lib.commit()
    lib.delete("refs/tags/v1")
    lib.tag("v1")
    new = lib.tag("v3")
    adopt(user.clone(lib.url).path, *options)
    assert refs(lib.url) == before | {"refs/tags/v3": new}


def test_what_the_mirror_has_is_not_copied(depmirror, user, lib, adopt):
    depmirror.sync(lib.url)
    assert adopt(user.clone(lib.url).path)["present"][0]["url"] == lib.url
    assert not list(depmirror.data.glob("adopted/**/*.pack"))


def test_another_mirror_gets_nothing_through_a_build(depmirror, user, lib, adopt, offline, sandbox):
    adopt(user.clone(lib.url).path)
    offline(f"git -c http.extraHeader='X-Depmirror-Via: other:1 x' ls-remote {lib.url}", status=128)
    assert offline(f"git ls-remote {lib.url}")


def test_the_bucket_gets_it_only_after_a_sync_has_confirmed_it(depmirror, origin, user, lib, adopt,
                                                               download, bucket, save, node):
    adopt(user.clone(lib.url).path)
    adopt(download, "--as", URL)
    origin.fail()
    save()
    assert node("--offline").client().fail_to_clone(lib.url)
    origin.heal()
    origin.add_file(URL, CONTENT)
    save()
    client = node("--offline").client()
    assert client.clone(lib.url).head == lib.id() and client.download(URL) == CONTENT
    assert not [path for path in depmirror.data.glob("adopted/*/*") if path.name in ("git", "files")
                and any(each.is_file() for each in path.rglob("*"))]


def test_upstreams_file_replaces_the_adopted_one(depmirror, origin, adopt, offline, download):
    adopt(download, "--as", URL)
    origin.add_file(URL, newer := tarball({"z/a.txt": b"newer"}))
    assert sha256(newer) in depmirror.build(f"curl -fsS {URL} | sha256sum").stdout
    depmirror.lock.unlink()
    adopt(download, "--as", URL, "--public")
    assert sha256(newer) in offline(f"curl -fsS {URL} | sha256sum")


def test_lock_names_the_unconfirmed_pins_of_a_shallow_tree(depmirror, user, deep, publish, adopt,
                                                           sandbox):
    top = publish("acme/top")
    top.commit(submodules={"deep": (deep.url, deep.id())})
    tree = user.clone(top.url, "--recursive", "--shallow-submodules").path
    adopt(tree)

    def unconfirmed(*options):
        result = depmirror.run("lock", *depmirror.options(), "--json", *options, tree)
        return json.loads(result.stdout)["unconfirmed"]

    assert unconfirmed("--offline") == [{"url": deep.url, "pins": ["refs/heads/main", deep.id()]}]
    exported = depmirror.run("export", *depmirror.options(), "--offline", sandbox.path("bundle"))
    assert "1 repository" in exported.stdout
    assert unconfirmed() == []


def test_repair_uses_it(depmirror, user, lib, publish, adopt):
    top = publish("acme/top")
    top.commit(submodules={"lib": (lib.url, lib.id("v1"))})
    adopt(user.clone(lib.url).path)
    tree = user.clone(top.url).path
    empty(tree / "lib")
    repair(depmirror, tree, "--offline")
    assert git(tree / "lib", "rev-parse", "HEAD") == lib.id("v1")


def test_gc_counts_it_and_keeps_what_is_pinned(depmirror, user, big, deep, adopt, offline):
    adopt(user.clone(big.url).path, user.clone(deep.url).path)
    offline(f"git clone -q {big.url}")
    depmirror.run("gc", *depmirror.options({"store.quota": "1600K"}))
    assert adopted_entries(depmirror) == [big.url]


def test_verify_finds_damage_and_adopt_mends_it(depmirror, user, big, adopt, offline):
    checkout = user.clone(big.url)
    adopt(checkout.path)
    offline(f"git clone -q {big.url}")
    verify = ["verify", *depmirror.options()]
    assert "is adopted" in depmirror.run(*verify, "--lock", depmirror.lock).stdout
    [pack] = depmirror.data.glob("adopted/*/git/**/*.pack")
    content = bytearray(pack.read_bytes())
    content[100 * KIB] ^= 1
    pack.unlink()
    pack.write_bytes(content)
    assert big.url in depmirror.run(*verify, status=1).stdout
    assert "depmirror adopt" in depmirror.run(*verify, "--repair", status=1).stdout
    adopt(checkout.path)
    depmirror.run(*verify)
    assert offline(f"git clone -q {big.url} c; git -C c rev-parse HEAD") == big.id()
