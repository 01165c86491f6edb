"""Commands from the docs, run as they are written."""

import re
import shlex
import sys

import pytest

from support import PROJECT, wheel

LIKE_PADDLE = """
cmake_minimum_required(VERSION 3.16)
project(paddle NONE)
include(ExternalProject)
execute_process(COMMAND git submodule update --init --recursive third_party/lib
                WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
file(DOWNLOAD %s ${CMAKE_SOURCE_DIR}/third_party/lapack.tar.gz)
ExternalProject_Add(extern GIT_REPOSITORY %s GIT_TAG v1 GIT_SHALLOW TRUE SOURCE_DIR extern
                    CONFIGURE_COMMAND "" BUILD_COMMAND "" INSTALL_COMMAND "")
"""
READMES = ["README.md", "README.zh-CN.md"]


@pytest.fixture
def follow(depmirror):
    """Runs a `depmirror` line of the docs, on a machine whose way out leads to the origin."""
    def follow(line, directory, status=0, start=False):
        directory.mkdir(exist_ok=True)
        depmirror.home = directory
        program, *words = shlex.split(line.replace("github.com", "origin.test"), comments=True)
        assert program.endswith("depmirror")
        words[1:1] = ["--parent-proxy", depmirror.parent_url,
                      "--upstream-ca", depmirror.upstream_ca]
        process = depmirror.start(*words)
        return process if start else process.finish(status)
    return follow


@pytest.mark.parametrize("readme", READMES)
def test_the_session_in_the_readme_prints_what_it_shows(readme, follow, sandbox, origin, publish):
    publish("gflags/gflags").grow(2)
    session = re.search(r"^```console\n(.*?)^```", (PROJECT / readme).read_text(), re.M | re.S)[1]
    record, repeat = (step.split("\n", 1) for step in re.split(r"^\$ ", session, flags=re.M)[1:])
    app = sandbox.directory("app")
    for line, shown in record, repeat:
        result = follow(line, app)
        assert result.stdout + result.stderr == shown.replace("/home/me/app", str(app))
        origin.fail()
    assert (app / "second/log.txt").read_text() == (app / "first/log.txt").read_text()


@pytest.mark.parametrize("readme", READMES)
def test_each_problem_in_the_readme_has_a_command_that_solves_it(
        readme, follow, depmirror, sandbox, publish, lib):
    rows = re.findall(r"^\|.*", (PROJECT / readme).read_text(), re.M)
    commands = re.findall("`(depmirror .*?)`", "\n".join(rows))
    record, replay = (line for line in commands if line.endswith("./build.sh"))
    lines = {line.split()[1]: line for line in commands if line not in (record, replay)}
    top = publish("acme/top")
    top.commit({"CMakeLists.txt": "add_subdirectory(lib)\n"},
               submodules={"lib": (lib.url, lib.id())})
    here = sandbox.directory("here")

    follow(lines.pop("run").replace("URL", top.url), here)
    assert "lib" in follow(lines["check"], here / "top", status=1).stdout
    follow(lines.pop("repair"), here / "top")
    follow(lines.pop("check"), here / "top")
    assert (here / "top/lib/log.txt").exists()

    follow(f"{lines.pop('adopt').replace('PATH', 'top')} --data adopted", here)
    follow(f"depmirror run --data ../adopted --offline -- git clone {lib.url}", here / "next")

    follow(record.replace("./build.sh", f"git clone {lib.url} recorded"), here)
    follow(lines.pop("export"), here)
    (here / "depmirror.lock").unlink()
    follow(f"{lines.pop('import')} --data other", here)
    assert top.id() in (here / "depmirror.lock").read_text()
    follow(replay.replace("-- ./build.sh", f"--data other -- git clone {lib.url} replayed"), here)

    serve = lines.pop("serve").replace("0.0.0.0:8417", "127.0.0.1:0")
    server = depmirror.watch(follow(f"{serve} --data {depmirror.data}", here, start=True))
    assert server.client().clone(lib.url).verified_head() == lib.id()
    doctor = lines.pop("doctor").replace("http://SERVER:8417", server.url)
    report = follow(doctor, here, status=1).stdout
    assert f"{server.url}/-/setup.sh" in report
    assert lines == {}


@pytest.mark.parametrize("page", ["paddle.md", "paddle.zh-CN.md"])
def test_the_paddle_guide_takes_a_small_project_offline(
        page, follow, sandbox, origin, publish, lib, archive):
    paddle = publish("PaddlePaddle/Paddle")
    paddle.commit({"CMakeLists.txt": LIKE_PADDLE % (archive.url, lib.url),
                   "python/requirements.txt": "protobuf\n"},
                  branch="develop", submodules={"third_party/lib": (lib.url, lib.id())})
    paddle.git("symbolic-ref", "HEAD", "refs/heads/develop")
    url = origin.add_file("https://files.test/protobuf-1-py3-none-any.whl", wheel("protobuf", "1"))
    origin.add_file("https://pypi.test/simple/protobuf/", f'<a href="{url}">wheel</a>'.encode(),
                    headers={"Content-Type": "text/html"})
    guide = (PROJECT / "docs" / page).read_text()
    [script] = re.findall(r"^#!/bin/sh\n(.*?)```", guide, re.M | re.S)
    script = re.sub(r"pip3.10 install( -i \S+)?",
                    f"{sys.executable} -m pip install -t site -i https://pypi.test/simple",
                    script.replace("github.com", "origin.test"))
    config = "".join(re.findall(r"^```ini\n(.*?)```", guide, re.M | re.S))
    config = re.sub(r"(github|gitee)\.com|[\w-]+\.example\.org", "origin.test", config)
    here, there = sandbox.directory("here"), sandbox.directory("there")
    record, prove, export, import_ = re.findall(
        r"^[\w/]*depmirror [a-z]+ --data .*", guide.replace("/work", str(here)), re.M)

    for place in (here, there):
        (place / "build.sh").write_text(script)
    (here / "depmirror.conf").write_text(config)
    assert re.search("0 failed\ndepmirror: wrote .*/depmirror.lock$",
                     follow(record, here / "first").stderr)
    follow(export, here)
    origin.fail()
    (here / "paddle.tar").rename(there / "paddle.tar")
    follow(import_, there)
    follow(prove, there / "second")
    tree = there / "second/Paddle"
    assert (tree / "third_party/lapack.tar.gz").read_bytes() == archive.content
    assert (tree / "third_party/lib/log.txt").exists() and (tree / "build/extern/log.txt").exists()
    assert (there / "second/site/protobuf.py").exists()


def test_the_step_for_docker_build_needs_only_http_proxy(server, new_user, lib):
    page = (PROJECT / "docs/clients.md").read_text()
    [step] = re.findall(r"^RUN --mount=\S+ \\\n(.*?)```", page, re.M | re.S)
    step = re.sub(r"https://github\S+ \S+", f"{lib.url} lib", step)
    del new_user.env["no_proxy"], new_user.env["https_proxy"]
    new_user.run("sh", "-c", step, env={"http_proxy": server.url})
    assert new_user.run("git", "-C", "lib", "rev-parse", "HEAD").stdout.strip() == lib.id()
    assert [path.parent.name for path in new_user.home.rglob("*ca.pem")] == ["depmirror"]
