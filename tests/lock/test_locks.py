"""Living with locks: drift, several on one server, and the bill of materials."""

import json
import shlex

import pytest

from support import pin_file, pin_ref, sha256


def test_sync_fills_an_empty_mirror_from_a_lock_and_is_silent_without_drift(
        depmirror, origin, lib, archive):
    script = f"git clone -q {lib.url}; curl -fsSO {archive.url}"
    depmirror.build(script)
    depmirror.move_to_an_empty_mirror()
    assert depmirror.sync("--lock", depmirror.lock).stderr == ""
    origin.fail()
    depmirror.build(script, "--frozen", "--offline", "--strict")


def test_sync_reports_what_upstream_moved_or_dropped(depmirror, origin, lib, archive):
    depmirror.build(f"git clone -q {lib.url}; curl -fsSO {archive.url}")
    old_main, old_tag = lib.id(), lib.id("v1")
    newest = lib.commit()
    lib.tag("v1")
    lib.delete("refs/heads/stable")
    origin.add_file(archive.url, b"replaced")

    result = depmirror.sync("--lock", depmirror.lock, "--json")
    found = {each["ref"]: (each["pinned"], each["upstream"], each["unexpected"])
             for each in json.loads(result.stdout)["drift"]}
    assert found.pop("refs/heads/stable")[1:] == (None, False)
    assert found == {
        "refs/heads/main": (old_main, newest, False), "refs/tags/v1": (old_tag, newest, True),
        None: (f"sha256:{sha256(archive.content)}", f"sha256:{sha256(b'replaced')}", True)}
    loud = [line for line in result.stderr.splitlines() if line.startswith("WARNING")]
    assert len(loud) == 2 and archive.url in loud[0] and "refs/tags/v1" in loud[1]


def test_sync_reports_a_repository_that_is_gone(depmirror, origin, lib):
    depmirror.build(f"git clone -q {lib.url}")
    origin.remove(lib.url)
    assert f"WARNING: upstream dropped {lib.url}" in depmirror.sync("--lock", depmirror.lock).stderr


def test_a_lock_finds_a_repository_whose_server_insists_on_dot_git(depmirror, origin, lib):
    origin.answer(lib.url, 404, only=lambda request: ".git/" not in request.path)
    depmirror.build(f"git clone -q {lib.url}.git")
    depmirror.move_to_an_empty_mirror()
    assert depmirror.sync("--lock", depmirror.lock).stderr == ""
    assert depmirror.bare(lib.url).is_dir()


@pytest.fixture
def releases(depmirror, lib):
    """A server with two locks, which pin main one and two commits back."""
    return depmirror.serve(settings={"lock.named": [
        f"back{n} {depmirror.write_lock(pin_ref(lib.url, 'refs/heads/main', lib.id(f'main~{n}')))}"
        for n in (1, 2)]})


@pytest.mark.parametrize("name, revision", [("back1", "main~1"), ("back2", "main~2"),
                                            ("default", "main")])
@pytest.mark.parametrize("way", ["proxy URL", "gateway", "setup.sh", "env"])
def test_a_client_picks_its_lock(depmirror, releases, new_user, lib, way, name, revision):
    proxy = releases.url.replace("://", f"://{name}:x@")
    if way == "proxy URL":
        new_user.use_proxy(proxy, releases.ca)
    elif way == "gateway":
        new_user.use_gateway(f"{releases.url}/-/lock/{name}")
    elif way == "setup.sh":
        new_user.source(f'eval "$(curl -fsS {releases.url}/-/lock/{name}/-/setup.sh)"')
    else:
        exports = depmirror.run("env", "--proxy", proxy, "--data", depmirror.data, env=new_user.env)
        new_user.source(f"eval {shlex.quote(exports.stdout)}")
    assert new_user.clone(lib.url).head == lib.id(revision)
    if way in ("setup.sh", "env"):
        assert new_user.clone("git@origin.test:acme/lib.git").head == lib.id(revision)


def test_each_lock_has_its_own_version_of_a_file(depmirror, origin, new_user):
    url, named = "https://files.test/latest.zip", []
    for name in ("old", "new"):
        origin.add_file(url, name.encode())
        lock = depmirror.write_lock(pin_file(url, name.encode()))
        depmirror.sync("--lock", lock)
        named.append(f"{name} {lock}")
    server = depmirror.serve("--frozen", settings={"lock.named": named})
    for name in ("old", "new"):
        new_user.use_proxy(server.url.replace("://", f"://{name}:x@"), server.ca)
        assert new_user.download(url) == new_user.wget(url) == name.encode()


def test_an_unknown_lock_is_refused_and_git_must_name_one(releases, lib, archive):
    client = releases.client("gateway")
    assert client.curl(f"{releases.url}/-/lock/typo/files.test/dist/lib-1.0.tar.gz").status == 403
    assert "407" in releases.client().fail_to_clone(lib.url)
    assert releases.client().download(archive.url) == archive.content


def test_sbom_prints_the_lock_as_cyclonedx(depmirror):
    commit, tag = "a" * 40, "b" * 40
    lock = depmirror.write_lock(
        pin_ref("https://github.com/Acme/One", "refs/tags/v1", f"{commit} tag:{tag}"),
        pin_ref("https://origin.test/two", "refs/heads/main", commit),
        pin_ref("https://origin.test/two", "commit", tag),
        pin_file("https://files.test/a%20b.zip", b"zip"))
    text = depmirror.run("sbom", "--lock", lock).stdout
    bom = json.loads(text)
    assert (bom["bomFormat"], bom["specVersion"]) == ("CycloneDX", "1.5")
    one, two, file = bom["components"]
    assert (one["version"], one["purl"]) == ("v1", f"pkg:github/acme/one@{commit}")
    assert "version" not in two and "components" not in two
    assert (file["name"], file["hashes"]) == (
        "a b.zip", [{"alg": "SHA-256", "content": sha256(b"zip")}])
    assert depmirror.run("sbom", "--lock", lock).stdout == text


def test_a_lock_with_no_break_spaces_reads_like_a_clean_one(depmirror):
    line = pin_ref("https://origin.test/one", "refs/heads/main", "a" * 40)
    clean, pasted = (depmirror.run("sbom", "--lock", depmirror.write_lock(each)).stdout
                     for each in (line, line.replace(" ", "\u00a0")))
    assert pasted == clean


def test_a_url_that_escaping_makes_too_long_is_refused_with_its_line(depmirror):
    lock = depmirror.write_lock(pin_file("https://files.test/" + "\u00e9" * 8000, b""))
    assert f"{lock}:2" in depmirror.run("sbom", "--lock", lock, status=2).stderr
