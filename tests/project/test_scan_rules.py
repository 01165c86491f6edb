"""`scan` and `lock` follow CMake's and git's rules for what counts, and say what they miss."""

import json

import pytest

from support import sha256, tarball
from support.trees import git, write

HOST = "https://origin.test"
GONE = f"{HOST}/gone"


@pytest.fixture
def tree(sandbox):
    return sandbox.directory("tree")


@pytest.fixture
def scan(depmirror, tree):
    def scan(files, *options, directory="."):
        write(tree, files)
        report = json.loads(depmirror.run("scan", tree / directory, "--json", *options).stdout)
        return ({each["url"].removeprefix(f"{HOST}/") for each in report["dependencies"]},
                [f"{each['text']}: {each['reason']}" for each in report["unresolved"]])
    return scan


@pytest.fixture
def lock(depmirror, tree):
    def lock(files, *options, status=0):
        write(tree, files)
        return depmirror.run("lock", tree, "--lock", depmirror.lock, *depmirror.options(),
                             *options, status=status)
    return lock


def pinned(depmirror):
    return {line.split()[1] for line in depmirror.lock.read_text().splitlines()
            if line.startswith(("git ", "file "))}


def download(name):
    return f"file(DOWNLOAD {HOST}/{name} out)\n"


def declare(name, url, more=""):
    return f"FetchContent_Declare({name} GIT_REPOSITORY {url} {more})\n"


def content(name, url, more=""):
    return declare(name, url, more) + f"FetchContent_MakeAvailable({name})\n"


def test_files_above_the_directory_are_read_within_the_checkout(scan, tree):
    files = {
        "app/CMakeLists.txt": "include(../cmake/a.cmake)\nadd_subdirectory(../lib lib)\n"
        "set(CMAKE_MODULE_PATH ${CMAKE_SOURCE_DIR}/../cmake)\ninclude(c)\nfind_package(D)",
        "cmake/a.cmake": download("a"), "lib/CMakeLists.txt": download("b"),
        "cmake/c.cmake": download("c"), "cmake/FindD.cmake": download("d"),
        "other/CMakeLists.txt": download("no")}
    found, unresolved = scan(files, directory="app")
    assert not found and len(unresolved) == 4
    assert unresolved[0].startswith("../cmake/a.cmake: it is outside the checkout")
    git(tree, "init", "--quiet")
    assert scan({}, directory="app") == ({"a", "b", "c", "d"}, [])


def test_a_superbuild_of_the_directory_above_has_that_projects_dependencies(scan, tree):
    git(tree, "init", "--quiet")
    assert scan({
        "super/CMakeLists.txt": content("a", f"{HOST}/outer")
        + "ExternalProject_Add(main SOURCE_DIR ${CMAKE_SOURCE_DIR}/..)",
        "CMakeLists.txt": "include(${CMAKE_SOURCE_DIR}/a.cmake)",
        "a.cmake": content("a", f"{HOST}/inner")}, directory="super") == ({"outer", "inner"}, [])


def test_an_include_that_may_lead_above_the_directory_is_unresolved(scan):
    found, unresolved = scan({
        "app/CMakeLists.txt": "cmake_path(GET CMAKE_SOURCE_DIR PARENT_PATH TOP)\n"
        "include(${TOP}/cmake/a.cmake)\ninclude(../none.cmake OPTIONAL)",
        "cmake/a.cmake": download("a")}, directory="app")
    assert not found and [each.split(":")[0] for each in unresolved] == ["${TOP}/cmake/a.cmake"]


def test_submodules_of_the_checkout_count_if_the_directory_has_or_names_them(scan, tree):
    git(tree, "init", "--quiet")
    paths = ["app/inner", "third/used", "third/other"]
    for path in paths:
        git(tree, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{path}")
    assert scan({"app/CMakeLists.txt": "add_subdirectory(../third/used used)",
                 ".gitmodules": "".join(f'[submodule "{path}"]\npath = {path}\n'
                                        f"url = {HOST}/{path}\n" for path in paths)},
                directory="app") == ({"app/inner", "third/used"}, [])
    update = "execute_process(COMMAND git submodule update --init WORKING_DIRECTORY ..)"
    assert scan({"app/CMakeLists.txt": update}, directory="app") == (set(paths), [])


@pytest.mark.parametrize("files, status", [
    ({"MODULE.bazel": ""}, 1),
    ({"CMakeLists.txt": "", "conanfile.txt": "[requires]\nzlib/1.3"}, 1),
    ({"CMakeLists.txt": "", "vcpkg.json": '{"dependencies": ["fmt"]}'}, 1),
    ({"CMakeLists.txt": "conan_cmake_run(REQUIRES zlib/1.3)"}, 1),
    ({"CMakeLists.txt": "", "WORKSPACE": ""}, 0),
    ({"Cargo.toml": ""}, 0),
])
def test_a_tree_of_another_tool_is_told_to_use_run(lock, files, status):
    assert "use `depmirror run`" in lock(files, status=status).stderr


def test_a_platform_rules_out_the_others(scan, depmirror, tree):
    text = f"""
        if(WIN32 AND CMAKE_CL_64)
          {download("win64")}
        elseif(MSVC OR WIN32)
          {download("win32")}
        elseif(ANDROID)
          {download("android-${ANDROID_ABI}")}
        elseif(CMAKE_SYSTEM_NAME MATCHES "Darwin")
          {download("mac-${CMAKE_HOST_SYSTEM_PROCESSOR}")}
        elseif(UNIX AND NOT APPLE)
          {download("linux")}
        endif()"""
    assert scan(text, "--platform", "host") == ({"linux"}, [])
    assert scan(text, "--platform=Windows/AMD64,macos-aarch64", "--platform=android-arm64") == (
        {"win64", "mac-arm64", "android-arm64-v8a"}, [])
    assert scan(text, "--platform=host", "-DANDROID=1", "-DANDROID_ABI=x") == ({"android-x"}, [])
    assert scan(text, "--platform=all") == scan(text)
    assert "linux-x86_64" in depmirror.run("scan", tree, "--platform=linux-z80", status=2).stderr


def test_a_pattern_excludes_by_url_file_or_name(scan, depmirror, tree):
    files = {"CMakeLists.txt": download("a-win.zip") + download("org/b.tgz") + download("${X}/c")
             + content("Named", f"{HOST}/d.git"), "examples/e/CMakeLists.txt": download("e")}
    found, unresolved = scan(files)
    for pattern, excluded in {"*win*": "a-win.zip", "org": "org/b.tgz", "named": "d.git",
                              f"{HOST}/d": "d.git", "./examples/": "e"}.items():
        assert scan({}, "--exclude", pattern) == (found - {excluded}, unresolved)
    assert scan({}, "--exclude=CMakeLists.txt:3") == (found, [])
    assert "'win' matches nothing" in depmirror.run("scan", tree, "--exclude=win").stderr


def test_the_first_declaration_and_one_download_method_count(scan):
    assert scan(
        declare("a", f"{HOST}/first") + content("A", GONE)
        + f"if(X)\n{declare('b', f'{HOST}/maybe')}endif()\n" + content("b", f"{HOST}/else")
        + content("local", GONE) + f"CPMAddPackage(NAME a GIT_REPOSITORY {GONE})\n"
        + f"ExternalProject_Add(c URL {GONE} GIT_REPOSITORY {HOST}/git)\n"
        + f"ExternalProject_Add(d URL {GONE} DOWNLOAD_COMMAND curl {HOST}/command)\n"
        + f"ExternalProject_Add(e URL ${{MIRROR}} {HOST}/second)\n",
        "-DFETCHCONTENT_SOURCE_DIR_LOCAL=/src") == (
            {"first", "maybe", "else", "git", "command", "second"}, [])


def test_a_wrapper_that_takes_the_first_url_that_is_set_gives_its_default(scan):
    text = f"""
        foreach(url "${{MINE}}" "$ENV{{MINE}}" {HOST}/default)
          if(url)
            set(chosen ${{url}})
            break()
          endif()
        endforeach()
        file(DOWNLOAD ${{chosen}}/a out)"""
    assert scan(text) == ({"default/a"}, [])
    assert scan(text, f"-DMINE={HOST}/mine") == ({"mine/a"}, [])


def test_a_relative_url_starts_at_the_remote_of_the_current_branch(scan, tree):
    git(tree, "init", "--quiet", "--initial-branch=work")
    git(tree, "remote", "add", "origin", f"{HOST}/fork/top")
    git(tree, "remote", "add", "up", f"{HOST}/acme/top")
    git(tree, "config", "branch.work.remote", "up")
    assert scan({
        ".gitmodules": '[submodule "a"]\npath = a\nurl = ../a\n',
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16...3.27)\n" + content("b", "../b"),
    }) == ({"acme/a", "acme/b"}, [])


@pytest.mark.parametrize("options, fetched", [
    ('GIT_SUBMODULES ""', []),
    ("GIT_SUBMODULES middle", ["middle", "inner"]),
    ("GIT_SUBMODULES middle GIT_SUBMODULES_RECURSE OFF", ["middle"]),
])
def test_only_the_submodules_that_the_clone_fetches_are_pinned(
        depmirror, lock, publish, options, fetched):
    outer, middle, inner = (publish(name) for name in ("outer", "middle", "inner"))
    link = middle.commit(submodules={"inner": (inner.url, inner.commit())})
    outer.commit(submodules={"middle": (middle.url, link), "private": (GONE, "1" * 40)})
    assert not lock(content("x", outer.url, options)).stderr.count("gone")
    assert pinned(depmirror) == {f"{HOST}/{name}" for name in ["outer", *fetched]}


def test_an_old_policy_fetches_all_submodules_unless_one_is_excluded(lock, publish):
    outer = publish("outer")
    outer.commit(submodules={"third/private": (GONE, "1" * 40)})
    text = ("cmake_minimum_required(VERSION 3.10)\n"
            f'ExternalProject_Add(x GIT_REPOSITORY {outer.url} GIT_SUBMODULES "")')
    assert GONE in lock(text, status=1).stderr
    assert "1 excluded" in lock(text, "--exclude=third/private").stdout


def test_the_first_declaration_wins_across_projects(depmirror, lock, publish, lib):
    needy, early = publish("needy"), publish("early")
    needy.commit({"CMakeLists.txt": content("shared", GONE)})
    early.commit({"CMakeLists.txt": content("shared", lib.url)})
    for text in (declare("shared", lib.url) + content("needy", needy.url),
                 content("early", early.url) + content("needy", needy.url),
                 content("early", early.url) + content("shared", GONE)):
        assert GONE not in lock(text).stderr
        assert lib.url in pinned(depmirror)
    for text in (content("needy", needy.url) + declare("shared", lib.url),
                 declare("shared", GONE) + content("early", early.url),
                 content("shared", lib.url) + f"ExternalProject_Add(x GIT_REPOSITORY {needy.url})"):
        assert f"error: cannot fetch {GONE}" in lock(text, status=1).stderr


def test_what_the_build_never_fetches_only_gives_a_warning(lock, publish):
    needy = publish("needy")
    needy.commit({"CMakeLists.txt": content("x", GONE)})
    errors = lock({"examples/CMakeLists.txt": download("example"), "CMakeLists.txt": (
        declare("idle", f"{HOST}/idle") + content("plain", needy.url, "SOURCE_SUBDIR none")
        + f'ExternalProject_Add(x GIT_REPOSITORY {needy.url} CONFIGURE_COMMAND "")\n'
        + f"if(MINE)\n{download('${MINE}')}endif()\n"
        + f'option(NPU "" OFF)\nif(NPU)\n{download("${CHIP}")}endif()\n')}).stderr
    assert errors.count("warning: optional") == 5
    assert "CHIP has no value" in lock({}, "-DNPU=ON", status=1).stderr


def test_a_file_that_the_build_may_run_as_a_script_still_counts(lock):
    assert f"{HOST}/data" in lock({
        "CMakeLists.txt": "add_custom_target(x COMMAND cmake -P ${CMAKE_SOURCE_DIR}/get.cmake)",
        "get.cmake": download("data")}, status=1).stderr


def test_a_url_with_the_wrong_content_gives_way_to_the_next(depmirror, lock, origin):
    right = tarball({"a": b"right"})
    urls = [origin.add_file(f"{HOST}/{name}.tar.gz", data)
            for name, data in (("wrong", tarball({"a": b"wrong"})), ("right", right))]
    lock(f"ExternalProject_Add(x URL {' '.join(urls)} URL_HASH SHA256={sha256(right)})")
    assert pinned(depmirror) == {urls[1]}


def test_gits_config_can_move_a_submodule_or_turn_it_off(depmirror, lock, tree, lib):
    git(tree, "init", "--quiet")
    for name in ("moved", "off"):
        git(tree, "update-index", "--add", "--cacheinfo", f"160000,{lib.id()},{name}")
    files = {".gitmodules": "".join(f'[submodule "{name}"]\npath = {name}\nurl = {GONE}-{name}\n'
                                    for name in ("moved", "off"))}
    assert "2 failed" in lock(files, status=1).stdout
    git(tree, "config", "submodule.moved.url", lib.url)
    git(tree, "config", "submodule.active", ":(exclude)off")
    lock(files)
    assert pinned(depmirror) == {lib.url}


@pytest.mark.parametrize("text, options, status", [
    ("find_package(Threads REQUIRED)\nif(SYSTEM)\nfind_package(fmt REQUIRED)\nendif()", [], 0),
    ('option(V "" OFF)\nif(V)\nset(CMAKE_TOOLCHAIN_FILE vcpkg.cmake)\nendif()', [], 0),
    ('if(FROM STREQUAL "V")\nset(CMAKE_TOOLCHAIN_FILE vcpkg.cmake)\nendif()', [], 0),
    ("if(NOT CMAKE_TOOLCHAIN_FILE)\nset(CMAKE_TOOLCHAIN_FILE vcpkg.cmake)\nendif()", [], 1),
    ("if(NOT DEFINED CMAKE_TOOLCHAIN_FILE)\nset(CMAKE_TOOLCHAIN_FILE vcpkg.cmake)\nendif()", [], 1),
    ("find_package(nlohmann_json CONFIG REQUIRED)", [], 1),
    ("set(CMAKE_TOOLCHAIN_FILE $ENV{VCPKG_ROOT}/vcpkg.cmake)", [], 1),
    ("", ["-DCMAKE_TOOLCHAIN_FILE=/vcpkg/vcpkg.cmake"], 1),
])
def test_a_manifest_beside_cmakes_own_fetches_fails_only_if_it_is_used(
        lock, lib, text, options, status):
    assert "use `depmirror run`" in lock({
        "CMakeLists.txt": f"{text}\n{content('lib', lib.url)}",
        "vcpkg.json": '{"dependencies": ["fmt", "nlohmann-json"]}',
    }, *options, status=status).stderr


def test_the_module_of_an_installed_package_only_gives_a_warning(lock):
    assert "installed package" in lock("include(/usr/share/acme/Modules/Acme.cmake)").stderr


@pytest.mark.parametrize("text", [
    "file(GLOB all ../cmake/*.cmake)\nforeach(each ${all})\ninclude(${each})\nendforeach()",
    "cmake_path(GET CMAKE_SOURCE_DIR PARENT_PATH top)\nadd_subdirectory(${top} top)",
])
def test_a_computed_path_that_leads_above_the_directory_is_unresolved(scan, text):
    assert "above the scanned" in scan({"app/CMakeLists.txt": text}, directory="app")[1][0]
    assert not scan({"CMakeLists.txt": "add_subdirectory(app)",
                     "app/CMakeLists.txt": text.replace("CMAKE_SOURCE", "CMAKE_CURRENT_SOURCE")})[1]


def test_a_script_above_the_directory_is_read(scan, tree):
    git(tree, "init", "--quiet")
    assert scan({
        "app/CMakeLists.txt": "execute_process(COMMAND cmake -P ${CMAKE_SOURCE_DIR}/../get.cmake)",
        "get.cmake": download("a")}, directory="app") == ({"a"}, [])


def test_a_project_that_is_only_fetched_counts_if_the_build_enters_it(
        depmirror, lock, publish, lib):
    needy = publish("needy")
    needy.commit({"CMakeLists.txt": content("x", GONE),
                  "cpp/CMakeLists.txt": content("y", lib.url)})
    lock(content("n", needy.url, "SOURCE_SUBDIR none") + "add_subdirectory(${n_SOURCE_DIR}/cpp n)")
    assert lib.url in pinned(depmirror)
    populate = declare("n", needy.url) + "FetchContent_Populate(n)\n"
    assert GONE in lock(populate).stderr
    lock(populate + "add_subdirectory(${n_SOURCE_DIR} n)", status=1)


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize("text, status", [
    ("include_directories(sub)", 0),
    ("add_subdirectory(sub)", 1),
    ("ExternalProject_Add(s SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/sub)", 1),
    ("{first}add_subdirectory(sub)", 0),
    ("add_subdirectory(sub)\n{first}", 1),
])
def test_the_needs_of_a_submodule_count_where_cmake_runs_on_it(
        lock, tree, publish, lib, own, text, status):
    sub, outer = publish("sub"), publish("outer")
    link = sub.commit({"CMakeLists.txt": content("shared", GONE)})
    text = text.replace("{first}", declare("shared", lib.url))
    if own:
        git(tree, "init", "--quiet")
        git(tree, "update-index", "--add", "--cacheinfo", f"160000,{link},sub")
        write(tree, {".gitmodules": f'[submodule "sub"]\npath = sub\nurl = {sub.url}\n'})
    else:
        outer.commit({"CMakeLists.txt": text}, submodules={"sub": (sub.url, link)})
    result = lock(text if own else content("o", outer.url), status=status)
    assert f"{status} failed" in result.stdout
