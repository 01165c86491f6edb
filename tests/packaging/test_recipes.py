"""Commands from the docs, run as they are written."""

import re
import sys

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


def test_the_step_for_docker_build_needs_only_http_proxy(server, new_user, lib):
    page = (PROJECT / "docs/clients.md").read_text()
    [step] = re.findall(r"^RUN --mount=\S+ \\\n(.*?)```", page, re.M | re.S)
    step = re.sub(r"https://github\S+ \S+", f"{lib.url} lib", step)
    del new_user.env["no_proxy"], new_user.env["https_proxy"]
    new_user.run("sh", "-c", step, env={"http_proxy": server.url})
    assert new_user.run("git", "-C", "lib", "rev-parse", "HEAD").stdout.strip() == lib.id()
    assert [path.parent.name for path in new_user.home.rglob("*ca.pem")] == ["depmirror"]


def test_the_paddle_guide_takes_a_small_project_offline(
        depmirror, sandbox, origin, publish, lib, archive):
    paddle = publish("PaddlePaddle/Paddle")
    paddle.commit({"CMakeLists.txt": LIKE_PADDLE % (archive.url, lib.url),
                   "python/requirements.txt": "protobuf\n"},
                  branch="develop", submodules={"third_party/lib": (lib.url, lib.id())})
    paddle.git("symbolic-ref", "HEAD", "refs/heads/develop")
    url = origin.add_file("https://files.test/protobuf-1-py3-none-any.whl", wheel("protobuf", "1"))
    origin.add_file("https://pypi.test/simple/protobuf/", f'<a href="{url}">wheel</a>'.encode(),
                    headers={"Content-Type": "text/html"})
    guide = (PROJECT / "docs/paddle.md").read_text()
    [script] = re.findall(r"^#!/bin/sh\n(.*?)```", guide, re.M | re.S)
    script = script.replace("github.com", "origin.test").replace(
        "pip3.10 install", f"{sys.executable} -m pip install -t site -i https://pypi.test/simple")
    record, prove, export, import_ = re.findall(
        r"^\S*depmirror ([a-z]+ --data [^#\n]*)", guide, re.M)
    config = depmirror.write_config(
        f"[upstream]\nparent_proxy = {depmirror.parent_url}\nca = {depmirror.upstream_ca}\n")

    def follow(line, directory):
        directory.mkdir(exist_ok=True)
        depmirror.home = directory
        depmirror.run(*line.replace("/work", str(here)).split(),
                      env=depmirror.env | {"DEPMIRROR_CONFIG": str(config)})

    here, there = sandbox.directory("here"), sandbox.directory("there")
    for place in (here, there):
        (place / "build.sh").write_text(script)
    follow(record, here / "first")
    follow(export, here)
    origin.fail()
    (here / "paddle.tar").rename(there / "paddle.tar")
    follow(import_, there)
    follow(prove, there / "second")
    tree = there / "second/Paddle"
    assert (tree / "third_party/lapack.tar.gz").read_bytes() == archive.content
    assert (tree / "third_party/lib/log.txt").exists() and (tree / "build/extern/log.txt").exists()
    assert (there / "second/site/protobuf.py").exists()
