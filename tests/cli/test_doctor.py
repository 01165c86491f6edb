"""`doctor` finds what is wrong with a real set-up, and its fixes mend it."""

import contextlib
import json
import os
import shutil
import time

import pytest

from support import Authority, Client
from support.connection import Listener
from support.versions import has_version

TOKEN = "a-token-of-some-length"
CLIENTS = ("git", "curl", "wget", "cmake", "pip", "npm")
# What the set-up script runs, and the clients that start fast.
FEW = ("git", "curl", "sh", "env", "awk", "cat", "cksum", "fold", "grep", "mkdir", "mv",
       "printenv", "sed", "tr")


class Report:
    def __init__(self, result):
        self.text = result.stdout + result.stderr
        self.checks = json.loads(result.stdout)["checks"]
        self.problems = [each for each in self.checks if each["verdict"] == "problem"]
        assert result.status == bool(self.problems), result

    def __getitem__(self, check):
        return next(each for each in self.checks if each["check"] == check)

    def only_problem(self, check):
        assert [each["check"] for each in self.problems] == [check], self.text
        return self.problems[0]


@pytest.fixture
def doctor(depmirror):
    def doctor(user, *options, wrapper=()):
        return Report(depmirror.run("doctor", "--json", *depmirror.options(), *options,
                                    env=user.env, status=None, wrapper=wrapper))
    return doctor


@pytest.fixture
def bare_user(sandbox):
    """A user with few programs, who has set up nothing."""
    user, programs = Client(sandbox), sandbox.directory("bin")
    for name in FEW:
        (programs / name).symlink_to(shutil.which(name))
    user.env["PATH"] = str(programs)
    return user


@pytest.fixture
def user(bare_user, server):
    bare_user.source(f'eval "$(curl -fsS {server.url}/-/setup.sh)"')
    return bare_user


def test_each_client_is_tried_and_the_printed_fix_works_for_all(doctor, server, new_user, parent):
    installed = [name for name in CLIENTS if shutil.which(name) or shutil.which(f"{name}3")]
    new_user.use_proxy(server.url)
    report = doctor(new_user, "--proxy", server.url)
    assert [each["check"] for each in report.problems] == installed
    for each in report.problems:
        assert "does not trust" in each["text"]
        new_user.source(each["fix"])
    report = doctor(new_user)
    # An older CMake reads only the system's CAs, which a test must not change.
    unfixed = [] if has_version("cmake", "3.25") else ["cmake"]
    assert [name for name in installed if report[name]["verdict"] != "ok"] == unfixed, report.text
    assert [each["check"] for each in report.problems] == unfixed
    assert set(parent.hosts) == {"doctor.test"}


def test_the_table_has_a_line_for_each_check_and_fix(depmirror, user):
    user.env["no_proxy"] += ",.files.test"
    table = depmirror.run("doctor", *depmirror.options(), env=user.env, status=1).stdout
    lines = table.splitlines()
    [at] = [number for number, line in enumerate(lines) if line.startswith("problem ")]
    assert "no_proxy sends fetches from .files.test past depmirror" in lines[at]
    assert "skipped  wget         not installed" in lines
    assert lines[-1].startswith("1 problem, ")
    user.source(lines[at + 1].split("fix:")[1])
    depmirror.run("doctor", *depmirror.options(), env=user.env)


def test_the_table_shows_a_shared_fix_once(depmirror, server, bare_user):
    def table(status):
        return depmirror.run("doctor", *depmirror.options(), "--proxy", server.url,
                             env=bare_user.env, status=status).stdout

    shown = table(1)
    [fix] = [line for line in shown.splitlines() if "fix:" in line and "setup.sh" in line]
    assert "One command fixes variables, git, curl:" in shown and "as root" in shown
    bare_user.source(fix.split("fix:")[1])
    assert "setup.sh" not in table(0)


def test_without_a_server_the_fix_names_the_option_first(doctor, sandbox, bare_user):
    fix = doctor(bare_user, "--proxy", sandbox.dead_end)["proxy"]["fix"]
    assert fix.index("--proxy") < fix.index("depmirror serve")


def test_a_server_that_is_down_or_is_another_program(doctor, depmirror, sandbox, bare_user, parent):
    assert "nothing answers" in doctor(bare_user, "--proxy", sandbox.dead_end)["proxy"]["text"]
    assert not depmirror.data.exists()
    depmirror.parent_url = None
    parent.admit("127.0.0.1")
    assert "is not depmirror" in doctor(bare_user, "--proxy", parent.url)["proxy"]["text"]


def test_variables_that_lead_elsewhere(doctor, sandbox, user):
    user.env["HTTPS_PROXY"] = sandbox.dead_end.replace("//", "//me:secret@")
    del user.env["http_proxy"]
    report = doctor(user)
    assert f"http_proxy is not set, HTTPS_PROXY is {sandbox.dead_end}," in report.text
    assert "secret" not in report.text
    user.source(report.only_problem("variables")["fix"])
    assert not doctor(user).problems


@pytest.mark.parametrize("config, complaint", [
    ("[http]\nproxy = me:secret@proxy.test:3128\n", "http.proxy is proxy.test:3128"),
    ('[http "https://origin.test/a b"]\nproxy =\n', "proxy is empty"),
    ("[http]\nsslVerify = no\n", "http.sslverify is off"),
    ('[url "http://localhost:1/"]\ninsteadOf = https://\n', "https:// to http://localhost:1/"),
], ids=["proxy", "no-proxy", "unverified", "other-port"])
def test_conflicting_git_config_is_removed_by_its_fix(doctor, user, config, complaint):
    user.add_git_config(config)
    report = doctor(user)
    problem = report.only_problem("git-config")
    assert complaint in problem["text"] and "secret" not in report.text
    user.source(problem["fix"])
    assert not doctor(user).problems


def test_git_config_that_the_set_up_script_overrides_is_no_problem(doctor, bare_user, server):
    bare_user.add_git_config('[http]\nproxy = proxy.test:3128\nsslCAInfo = /dev/null\n'
                             '[url "http://127.0.0.1:1/"]\ninsteadOf = https://\n')
    bare_user.source(f'eval "$(curl -fsS {server.url}/-/setup.sh)"')
    assert not doctor(bare_user).problems


def test_a_ca_file_for_one_host_that_lacks_ours(doctor, user, authority):
    user.add_git_config(f'[http]\nsslCAInfo = {user.env.pop("GIT_SSL_CAINFO")}\n'
                        f'[http "https://origin.test"]\nsslCAInfo = {authority.certificate}\n')
    assert "lacks depmirror's CA" in doctor(user).only_problem("git-config")["text"]


def test_git_at_the_gateway_needs_no_ca(doctor, bare_user, server):
    report = doctor(bare_user.use_gateway(server.url), "--proxy", server.url)
    assert not report.problems
    assert report["variables"]["verdict"] == "warning"


def test_a_token_is_used_and_never_shown(doctor, depmirror, bare_user):
    server = depmirror.serve(settings={"serve.token": TOKEN, "serve.loopback": "off"})
    assert "gave no token" in doctor(bare_user, "--proxy", server.url)["proxy"]["text"]
    bare_user.source(f'eval "$(curl -fsS {server.url}/-/token/{TOKEN}/-/setup.sh)"')
    assert not doctor(bare_user).problems
    bare_user.env["no_proxy"] = "*"
    bare_user.add_git_config('[url "http://localhost:1/-/token/secret/"]\ninsteadOf = https://\n')
    report = doctor(bare_user)
    assert "/-/token/TOKEN/" in report["variables"]["fix"]
    assert report["git-config"]["fix"].endswith("--edit")
    assert TOKEN not in report.text and "secret" not in report.text


def test_a_listener_with_tls_must_be_trusted_itself(doctor, depmirror, sandbox, bare_user):
    authority = Authority(sandbox.path("listener"))
    authority.context("127.0.0.1")
    stem = authority.certificate.with_name("host-0")
    server = depmirror.serve(
        settings={"serve.certificate": f"{stem}.pem", "serve.key": f"{stem}.key"})
    url = server.url.replace("http:", "https:")
    assert "is not trusted" in doctor(bare_user, "--proxy", url)["proxy"]["text"]
    bare_user.trust(authority.certificate).source(f'eval "$(curl -fsS {url}/-/setup.sh)"')
    report = doctor(bare_user)
    assert (report["proxy"]["verdict"], report["git"]["verdict"]) == ("ok", "ok"), report.text


def test_a_ca_for_named_hosts_cannot_be_tried(doctor, depmirror, bare_user):
    server = depmirror.serve(settings={"ca.hosts": "origin.test"})
    report = doctor(bare_user.use_proxy(server.url), "--proxy", server.url)
    assert not report.problems and report["clients"]["verdict"] == "skipped"


def test_the_parent_proxy(doctor, depmirror, sandbox, user, parent):
    depmirror.parent_url = f"socks5://{parent.address}"
    assert not doctor(user).problems
    depmirror.parent_url = sandbox.dead_end
    assert "does not answer" in doctor(user).only_problem("parent")["text"]
    assert not doctor(user, "--offline").problems
    parent.credentials = "me:right"
    depmirror.parent_url = f"http://me:secret@{parent.address}"
    report = doctor(user)
    assert "refuses the user and password" in report.only_problem("parent")["text"]
    assert "secret" not in report.text


def test_a_parent_proxy_that_wants_digest_is_logged_in_to(doctor, depmirror, user, parent):
    parent.credentials, parent.schemes = "me:right", ["Digest"]
    depmirror.parent_url = f"http://me:right@{parent.address}"
    assert doctor(user)["parent"]["text"].endswith("answers")


def test_a_clock_that_is_ahead_of_the_parent_proxy(doctor, depmirror, user):
    def refuse(connection):
        connection.read_request()
        connection.send(b"HTTP/1.1 503 No such host\r\nDate: Wed, 01 Jan 2020 00:00:00 GMT\r\n\r\n")

    with contextlib.closing(Listener(refuse)) as parent:
        depmirror.parent_url = f"http://127.0.0.1:{parent.port}"
        assert "ahead of the parent proxy" in doctor(user).only_problem("clock")["text"]


def test_a_clock_that_is_behind_the_mirror(doctor, depmirror, user):
    os.utime(depmirror.data / "tmp", (time.time() + 3.5 * 86400,) * 2)
    assert "3d behind the mirror's last change" in doctor(user).only_problem("clock")["text"]


@pytest.mark.parametrize("options, complaint", [
    ("size=1m", "only 1.0 MiB free"), ("ro", "Read-only"), ("nr_inodes=50", "inodes free")])
def test_an_unfit_disk(namespaces, doctor, sandbox, user, options, complaint):
    place = sandbox.directory("disk")
    mount = ["/usr/bin/unshare", "--map-root-user", "--mount", "sh", "-c",
             f'/bin/mount -t tmpfs -o {options} disk "{place}" && exec "$@"', "sh"]
    report = doctor(user, "--data", place / "mirror", wrapper=mount)
    assert complaint in report.only_problem("disk")["text"]


def test_a_mirror_of_a_newer_format(doctor, depmirror, user):
    depmirror.move_to_an_empty_mirror()
    depmirror.data.mkdir()
    (depmirror.data / "FORMAT").write_text("depmirror store 99\n")
    assert "upgrade depmirror" in doctor(user)["disk"]["fix"]


@pytest.mark.parametrize("version, verdict", [
    ("2.9.5", "problem"), ("2.20.1", "warning"), ("2.25.1", "warning"), ("2.100.0", "ok")])
def test_the_version_of_git(doctor, sandbox, bare_user, version, verdict):
    git = sandbox.directory("bin") / "git"
    git.write_text(f'#!/bin/sh\ntest "$1" != version || echo git version {version}\n')
    git.chmod(0o755)
    bare_user.env["PATH"] = str(git.parent)
    assert doctor(bare_user, "--proxy", sandbox.dead_end)["git-version"]["verdict"] == verdict
