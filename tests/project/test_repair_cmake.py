"""`check` and `repair` on ExternalProject and FetchContent directories.

`make test-old-clients` and `make test-new-clients` repeat this file with other versions.
"""

import shutil

import pytest

from support import noise, pin_ref, sha256, tarball
from support.trees import DAMAGE, broken, empty, git, lose_blob, repair, snapshot

PREAMBLE = """
cmake_minimum_required(VERSION 3.16)
project(superbuild NONE)
include(ExternalProject)
include(FetchContent)
set(SOURCES ${CMAKE_BINARY_DIR}/deps)
file(MAKE_DIRECTORY ${SOURCES})

# Its build step copies a header, so that what it was built from shows.
function(dependency name header)
  ExternalProject_Add(${name} SOURCE_DIR ${SOURCES}/${name} ${ARGN}
    UPDATE_COMMAND "" CONFIGURE_COMMAND "" INSTALL_COMMAND ""
    BUILD_COMMAND cp <SOURCE_DIR>/${header} ${CMAKE_BINARY_DIR}/${name}.out)
endfunction()
"""
PATCH = 'PATCH_COMMAND sh -c "mkdir patched && echo patched >> {}"'
ARCHIVE_URL = "http://files.test/dist/lib-1.tar.gz"
ARCHIVE = tarball({"lib-1/dep.h": b"version 1\n", "lib-1/ballast": noise(50_000)})


class Project:
    def __init__(self, tree, client, lines):
        self.tree, self.client, self.build = tree, client, tree / "build"
        self.build.mkdir()
        (tree / "CMakeLists.txt").write_text(PREAMBLE + "\n".join(lines) + "\n")
        client.run("cmake", "..", cwd=self.build)
        self.uses_ninja = (self.build / "build.ninja").exists()

    def make(self, status=0):
        """Build, and return what each dependency that was built this time was built from."""
        for output in self.build.glob("*.out"):
            output.unlink()
        ninja = self.uses_ninja
        self.client.run("cmake", "--build", self.build, "--parallel", "2", "--",
                        "-k0" if ninja else "-k", status=min(status, 1) if ninja else status)
        return {output.stem: output.read_text() for output in self.build.glob("*.out")}


@pytest.fixture
def dep(publish):
    dep = publish("deps/dep")
    dep.tag("v1", dep.commit({"dep.h": "version 1\n", "CMakeLists.txt": "\n"}), annotated=True)
    dep.commit({"dep.h": "version 2\n"})
    return dep


@pytest.fixture
def configure(sandbox, client, origin):
    origin.add_file(ARCHIVE_URL, ARCHIVE)
    return lambda *lines: Project(sandbox.directory("project"), client, lines)


@pytest.mark.slow
def test_every_kind_of_damage_is_repaired_and_the_build_passes_with_no_network(
        configure, depmirror, dep, origin):
    project = configure(*(f"dependency({name} dep.h GIT_REPOSITORY {dep.url} GIT_TAG v1)"
                          for name in [*DAMAGE, "healthy"]))
    assert broken(depmirror, project.tree) == {}
    project.make()
    assert broken(depmirror, project.tree) == {}
    depmirror.stop()
    origin.fail()
    for name, (damage, _) in DAMAGE.items():
        damage(project.build / "deps" / name)
    assert broken(depmirror, project.build) == {
        f"deps/{name}": problem for name, (_, problem) in DAMAGE.items()}
    repair(depmirror, project.build, "--offline")
    assert project.make() == {name: "version 1\n" for name in DAMAGE}
    assert broken(depmirror, project.tree) == {}


@pytest.mark.slow
def test_archives_are_replaced_and_extracted_again(configure, depmirror, origin):
    hashed = f"URL_HASH SHA256={sha256(ARCHIVE)}"
    project = configure(*(
        f"dependency({name} dep.h URL {ARCHIVE_URL} {more})" for name, more in {
            "cut": hashed, "unhashed": "", "swapped": hashed, "tidied": hashed,
            "emptied": f"PREFIX own STAMP_DIR ${{CMAKE_BINARY_DIR}}/stamps {PATCH.format('dep.h')}",
        }.items()))
    project.make()
    depmirror.stop()
    origin.fail()
    for name, content in {"cut": ARCHIVE[:9000], "unhashed": ARCHIVE[:-900],
                          "swapped": tarball({"other": b""})}.items():
        (project.build / f"{name}-prefix/src/lib-1.tar.gz").write_bytes(content)
    (project.build / "tidied-prefix/src/lib-1.tar.gz").unlink()
    (project.build / "deps/cut/dep.h").write_text("mine\n")
    empty(project.build / "deps/emptied")

    assert broken(depmirror, project.build) == {
        "deps/cut": "truncated", "deps/unhashed": "truncated", "deps/swapped": "corrupt",
        "deps/emptied": "empty"}
    repair(depmirror, project.build, "--offline")
    assert project.make() == {"emptied": "version 1\npatched\n"} | {
        name: "version 1\n" for name in ("cut", "unhashed", "swapped")}
    assert (project.build / ".depmirror-saved/cut.1/files/dep.h").read_text() == "mine\n"


def test_fetches_that_failed_are_made_good(configure, depmirror, dep, origin):
    late = "http://files.test/late.tar.gz"
    project = configure(
        f"dependency(branch dep.h GIT_REPOSITORY {dep.url} GIT_TAG main GIT_REMOTE_NAME up)",
        f"dependency(short dep.h GIT_REPOSITORY {dep.url} GIT_TAG {dep.id('main^')[:9]})",
        f"dependency(file dep.h URL http://files.test/gone.tar.gz {late})")
    origin.remove(dep.url)
    origin.add_file(late, ARCHIVE[:9000])
    project.make(status=2)
    # Ninja repeats a step that it never saw finish, and a file without a hash is fetched again.
    if not project.uses_ninja:
        depmirror.stop()
    origin.add_repository(dep.url, dep.path)
    origin.add_file(late, ARCHIVE)
    assert broken(depmirror, project.build) == {
        "deps/branch": "missing", "deps/short": "missing", "deps/file": "truncated"}
    repair(depmirror, project.build)
    assert project.make() == {
        "branch": "version 2\n", "short": "version 1\n", "file": "version 1\n"}
    assert git(project.build / "deps/branch", "rev-parse", "--abbrev-ref", "@{u}") == "up/main"


@pytest.mark.slow
def test_patches_are_applied_once_after_a_repair(configure, depmirror, publish, dep):
    outer = publish("deps/outer")
    outer.tag("v1", outer.commit(submodules={"inner": ("../dep", dep.id("main^"))}))
    project = configure(
        f"FetchContent_Declare(fetched GIT_REPOSITORY {dep.url} GIT_TAG v1 UPDATE_COMMAND \"\"",
        f"  {PATCH.format('dep.h')})", "FetchContent_MakeAvailable(fetched)",
        f"dependency(outer inner/dep.h GIT_REPOSITORY {outer.url} GIT_TAG v1 GIT_SHALLOW ON",
        f"  {PATCH.format('inner/dep.h')})",
        f"dependency(plain inner/dep.h GIT_REPOSITORY {outer.url} GIT_TAG v1)")
    project.make()
    assert broken(depmirror, project.build) == {}
    depmirror.stop()
    lose_blob(project.build / "_deps/fetched-src")
    empty(project.build / "deps/outer/inner")
    empty(project.build / "deps/plain/inner")
    assert broken(depmirror, project.build) == {
        "_deps/fetched-src": "corrupt", "deps/outer/inner": "empty", "deps/plain/inner": "empty"}
    repair(depmirror, project.build, "--offline")
    assert project.make() == {"outer": "version 1\npatched\n", "plain": "version 1\n"}
    assert (project.build / "_deps/fetched-src/dep.h").read_text() == "version 1\npatched\n"


def test_a_submodule_that_an_external_project_builds_is_built_again(
        client, depmirror, publish, dep):
    top = publish("top")
    top.commit(submodules={"dep": (dep.url, dep.id("main^"))})
    tree = client.clone(top.url, "--recursive").path
    project = Project(tree, client, [
        "ExternalProject_Add(dep SOURCE_DIR ${CMAKE_SOURCE_DIR}/dep CONFIGURE_COMMAND \"\"",
        f"  {PATCH.format('dep.h')} INSTALL_COMMAND \"\"",
        "  BUILD_COMMAND cp <SOURCE_DIR>/dep.h ${CMAKE_BINARY_DIR}/dep.out)"])
    project.make()
    lose_blob(tree / "dep")
    assert "elsewhere" not in str(repair(depmirror, tree))
    assert project.make() == {"dep": "version 1\npatched\n"}

    empty(tree / "dep")
    assert broken(depmirror, tree) == {"dep": "empty"}
    if list(project.build.rglob("*-source_dirinfo.txt")):
        assert broken(depmirror, project.build) == {str(tree / "dep"): "empty"}


def test_a_tree_made_under_another_path_is_repaired_where_it_is_now(
        configure, server, depmirror, sandbox, dep):
    project = configure(
        f"dependency(file dep.h URL {ARCHIVE_URL})",
        "set(SOURCES ${CMAKE_SOURCE_DIR}/third_party)", "file(MAKE_DIRECTORY ${SOURCES})",
        f"dependency(git dep.h GIT_REPOSITORY {server.url}/origin.test/deps/dep GIT_TAG v1)")
    project.make()
    host = shutil.copytree(project.tree, sandbox.path("host"))
    assert broken(depmirror, host) == {}
    empty(host / "third_party/git")
    empty(host / "build/deps/file")
    assert broken(depmirror, host) == {"third_party/git": "empty", "build/deps/file": "empty"}
    before = snapshot(project.tree)

    refused = repair(depmirror, host / "build", "--offline", status=1)["failed"]
    assert ["outside" in each["error"] for each in refused] == [True]
    repair(depmirror, host, "--offline")
    assert snapshot(project.tree) == before
    shutil.rmtree(project.tree)
    host.rename(project.tree)
    assert project.make() == {"git": "version 1\n", "file": "version 1\n"}


def test_an_archive_cannot_write_outside_its_directory(configure, depmirror, origin, sandbox):
    project = configure("dependency(bad dep.h URL http://files.test/bad.tar.gz)")
    origin.add_file("http://files.test/bad.tar.gz", ARCHIVE[:9000])
    project.make(status=2)
    origin.add_file("http://files.test/bad.tar.gz", tarball({"../../../../../escaped": b"out"}))
    assert "cannot extract" in repair(depmirror, project.build, status=1)["failed"][0]["error"]
    assert not list(sandbox.root.rglob("escaped"))


def test_the_lock_in_the_tree_decides_where_a_tag_is(configure, depmirror, dep):
    pinned = dep.id("main^")
    dep.tag("v1")
    project = configure(f"dependency(moved dep.h GIT_REPOSITORY {dep.url} GIT_TAG v1)")
    assert project.make() == {"moved": "version 2\n"}
    depmirror.stop()
    assert broken(depmirror, project.tree) == {}
    shutil.copy(depmirror.write_lock(pin_ref(dep.url, "refs/tags/v1", pinned)),
                project.tree / "depmirror.lock")
    assert broken(depmirror, project.tree) == {"build/deps/moved": "wrong-commit"}
    assert len(repair(depmirror, project.tree, "--dry-run")["repaired"]) == 1
    repair(depmirror, project.tree)
    assert project.make() == {"moved": "version 1\n"}


def test_a_submodule_that_the_build_moves_to_a_tag_is_there_after_a_repair(
        direct, depmirror, publish, dep):
    top = publish("top")
    top.commit(submodules={"dep": (dep.url, dep.id())})
    tree = direct.clone(top.url, "--recursive").path
    project = Project(tree, direct, [
        "execute_process(COMMAND git checkout v1 WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/dep)",
        "add_custom_target(copy ALL cp ${CMAKE_SOURCE_DIR}/dep/dep.h dep.out)"])
    (tree / "dep/.git").write_text("gitdir: /workspace/.git/modules/dep\n")
    repair(depmirror, tree, "--offline")
    assert git(tree / "dep", "rev-parse", "HEAD") == dep.id("main^")
    assert project.make() == {"dep": "version 1\n"}
    empty(tree / "dep")
    repair(depmirror, tree)
    assert project.make() == {"dep": "version 1\n"}


@pytest.mark.slow
def test_what_a_command_or_file_download_fetched_is_fetched_again(configure, depmirror, origin):
    for name in ("loose", "local"):
        origin.add_file(f"http://files.test/{name}.tar.gz", ARCHIVE)
    fetch = f"DOWNLOAD_COMMAND curl -sSfO {ARCHIVE_URL}"
    unpack = f"{fetch} COMMAND tar xf lib-1.tar.gz --strip-components=1 -C <SOURCE_DIR>"
    project = configure(
        f"dependency(cut dep.h {unpack})", f"dependency(emptied dep.h {unpack})",
        f"dependency(aside ../../CMakeCache.txt {fetch})",
        "file(DOWNLOAD http://files.test/loose.tar.gz ${CMAKE_BINARY_DIR}/loose.tar.gz)",
        "file(DOWNLOAD http://files.test/local.tar.gz ${CMAKE_BINARY_DIR}/local.tar.gz)",
        "dependency(local dep.h URL ${CMAKE_BINARY_DIR}/local.tar.gz)")
    project.make()
    if not list(project.build.rglob("*-custominfo.txt")):
        pytest.skip("this CMake keeps no record of a DOWNLOAD_COMMAND")
    (project.build / "unrelated.tar.gz").write_bytes(ARCHIVE[:9000])
    assert broken(depmirror, project.tree) == {}
    archives = ["cut-prefix/src/lib-1.tar.gz", "loose.tar.gz", "local.tar.gz"]
    for name in archives:
        (project.build / name).write_bytes(ARCHIVE[:9000])
    empty(project.build / "deps/emptied")
    before = snapshot(project.tree)
    assert broken(depmirror, project.build) == {"deps/emptied": "empty"} | {
        name: "truncated" for name in archives}
    repair(depmirror, project.build, "--dry-run")
    assert snapshot(project.tree) == before

    repair(depmirror, project.build, "--offline")
    assert project.make() == {name: "version 1\n" for name in ("cut", "emptied", "local")}
    assert all((project.build / name).read_bytes() == ARCHIVE for name in archives)
    assert broken(depmirror, project.tree) == {}
