"""`env`, `/-/setup.sh` and `setup git`: from a bare shell to working clients."""

import html
import os
import re
import shlex

import pytest

from support import wheel

SPELLINGS = ["git@origin.test:acme/lib.git", "ssh://git@origin.test/acme/lib.git",
             "git://origin.test/acme/lib.git"]


@pytest.fixture
def run_env(depmirror, server, new_user):
    def run_env():
        result = depmirror.run("env", "--proxy", server.url, "--data", depmirror.data,
                               env=new_user.env)
        new_user.source(f"eval {shlex.quote(result.stdout)}")
        return result
    return run_env


@pytest.fixture
def run_setup_sh(server, new_user):
    return lambda: new_user.source(f'eval "$(curl -fsS {server.url}/-/setup.sh)"')


@pytest.fixture(params=["run_env", "run_setup_sh"], ids=["env", "setup.sh"])
def set_up(request):
    """Sets up the new user's shell, in one way or the other."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def setup_git(depmirror, new_user):
    return lambda *options: depmirror.run("setup", "git", *options, env=new_user.env)


@pytest.fixture
def project(publish, lib):
    """Has `lib` as a submodule under each spelling that is not HTTP."""
    project = publish("acme/project")
    project.commit(submodules={f"lib{n}": (url, lib.id()) for n, url in enumerate(SPELLINGS)})
    return project


def has_every_submodule(clone):
    return all(clone.read(f"lib{n}/log.txt") for n in range(len(SPELLINGS)))


def test_git_curl_wget_cmake_and_pip_work_with_verification_on(
        set_up, new_user, origin, lib, archive):
    name = "demo-1.0-py3-none-any.whl"
    origin.add_file(f"https://files.test/{name}", wheel("demo", "1.0"))
    origin.add_file("https://pypi.test/simple/demo/",
                    f'<!DOCTYPE html><a href="https://files.test/{name}">{name}</a>'.encode(),
                    headers={"Content-Type": "text/html"})
    (new_user.home / "get.cmake").write_text(
        f"file(DOWNLOAD {archive.url} {new_user.home}/by-cmake TLS_VERIFY ON)")
    set_up()

    assert new_user.clone(lib.url).head == lib.id()
    assert new_user.download(archive.url) == new_user.wget(archive.url) == archive.content
    assert new_user.download(archive.url.replace("https:", "http:")) == archive.content
    assert (new_user.pip_install("https://pypi.test/simple", "demo") / "demo.py").exists()
    version = new_user.run("cmake", "--version").stdout.split()[2].split(".")
    if (int(version[0]), int(version[1])) >= (3, 25):  # Older ones read no CA variable.
        new_user.run("cmake", "-P", "get.cmake")
        assert (new_user.home / "by-cmake").read_bytes() == archive.content


def test_verification_is_not_turned_off(set_up, new_user, depmirror, sandbox, archive, lib):
    set_up()
    depmirror.data = sandbox.path("another-ca")
    impostor = depmirror.serve().url
    assert not new_user.curl(archive.url, "--proxy", impostor).ok
    assert "certificate" in new_user.fail("wget", "-e", f"https_proxy={impostor}", archive.url)
    assert "certificate" in new_user.fail(
        "git", "-c", f"remote.it.url={lib.url}", "-c", f"remote.it.proxy={impostor}",
        "ls-remote", "it")


def test_a_ca_that_the_user_already_trusts_is_still_trusted(
        set_up, new_user, parent, authority, archive):
    new_user.trust(authority.certificate)
    set_up()
    assert new_user.download(archive.url, "--proxy", parent.url) == archive.content


def test_submodules_spelled_for_ssh_and_git_are_served(set_up, new_user, project):
    set_up()
    assert has_every_submodule(new_user.clone(project.url, "--recurse-submodules"))


def test_gits_own_proxy_setting_is_overridden_with_a_note(set_up, new_user, sandbox, lib):
    new_user.add_git_config(f"[http]\nproxy = {sandbox.dead_end}\n")
    assert "http.proxy" in set_up().stderr
    assert new_user.clone(lib.url).head == lib.id()


def test_a_no_proxy_that_names_a_download_host_is_overridden_with_a_note(set_up, new_user, archive):
    new_user.env |= {"no_proxy": "127.0.0.1,files.test", "NO_PROXY": "files.test"}
    assert "no_proxy" in set_up().stderr.lower()
    # Checked first, or curl would look the name up.
    assert "files.test" not in new_user.env.get("no_proxy", "") + new_user.env.get("NO_PROXY", "")
    assert new_user.download(archive.url) == archive.content


def test_a_rule_that_points_at_another_port_is_overridden_with_a_note(
        set_up, new_user, sandbox, lib):
    new_user.add_git_config(f'[url "{sandbox.dead_end}/"]\ninsteadOf = https://origin.test/\n')
    assert "insteadof" in set_up().stderr.lower()
    assert new_user.clone(lib.url).head == lib.id()


@pytest.mark.needs("git", "2.31")
def test_git_settings_already_in_the_environment_survive(set_up, new_user):
    new_user.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "mine.first",
                     "GIT_CONFIG_VALUE_0": "kept", "GIT_CONFIG_PARAMETERS": "'mine.second=kept'"}
    set_up()
    assert new_user.run("git", "config", "--get-regexp", "mine").stdout.count("kept") == 2


def test_a_later_sync_still_uses_the_proxy_that_was_replaced(
        set_up, new_user, depmirror, server, parent, lib):
    new_user.env["https_proxy"] = parent.url
    set_up()
    set_up()
    server.stop()
    assert new_user.env["DEPMIRROR_PARENT_HTTPS_PROXY"] == parent.url
    depmirror.parent_url = None
    depmirror.sync(lib.url, env=new_user.env)
    assert depmirror.bare(lib.url).is_dir()


def test_env_prints_only_lines_for_a_shell(run_env, server, new_user):
    lines = run_env().stdout.splitlines()
    assert all(line.startswith(("export ", "unset ")) for line in lines)
    assert new_user.env["http_proxy"] == new_user.env["https_proxy"] == server.url


def test_env_quotes_an_awkward_directory(depmirror, sandbox, new_user, archive):
    depmirror.data = sandbox.path("it's $HOME; a `mirror`")
    url = depmirror.serve().url
    exports = depmirror.run("env", "--proxy", url, "--data", depmirror.data, env=new_user.env)
    new_user.source(f"eval {shlex.quote(exports.stdout)}")
    assert new_user.download(archive.url) == new_user.wget(archive.url) == archive.content


def test_setup_sh_can_be_sourced_by_a_strict_shell_that_has_no_access_to_the_mirror(
        depmirror, server, new_user, archive):
    (new_user.home / "setup.sh").write_bytes(new_user.download(f"{server.url}/-/setup.sh"))
    new_user.source("set -eu; . ./setup.sh")
    assert not any(str(depmirror.data) in value for value in new_user.env.values())
    assert new_user.download(archive.url) == archive.content


def test_setup_sh_uses_the_address_at_which_the_client_found_us(server, new_user):
    script = new_user.download(f"{server.url}/-/setup.sh", "-H", "Host: mirror.test:8417")
    assert b"http://mirror.test:8417" in script
    hostile = new_user.curl(f"{server.url}/-/setup.sh", "-H", "Host: a'$(forged)'.test")
    assert not hostile.ok or "forged" not in hostile.text


@pytest.mark.usefixtures("namespaces")
@pytest.mark.skipif(not os.path.exists("/usr/sbin/update-ca-certificates"), reason="not Debian")
def test_as_root_setup_sh_installs_the_ca_for_clients_that_read_no_variable(
        server, new_user, archive):
    script = f"""
        set -e
        for directory in /usr/local/share/ca-certificates /etc/ssl/certs /etc/ca-certificates; do
            mount -t tmpfs none $directory
        done
        touch empty
        mount --bind empty /etc/ca-certificates.conf
        unset DEPMIRROR_SYSTEM_CA
        PATH=$PATH:/usr/sbin
        eval "$(curl -fsS {server.url}/-/setup.sh)"
        env -i PATH="$PATH" https_proxy={server.url} wget --no-hsts --no-config -O got {archive.url}
    """
    new_user.run("unshare", "--map-root-user", "--mount", "sh", "-c", script)
    assert (new_user.home / "got").read_bytes() == archive.content


def test_setup_git_sends_every_spelling_to_the_gateway(setup_git, server, new_user, project):
    setup_git("--proxy", server.url)
    assert has_every_submodule(new_user.clone(project.url, "--recurse-submodules"))


def test_setup_git_leaves_pushes_on_their_own_url(setup_git, server, new_user):
    setup_git("--proxy", server.url)
    for url in ("https://origin.test/acme/lib", *SPELLINGS):
        checkout = new_user.init(url)
        assert checkout.git("remote", "get-url", "origin").startswith(server.url)
        assert checkout.git("remote", "get-url", "--push", "origin") == url


def test_setup_git_says_how_to_exempt_a_private_ssh_repository(setup_git, new_user, sandbox):
    result = setup_git("--proxy", sandbox.dead_end)
    advice = result.stdout + result.stderr
    assert "private" in advice and "insteadOf" in advice
    new_user.add_git_config('[url "git@origin.test:mine/"]\ninsteadOf = git@origin.test:mine/\n')
    url = "git@origin.test:mine/secret.git"
    assert new_user.init(url).git("remote", "get-url", "origin") == url


@pytest.mark.usefixtures("namespaces")
def test_setup_git_uses_the_default_address(depmirror, new_user):
    # In an empty network namespace, since a real server may have that port.
    depmirror.run("setup", "git", env=new_user.env, wrapper=["unshare", "--map-root-user", "--net"])
    rewritten = new_user.init("https://origin.test/acme/lib").git("remote", "get-url", "origin")
    assert rewritten == "http://127.0.0.1:8417/origin.test/acme/lib"


def test_setup_git_again_replaces_its_rules_and_undo_removes_only_them(
        setup_git, server, new_user, sandbox, lib):
    def settings():
        return new_user.run("git", "config", "--global", "--includes", "--list").stdout

    new_user.add_git_config('[url "https://work.test/"]\ninsteadOf = work:\npushInsteadOf = w:\n'
                            '[url "https://"]\npushInsteadOf = mine://\n')
    before = settings()
    setup_git("--proxy", sandbox.dead_end)
    setup_git("--proxy", server.url)
    assert sandbox.dead_end not in settings()
    assert new_user.clone(lib.url).head == lib.id()
    for _ in range(2):
        setup_git("--undo")
        assert settings() == before


@pytest.mark.parametrize("page", ["/", "/-/"])
def test_the_command_that_a_page_shows_works_in_a_shell_with_a_proxy(
        new_user, server, sandbox, page):
    text = html.unescape(new_user.download(server.url + page).decode())
    new_user.use_proxy(sandbox.dead_end).source(re.search(r'eval ".*?\)"', text)[0])
    assert new_user.env["https_proxy"] == server.url
