"""Collection keeps the mirror within its limits, and never takes what someone counts on."""

import json
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from support import KIB, MIB, asks_for_pack, eventually, noise, pin_file, pin_ref

SIZE = 200 * KIB


def gc(depmirror, quota, *options, status=0, floor="0"):
    limits = {"store.quota": quota, "store.floor": floor}
    return json.loads(
        depmirror.run("gc", "--json", *depmirror.options(limits), *options, status=status).stdout)


def names(report):
    return [each["name"] for each in report["collected"] if each["kind"] in ("git", "file")]


def mirrored(depmirror):
    status = depmirror.status()
    return {entry["url"] for entry in status["repositories"] + status["files"]}


@pytest.fixture
def files(origin):
    return [origin.add_file(f"https://files.test/{name}.zip", noise(SIZE, name)) for name in "abc"]


def pin(url):
    return pin_file(url, noise(SIZE, url[-5]))


def test_without_limits_nothing_is_collected(depmirror, lib, files):
    depmirror.sync(lib.url, *files)
    assert "no content is deleted" in depmirror.run("gc", *depmirror.options()).stdout
    assert mirrored(depmirror) == {lib.url, *files}


def test_answers_go_first_and_then_the_least_recently_used(depmirror, client, big, files):
    a, b, c = files
    client.download(a)
    client.download(b)
    client.clone(big.url)
    client.download(c)
    client.download(a)
    depmirror.stop()
    depmirror.sync()  # which is no use of them
    size = gc(depmirror, "0")["size"]
    assert {each["kind"] for each in gc(depmirror, str(size - KIB))["collected"]} == {"answer"}

    assert names(gc(depmirror, "600K", "--dry-run")) == [b, big.url]
    assert mirrored(depmirror) == {big.url, *files}
    report = gc(depmirror, "600K")
    assert names(report) == [b, big.url] and report["size"] <= 600 * KIB
    assert mirrored(depmirror) == {a, c} and not depmirror.bare(big.url).exists()
    depmirror.run("verify", "--data", depmirror.data)
    assert depmirror.serve().client().clone(big.url).verified_head() == big.id()


def test_the_floor_is_held_like_the_quota(depmirror, files):
    depmirror.sync(*files)
    assert names(gc(depmirror, "0", floor="1M")) == []
    result = depmirror.run("gc", *depmirror.options({"store.floor": "900T", "sync.file": files[0]}),
                           status=1)
    assert "cannot meet the free-space floor" in result.stderr
    assert mirrored(depmirror) == {files[0]}


def test_configured_content_stays_with_its_submodules(depmirror, origin, publish, lib, files):
    middle, top, stray = publish("acme/middle"), publish("acme/top"), publish("acme/stray")
    middle.commit(submodules={"lib": ("../lib", lib.id())})
    top.commit(submodules={"middle": (middle.url, middle.id())})
    stray.commit()
    index = origin.add_file("https://files.test/simple/", b"an index")
    origin.redirect(index[:-1], index, 301)
    depmirror.sync(top.url, stray.url, index[:-1], *files)
    settings = {"store.quota": "1", "sync.git": f"{top.url}.git",
                "sync.file": [files[0], index[:-1]]}
    result = depmirror.run("gc", *depmirror.options(settings), status=1)
    assert "cannot meet the quota of 1 B" in result.stderr
    assert "is pinned or configured" in result.stderr and stray.url in result.stdout
    assert mirrored(depmirror) == {top.url, middle.url, lib.url, files[0], index}


@pytest.mark.parametrize("user", ["sync", "serve", "named", "run", "lock", "import"])
def test_a_lock_protects_until_it_is_forgotten(depmirror, lib, files, user):
    lock = depmirror.write_lock(pin_ref(lib.url, "refs/heads/main", lib.id()), pin(files[0]))
    depmirror.sync(lib.url, *files)
    if user == "sync":
        depmirror.sync("--lock", lock)
    elif user == "serve":
        depmirror.serve("--lock", lock).stop()
    elif user == "named":
        depmirror.serve(settings={"lock.named": f"release {lock}"}).stop()
    elif user == "run":
        lock.unlink()
        depmirror.build(f"git clone -q {lib.url}; curl -fsSO {files[0]}", "--lock", lock)
    elif user == "lock":
        lock.unlink()
        (depmirror.home / "CMakeLists.txt").write_text(
            f"ExternalProject_Add(lib GIT_REPOSITORY {lib.url} GIT_TAG main)\n"
            f"file(DOWNLOAD {files[0]} a.zip)\n")
        depmirror.run("lock", ".", "--lock", lock, *depmirror.options())
    else:
        depmirror.run("export", "bundle.tar", "--lock", lock, *depmirror.options())
        depmirror.move_to_an_empty_mirror()
        depmirror.run("import", "bundle.tar", "--lock", lock, *depmirror.options())
    lock.unlink()

    assert gc(depmirror, "1", status=1)["protected"] > SIZE
    status = depmirror.status()
    assert status["locks"] == [{"path": str(lock), "reachable": False}]
    assert [(entry["url"], entry["locks"]) for entry in status["repositories"] + status["files"]
            ] == [(lib.url, [str(lock)]), (files[0], [str(lock)])]
    assert set(names(gc(depmirror, "40K", "--forget", lock))) >= {files[0]}
    assert "no lock at that path" in depmirror.run(
        "gc", "--forget", lock, *depmirror.options(), status=2).stderr


def test_two_projects_with_one_lock_path_keep_their_pins(depmirror, files):
    a, b, c = files
    lock = depmirror.write_lock(pin(a), pin(c))
    depmirror.sync("--lock", lock)
    lock.write_text(f"{pin(b)}\n{pin(c)}\n")
    depmirror.sync("--lock", lock)
    assert names(gc(depmirror, "1", status=1)) == []
    assert set(names(gc(depmirror, "1", "--forget", lock, status=1))) == set(files)


@pytest.mark.parametrize("second, collected", [("acme/app.git", True), ("acme/other", False)])
def test_a_checkouts_origin_tells_projects_apart(depmirror, origin, second, collected):
    (depmirror.home / ".git").mkdir()
    versions = [origin.add_file(f"https://files.test/lib-{n}.zip", noise(SIZE, n)) for n in "12"]
    for project, url in zip(["acme/app", second], versions):
        (depmirror.home / ".git/config").write_text(
            f'[remote "origin"]\nurl = https://ci:secret-{url[-5]}@origin.test/{project}\n')
        depmirror.lock.write_text(pin(url))
        depmirror.sync("--lock", depmirror.lock)
    assert names(gc(depmirror, "1", status=1)) == versions[:collected]
    assert not depmirror.holds(b"secret-")


def test_old_pins_hold_until_the_new_lock_is_used_and_their_server_ends(depmirror, origin):
    a, b = (origin.add_file(f"https://files.test/lib-{n}.zip", noise(SIZE, n)) for n in "12")
    depmirror.sync(a, b)
    lock = depmirror.write_lock(pin(a))
    server = depmirror.serve("--lock", lock)
    lock.write_text(pin(b))
    gc(depmirror, "1", status=1)
    assert mirrored(depmirror) == {a, b}
    depmirror.sync("--lock", lock)
    assert names(gc(depmirror, "1", status=1)) == []
    assert "a running depmirror uses it" in depmirror.run(
        "gc", "--forget", lock, *depmirror.options(), status=1).stderr
    server.stop()
    assert names(gc(depmirror, "1", status=1)) == [a]


def test_a_pinned_version_outlives_its_successor(depmirror, origin, files):
    lock = depmirror.write_lock(pin(files[0]))
    depmirror.sync("--lock", lock)
    depmirror.sync(origin.add_file(files[0], b"the next release"))
    assert names(gc(depmirror, "1", status=1)) == [files[0]]
    client = depmirror.serve("--lock", lock, "--offline").client()
    assert client.download(files[0]) == noise(SIZE, "a")


def test_a_lock_that_cannot_be_read_stops_the_collection(depmirror, files):
    depmirror.sync(*files)
    depmirror.run("gc", "--lock", "absent.lock", *depmirror.options({"store.quota": "1"}), status=2)
    depmirror.sync("--lock", depmirror.write_lock(pin(files[0])))
    next(depmirror.data.glob("records/locks/*")).write_text("")
    result = depmirror.run("gc", *depmirror.options({"store.quota": "1"}), status=1)
    assert "verify --repair" in result.stderr and mirrored(depmirror) == set(files)


@pytest.mark.concurrent
def test_what_is_being_filled_built_or_sent_stays(pack_builds, depmirror, origin, lib, big):
    large = origin.add_file("http://files.test/large.bin", bytes(32 * MIB))
    depmirror.sync(lib.url, big.url, large)
    big.commit()
    gate = origin.hold(big.url, only=asks_for_pack)
    filling = depmirror.start_sync(big.url)
    server = depmirror.serve("--offline")
    pack_builds.hold()
    cloning, checkout = server.client().start_clone(lib.url)
    wire = server.wire().request("GET", large)
    assert wire.head().status == 200
    gate.wait_for_arrival()
    pack_builds.wait_for(1)

    report = gc(depmirror, "1", status=1)
    assert report["collected"] == [] and report["in_use"] > 32 * MIB
    gate.open()
    pack_builds.release()
    filling.finish()
    cloning.finish()
    assert checkout.verified_head() == lib.id() and wire.read(32 * MIB) == bytes(32 * MIB)
    eventually(lambda: gc(depmirror, "1", status=1) and not mirrored(depmirror), "all is taken")


def test_what_a_build_has_fetched_stays_until_its_lock_is_written(depmirror, lib, files):
    depmirror.sync(files[0], files[2])
    collect = f"{depmirror.binary} gc --data {depmirror.data} --set store.quota=1"
    depmirror.build(f"git clone -q {lib.url}; curl -fsS -O {files[0]} -O {files[1]}; ! {collect}")
    assert mirrored(depmirror) == {lib.url, files[0], files[1]}


def test_a_server_collects_by_itself_and_logs_it(depmirror, files):
    server = depmirror.serve(settings={"store.quota": "500K"})
    server.process.send_signal(signal.SIGHUP)
    server.wait_for_log("reloaded")
    client = server.client()
    for url in files:
        client.download(url)
    server.wait_for_log("collected file", files[0])
    assert mirrored(depmirror) == set(files[1:])


def test_a_full_disk_still_serves_and_the_floor_frees_it(namespaces, depmirror, lib, files):
    depmirror.sync(lib.url, *files)
    depmirror.serve().stop()
    full = ["unshare", "--map-root-user", "--mount", "sh", "-c",
            'cp -a "$0" copy && mount -t tmpfs -o size=2m none "$0" && cp -a copy/. "$0"\n'
            'cat /dev/zero > "$0/filler"; rm -rf copy; exec "$@"', depmirror.data]
    client = depmirror.serve("--offline", wrapper=full).client()
    assert client.clone(lib.url).head == lib.id()
    assert client.download(files[0]) == noise(SIZE, "a")

    settings = {"store.floor": "500K", "sync.git": lib.url}
    server = depmirror.serve("--offline", wrapper=full, settings=settings)
    server.wait_for_log("collected file", count=3)
    assert server.client().clone(lib.url).head == lib.id()


def test_sync_collects_afterwards(depmirror, files):
    depmirror.sync(files[0])
    result = depmirror.sync(*files[1:], settings={"store.quota": "500K"})
    assert f"collected file {files[0]}" in result.stderr
    result = depmirror.sync(settings={"store.quota": "1K", "sync.file": files[1]}, status=1)
    assert "cannot meet the quota" in result.stderr and mirrored(depmirror) == {files[1]}


def test_quarantined_damage_is_collected(depmirror, files):
    depmirror.sync(files[0])
    depmirror.stored_files()[0].write_bytes(bytes(SIZE))
    depmirror.run("verify", "--repair", *depmirror.options())
    old = depmirror.data / "damaged" / f"{int(time.time() - 15 * 86400) * 1000}-old"
    old.touch()
    assert gc(depmirror, "0")["collected"] == [] and not old.exists()
    assert [each["kind"] for each in gc(depmirror, "300K")["collected"]] == ["damage"]


@pytest.mark.parametrize("harm", ["lost", "corrupt"])
def test_the_index_is_rebuilt_by_itself(depmirror, files, harm):
    depmirror.sync(*files)
    server = depmirror.serve("--offline")
    index = depmirror.data / "index.db"
    gc(depmirror, "0")
    index.unlink() if harm == "lost" else index.write_bytes(noise(8 * KIB))
    assert mirrored(depmirror) == set(files)
    depmirror.run("verify", "--data", depmirror.data)
    assert server.client().download(files[0]) == noise(SIZE, "a")
    server.stop()
    with closing(sqlite3.connect(index)) as database:
        assert database.execute("SELECT count(*) FROM last_use").fetchone() == (1,)
    assert set(names(gc(depmirror, "300K"))) == set(files[1:])
