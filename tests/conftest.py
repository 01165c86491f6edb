import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import (
    ACCESS_METHODS, KIB, Authority, Client, Depmirror, Origin, PackBuilds, ParentProxy, Repository,
    Sandbox, noise)
from support.bucket import Bucket
from support.fleet import HAPROXY, Fleet
from support.io_faults import FaultRules, build_shim
from support.registry import Registry
from support.versions import has_version

QUICK_TESTS_PER_FILE = 10


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help=(
        f"run the first case of the first {QUICK_TESTS_PER_FILE} tests of each file, "
        "not counting tests that are marked slow"))


def pytest_configure(config):
    if hasattr(pytest, "PytestUnhandledThreadExceptionWarning"):  # not in Debian 11's pytest 6.0
        config.addinivalue_line(
            "filterwarnings", "error::pytest.PytestUnhandledThreadExceptionWarning")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("quick"):
        return
    names_by_file, kept, dropped = {}, [], []
    for item in items:
        names = names_by_file.setdefault(item.location[0], set())
        if (item.get_closest_marker("slow") or item.originalname in names
                or len(names) == QUICK_TESTS_PER_FILE):
            dropped.append(item)
        else:
            names.add(item.originalname)
            kept.append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        if not has_version(*marker.args):
            pytest.skip("needs {} {}".format(*marker.args))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        item.keep_files = True
        for depmirror in getattr(item, "mirrors", []):
            report.sections.append(("depmirror", depmirror.transcript()))
    if report.when == "teardown" and not hasattr(item, "keep_files") and hasattr(item, "files"):
        shutil.rmtree(item.files, ignore_errors=True)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def namespaces():
    probe = ["unshare", "--map-root-user", "--mount", "--net", "true"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("unshare is not permitted")


@pytest.fixture
def sandbox(request, tmp_path):
    request.node.files = tmp_path
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()


@pytest.fixture
def origin(authority):
    origin = Origin(authority)
    yield origin
    origin.close()


@pytest.fixture
def parent(origin):
    parent = ParentProxy(origin)
    yield parent
    parent.close()
    assert not parent.outside_hosts, "something asked for a host outside .test"


@pytest.fixture
def new_mirror(request, sandbox, parent, authority):
    """Makes another machine's depmirror."""
    request.node.mirrors = []
    with contextlib.ExitStack() as stack:
        def new_mirror():
            depmirror = Depmirror(sandbox, parent.url, authority.certificate)
            stack.callback(depmirror.close)
            request.node.mirrors.append(depmirror)
            return depmirror
        yield new_mirror


@pytest.fixture
def depmirror(new_mirror):
    return new_mirror()


@pytest.fixture
def bucket(authority):
    with contextlib.closing(Bucket(authority)) as bucket:
        yield bucket


@pytest.fixture
def fleet(sandbox, new_mirror):
    """Three nodes and HAProxy, for the test to start."""
    if not HAPROXY:
        pytest.skip("needs haproxy")
    with contextlib.closing(Fleet(sandbox, new_mirror)) as fleet:
        yield fleet


@pytest.fixture
def pack_builds(sandbox, depmirror):
    """Sees the pack builds of the depmirror processes that start after it."""
    pack_builds = PackBuilds(sandbox, depmirror.env)
    yield pack_builds
    pack_builds.release()


@pytest.fixture
def registry(sandbox, origin):
    if not shutil.which("docker-registry") or not shutil.which("skopeo"):
        pytest.skip("needs docker-registry and skopeo")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as directory:
        yield Registry(sandbox, origin, Path(directory))


@pytest.fixture
def server(depmirror):
    return depmirror.serve()


@pytest.fixture
def client(server):
    """A user who has set both proxy variables and trusts depmirror's CA."""
    return server.client()


@pytest.fixture
def new_user(sandbox):
    """A user who has set up nothing, and so reaches only loopback."""
    return Client(sandbox)


@pytest.fixture
def direct(sandbox, parent, authority):
    """A user who reaches the origin without depmirror."""
    return Client(sandbox).use_proxy(parent.url, authority.certificate)


@pytest.fixture(params=ACCESS_METHODS)
def access_method(request):
    return request.param


@pytest.fixture(params=[0, 2], ids=["v0", "v2"])
def protocol(request):
    return request.param


@pytest.fixture
def publish(sandbox, origin):
    """Creates an empty repository on the origin."""
    def publish(name, host="origin.test", object_format="sha1", **abilities):
        repository = Repository(sandbox.path("upstream"), f"https://{host}/{name}", object_format)
        origin.add_repository(repository.url, repository.path, **abilities)
        return repository
    return publish


@pytest.fixture
def lib(publish):
    """Six commits on main, a branch `stable`, a light tag `v1` and an annotated tag `v2`."""
    lib = publish("acme/lib")
    commits = lib.grow(6)
    lib.git("tag", "v1", commits[1])
    lib.git("tag", "--message=v2", "v2", commits[3])
    lib.commit(branch="stable", parent=commits[2])
    return lib


@pytest.fixture
def big(publish):
    """About 1 MiB in forty commits, all of it still in the last one."""
    big = publish("acme/big")
    big.grow(40, size=25 * KIB)
    big.prune()
    return big


@pytest.fixture
def deep(publish):
    """About 1 MiB of history behind a snapshot of 50 KiB."""
    deep = publish("acme/deep")
    deep.grow(40, size=25 * KIB, files=2)
    return deep


class Archive:
    url = "https://files.test/dist/lib-1.0.tar.gz"
    content = noise(300 * KIB, "archive")


@pytest.fixture
def archive(origin):
    origin.add_file(Archive.url, Archive.content)
    return Archive


@pytest.fixture
def node(new_mirror, bucket):
    """Starts a machine that has an empty disk, and the bucket."""
    def node(*arguments, settings=None):
        return new_mirror().serve(*arguments, settings=bucket.settings | (settings or {}))
    return node


@pytest.fixture
def save(depmirror, bucket):
    """A sync that saves to the bucket."""
    return lambda *arguments, **more: depmirror.sync(*arguments, settings=bucket.settings, **more)


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    return build_shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def disk(depmirror, shim):
    """Makes chosen file system calls of `depmirror` fail."""
    return FaultRules(depmirror, shim)
