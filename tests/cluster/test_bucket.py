"""What one node has mirrored, a new one serves from the S3 bucket with upstream gone."""

import json
import shutil

import pytest

from support import (
    KIB, LFS_FILTER, MIB, SHORT_TIMEOUT, LfsServer, Response, eventually, noise, pin_file, pin_ref,
    sha256)
from support.bucket import KEY, REGION, SECRET, is_write
from support.credentials import PASSWORDS, log_in, restrict
from support.registry import pull
from support.trees import rotten_pack


@pytest.mark.concurrent
@pytest.mark.parametrize("cut_off", ["down", "silent", "offline"])
def test_a_new_node_serves_from_the_bucket(node, bucket, origin, lib, archive, cut_off):
    first = node()
    first.client().clone(lib.url)
    first.client().download(archive.url)
    assert first.client().curl("https://files.test/none").status == 404
    first.wait_until_saved()
    origin.fail("silent" if cut_off == "silent" else "down")
    second = node(*["--offline"] * (cut_off == "offline"), settings={"refresh.wait": SHORT_TIMEOUT})
    client = second.client()
    assert client.clone(lib.url).verified_head() == lib.id()
    assert client.ls_remote(lib.url) == lib.refs()
    assert client.clone(lib.url.replace("https:", "http:"), "--depth=1", "-b", "v2").depth == 1
    assert client.download(archive.url) == archive.content
    assert client.curl("https://files.test/none").status == 404
    written = len(bucket.writes())
    second.wait_until_saved()
    assert len(bucket.writes()) == written


def test_a_new_node_takes_only_what_is_newer_from_upstream(node, save, origin, big, archive):
    save(big.url, archive.url)
    big.commit()
    origin.forget_requests()
    client = node().client()
    assert client.clone(big.url).verified_head() == big.id()
    assert client.download(archive.url) == archive.content
    assert origin.bytes_sent() < 10 * KIB


def test_content_is_written_before_what_names_it_and_never_again(save, bucket, big, archive):
    save(big.url)
    save(archive.url)
    assert [name.split("/")[1] for name in bucket.objects] == [
        "packs", "manifests", "files", "records", "records"]
    save(big.url, archive.url)
    assert len(bucket.writes()) == 5
    before = bucket.size("packs")
    big.commit()
    save(big.url)
    assert 0 < bucket.size("packs") - before < 2 * KIB
    for name in bucket.names("packs") + bucket.names("files"):
        assert name.endswith(sha256(bucket.objects[name]))


def test_nodes_with_different_parts_of_a_repository_add_up(node, origin, lib, bucket):
    lib.commit(branch="refs/pull/1/head")
    lone = lib.commit(branch="lone", parent=lib.id("v1"))
    lib.delete("refs/heads/lone")
    nodes = [node() for _ in range(3)]
    gate = bucket.server.hold(f"{bucket.url}/v1/manifests", only=is_write)
    nodes[0].client().clone(lib.url, "--depth=2")
    nodes[1].client().fetch_commit(lib.url, lone)
    nodes[2].client().fetch_commit(lib.url, "refs/pull/1/head", "--depth=1")
    gate.wait_for_arrival(3)
    gate.lift()
    for each in nodes:
        each.wait_until_saved()
    origin.fail()
    client = node().client()
    assert client.clone(lib.url, "--depth=2").verified_head() == lib.id()
    assert client.fetch_commit(lib.url, lone).verified_head() == lone
    pull_request = client.fetch_commit(lib.url, "refs/pull/1/head", "--depth=1")
    assert pull_request.verified_head() == lib.id("refs/pull/1/head")
    assert "cannot fetch" in client.fail_to_clone(lib.url)


def test_a_shallow_copy_gives_way_to_the_whole_history(node, bucket, origin, deep):
    first = node()
    for depth in (1, 1, 3):
        deep.commit()
        first.client().clone(deep.url, f"--depth={depth}")
        first.wait_until_saved()
    assert bucket.size("packs") < 90 * KIB
    first.client().clone(deep.url)
    first.wait_until_saved()
    assert bucket.objects[bucket.names("manifests")[0]].count(b"\npack ") == 1
    origin.fail()
    assert node().client().clone(deep.url).verified_head() == deep.id()


def crowd_manifest(bucket):
    """Makes one with two packs look as after many more saves."""
    [name] = bucket.names("manifests")
    _, title, first, second, view = bucket.objects[name].split(b"\n", 4)
    text = b"\n".join([title, first, *[second] * 31, view])
    bucket.objects[name] = f"# sha256 {sha256(text)}\n".encode() + text
    return name


def test_packs_are_merged_although_another_node_added_one(node, save, bucket, origin, lib):
    save(lib.url)
    lone = lib.commit(branch="lone", parent=lib.id("v1"))
    lib.delete("refs/heads/lone")
    other = node()
    other.client().fetch_commit(lib.url, lone)
    other.wait_until_saved()
    name = crowd_manifest(bucket)
    for _ in range(2):
        lib.commit()
        save(lib.url)
    assert bucket.objects[name].count(b"\npack ") == 1
    origin.fail()
    assert node().client().fetch_commit(lib.url, lone).verified_head() == lone


def test_many_small_saves_are_merged_and_an_overwritten_tip_stays(node, save, bucket, origin, lib):
    save(lib.url)
    lost = lib.id()
    lib.commit(parent=lib.id("v1"))
    save(lib.url)
    name = crowd_manifest(bucket)
    lib.commit()
    save(lib.url)
    assert [bucket.objects[name].count(word) for word in (b"\npack ", b"\nkept ")] == [1, 1]
    origin.fail()
    client = node().client()
    assert client.clone(lib.url).verified_head() == lib.id()
    assert client.fetch_commit(lib.url, lost).verified_head() == lost


def test_a_node_that_is_behind_catches_up_once_upstream_is_gone(node, save, bucket, origin, big):
    save(big.url)
    behind = node()
    behind.client().clone(big.url)
    behind.wait_until_saved()
    big.tag("v9", big.commit(), annotated=True)
    save(big.url)
    origin.fail()
    bucket.server.forget_requests()
    assert behind.client().clone(big.url, "-b", "v9").verified_head() == big.id()
    assert bucket.server.bytes_sent() < 10 * KIB


def test_pins_outlive_upstreams_changes_and_every_disk(depmirror, node, save, origin, lib, archive):
    pinned = lib.id()
    lock = depmirror.write_lock(pin_file(archive.url, archive.content),
                                pin_ref(lib.url, "HEAD", "refs/heads/main"),
                                pin_ref(lib.url, "refs/heads/main", pinned))
    save("--lock", lock, "--frozen")
    origin.add_file(archive.url, b"replaced")
    save(archive.url)
    origin.fail()
    client = node("--lock", lock, "--frozen").client()
    assert client.download(archive.url) == archive.content
    assert client.clone(lib.url).verified_head() == pinned
    assert node().client().download(archive.url) == b"replaced"
    depmirror.move_to_an_empty_mirror()
    save("--lock", lock, "--frozen", "--offline")
    assert len(depmirror.stored_files()) == 1 and depmirror.bare(lib.url).exists()


def test_a_404_does_not_replace_content(node, save, bucket, origin, archive):
    save(archive.url)
    origin.remove(archive.url)
    bucket.server.fail()
    other = node()
    assert other.client().curl(archive.url).status == 404
    bucket.heal()
    other.wait_until_saved()
    assert node().client().download(archive.url) == archive.content


@pytest.mark.parametrize("kind", ["files", "records", "packs", "manifests"])
@pytest.mark.parametrize("damage", ["flipped", "cut", "swapped"])
def test_damage_in_the_bucket_is_never_served_and_is_repaired(
        node, save, bucket, origin, lib, big, archive, kind, damage):
    other = origin.add_file("https://files.test/other", b"some\nother\nfile\n")
    save(*([archive.url, other] if kind in ("files", "records") else [lib.url, big.url]))
    sound = {name: bucket.objects[name] for name in bucket.names(kind)}
    for name, content in sound.items():
        stranger = next(each for each in sound.values()
                        if each.split(b"\n")[1:2] != content.split(b"\n")[1:2])
        bucket.objects[name] = {"flipped": content[:-3] + bytes([content[-3] ^ 1]) + content[-2:],
                                "cut": content[:-2], "swapped": stranger}[damage]

    def fetch(server):
        if kind in ("files", "records"):
            assert server.client().download(archive.url) == archive.content
        else:
            assert server.client().clone(lib.url).verified_head() == lib.id()

    mender = node()
    fetch(mender)
    assert "missing from the bucket or damaged" in mender.log
    mender.wait_until_saved()
    origin.fail()
    fetch(node())


def test_a_manifest_is_believed_only_as_far_as_its_packs_go(node, save, bucket, origin, lib):
    save(lib.url)
    lib.commit(branch="new")
    save(lib.url)
    del bucket.objects[bucket.names("packs")[-1]]
    origin.fail()
    client = node().client()
    assert "refs/heads/new" not in client.ls_remote(lib.url)
    assert client.clone(lib.url).verified_head() == lib.id()


@pytest.mark.concurrent
@pytest.mark.parametrize("outage", ["down", "silent", "failing"])
def test_with_the_bucket_down_a_node_carries_on_and_saves_later(
        depmirror, node, bucket, origin, lib, archive, outage):
    bucket.server.answer("", 503) if outage == "failing" else bucket.server.fail(outage)
    settings = bucket.settings | {"refresh.wait": "200ms"}
    server = depmirror.serve(settings=settings)
    for _ in range(2):
        assert server.client().clone(lib.url).verified_head() == lib.id()
        assert server.client().download(archive.url) == archive.content
        origin.fail()
    server.wait_for_log("going on without the bucket")
    assert server.metrics()["depmirror_bucket_pending"] == 3
    server.kill()
    bucket.heal()
    depmirror.serve(settings=settings).wait_until_saved()
    assert node().client().download(archive.url) == archive.content


def test_a_sync_that_cannot_save_says_why_and_fails(depmirror, save, bucket, origin, archive):
    for change, cause, hint in (
            ({"bucket.secret": "wrong"}, "403 SignatureDoesNotMatch", "check bucket.key"),
            ({"bucket.url": f"{bucket.url}-x"}, "404 NoSuchBucket", "create the bucket")):
        result = depmirror.sync("--json", archive.url, settings=bucket.settings | change, status=1)
        assert cause in result.stderr and hint in result.stderr and SECRET not in result.stderr
        report = json.loads(result.stdout)
        assert cause in report["bucket_error"]["cause"] and len(report["synced"]) == 1
    origin.fail()
    assert "bucket_error" not in json.loads(save("--json", "--offline").stdout)
    assert len(bucket.names("files")) == 1


def test_temporary_keys_come_from_the_environment(depmirror, bucket, archive):
    def sync(token, status):
        keys = {"AWS_ACCESS_KEY_ID": f"{KEY}\r\n", "AWS_SECRET_ACCESS_KEY": f" {SECRET}\n",
                "AWS_SESSION_TOKEN": token}
        return depmirror.sync(archive.url, env=depmirror.env | keys, status=status,
                              settings={"bucket.url": bucket.url, "bucket.region": REGION})

    assert "AWS_SESSION_TOKEN" in sync("a\r\nX-Forged: 1", 1).stderr
    assert not bucket.server.requests()
    sync("a/token+=\n", 0)
    assert {each.headers["x-amz-security-token"] for each in bucket.writes()} == {"a/token+="}


def test_what_was_mirrored_before_there_was_a_bucket_is_saved_too(
        depmirror, node, bucket, origin, lib, archive):
    depmirror.sync(lib.url, archive.url)
    origin.fail()
    assert not (depmirror.data / "outbox").exists()
    by_variables = depmirror.env | {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET,
                                    "AWS_SESSION_TOKEN": "a/session+token="}
    settings = bucket.settings | {"bucket.key": "", "bucket.secret": "",
                                  "bucket.url": f"{bucket.url}/"}
    depmirror.serve(settings=settings, env=by_variables)
    eventually(lambda: len(bucket.objects) == 5, "the mirror is saved")
    assert bucket.writes()[0].headers["x-amz-security-token"] == "a/session+token="
    assert node().client().clone(lib.url).verified_head() == lib.id()


def test_a_node_that_is_stopped_saves_first_and_one_that_only_reads_does_not(node, bucket, archive):
    for save, objects in (("off", 0), ("on", 3)):
        server = node(settings={"bucket.save": save, "serve.drain": "30s"})
        server.client().download(archive.url)
        server.stop()
        assert len(bucket.objects) == objects


def test_a_server_without_conditional_writes_will_do(node, save, bucket, origin, lib):
    bucket.server.route("", lambda _: Response(501), only=lambda request: any(
        name.startswith("if-") for name in request.headers))
    save(lib.url)
    origin.fail()
    assert node().client().clone(lib.url).verified_head() == lib.id()


def test_a_large_file_is_kept_in_parts_and_resumed_on_the_way_back(node, save, bucket, origin):
    content = noise(MIB, "large") * 65
    url = origin.add_file("https://files.test/large.bin", content)
    save(url)
    assert [len(bucket.objects[name]) for name in bucket.names("files")] == [64 * MIB, MIB]
    origin.fail()
    bucket.server.cut("", after=20 * MIB)
    assert sha256(node().client().download(url)) == sha256(content)
    assert bucket.server.bytes_sent() < len(content) + 10 * KIB


def test_private_content_stays_out_of_the_bucket(node, bucket, origin, lib, archive):
    restrict(origin, lib.url)
    restrict(origin, archive.url)
    server = node(settings={"serve.drain": "30s"})
    log_in(server.client(), "first").clone(lib.url)
    server.client().download(archive.url, "-u", f"first:{PASSWORDS['first']}")
    server.client().download(origin.add_file("https://files.test/public", b"public"))
    server.stop()
    assert len(bucket.objects) == 3
    seen = repr(bucket.server.requests()).encode() + b"".join(bucket.objects.values())
    assert b"acme" not in seen and b"lib-1.0" not in seen


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_lfs_objects_and_images_come_back(node, origin, publish, registry):
    lfs = LfsServer(origin, publish("acme/models"))
    model = noise(50 * KIB, "model")
    lfs.commit({"model.bin": model})
    digest = registry.push("library/app", "1.0")
    for _ in range(2):
        server = node()
        client = server.client()
        client.add_git_config(LFS_FILTER)
        assert (client.clone(lfs.repository.url).path / "model.bin").read_bytes() == model
        assert pull(client, "registry.test/library/app:1.0") == digest
        server.wait_until_saved()
        origin.fail()


@pytest.mark.parametrize("setting, complaint", [
    ("bucket.url=s3://name", "https://HOST/BUCKET"),
    ("bucket.url=https://s3.test/a b", "https://HOST/BUCKET"),
    ("bucket.url=https://key:hunter2@s3.test/name", "the keys go in bucket.key"),
    ("bucket.region=eu:west", "not a region"),
    ("bucket.secret=hunter2", "only one of bucket.key and bucket.secret"),
    ("fleet.misses=http://balancer.test:8418", "fleet.secret is not"),
    ("fleet.secret=hunter2", "16 or more"),
    ("upstream.mirror=http://a:hunter2@central.test/github.com", "without a path"),
])
def test_a_bad_setting_is_explained_without_its_secret(depmirror, setting, complaint):
    said = depmirror.run("serve", "--set", setting, status=2).stderr
    assert complaint in said and "hunter2" not in said


@pytest.mark.parametrize("code", ["ExpiredToken", "AuthorizationHeaderMalformed"])
def test_a_request_that_the_bucket_turns_down_is_logged(node, bucket, archive, code):
    bucket.server.answer("", 400, f"<Error><Code>{code}</Code></Error>".encode())
    server = node()
    assert server.client().download(archive.url) == archive.content
    assert f"the bucket answered 400 {code}" in server.log


def test_a_bucket_that_falls_silent_on_content_is_given_up_in_time(node, save, bucket, archive):
    save(archive.url)
    gate = bucket.server.hold(f"{bucket.url}/v1/files")
    server = node(settings={"refresh.wait": "1s"})
    assert server.client().download(archive.url) == archive.content
    gate.lift()
    assert "the bucket sent nothing for 1" in server.log


@pytest.mark.parametrize("status", [412, 500])
def test_an_entry_that_is_always_refused_holds_no_other_back(save, bucket, origin, lib, status):
    bucket.server.answer(f"{bucket.url}/v1/manifests", status, only=is_write)
    urls = [origin.add_file(f"https://files.test/{number}", b"%d" % number) for number in range(9)]
    assert f"the bucket answered {status}" in save(lib.url, *urls, status=1).stderr
    assert len(bucket.names("files")) == len(urls)


def test_what_a_command_without_the_setting_fetched_is_saved_too(
        depmirror, node, save, origin, lib, archive):
    save(lib.url)
    depmirror.sync(archive.url)
    save(lib.url)
    origin.fail()
    assert node().client().download(archive.url) == archive.content


def test_a_pack_that_has_rotted_on_disk_is_not_saved(depmirror, save, bucket, big):
    depmirror.sync(big.url)
    with rotten_pack(depmirror.bare(big.url)):
        assert "verify --repair" in save("--offline", big.url, status=1).stderr
    assert not bucket.names("packs")


@pytest.mark.parametrize("kind", ["files", "packs"])
def test_damage_that_one_command_met_is_repaired_by_the_next(
        depmirror, node, save, bucket, origin, lib, archive, kind):
    url = archive.url if kind == "files" else lib.url
    save(url)
    [name] = bucket.names(kind)
    bucket.objects[name] = bucket.objects[name][::-1]
    depmirror.move_to_an_empty_mirror()
    script = f"curl -fsO {url}" if kind == "files" else f"git clone -q {url}"
    depmirror.build(script, *(f"--set={key}={value}" for key, value in bucket.settings.items()))
    save(url)
    origin.fail()
    node().client().run("sh", "-c", script)


@pytest.mark.parametrize("seeded", [False, True])
def test_gc_keeps_what_the_bucket_does_not_have_yet(depmirror, save, bucket, lib, archive, seeded):
    def gc(settings):
        options = depmirror.options(settings | {"store.quota": "1"})
        return json.loads(depmirror.run("gc", "--json", *options, status=1).stdout)

    if seeded:
        save()
    depmirror.sync(lib.url, archive.url)
    for settings in [bucket.settings, {}][:1 + seeded]:
        report = gc(settings)
        assert report["unsaved"] > len(archive.content)
        assert not any(each["kind"] in ("git", "file") for each in report["collected"])
    save()
    assert {lib.url, archive.url} <= {each["name"] for each in gc(bucket.settings)["collected"]}


@pytest.mark.parametrize("call", ["symlink", "opendir", "rename", "readlink"])
def test_a_failing_outbox_loses_no_change(disk, save, node, origin, archive, call):
    save()
    disk.fail(call, "*/outbox/*")
    save(archive.url, status=None)
    disk.heal()
    save("--offline", status=None)
    origin.fail()
    assert node().client().download(archive.url) == archive.content


def test_a_change_is_not_stored_before_its_note_is_synced(disk, depmirror, save, archive):
    save()
    disk.fail("fsync", "*/outbox/*")
    assert "cannot sync" in save(archive.url, status=1).stderr
    assert not depmirror.status()["files"]
