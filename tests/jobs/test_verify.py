"""`verify` finds damage of every kind, and `--repair` loses as little as it can."""

import json
import shutil

import pytest

from support import KIB, noise, pin_file, pin_ref


def verify(depmirror, *options, status=0):
    return json.loads(
        depmirror.run("verify", "--json", *depmirror.options(), *options, status=status).stdout)


def outcome(report):
    return [(problem["kind"], problem["state"]) for problem in report["problems"]]


def flip(path, at=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if at is None else at] ^= 0x01
    path.chmod(0o644)
    path.write_bytes(content)


def cut(path):
    path.chmod(0o644)
    path.write_bytes(path.read_bytes()[:path.stat().st_size * 9 // 10])


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def find(depmirror, pattern):
    return sorted(depmirror.data.glob(pattern))[0]


def snapshot(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def test_a_sound_mirror_verifies_beside_its_server(depmirror, big, lib, archive):
    lock = depmirror.write_lock(pin_ref(big.url, "refs/heads/main", big.id()),
                                pin_file(archive.url, archive.content))
    depmirror.sync("--lock", lock)
    client = depmirror.serve().client()
    client.clone(lib.url, "--depth=2")
    report = verify(depmirror, "--lock", lock)
    assert report["sound"] and report["problems"] == report["notes"] == []
    assert report["checked"].pop("answers") > 0
    assert report["checked"] == {"repositories": 2, "files": 1, "pins": 2}


@pytest.mark.parametrize("pattern, harm", [
    ("git/**/*.idx", flip), ("git/**/*.idx", remove), ("git/**/packed-refs", flip),
    ("git/**/packed-refs", remove), ("git/**/HEAD", remove), ("git/**/config", cut),
    pytest.param("git/**/*.bitmap", flip, marks=pytest.mark.needs("host-git", "2.34")),
    ("git/**/commit-graph", flip), ("records/git/*/*/*.git", flip),
    ("records/git/*/*/*.git", cut)])
def test_what_can_be_rebuilt_is_repaired_offline(depmirror, new_user, big, pattern, harm):
    depmirror.sync(big.url)
    harm(find(depmirror, pattern))
    assert outcome(verify(depmirror, status=1)) == [("git", "open")]
    assert outcome(verify(depmirror, "--repair", "--offline")) == [("git", "repaired")]
    assert verify(depmirror)["sound"]
    assert depmirror.serve("--offline").client().clone(big.url).head == big.id()
    assert new_user.clone(str(depmirror.bare(big.url))).head == big.id()


def test_a_view_that_is_gone_is_rebuilt_from_the_bare_repository(depmirror, lib):
    depmirror.sync(lib.url)
    remove(depmirror.data / "records/git")
    assert [note["subject"] for note in verify(depmirror)["notes"]] == [lib.url]
    assert outcome(verify(depmirror, "--repair", "--offline")) == [("git", "repaired")]
    assert depmirror.serve("--offline").client().ls_remote(lib.url) == lib.refs()


@pytest.mark.parametrize("harm, share", [(flip, 0.1), (cut, 0.25), (remove, 1.1)])
def test_only_the_objects_that_were_lost_are_fetched_again(depmirror, origin, big, harm, share):
    depmirror.sync(big.url)
    client = depmirror.serve("--offline").client()
    harm(find(depmirror, "git/**/*.pack"))
    origin.forget_requests()
    assert outcome(verify(depmirror, "--repair")) == [("git", "repaired")]
    assert 0 < origin.bytes_sent() < share * big.pack_size()
    assert client.clone(big.url).verified_head() == big.id()
    assert bool(list(depmirror.data.glob("damaged/*.pack"))) == (harm is not remove)


def test_a_damaged_shallow_repository_is_repaired_to_its_depth(depmirror, deep):
    depmirror.serve().client().clone(deep.url, "--depth=1")
    flip(find(depmirror, "staging/**/*.pack"))
    assert outcome(verify(depmirror, "--repair")) == [("git", "repaired")]
    remove(depmirror.data / "packs")
    assert depmirror.restart("--offline").client().clone(deep.url, "--depth=1").head == deep.id()
    assert depmirror.status()["repositories"][0]["size"] < 200 * KIB


def test_offline_it_keeps_what_is_whole_and_says_what_is_owed(depmirror, big, archive):
    depmirror.sync(big.url, archive.url)
    known = set(depmirror.data.glob("git/**/*.pack"))
    big.grow(1, size=50 * KIB, branch="topic")
    depmirror.sync(big.url)
    flip(*set(depmirror.data.glob("git/**/*.pack")) - known)
    flip(*depmirror.stored_files())
    output = depmirror.run("verify", "--repair", "--offline", *depmirror.options(), status=1).stdout
    assert output.count("where there is a network") == 2 and archive.url in output
    client = depmirror.serve("--offline").client()
    assert client.clone(big.url, "--single-branch").verified_head() == big.id()
    assert outcome(verify(depmirror, status=1)) == [("git", "open"), ("file", "open")]

    assert outcome(verify(depmirror, "--repair")) == [("git", "repaired"), ("file", "repaired")]
    assert client.clone(big.url, "--branch=topic").verified_head() == big.id("topic")
    assert client.download(archive.url) == archive.content


def test_what_upstream_has_dropped_too_is_reported_lost_once(depmirror, origin, lib, archive):
    depmirror.sync(lib.url, archive.url)
    known = set(depmirror.data.glob("git/**/*.pack"))
    lib.grow(1, size=50 * KIB, branch="topic")
    depmirror.sync(lib.url)
    lib.delete("refs/heads/topic")
    lib.prune()
    origin.add_file(archive.url, b"the next release")
    flip(*set(depmirror.data.glob("git/**/*.pack")) - known)
    remove(*depmirror.stored_files())
    assert outcome(verify(depmirror, "--repair", status=1)) == [("git", "lost"), ("file", "lost")]
    assert verify(depmirror)["sound"]
    client = depmirror.serve("--offline").client()
    assert client.clone(lib.url).verified_head() == lib.id()
    assert client.download(archive.url) == b"the next release"


@pytest.mark.parametrize("kind, pattern", [
    ("record", "records/files/*/*"), ("record", "records/versions/*/*"),
    ("lock", "records/locks/*"), ("answer", "packs/git/*/*/*/*")])
def test_records_and_answers_are_repaired_offline(depmirror, lib, archive, kind, pattern):
    depmirror.sync("--lock", depmirror.write_lock(pin_ref(lib.url, "refs/heads/main", lib.id()),
                                                  pin_file(archive.url, archive.content)))
    flip(find(depmirror, pattern), at=-5)
    before = snapshot(depmirror.data)
    assert outcome(verify(depmirror, status=1)) == [(kind, "open")]
    assert snapshot(depmirror.data) == before
    assert outcome(verify(depmirror, "--repair", "--offline")) == [(kind, "repaired")]
    report = verify(depmirror)
    assert report["checked"]["pins"] == 2 and not report["notes"]
    assert depmirror.serve("--offline").client().download(archive.url) == archive.content


def test_a_missing_pin_is_a_problem_only_for_a_lock_that_is_named(depmirror, lib, archive):
    lock = depmirror.write_lock(pin_ref(lib.url, "refs/heads/main", lib.id()),
                                pin_file(archive.url, archive.content))
    depmirror.serve("--lock", lock)
    assert [note["kind"] for note in verify(depmirror)["notes"]] == ["pin", "pin"]
    assert outcome(verify(depmirror, "--lock", lock, status=1)) == [("pin", "open")] * 2
    assert outcome(verify(depmirror, "--lock", lock, "--repair")) == [("pin", "repaired")] * 2
    assert not verify(depmirror)["notes"]


def test_a_directory_that_is_no_mirror_is_not_called_sound(depmirror):
    for command in ("verify", "gc"):
        assert "no mirror in" in depmirror.run(command, *depmirror.options(), status=1).stderr
    assert not depmirror.data.exists()


def test_every_command_leaves_a_newer_store_untouched(depmirror, archive):
    lock = depmirror.write_lock(pin_file(archive.url, archive.content))
    depmirror.run("export", "bundle.tar", "--lock", lock, *depmirror.options())
    (depmirror.data / "FORMAT").write_text("depmirror store 2\n")
    (depmirror.data / "tmp" / f"scratch-{'0' * 32}").mkdir()
    (depmirror.home / "CMakeLists.txt").touch()
    before = snapshot(depmirror.data)
    for command, *rest in (["serve", "--listen", "127.0.0.1:0"], ["run", "true"], ["env"], ["sync"],
                           ["lock", "."], ["repair", "."], ["export", "other.tar"], ["status"],
                           ["import", "bundle.tar"], ["verify"], ["verify", "--repair"], ["gc"]):
        result = depmirror.run(command, *depmirror.options({"store.quota": "1"}), "--lock", lock,
                               *rest, status=1)
        assert "upgrade depmirror" in result.stderr
    assert snapshot(depmirror.data) == before


def test_a_read_only_store_serves_and_verifies(namespaces, depmirror, lib, origin):
    url = origin.add_file("https://files.test/a.zip", noise(KIB))
    lock = depmirror.write_lock(pin_file(url, noise(KIB)))
    depmirror.sync(lib.url, url)
    depmirror.serve().stop()
    read_only = ["unshare", "--map-root-user", "--mount", "sh", "-c",
                 'mount --bind -o ro "$0" "$0" && exec "$@"', depmirror.data]
    client = depmirror.serve("--offline", "--lock", lock, wrapper=read_only).client()
    assert client.clone(lib.url).head == lib.id() and client.download(url) == noise(KIB)
    depmirror.run("verify", "--data", depmirror.data, wrapper=read_only)
    assert "Read-only" in depmirror.run(
        "gc", "--data", depmirror.data, wrapper=read_only, status=1).stderr
