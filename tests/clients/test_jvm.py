"""Maven, Gradle and Bazel."""

import hashlib
import json
import re

import pytest

from support import Response, sha256, tarball, wheel

# The first repository has nothing, so each client meets a 404 and must go on.
EMPTY, FULL = "https://empty.test/maven", "https://repo.test/maven"


def pom(name, body=""):
    return (f"<project><modelVersion>4.0.0</modelVersion><groupId>acme</groupId>"
            f"<artifactId>{name}</artifactId><version>1</version>{body}</project>")


@pytest.fixture
def artifacts(origin):
    parent = pom("base",
                 "<packaging>pom</packaging><properties><word>inherited</word></properties>")
    for path, content in {"base/1/base-1.pom": parent.encode(),
                          "lib/1/lib-1.pom": pom("lib").encode(),
                          "lib/1/lib-1.jar": wheel("lib", "1")}.items():
        origin.add_file(f"{FULL}/acme/{path}", content)
        origin.add_file(f"{FULL}/acme/{path}.sha1", hashlib.sha1(content).hexdigest().encode())


@pytest.fixture(params=["debian", "conda-forge"])
def maven(request, installed, artifacts):
    """Maven 3.8 and 3.9 have different HTTP clients."""
    if request.param == "conda-forge":
        installed("maven", "mvn")
    project = pom("app", f"""
        <parent><groupId>acme</groupId><artifactId>base</artifactId><version>1</version></parent>
        <name>${{word}}</name><repositories>
        <repository><id>empty</id><url>{EMPTY}</url></repository>
        <repository><id>central</id><url>{FULL}</url></repository></repositories>""")
    return f"""
        echo '{project}' >pom.xml
        export MAVEN_OPTS="${{MAVEN_OPTS-}} -Duser.home=$HOME"
        mvn -B validate >$HOME/log || cat $HOME/log >&2
        grep Building $HOME/log
    """


@pytest.fixture
def gradle(installed, artifacts):
    installed("gradle", "gradle")
    return f"""
        export GRADLE_USER_HOME=$HOME/.gradle
        touch settings.gradle
        echo 'repositories {{ maven {{ url = "{EMPTY}" }}; maven {{ url = "{FULL}" }} }}
              configurations {{ needed }}
              dependencies {{ needed "acme:lib:1" }}
              println configurations.needed.files*.name' >build.gradle
        gradle --no-daemon --quiet --project-cache-dir $HOME/project projects >$HOME/log
        rm -rf build .gradle
        grep jar $HOME/log
    """


def registry(request):
    """Has an empty module for each of those that Bazel itself depends on."""
    found = re.fullmatch(r"/modules/(.+)/(.+)/(MODULE.bazel|source.json)", request.path)
    if not found:
        return Response(404)
    name, version, file = found.groups()
    source = {"url": f"https://files.test/{name}.tar.gz", "integrity": f"sha256-{'A' * 43}="}
    module = f'module(name = "{name}", version = "{version}")'
    return Response(200, (json.dumps(source) if file == "source.json" else module).encode())


@pytest.fixture
def bazel(installed, origin):
    # conda-forge's `bazel` is a script that turns the server off.
    prefix = installed("bazel", bazel="bazel-real")
    origin.route("https://registry.test", registry)
    content = tarball({"BUILD": b'filegroup(name = "fetched")'})
    url = origin.add_file("https://files.test/dep.tar.gz", content)
    return f"""
        export JAVA_HOME={prefix}/lib/jvm LD_LIBRARY_PATH={prefix}/lib
        test -d $HOME/app || mkdir $HOME/app; cd $HOME/app
        echo 'get = use_repo_rule("@bazel_tools//tools/build_defs/repo:http.bzl",
            "http_archive")' >MODULE.bazel
        echo 'get(name = "dep", urls = ["{url}"], sha256 = "{sha256(content)}")' >>MODULE.bazel
        trap 'bazel --output_user_root=$HOME/bazel shutdown' EXIT
        bazel --output_user_root=$HOME/bazel query --registry=https://registry.test @dep//:all
    """


def test_maven(maven, works):
    works(maven, "Building inherited")


def test_gradle(gradle, works):
    works(gradle, "[lib-1.jar]")


def test_bazel(bazel, works):
    works(bazel, "@dep//:fetched")


def test_mavens_cache_is_noticed(maven, notices_cache):
    notices_cache(maven, "Maven")


def test_gradles_cache_is_noticed(gradle, notices_cache):
    notices_cache(gradle, "Gradle")


def test_bazels_cache_is_noticed(bazel, notices_cache):
    notices_cache(bazel, "Bazel")


def test_maven_sends_a_token_and_does_not_print_it(maven, depmirror, new_user):
    server = depmirror.serve(settings={"serve.token": "very-secret-token", "serve.loopback": "off"})
    new_user.source(f'eval "$(curl -fsS {server.url}/-/token/very-secret-token/-/setup.sh)"')
    result = new_user.run("bash", "-euc", maven)
    assert "Building" in result.stdout and "very-secret" not in result.stdout + result.stderr


def test_a_gradle_daemon_from_before_the_set_up_does_not_get_in_the_way(gradle, server, new_user):
    result = new_user.run("bash", "-euc", f"""
        export GRADLE_USER_HOME=$HOME/.gradle
        trap 'gradle --stop' EXIT
        touch settings.gradle; gradle --quiet projects
        eval "$(curl -fsS {server.url}/-/setup.sh)"
        {gradle.replace("--no-daemon", "")}""")
    assert "[lib-1.jar]" in result.stdout
