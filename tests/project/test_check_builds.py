"""`check` is never blind: it judges each layout of CMake's, or says that it cannot.

`make test-new-clients` repeats this file with the newest git and CMake, with Make and with Ninja.
"""

import json
import re
import shutil

import pytest

from support import noise, sha256, tarball
from support.sandbox import run_tool
from support.trees import broken, empty, repair, write

ARCHIVE_URL = "http://files.test/lib-1.tar.gz"
ARCHIVE = tarball({"lib-1/dep.h": b"archive\n", "lib-1/other.h": b"other\n",
                   "lib-1/ballast": noise(300_000)})
HEADER_URL = "http://files.test/single.h"
CMAKE_VERSION = [int(part) for part in re.findall(r"\d+", run_tool("cmake", "--version"))[:2]]
# From policy version 3.30 on, FetchContent makes no sub-build.
POLICIES = pytest.mark.parametrize("policy", ["3.16", "3.30"] if CMAKE_VERSION >= [3, 30] else [
    "3.16"])


@pytest.fixture
def dep(publish, origin):
    origin.add_file(ARCHIVE_URL, ARCHIVE)
    origin.add_file(HEADER_URL, b"header\n")
    dep = publish("dep")
    dep.tag("v1", dep.commit({"dep.h": "git\n", "a.h": "a\n", "b.h": "b\n",
                              "ballast": noise(300_000)}))
    return dep


@pytest.fixture
def tree(sandbox):
    return sandbox.directory("project")


@pytest.fixture
def configure(tree, client):
    def configure(text=None, *options, policy="3.16", status=0):
        if text is not None:
            declare(tree, text, policy)
        client.run("cmake", "-S", tree, "-B", tree / "build", *options, status=status)
        return tree / "build"
    return configure


def declare(tree, text, policy):
    write(tree, f"cmake_minimum_required(VERSION {policy})\nproject(p NONE)\n"
                f"include(FetchContent)\ninclude(ExternalProject)\n{text}\n")


def contents(dep, more=""):
    return (f"FetchContent_Declare(g GIT_REPOSITORY {dep.url} GIT_TAG v1 {more})\n"
            f"FetchContent_Declare(u URL {ARCHIVE_URL} URL_HASH SHA256={sha256(ARCHIVE)} {more})\n"
            "FetchContent_MakeAvailable(g u)\n")


def unjudged(depmirror, tree, *options, status=0):
    report = json.loads(depmirror.run("check", "--json", *options, tree, status=status).stdout)
    return {each["path"]: each["cause"] for each in report["unjudged"]}


@POLICIES
def test_emptied_contents_are_repaired_and_configure_with_no_network(
        configure, depmirror, origin, dep, policy):
    build = configure(contents(dep) + (
        f"FetchContent_Declare(h URL {HEADER_URL} DOWNLOAD_NO_EXTRACT ON)\n"
        "FetchContent_MakeAvailable(h)"), policy=policy)
    assert depmirror.run("check", "--strict", build).stdout == "3 checked, 0 broken\n"
    depmirror.stop()
    origin.fail()
    for name in "guh":
        empty(build / f"_deps/{name}-src")
    assert list(broken(depmirror, build).values()) == ["empty"] * 3
    repair(depmirror, build, "--offline")
    configure()
    assert [(build / "_deps" / path).read_text() for path in (
        "g-src/dep.h", "u-src/dep.h", "h-src/single.h")] == ["git\n", "archive\n", "header\n"]


@POLICIES
def test_a_few_lost_files_are_damage_unless_the_build_may_have_removed_them(
        configure, depmirror, dep, policy):
    build = configure(
        contents(dep) + "file(REMOVE\n ${g_SOURCE_DIR}/b.h)\n"
        f"FetchContent_Declare(p GIT_REPOSITORY {dep.url} GIT_TAG v1 PATCH_COMMAND sh -c\n"
        '  "find . -name a.? -delete")\nFetchContent_MakeAvailable(p)', policy=policy)
    assert list(unjudged(depmirror, build)) == ["_deps/p-src"]
    for name in "gu":
        (build / f"_deps/{name}-src/dep.h").unlink()
    assert broken(depmirror, build) == {"_deps/g-src": "incomplete", "_deps/u-src": "incomplete"}
    depmirror.stop()
    depmirror.move_to_an_empty_mirror()
    repair(depmirror, build, "--offline")
    assert all((build / f"_deps/{name}-src/dep.h").exists() for name in "gu")


@pytest.mark.slow
@POLICIES
@pytest.mark.parametrize("name", ["g", "u"])
def test_a_configure_that_is_killed_in_mid_fetch_is_repaired(
        tree, depmirror, direct, origin, dep, policy, name):
    declare(tree, contents(dep), policy)
    gate = origin.hold(dep.url if name == "g" else ARCHIVE_URL, after=100_000)
    command = ("cmake", "-S", tree, "-B", tree / "build")
    process = direct.start(*command)
    gate.wait_for_arrival()
    process.kill_with_descendants()
    gate.open()
    assert list(broken(depmirror, tree)) == [f"build/_deps/{name}-src"]
    repair(depmirror, tree)
    depmirror.sync(ARCHIVE_URL)
    origin.fail()
    depmirror.start_build(*command, options=["--offline"]).finish()
    assert broken(depmirror, tree) == {}
    assert (tree / "build/_deps/g-src/dep.h").read_text() == "git\n"
    assert (tree / "build/_deps/u-src/dep.h").read_text() == "archive\n"


def test_the_wording_of_cmakes_scripts_does_not_matter(configure, depmirror, dep):
    build = configure(contents(dep))
    for script in build.glob("_deps/*-subbuild/*-prefix/**/*.cmake"):
        script.write_text(re.sub(r'(message\(\w+\s+)"[^"]*"', r'\1"other"', script.read_text()))
    for name in "gu":
        empty(build / f"_deps/{name}-src")
    assert broken(depmirror, build) == {"_deps/g-src": "empty", "_deps/u-src": "empty"}


def test_a_layout_that_is_not_understood_is_reported(configure, depmirror, dep):
    build = configure(contents(dep))
    next(build.rglob("*-gitclone.cmake")).write_text("some_future_command()")
    shutil.rmtree(build / "_deps/u-subbuild")
    assert "no record" in unjudged(depmirror, build)["_deps/u-src"]
    assert unjudged(depmirror, build, "--strict", status=1)
    empty(build / "_deps/u-src")
    assert "is empty" in unjudged(depmirror, build, status=1)["_deps/u-src"]
    assert repair(depmirror, build, status=1)["unjudged"]


def test_a_tree_with_no_dependencies_says_so(depmirror, tree):
    result = depmirror.run("check", tree)
    assert "no dependencies were found" in result.stdout and "hint" in result.stderr
    assert json.loads(depmirror.run("check", "--json", "--strict", tree, status=1).stdout)[
        "nothing_found"]


def test_any_file_that_file_download_wrote_is_judged(configure, depmirror, origin, tree, dep):
    def fetch(path, more=""):
        return f"if(NOT EXISTS {path})\nfile(DOWNLOAD ${{FROM}} {path} {more})\nendif()\n"

    write(tree, {"sub/CMakeLists.txt": fetch("${CMAKE_CURRENT_BINARY_DIR}/renamed.h")})
    digest = sha256(b"header\n")
    build = configure("add_subdirectory(sub)\n" + fetch("${CMAKE_SOURCE_DIR}/vendor/page.h")
                      + fetch("${CMAKE_BINARY_DIR}/hashed.h", f"EXPECTED_HASH SHA256={digest}"),
                      f"-DFROM={HEADER_URL}")
    (build / "renamed.h").touch()
    assert set(unjudged(depmirror, tree)) == {"build/sub/renamed.h", "vendor/page.h"}
    damage = {"build/sub/renamed.h": "", "build/hashed.h": "head",
              "vendor/page.h": "<!DOCTYPE html>Log in"}
    write(tree, damage)
    assert set(broken(depmirror, tree)) == set(damage)
    depmirror.stop()
    origin.fail()
    repair(depmirror, tree, "--offline")
    assert {(tree / path).read_text() for path in damage} == {"header\n"}

    lock = depmirror.write_lock(f"file {HEADER_URL} sha256:{digest} 7")
    assert not unjudged(depmirror, tree, "--lock", lock, "--strict")
    write(tree, {"vendor/page.h": "head"})
    assert "vendor/page.h" in depmirror.run("check", "--lock", lock, tree, status=1).stdout


def test_a_clone_that_a_command_made_is_judged(configure, depmirror, dep):
    build = configure("if(NOT EXISTS ${CMAKE_BINARY_DIR}/own)\n"
                      f"execute_process(COMMAND git clone {dep.url} ${{CMAKE_BINARY_DIR}}/own)\n"
                      "endif()")
    (build / "own/a.h").unlink()
    assert broken(depmirror, build) == {"own": "incomplete"}
    repair(depmirror, build, "--offline")
    assert (build / "own/a.h").exists()
    (build / "own/.git/HEAD").write_text("ref: refs/heads/unborn\n")
    assert broken(depmirror, build) == {"own": "half-cloned"}
    repair(depmirror, build, "--offline")
    configure()
    assert broken(depmirror, build) == {} and (build / "own/a.h").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ninja"), reason="needs Ninja")
def test_the_stamps_of_a_multi_config_generator_are_read(configure, client, depmirror, dep):
    build = configure(
        f'ExternalProject_Add(u URL {ARCHIVE_URL} CONFIGURE_COMMAND "" INSTALL_COMMAND ""\n'
        "  BUILD_COMMAND cp <SOURCE_DIR>/dep.h ${CMAKE_BINARY_DIR}/out)", "-GNinja Multi-Config")
    client.run("cmake", "--build", build)
    empty(build / "u-prefix/src/u")
    (build / "out").unlink()
    assert broken(depmirror, build) == {"u-prefix/src/u": "empty"}
    repair(depmirror, build, "--offline")
    client.run("cmake", "--build", build)
    assert (build / "out").read_text() == "archive\n"


@POLICIES
@pytest.mark.parametrize("damage, problem", [
    (lambda path: path.unlink(), "incomplete"), (lambda path: path.write_text(""), "truncated")])
def test_a_lost_or_emptied_file_comes_back_and_edits_stay(
        configure, depmirror, dep, policy, damage, problem):
    build = configure(contents(dep), policy=policy)
    work = {"_deps/g-src/a.h": "mine", "_deps/u-src/other.h": "mine", "_deps/u-src/new": "mine"}
    write(build, work)
    for name in "gu":
        damage(build / f"_deps/{name}-src/dep.h")
    assert broken(depmirror, build) == {"_deps/g-src": problem, "_deps/u-src": problem}
    repair(depmirror, build, "--offline")
    configure()
    assert {(build / path).read_text() for path in work} == {"mine"}
    assert all((build / f"_deps/{name}-src/dep.h").read_text() for name in "gu")


def test_a_download_that_is_gone_is_missing_if_the_build_keeps_it(
        configure, depmirror, origin, tree, dep):
    write(tree, {"clean.cmake": "file(REMOVE ${CMAKE_BINARY_DIR}/used)"})
    probe = f"file(DOWNLOAD {HEADER_URL} STATUS status)" if CMAKE_VERSION >= [3, 19] else ""
    build = configure(f"""
        {probe}
        file(DOWNLOAD {HEADER_URL} ${{CMAKE_BINARY_DIR}}/used)
        include(clean.cmake)
        set(kept ${{CMAKE_BINARY_DIR}}/${{CMAKE_SYSTEM_NAME}}/kept.h)
        option(EXTRA "" OFF)
        if(EXTRA OR WIN32)
          file(DOWNLOAD {HEADER_URL} ${{CMAKE_BINARY_DIR}}/never.h)
        elseif(NOT EXISTS ${{kept}})
          file(DOWNLOAD {HEADER_URL} ${{kept}})
        endif()""")
    assert set(unjudged(depmirror, build)) == {"used", "Linux/kept.h"}
    shutil.rmtree(build / "Linux")
    assert broken(depmirror, build) == {"Linux/kept.h": "missing"}
    depmirror.stop()
    repair(depmirror, build, "--offline")
    assert (build / "Linux/kept.h").read_text() == "header\n"


def test_a_download_that_the_mirror_lacks_is_left_to_the_build(configure, depmirror, dep):
    build = configure(f"file(DOWNLOAD {HEADER_URL} ${{CMAKE_BINARY_DIR}}/a.h)")
    (build / "a.h").write_text("<html><body>Log in")
    assert broken(depmirror, build) == {"a.h": "corrupt"}
    (build / "a.h").unlink()
    depmirror.stop()
    depmirror.move_to_an_empty_mirror()
    assert "will configure again" in str(repair(depmirror, build, "--offline"))


def test_edits_are_saved_before_the_build_extracts_a_damaged_download_again(
        configure, client, depmirror, tree, dep):
    build = configure(f"""
        set(archive ${{CMAKE_SOURCE_DIR}}/third/${{CMAKE_SYSTEM_NAME}}/lib.tar.gz)
        file(DOWNLOAD {ARCHIVE_URL} ${{archive}} EXPECTED_HASH SHA256={sha256(ARCHIVE)})
        ExternalProject_Add(u URL ${{archive}} SOURCE_DIR ${{CMAKE_BINARY_DIR}}/lib
          CONFIGURE_COMMAND "" BUILD_COMMAND "" INSTALL_COMMAND "")""")
    client.run("cmake", "--build", build)
    assert not unjudged(depmirror, tree)
    write(tree, {"build/lib/other.h": "mine", "third/Linux/lib.tar.gz": "cut"})
    repair(depmirror, tree)
    client.run("cmake", "--build", build)
    assert (build / "lib/dep.h").exists() and broken(depmirror, tree) == {}
    assert "mine" in [path.read_text() for path in tree.rglob("other.h")]


def test_a_patch_step_may_copy_another_clone_over_the_source(
        configure, client, depmirror, publish, dep):
    overlay = publish("overlay")
    overlay.tag("v1", overlay.commit({"rules": "rules\n"}))
    build = configure(f"""
        ExternalProject_Add(g GIT_REPOSITORY {dep.url} GIT_TAG v1 UPDATE_COMMAND ""
          PATCH_COMMAND git clone {overlay.url} <SOURCE_DIR>/cmake
          COMMAND cd <SOURCE_DIR>/cmake && git checkout tags/v1 -b v1
          COMMAND ${{CMAKE_COMMAND}} -E copy_directory <SOURCE_DIR>/cmake <SOURCE_DIR>
          CONFIGURE_COMMAND "" BUILD_COMMAND "" INSTALL_COMMAND "")""")
    client.run("cmake", "--build", build)
    lock = depmirror.write_lock(f"git {dep.url} refs/tags/v1 {dep.id('v1')}")
    assert "0 broken" in depmirror.run("check", "--lock", lock, build).stdout
