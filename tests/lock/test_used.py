"""The lock marks the version of each repository that the build used, and `sbom` lists it."""

import io
import json
import zipfile

import pytest

from support import pin_ref, tarball


def mark(repository, version):
    return f"# used: {repository.url} {version}"


def marks(depmirror):
    return [line for line in depmirror.lock.read_text().splitlines() if line.startswith("# used:")]


def declare(depmirror, repository, ref):
    (depmirror.home / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.14)\nproject(p NONE)\ninclude(FetchContent)\n"
        f"FetchContent_Declare(lib GIT_REPOSITORY {repository.url} GIT_TAG {ref})\n"
        "FetchContent_MakeAvailable(lib)\n")


def lock_tree(depmirror, *options, status=0):
    return depmirror.run("lock", depmirror.home, "--lock", depmirror.lock, *depmirror.options(),
                         *options, status=status)


def versions(depmirror):
    bom = json.loads(depmirror.run("sbom", "--lock", depmirror.lock).stdout)
    return [(each["name"], each.get("version")) for each in bom["components"]]


def test_a_new_tag_changes_one_line_also_without_a_new_clone(depmirror, lib):
    declare(depmirror, lib, "v1")
    assert "->" not in depmirror.build("cmake -S $HOME -B $HOME/build").stderr
    before = depmirror.lock.read_text()
    declare(depmirror, lib, "v2")
    assert "depmirror: lib v1 -> v2\n" in depmirror.build("cmake $HOME/build").stderr
    assert depmirror.lock.read_text() == before.replace(
        mark(lib, "refs/tags/v1"), mark(lib, "refs/tags/v2")) != before
    assert before.startswith("# depmirror lock 1\n") and versions(depmirror) == [("lib", "v2")]


def test_lock_marks_what_the_tree_declares(depmirror, lib):
    declare(depmirror, lib, "v1")
    lock_tree(depmirror)
    declare(depmirror, lib, "v2")
    assert "lib v1 -> v2\n" in lock_tree(depmirror).stdout
    declare(depmirror, lib, "origin/stable")
    assert json.loads(lock_tree(depmirror, "--json").stdout)["changes"] == [
        {"url": lib.url, "from": "v2", "to": f"stable@{lib.id('stable')[:12]}"}]
    assert marks(depmirror) == [mark(lib, "refs/heads/stable")]


@pytest.mark.parametrize("script, version", [
    ("git clone -q {url}", "refs/heads/main"),
    ("git clone -q {url} .; git checkout -q twin", "refs/tags/twin"),
    ("git clone -q {url} .; git reset -q --hard v1", "refs/tags/v1"),
    ("git clone -q {url} .; git checkout -q {untagged}", "{untagged}"),
    ("git clone -q {url} .; git checkout -q v1; "
     "git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m patch", "refs/tags/v1"),
    ("git clone -q -b v2 {url}; rm -rf lib", "refs/tags/v2"),
    ("git -c protocol.version=0 clone -q --depth=1 -b stable {url}; rm -rf lib",
     "refs/heads/stable"),
    ("git init -q; git fetch -q {url} {untagged}", "{untagged}"),
    ("git clone -q --no-checkout {url}", None),
], ids=["branch", "twin", "reset", "commit", "patched", "named", "shallow", "by-id", "unknown"])
def test_the_mark_comes_from_the_checkout_or_else_from_the_requests(
        depmirror, lib, script, version):
    lib.tag("twin", "v1")
    lib.commit(branch="stable")
    values = {"url": lib.url, "untagged": lib.commit()}
    lib.commit()
    depmirror.build(script.format(**values))
    assert marks(depmirror) == ([mark(lib, version.format(**values))] if version else [])


def test_the_scan_tells_the_version_of_a_checkout_that_is_gone(depmirror, lib):
    declare(depmirror, lib, "v2")
    depmirror.build("cmake -S $HOME -B build; rm -rf build")
    assert marks(depmirror) == [mark(lib, "refs/tags/v2")]


def test_two_versions_in_one_build_are_two_components(depmirror, lib):
    depmirror.build(f"git clone -q -b v1 {lib.url} a; git clone -q -b v2 {lib.url} b")
    assert versions(depmirror) == [("lib", "v1"), ("lib", "v2")]


def test_old_checkouts_and_failed_or_empty_builds_leave_the_mark(depmirror, lib):
    depmirror.build(f"git clone -q -b v1 {lib.url} $HOME/old")
    depmirror.build(f"git clone -q -b v2 {lib.url} $HOME/new")
    depmirror.build("git -C $HOME/old status")
    depmirror.build(f"git clone -q {lib.url} .; git checkout -q nope", status=1)
    assert marks(depmirror) == [mark(lib, "refs/tags/v2")]


def test_an_update_shows_a_tag_that_upstream_moved(depmirror, lib):
    script = f"git clone -q -b v1 {lib.url}"
    depmirror.build(script)
    old = lib.id("v1")
    lib.set_refs({"refs/tags/v1": lib.commit()})
    assert f"lib v1@{old[:12]} -> v1@{lib.id()[:12]}" in depmirror.build(script, "--update").stderr


def test_a_mark_pins_nothing_and_other_comments_are_no_marks(depmirror, lib, archive):
    depmirror.lock.write_text("\r\n".join([
        "# used: by the tests", f" #  Used:  {lib.url}.git  refs/tags/v1 ",
        "# used: https://origin.test/removed refs/tags/v1",
        pin_ref(lib.url, "refs/tags/v1", lib.id("v1")),
        pin_ref(lib.url, "refs/heads/main", lib.id())]))
    assert versions(depmirror) == [("lib", "v1")]
    depmirror.build(f"curl -fsO {archive.url}")
    assert marks(depmirror) == ["# used: by the tests", mark(lib, "refs/tags/v1")]


def test_lock_refuses_to_update_what_it_cannot_find(depmirror, lib, archive):
    depmirror.build(f"curl -fsO {archive.url}")
    declare(depmirror, lib, "v1")
    before = depmirror.lock.read_text()
    assert "spelling" in lock_tree(depmirror, f"--update={lib.url}x", status=2).stderr
    assert depmirror.lock.read_text() == before
    lock_tree(depmirror, f"--update={lib.url}.git")
    assert "run --update" in lock_tree(depmirror, f"--update={archive.url}", status=1).stderr


def add_archives(origin, *paths):
    urls = [f"https://files.test/{path}" for path in paths]
    for url in urls:
        origin.add_file(url, tarball({"z/a.txt": url.encode()}))
    return urls


def download(depmirror, *urls, status=0):
    script = "".join(f"curl -fsO {url}; " for url in urls)
    return depmirror.build(f"{script}exit {status}", status=status).stderr


def listed_urls(depmirror):
    bom = json.loads(depmirror.run("sbom", "--lock", depmirror.lock).stdout)
    return {each["externalReferences"][0]["url"] for each in bom["components"]}


@pytest.mark.parametrize("old, new, change", [
    ("zlib-1.2.13.tar.gz", "zlib-1.3.tar.gz", "zlib 1.2.13 -> 1.3"),
    ("o/fmt/archive/refs/tags/v9.zip", "o/fmt/archive/refs/tags/v10.0-rc1.zip",
     "fmt v9 -> v10.0-rc1"),
    ("1.82.0/boost_1_82_0.7z", "1.83.0/boost_1_83_0.7z", "boost 1_82_0 -> 1_83_0"),
    ("o/lib/archive/0a1b2c3d.tgz", "o/lib/archive/ffee0011.tgz", "lib 0a1b2c3d -> ffee0011"),
])
def test_a_new_version_of_an_archive_replaces_the_old_one(depmirror, origin, old, new, change):
    old, new = add_archives(origin, old, new)
    download(depmirror, old)
    assert f"depmirror: {change}\n" in download(depmirror, new, status=1)
    assert listed_urls(depmirror) == {new}
    assert "wrote" not in download(depmirror, new)
    depmirror.build(f"curl -fsO {old}", "--frozen", "--offline")
    download(depmirror, old)
    assert listed_urls(depmirror) == {old}
    download(depmirror, old, new)
    assert listed_urls(depmirror) == {old, new}


@pytest.mark.parametrize("paths", [
    "z-1.2-x86_64.tar.gz z-1.2-arm64.tar.gz",
    "z-cuda11.8.tar.gz z-cuda12.1.tar.gz",
    "part-1.zip part-2.zip part-3.zip",
    "z/-/z-1.0.0.tgz z/-/z-2.0.0.tgz",
], ids=["platforms", "variants", "parts", "npm"])
def test_other_archives_replace_nothing(depmirror, origin, paths):
    urls = add_archives(origin, *paths.split())
    download(depmirror, *urls[:-1])
    assert "->" not in download(depmirror, urls[-1])
    assert listed_urls(depmirror) == set(urls)


def test_the_tree_tells_which_version_of_an_archive_is_used(depmirror, origin):
    def declare_archive(url):
        (depmirror.home / "CMakeLists.txt").write_text(
            f"include(FetchContent)\nFetchContent_Declare(z URL {url})\n"
            "FetchContent_MakeAvailable(z)\n")

    old, new = add_archives(origin, "z-1.2.tar.gz", "z-1.3.tar.gz")
    declare_archive(old)
    lock_tree(depmirror)
    declare_archive(new)
    assert "z 1.2 -> 1.3\n" in lock_tree(depmirror).stdout
    assert "unchanged" in lock_tree(depmirror, "--update").stdout
    assert listed_urls(depmirror) == {new}
    declare_archive(old)
    assert "z 1.3 -> 1.2\n" in download(depmirror)
    assert listed_urls(depmirror) == {old}


def test_lock_marks_what_a_zip_with_chinese_names_declares(depmirror, origin, lib):
    declare(depmirror, lib, "v1")
    lists, content = depmirror.home / "CMakeLists.txt", io.BytesIO()
    url = "https://files.test/z.zip"
    with zipfile.ZipFile(content, "w") as archive:
        archive.write(lists, "第三方/CMakeLists.txt")
    origin.add_file(url, content.getvalue())
    lists.write_text(f"FetchContent_Declare(z URL {url})\nFetchContent_MakeAvailable(z)\n")
    lock_tree(depmirror)
    assert marks(depmirror) == [mark(lib, "refs/tags/v1")]
