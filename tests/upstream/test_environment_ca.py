"""Without upstream.ca, depmirror trusts the CAs that the user's shell trusts."""

import pytest

from support import Authority

VARIABLES = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"]


@pytest.fixture
def command(depmirror):
    """Runs a command without --upstream-ca."""
    def command(name, *arguments, env, status=0):
        return depmirror.run(name, "--data", depmirror.data, "--parent-proxy", depmirror.parent_url,
                             *arguments, env=env, status=status)
    return command


@pytest.mark.parametrize("variable", VARIABLES)
def test_run_trusts_each_variable_and_ignores_unusable_files(
        command, depmirror, sandbox, archive, variable):
    junk = sandbox.path("junk.pem")
    junk.write_text("no certificate")
    others = [name for name in VARIABLES if name != variable]
    env = depmirror.env | dict(zip(others, [str(junk), f"{junk}.gone"]))
    fetch = ["--", "curl", "-fsSO", archive.url]
    refused = command("run", *fetch, env=env, status=22).stderr
    assert "cannot verify" in refused and "upstream.ca" in refused
    env[variable] = str(depmirror.upstream_ca)
    assert "1 from upstream" in command("run", *fetch, env=env).stderr


def test_git_trusts_it_for_the_dumb_protocol(command, depmirror, origin, lib):
    origin.add_repository("https://dumb.test/lib", lib.path, dumb=True)
    command("sync", "https://dumb.test/lib",
            env=depmirror.env | {"CURL_CA_BUNDLE": str(depmirror.upstream_ca)})
    assert depmirror.bare("https://dumb.test/lib").is_dir()


def test_the_option_replaces_the_variables(command, depmirror, sandbox, archive):
    other = Authority(sandbox.path("other")).certificate
    result = command("sync", "--upstream-ca", other, archive.url, status=1,
                     env=depmirror.env | {"SSL_CERT_FILE": str(depmirror.upstream_ca)})
    assert "cannot verify" in result.stderr


@pytest.mark.parametrize("variable, status", [("SSL_CERT_FILE", 0), ("PIP_CERT", 1)])
def test_after_the_set_up_script_the_earlier_file_counts_and_not_our_bundle(
        command, depmirror, server, new_user, archive, variable, status):
    new_user.env[variable] = str(depmirror.upstream_ca)  # both get into our bundle
    for _ in range(2):
        new_user.source(f'eval "$(curl -fsS {server.url}/-/setup.sh)"')
    server.stop()
    result = command("sync", archive.url, env=new_user.env, status=status)
    assert ("cannot verify" in result.stderr) == bool(status)
