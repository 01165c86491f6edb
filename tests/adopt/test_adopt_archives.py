"""`adopt` of archives, of downloads, and of a whole build tree."""

import io
import json
import shutil
import tarfile
import zipfile

import pytest

from support import pin_file, sha256, tarball
from support.superbuild import ARCHIVE_URL, EXPECTED, Superbuild
from support.trees import empty

URL = "https://origin.test/z-1.tar.gz"
CONTENT = tarball({"z/a.txt": b"a"})


def pack(sandbox, directory, *entries):
    """A tar of the directory, and then of these entries."""
    path = sandbox.path("archive")
    with tarfile.open(path, "w") as archive:
        archive.add(directory, "third_party")
        for entry in entries:
            archive.addfile(entry, io.BytesIO(b"x" * entry.size))
    return path


def entry(name, kind=tarfile.REGTYPE, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.size = kind, str(target), int(kind == tarfile.REGTYPE)
    return info


def saved(sandbox, content):
    path = sandbox.path("download")
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("kind", ["gztar", "xztar", "zip"])
def test_an_archive_of_clones_is_searched(depmirror, user, lib, adopt, offline, sandbox, kind):
    path = shutil.make_archive(sandbox.path("third_party"), kind, user.clone(lib.url).path)
    assert adopt(path)["adopted"][0]["url"] == lib.url
    assert not list(depmirror.data.glob("adopted/*/tmp/scratch-*"))
    assert offline(f"git clone -q {lib.url} c; git -C c rev-parse HEAD") == lib.id()


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_a_zip_from_another_system_is_read(user, lib, adopt, sandbox, separator):
    clone, path = user.clone(lib.url).path, sandbox.path("archive")
    with zipfile.ZipFile(path, "w") as archive:
        for file in filter(lambda each: each.is_file(), clone.rglob("*")):
            parts = ["第三方", *file.relative_to(clone).parts]
            archive.writestr(separator.join(parts), file.read_bytes())
            archive.writestr("/".join(["__MACOSX", *parts[:-1], f"._{file.name}"]), b"notes")
    report = adopt(path)
    assert [each["path"] for each in report["adopted"]] == [f"{path}:第三方"]
    assert report["skipped"] == []


@pytest.mark.parametrize("options", [[], ["--bare"]])
def test_a_packed_clone_is_no_download_unless_its_url_names_one(user, lib, adopt, sandbox, options):
    path = pack(sandbox, user.clone(lib.url, *options).path)
    assert [each["kind"] for each in adopt(path, "--as", lib.url)["adopted"]] == ["git"]
    assert [each["kind"] for each in adopt(path, "--as", f"{lib.url}.tar")["adopted"]] == ["file"]


@pytest.mark.parametrize("way", ["gitdir", "commondir", "alternates", "link", "relative link"])
def test_nothing_is_followed_out_of_an_archive(depmirror, user, lib, adopt, sandbox, way):
    outside = user.clone(lib.url).path / ".git"
    tree = sandbox.directory("tree")
    if way == "gitdir":
        (tree / ".git").write_text(f"gitdir: {outside}\n")
    else:
        shutil.copytree(outside, tree / ".git", ignore=shutil.ignore_patterns("objects"))
    if way == "commondir":
        (tree / ".git/commondir").write_text(f"{outside}\n")
    elif way == "alternates":
        (tree / ".git/objects/info").mkdir(parents=True)
        (tree / ".git/objects/info/alternates").write_text(f"{outside}/objects\n")
    elif "link" in way:
        climb = "" if way == "link" else "../" * 30
        (tree / ".git/objects").symlink_to(f"{climb}{outside}/objects")
    report = adopt(pack(sandbox, tree), "--public", status=1)
    assert report["adopted"] == [] and "the archive" in report["skipped"][0]["cause"]
    assert not list(depmirror.data.rglob("*.pack"))


def test_an_archive_writes_nothing_outside_the_mirror(user, lib, adopt, sandbox):
    target = sandbox.directory("target")
    (target / "kept").write_text("kept")
    path = pack(sandbox, user.clone(lib.url).path,
                entry(f"{'../' * 30}{target}/a"), entry(f"{target}/b"),
                entry("door", tarfile.SYMTYPE, target), entry("door/c"),
                entry("same", tarfile.LNKTYPE, target / "kept"), entry("same"),
                entry("pipe/HEAD", tarfile.FIFOTYPE))
    assert len(adopt(path)["adopted"]) == 1
    assert [(each.name, each.read_text()) for each in target.iterdir()] == [("kept", "kept")]


def test_an_archive_that_unpacks_to_too_much_is_refused_at_once(adopt, sandbox):
    huge = entry("zeros")
    huge.size = 1 << 32
    report = adopt(saved(sandbox, huge.tobuf() + bytes(1024)), status=1)
    assert "unpacks to more than" in report["failed"][0]["cause"]


def test_a_truncated_archive_gives_the_clones_before_the_cut(user, lib, adopt, sandbox):
    last = entry("last")
    last.size = 1 << 20
    path = pack(sandbox, user.clone(lib.url).path, last)
    path.write_bytes(path.read_bytes()[:-(1 << 19)])
    report = adopt(path, status=1)
    assert "damaged" in report["failed"][0]["cause"] and report["adopted"][0]["complete"]


def test_a_download_is_served_under_the_url_that_is_named(adopt, offline, sandbox):
    path = saved(sandbox, CONTENT)
    assert adopt(path, "--as", URL)["adopted"][0]["sha256"] == sha256(CONTENT)
    assert sha256(CONTENT) in offline(f"curl -fsS {URL} | sha256sum; curl -fsSI {URL}")
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize("content, cause", [
    (CONTENT[:-20], "cannot be unpacked"), (b"", "is empty"),
    (b"<!DOCTYPE html><html>Log in</html>", "web page")])
def test_a_broken_download_is_refused(depmirror, adopt, sandbox, content, cause):
    assert cause in adopt(saved(sandbox, content), "--as", URL, status=1)["failed"][0]["cause"]
    assert depmirror.status()["files"] == []


def test_a_download_must_match_its_pin_and_its_declared_hash(depmirror, adopt, sandbox):
    other, path = tarball({"z/a.txt": b"b"}), saved(sandbox, CONTENT)
    lock = depmirror.write_lock(pin_file(URL, other))
    cause = adopt(path, "--as", URL, "--lock", lock, status=1)["failed"][0]["cause"]
    assert sha256(other) in cause and sha256(CONTENT) in cause
    (depmirror.home / "CMakeLists.txt").write_text(
        f"file(DOWNLOAD {URL} z.tgz EXPECTED_HASH SHA256={sha256(other)})\n")
    assert sha256(other) in adopt(path, "--as", URL, status=1)["failed"][0]["cause"]


def test_a_pin_or_a_declared_hash_gives_a_file_its_url(depmirror, adopt, sandbox):
    tree = sandbox.directory("tree")
    (tree / "CMakeLists.txt").write_text(
        f"file(DOWNLOAD {URL} z.tgz EXPECTED_HASH SHA256={sha256(CONTENT)})\n")
    (tree / "renamed.tgz").write_bytes(CONTENT)
    (tree / "weights").write_bytes(b"pinned")
    zipfile.ZipFile(tree / "unknown.zip", "w").close()
    lock = depmirror.write_lock(pin_file("https://origin.test/w.bin", b"pinned"))
    report = adopt(tree, "--lock", lock)
    assert [each["url"] for each in report["adopted"]] == [URL, "https://origin.test/w.bin"]
    assert [each["path"] for each in report["skipped"]] == [f"{tree}/unknown.zip"]


def test_downloads_are_found_in_a_moved_build_tree(origin, user, authority, adopt, sandbox):
    source, build = sandbox.directory("source"), sandbox.directory("build")
    plain = origin.add_file("https://origin.test/plain-1.tar.gz", tarball({"plain/a": b"a"}))
    (source / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.14)
        project(top NONE)
        set(CMAKE_TLS_CAINFO {authority.certificate})
        include(FetchContent)
        FetchContent_Declare(z URL {origin.add_file(URL, CONTENT)}
                             TLS_CAINFO {authority.certificate})
        FetchContent_Populate(z)
        file(DOWNLOAD {plain} ${{CMAKE_BINARY_DIR}}/plain-1.tar.gz)
    """)
    user.run("cmake", source, cwd=build)
    assert [each["url"] for each in adopt(build, "--dry-run")["adopted"]] == [URL, plain]
    for cache in list(build.rglob("CMakeCache.txt")):
        cache.unlink()
    assert [each["url"] for each in adopt(pack(sandbox, build / "_deps"))["adopted"]] == [URL]


@pytest.mark.slow
def test_a_built_tree_becomes_an_air_gap_bundle(depmirror, new_mirror, origin, user, authority,
                                                publish, adopt, sandbox):
    project = Superbuild(sandbox, origin, publish)
    assert project.run(user, authority.certificate) == EXPECTED
    [build] = sandbox.root.glob("build-*")
    built = pack(sandbox, build)
    empty(build)
    origin.fail()
    assert adopt(built)["failed"] == []

    locked = depmirror.run("lock", *depmirror.options(), "--offline", "--json", project.source,
                           "-DGIT_URL=https://origin.test", f"-DHASHED_COMMIT={project.commit}",
                           f"-DARCHIVE_HASH={sha256(project.archive)}",
                           f"-DARCHIVE_URL={ARCHIVE_URL}")
    unconfirmed = [each["url"] for each in json.loads(locked.stdout)["unconfirmed"]]
    assert len(unconfirmed) == 7 and all(url in locked.stderr for url in unconfirmed)
    bundle = sandbox.path("bundle")
    exported = depmirror.run("export", *depmirror.options(), "--offline", bundle)
    assert "not yet compared with upstream" in exported.stderr

    inside = new_mirror()
    inside.run("import", *inside.options(), bundle)
    server = inside.serve("--lock", inside.lock, "--frozen", "--offline")
    assert project.run(server.client(), inside.data / "ca/ca.pem") == EXPECTED
