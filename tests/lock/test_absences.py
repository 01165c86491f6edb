"""What a build asked for and did not get: the lock replays it, and `run` judges it."""

import pytest

from support import pin_file

HOST = "https://files.test"
GONE = f"{HOST}/gone-1.tar.gz"
STATUS = "curl -sL -o /dev/null -w '%{http_code}'"
REPLAY = ("--frozen", "--offline")


def header(depmirror):
    return depmirror.lock.read_text().splitlines()[0]


def carry_to_an_empty_mirror(depmirror):
    bundle = depmirror.home / "all.tar"
    depmirror.run("export", *depmirror.options(), "--lock", depmirror.lock, bundle)
    depmirror.move_to_an_empty_mirror()
    depmirror.run("import", *depmirror.options(), bundle)


def ask_in_turn(origin, *requests):
    """A script for requests such as "+a" (arrives), "-a" (404), "!a" (403) and "?a" (HEAD, 404)."""
    lines = []
    for request in requests:
        url = f"{HOST}/{request[1:]}"
        if request[0] == "+":
            origin.add_file(url, b"content")
        elif request[0] == "!":
            origin.answer(url, 403, b"<Error/>")
        lines.append(f"{STATUS} {'-I' if request[0] == '?' else ''} '{url}'")
    return "\n".join(lines)


@pytest.mark.parametrize("status", [404, 410])
def test_an_absence_replays_frozen_and_after_an_import(depmirror, origin, status):
    origin.answer(GONE, status)
    script = f"{STATUS} {GONE}"
    depmirror.build(script)
    assert depmirror.pins() == [f"answer {GONE} GET {status}"]
    assert header(depmirror) == "# depmirror lock 2"
    carry_to_an_empty_mirror(depmirror)
    assert depmirror.build(script, *REPLAY).stdout == str(status)
    depmirror.lock.unlink()
    assert depmirror.build(script, "--offline").stdout == str(status)


def test_a_swallowed_failure_fails_a_strict_run_also_when_the_lock_replays_it(depmirror):
    script = f"curl -fs {GONE} || true"
    assert "--allow-missing" in depmirror.build(script).stderr
    for options in ((), REPLAY):
        summary = depmirror.build(script, "--strict", *options, status=1).stderr
        assert f"--update={GONE}" in summary and "1 failed" in summary


@pytest.mark.parametrize("rest, options, status", [("", (), 22), ("|| true", ("--strict",), 1)])
def test_an_absence_that_failed_the_run_is_asked_for_again(
        depmirror, origin, rest, options, status):
    depmirror.build(f"curl -fs {GONE} {rest}", *options, status=status)
    assert not depmirror.lock.exists()
    origin.add_file(GONE, b"here")
    assert depmirror.build(f"curl -fs {GONE} {rest}", *options).stdout == "here"


def test_a_pinned_absence_holds_until_it_is_updated(depmirror, origin):
    depmirror.build(f"{STATUS} {GONE}; {STATUS} -I {GONE}")
    origin.add_file(GONE, b"here")
    assert depmirror.build(f"{STATUS} {GONE}").stdout == "404"
    assert depmirror.build(f"{STATUS} {GONE}", f"--update={GONE}").stdout == "200"
    assert depmirror.pins() == [pin_file(GONE, b"here")]


def test_an_absence_never_replaces_a_pinned_file(depmirror):
    depmirror.lock.write_text(f"# depmirror lock 1\n{pin_file(GONE, b'once')}\n")
    assert depmirror.build(f"{STATUS} {GONE}", "--update").stdout == "404"
    assert depmirror.pins() == [pin_file(GONE, b"once")]


def test_what_the_build_then_uploads_is_not_pinned_as_absent(depmirror, origin):
    origin.answer(GONE, 201, only=lambda request: request.method == "PUT")
    depmirror.build(f"curl -fsI {GONE} || curl -fsS -X PUT -d content {GONE}")
    assert depmirror.pins() == []


def test_lock_takes_the_spare_of_a_url_that_is_pinned_as_absent(depmirror, origin, archive):
    depmirror.build(f"{STATUS} {GONE}")
    origin.add_file(GONE, archive.content)
    for urls, status in ((GONE, 1), (f"{GONE} {archive.url}", 0)):
        (depmirror.home / "CMakeLists.txt").write_text(f"ExternalProject_Add(z URL {urls})\n")
        result = depmirror.run("lock", depmirror.home, "--lock", depmirror.lock,
                               *depmirror.options(), status=status)
        assert "when the lock was recorded" in result.stderr


def test_a_redirect_to_a_missing_archive_replays(depmirror, origin):
    origin.redirect(GONE, "https://cdn.test/1f")
    recorded = depmirror.build(f"{STATUS} {GONE}", "--strict", "--allow-missing", "gone-*")
    assert "warning" not in recorded.stderr
    carry_to_an_empty_mirror(depmirror)
    assert depmirror.build(f"{STATUS} {GONE}", *REPLAY).stdout == "404"


def test_an_absence_keeps_its_text_and_the_headers_that_clients_read(depmirror, origin):
    origin.answer(GONE, 404, b"no such file")
    origin.answer(f"{HOST}/b", 404, headers={"X-Error-Code": "EntryNotFound", "X-Other": "7"})
    script = f"curl -s {GONE}; curl -sI {HOST}/b | grep -i x-error-code | cut -d: -f2"
    printed = depmirror.build(script).stdout
    assert f"answer {HOST}/b HEAD 404 x-error-code=EntryNotFound" in depmirror.pins()
    assert depmirror.build(script, *REPLAY).stdout == printed and "no such file" in printed


def test_an_absence_behind_a_login_replays_and_grants_nothing(depmirror):
    script = f"{STATUS} -u user:secret {GONE}"
    depmirror.build(script)
    assert depmirror.pins() == [f"answer {GONE} GET 404 private"]
    assert header(depmirror) == "# depmirror lock 3"
    carry_to_an_empty_mirror(depmirror)
    assert depmirror.build(script, *REPLAY).stdout == "404"
    assert not depmirror.holds(b"secret") and not list(depmirror.data.rglob("grants/*"))


def test_a_403_is_pinned_only_if_it_stands_for_an_absence(depmirror, origin):
    depmirror.build(ask_in_turn(origin, "!api/limited"))
    assert depmirror.pins() == []
    depmirror.build(ask_in_turn(origin, "!one/a-1.zip", "+two/a-1.zip"))
    assert f"answer {HOST}/one/a-1.zip GET 403" in depmirror.pins()
    assert header(depmirror) == "# depmirror lock 3"


@pytest.mark.parametrize("requests", [
    "-one/a-1.tar.gz !two/a-1.tar.gz +three/a-1.tar.gz",
    "-mirror/forge.test/o/lib/archive/v1.zip +o/lib/archive/v1.zip",
    "+simple/my-lib/ !cpu/my-lib/",
    "-go/x.test/@v/list -go/x.test/!lib/sub/@v/v1.0.0.info +go/x.test/!lib/@v/v1.0.0.zip "
    "-go/sumdb/sum.test/supported",
    "-m/g/maven-metadata.xml +m/g/a/1/a-1.pom -m/g/a/1/a-1.pom.sha1 -m/g/a/1/a-1.module "
    "?m/g/a/1/a-1.jar",
    "-c/noarch/repodata.json.zst +c/noarch/repodata.json !c/linux-64/repodata.json -c/notices.json",
    "-one/v2/conans/z/1/_/_/latest +two/v2/conans/z/1/_/_/latest "
    "-two/v2/conans/z/1/_/_/revisions/1f/packages/2e/latest",
    "-one/bazel_registry.json -one/modules/z/1/MODULE.bazel +two/modules/z/1/MODULE.bazel",
    "+os/repodata/repomd.xml -os/repodata/repomd.xml.asc",
    "+o/m/resolve/main/config.json ?o/m/resolve/main/added_tokens.json",
], ids=["mirrors", "forge", "pip", "go", "maven", "conda", "conan", "bazel", "dnf", "models"])
def test_a_probe_or_a_spare_mirror_is_no_failure(depmirror, origin, requests):
    script = ask_in_turn(origin, *requests.split())
    recorded = depmirror.build(script, "--strict")
    replayed = depmirror.build(script, "--strict", *REPLAY)
    assert replayed.stdout == recorded.stdout
    for summary in (recorded.stderr, replayed.stderr):
        assert "error" not in summary and "warning" not in summary


@pytest.mark.parametrize("requests", [
    "-o/one/archive/v1.zip +o/two/archive/v1.zip",
    "+one/a-1.zip -two/a-1.zip",
    "-download/v1.0/tool.zip +download/v2.0/tool.zip",
    "-one/get.php?id=1 +two/get.php?id=2",
    "!simple/lib/ +simple/other/",
    "-go/x.test/lib/@v/list +go/x.test/other/@v/v1.0.0.zip",
    "+go/x.test/lib/@v/v1.0.0.mod -go/x.test/lib/@v/v1.0.0.zip",
    "+m/g/a/1/a-1.pom -m/g/a/1/a-1.jar",
    "-c/noarch/repodata.json +d/noarch/repodata.json",
])
def test_what_only_looks_like_a_probe_is_a_failure(depmirror, origin, requests):
    script = ask_in_turn(origin, *requests.split())
    assert "1 failed" in depmirror.build(script, "--strict", status=1).stderr


def test_a_mirror_that_is_down_is_no_failure_when_the_next_one_works(
        depmirror, origin, archive, lib):
    origin.fail(host="down.test")
    name = archive.url.rsplit("/", 1)[1]
    script = (f"curl -fsO https://down.test/{name} || curl -fsO {archive.url}\n"
              f"git clone -q https://origin.test/old/lib || git clone -q {lib.url}")
    for options in ((), REPLAY):
        assert "0 failed" in depmirror.build(script, "--strict", *options).stderr


def test_wrong_content_has_no_excuse(depmirror, origin):
    depmirror.lock.write_text(pin_file(f"{HOST}/one/a-1.zip", b"genuine") + "\n")
    script = ask_in_turn(origin, "+one/a-1.zip", "+two/a-1.zip")
    assert "1 failed" in depmirror.build(script, "--strict", "--allow-missing=*", status=1).stderr


def test_mirrors_that_a_build_file_lists_may_have_different_names(depmirror, origin):
    (depmirror.home / "CMakeLists.txt").write_text(
        f"ExternalProject_Add(z URL {GONE} {HOST}/v1.tar.gz)\n")
    script = ask_in_turn(origin, "-gone-1.tar.gz", "+v1.tar.gz")
    assert "warning" not in depmirror.build(script, "--strict").stderr


@pytest.mark.parametrize("pattern, status", [
    ("*.tar.gz", 0), (GONE, 0), ("gone-1.tar.gz", 0), ("files.test/", 0), ("gone", 1), ("/", 1)])
def test_allow_missing_covers_the_urls_that_match(depmirror, pattern, status):
    result = depmirror.build(
        f"curl -fs '{GONE}?v=1' || true; git clone -q https://origin.test/acme/gone.git || true",
        "--strict", "--allow-missing", pattern, "--allow-missing=git@origin.test:acme/gone.git",
        status=status)
    assert f"{status} failed" in result.stderr


def test_a_missing_branch_is_a_failure_in_the_listing_of_any_git(depmirror, lib):
    """This is how git 2.49 and later begin `clone --depth=1 -b nope`."""
    prefixes = ["refs/heads/", "refs/tags/", "nope", "refs/nope", "refs/tags/nope",
                "refs/heads/nope", "refs/remotes/nope", "refs/remotes/nope/HEAD"]
    lines = "".join(f"{len(each) + 16:04x}ref-prefix {each}\n" for each in prefixes)
    (depmirror.home / "request").write_text(f"0014command=ls-refs\n0001{lines}0000")
    script = (f"git clone -q {lib.url}; curl -fsS -H Git-Protocol:version=2 "
              f"--data-binary @$HOME/request {lib.url}/git-upload-pack")
    assert "no branch or tag 'nope'" in depmirror.build(script, "--strict", status=1).stderr


def test_a_missing_branch_is_no_failure_if_the_build_then_takes_another(depmirror, lib):
    script = f"git clone -q -b nope {lib.url} || git clone -q --depth=1 -b stable {lib.url}"
    assert "warning" not in depmirror.build(script, "--strict").stderr
