"""A CMake superbuild builds and runs its program online, then again with the origin stopped.

This file also runs with git 2.17 and CMake 3.16; see DEPMIRROR_CLIENT_PATH in README.md.
"""

import shlex

import pytest

from support import pin_file, pin_ref, sha256, tarball

CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.16)
project(superbuild C)
include(ExternalProject)
include(FetchContent)

FetchContent_Declare(fetched GIT_REPOSITORY ${GIT_URL}/deps/fetched.git GIT_TAG v1)
FetchContent_MakeAvailable(fetched)

add_executable(program main.c)
target_link_libraries(program fetched)

function(dependency name)
  ExternalProject_Add(${name} ${ARGN} SOURCE_DIR ${CMAKE_BINARY_DIR}/deps/${name}
                      CONFIGURE_COMMAND "" BUILD_COMMAND "" INSTALL_COMMAND "")
  add_dependencies(program ${name})
  target_include_directories(program PRIVATE ${CMAKE_BINARY_DIR}/deps/${name})
endfunction()

dependency(tagged GIT_REPOSITORY ${GIT_URL}/deps/tagged.git GIT_TAG v1 GIT_SHALLOW ON)
dependency(branch GIT_REPOSITORY ${GIT_URL}/deps/branch GIT_TAG release)
dependency(hashed GIT_REPOSITORY ${GIT_URL}/deps/hashed.git GIT_TAG ${HASHED_COMMIT})
dependency(archive URL ${ARCHIVE_URL} URL_HASH SHA256=${ARCHIVE_HASH}
           TLS_VERIFY ON TLS_CAINFO ${CA})
"""

MAIN_C = """
#include <stdio.h>
#include "archive.h"
#include "branch.h"
#include "fetched.h"
#include "hashed.h"
#include "middle/inner/inner.h"
#include "tagged.h"

int main(void)
{
    return puts(TAGGED " " BRANCH " " HASHED " " INNER " " ARCHIVE " " FETCHED) < 0;
}
"""

EXPECTED = "tagged-1 branch-1 hashed-1 inner-1 archive-1 fetched-1\n"
ARCHIVE_URL = "https://origin.test/deps/archive/releases/archive-1.tar.gz"


def header(name, version):
    return {f"{name}.h": f'#define {name.upper()} "{name}-{version}"\n'}


class Superbuild:
    def __init__(self, sandbox, origin, publish, inner_url="../inner.git"):
        self.sandbox = sandbox
        self.source = sandbox.directory("source")
        (self.source / "CMakeLists.txt").write_text(CMAKE_LISTS)
        (self.source / "main.c").write_text(MAIN_C)

        self.repositories = [publish(f"deps/{name}") for name in (
            "tagged", "branch", "hashed", "middle", "inner", "fetched")]
        self.tagged, self.branch, hashed, middle, inner, self.fetched = self.repositories
        self.tagged.tag("v1", self.tagged.commit(header("tagged", 1)), annotated=True)
        self.branch.commit(header("branch", 0))
        self.branch.commit(header("branch", 1), branch="release")
        link = middle.commit(submodules={"inner": (inner_url, inner.commit(header("inner", 1)))})
        self.commit = hashed.commit(header("hashed", 1), submodules={"middle": ("../middle", link)})
        self.fetched.tag("v1", self.fetched.commit(header("fetched", 1) | {"CMakeLists.txt": (
            "add_library(fetched INTERFACE)\n"
            "target_include_directories(fetched INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})\n")}))
        for name, repository in (("tagged", self.tagged), ("hashed", hashed), ("inner", inner)):
            repository.commit(header(name, 2))

        self.archive = tarball({"archive-1/archive.h": header("archive", 1)["archive.h"].encode()})
        origin.redirect(ARCHIVE_URL, origin.add_file(
            "https://files.test/objects/1?X-Amz-Signature=expiring", self.archive))

    def run(self, client, ca):
        """Build in an empty directory, and return what the program prints."""
        build = self.sandbox.directory("build")
        client.run("cmake", self.source, f"-DGIT_URL={client.address('https://origin.test')}",
                   f"-DHASHED_COMMIT={self.commit}", f"-DARCHIVE_HASH={sha256(self.archive)}",
                   f"-DARCHIVE_URL={client.address(ARCHIVE_URL)}", f"-DCA={ca}", cwd=build)
        client.run("cmake", "--build", build, "--parallel", "4")
        return client.run(build / "program").stdout

    def pins(self):
        yield pin_file(ARCHIVE_URL, self.archive)
        for repository in self.repositories:
            refs = repository.refs()
            yield pin_ref(repository.url, "HEAD", "refs/heads/main")
            for name, value in refs.items():
                if peeled := refs.get(f"{name}^{{}}"):
                    yield pin_ref(repository.url, name, f"{peeled} tag:{value}")
                elif name.startswith("refs/") and not name.endswith("^{}"):
                    yield pin_ref(repository.url, name, value)


@pytest.fixture
def superbuild(sandbox, origin, publish):
    return Superbuild(sandbox, origin, publish)


def test_without_a_mirror_the_build_needs_the_origin(superbuild, direct, origin, authority):
    assert superbuild.run(direct, authority.certificate) == EXPECTED
    origin.fail()
    with pytest.raises(AssertionError, match="Failed to clone"):
        superbuild.run(direct, authority.certificate)


def test_the_build_succeeds_again_with_the_origin_stopped(superbuild, server, origin, door):
    assert superbuild.run(server.client(door), server.ca) == EXPECTED
    origin.fail()
    assert superbuild.run(server.client(door), server.ca) == EXPECTED


@pytest.mark.parametrize("way", ["env", "setup.sh"])
def test_a_container_set_up_in_one_line_builds_with_a_submodule_spelled_for_ssh(
        depmirror, server, newcomer, sandbox, origin, publish, way):
    superbuild = Superbuild(sandbox, origin, publish, inner_url="git@origin.test:deps/inner.git")
    if way == "env":
        exports = depmirror.run("env", "--proxy", server.url, "--data", depmirror.data,
                                env=newcomer.env)
        newcomer.source(f"eval {shlex.quote(exports.stdout)}")
    else:
        newcomer.source(f'eval "$(curl -fsS {server.url}/-/setup.sh)"')
    assert superbuild.run(newcomer, server.ca) == EXPECTED


def test_a_frozen_build_is_the_same_after_upstream_rewrote_its_refs(
        superbuild, depmirror, origin):
    lock = depmirror.write_lock(*superbuild.pins())
    depmirror.sync("--lock", lock)
    superbuild.tagged.tag("v1", annotated=True)
    superbuild.branch.commit(header("branch", 2), branch="release", parent=superbuild.branch.id())
    origin.remove(superbuild.fetched.url)
    server = depmirror.serve("--lock", lock, "--frozen")
    assert superbuild.run(server.client(), server.ca) == EXPECTED


def test_a_recorded_build_crosses_an_air_gap_after_upstream_changed_everything(
        superbuild, depmirror, origin, sandbox):
    script = f"""
        cmake {superbuild.source} -DGIT_URL=https://origin.test -DARCHIVE_URL={ARCHIVE_URL} \\
            -DHASHED_COMMIT={superbuild.commit} -DARCHIVE_HASH={sha256(superbuild.archive)} >&2
        cmake --build . --parallel 4 >&2
        ./program"""
    assert depmirror.build(script, "--strict").stdout == EXPECTED
    superbuild.tagged.tag("v1", annotated=True)
    superbuild.branch.commit(header("branch", 2), branch="release", parent=superbuild.branch.id())
    origin.redirect(ARCHIVE_URL, origin.add_file("https://files.test/objects/2", b"replaced"))

    carried = sandbox.path("third_party.tar")
    depmirror.run("export", *depmirror.options(), carried)
    depmirror.move_to_an_empty_mirror()
    depmirror.lock.unlink()
    origin.fail()
    depmirror.run("import", "--data", depmirror.data, carried)
    assert depmirror.build(script, "--frozen", "--offline", "--strict").stdout == EXPECTED
