"""Fixtures for the tests of `depmirror adopt`."""

import json

import pytest


@pytest.fixture
def user(direct):
    """The person who cloned by hand."""
    direct.add_git_config("[user]\nname = user\nemail = user@example.test\n")
    return direct


@pytest.fixture
def adopt(depmirror, origin):
    """Runs `adopt --json`, and checks that it asks upstream nothing."""
    def adopt(*arguments, status=0):
        origin.wait_until_idle()
        origin.forget_requests()
        result = depmirror.run("adopt", *depmirror.options(), "--json", *arguments, status=status)
        assert origin.requests() == []
        return json.loads(result.stdout)
    return adopt


@pytest.fixture
def offline(depmirror):
    """Runs shell code under `run --offline` with a new lock, and returns what it prints."""
    def offline(script, status=0):
        depmirror.lock.unlink(missing_ok=True)
        return depmirror.build(script, "--offline", status=status).stdout.strip()
    return offline


@pytest.fixture
def refs(offline):
    """The branches and tags that the user's own build is shown."""
    def refs(url):
        lines = offline(f"git ls-remote --refs {url}").splitlines()
        return {line.split()[1]: line.split()[0] for line in lines}
    return refs
