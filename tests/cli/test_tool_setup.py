"""The set-up for clients that ignore the usual variables. tests/clients has the real ones."""

import shutil

import pytest

GET = """class Get { public static void main(String[] urls) throws Exception {
    new java.net.URL(urls[0]).openStream().transferTo(System.out); System.out.flush(); } }"""


@pytest.fixture
def set_up(server, new_user):
    return lambda: new_user.source(f'eval "$(curl -fsS {server.url}/-/setup.sh)"')


@pytest.fixture
def fake_program(sandbox):
    """Adds a program to a PATH. It prints its arguments."""
    def fake_program(env, name):
        path = sandbox.directory("it's a bin") / name
        path.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
        path.chmod(0o755)
        env["PATH"] = f"{path.parent}:{env['PATH']}"
        return path
    return fake_program


@pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK")
def test_a_jvm_needs_no_set_up_even_if_it_has_its_own(depmirror, sandbox, origin):
    url = origin.add_file("https://files.test/a.txt", b"content")
    (depmirror.home / "Get.java").write_text(GET)
    depmirror.data = sandbox.path("a mirror's data")
    depmirror.env["_JAVA_OPTIONS"] = "-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=1"
    result = depmirror.build(f"java -XX:TieredStopAtLevel=1 ~/Get.java {url}")
    assert result.stdout == "content" and "overrode the proxy" in result.stderr
    assert url in depmirror.lock.read_text()


def test_a_second_set_up_changes_nothing_and_the_users_options_stay(set_up, new_user, fake_program):
    fake_program(new_user.env, "bazel")
    new_user.env |= {"JAVA_TOOL_OPTIONS": "-Xss2m", "MAVEN_OPTS": "-Dhttps.proxyHost=old.test"}
    set_up()
    first = dict(new_user.env)
    set_up()
    assert new_user.env == first and first["JAVA_TOOL_OPTIONS"].startswith("-Xss2m -D")


@pytest.mark.parametrize("name, option", [
    ("bazel", "--host_jvm_args=-Djavax.net.ssl.trustStore="), ("yum", "--setopt=sslcacert=")])
def test_a_program_gets_our_options_before_its_own(depmirror, fake_program, name, option):
    path = fake_program(depmirror.env, name)
    for program in (name, path):
        words = depmirror.start_build(program, "one", "t w o").finish().stdout.splitlines()
        assert words[0].startswith(option) and words[-2:] == ["one", "t w o"]


def test_a_proxy_that_we_cannot_override_is_named(set_up, new_user):
    (new_user.home / ".m2").mkdir()
    settings = new_user.home / ".m2/settings.xml"
    settings.write_text("<settings><!-- an example:\n<proxy></proxy> --></settings>")
    assert "settings.xml" not in set_up().stderr
    settings.write_text("<settings><!-- ours --><proxy></proxy></settings>")
    assert "settings.xml names a proxy" in set_up().stderr


@pytest.mark.parametrize("shell", ["bash", "zsh", "busybox sh"])
def test_other_shells_get_the_same_settings(server, new_user, fake_program, shell):
    if not shutil.which(shell.split()[0]):
        pytest.skip(f"needs {shell}")
    fake_program(new_user.env, "dnf")
    script = (f'rm -rf ~/.cache; eval "$(curl -fsS {server.url}/-/setup.sh)"\n'
              'echo "$JAVA_TOOL_OPTIONS"; dnf list; cksum <"${SSL_CERT_FILE%.pem}.jks"')
    expected = new_user.run("sh", "-c", script).stdout
    assert new_user.run(*shell.split(), "-c", script).stdout == expected and "sslcacert" in expected
