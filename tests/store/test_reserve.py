"""Nothing new is stored in the last free space of the disk, and fetches still work."""

import pytest

from support import KIB, MIB, noise, pin_file, pin_ref

# More than any disk has free.
NO_ROOM = {"store.reserve": "9000T"}


def on_a_disk_of(size, depmirror):
    depmirror.data.mkdir(exist_ok=True)
    return ["unshare", "--map-root-user", "--mount", "sh", "-c",
            f'mount -t tmpfs -o size={size} none "$0" && exec "$@"', depmirror.data]


def test_a_download_passes_through_and_asks_upstream_once(depmirror, origin, archive):
    server = depmirror.serve(settings=NO_ROOM)
    assert server.client().download(archive.url) == archive.content
    server.wait_for_log("passes through", "store.reserve")
    assert len(origin.requests(archive.url)) == 1 and depmirror.stored_files() == []


def test_a_clone_passes_through(depmirror, lib, protocol):
    server = depmirror.serve(settings=NO_ROOM)
    assert server.client(protocol=protocol).clone(lib.url).verified_head() == lib.id()
    server.wait_for_log("passes through", "store.reserve")
    assert depmirror.status()["repositories"] == []


def test_what_is_stored_is_served_and_follows_upstream(depmirror, origin, lib, archive):
    depmirror.sync(lib.url, archive.url)
    client, stored = depmirror.serve(settings=NO_ROOM).client(), lib.id()
    origin.forget_requests()
    assert client.clone(lib.url).head == stored and origin.pack_requests() == []

    newer = lib.commit()
    origin.add_file(archive.url, noise(KIB, "newer"))
    assert client.clone(lib.url).verified_head() == newer
    assert client.download(archive.url) == noise(KIB, "newer")

    origin.fail()
    assert client.clone(lib.url).head == stored
    assert client.download(archive.url) == archive.content


def test_objects_that_a_listed_repository_lacks_pass_through(depmirror, deep, protocol):
    depmirror.serve().client().clone(deep.url, "--depth=1")
    client = depmirror.restart(settings=NO_ROOM).client(protocol=protocol)
    assert client.clone(deep.url).verified_head() == deep.id()
    assert not depmirror.bare(deep.url).exists()


def test_a_pin_is_refused_and_never_passes_through(depmirror, lib, archive):
    lock = depmirror.write_lock(pin_file(archive.url, archive.content),
                                pin_ref(lib.url, "refs/heads/main", lib.id()))
    client = depmirror.serve("--lock", lock, settings=NO_ROOM).client()
    reply = client.curl(archive.url)
    assert reply.status == 507 and "store.reserve" in reply.text
    assert "store.reserve" in client.fail_to_clone(lib.url)


def test_run_names_what_it_could_not_pin(depmirror, lib, archive):
    result = depmirror.build(f"git clone -q {lib.url}; curl -fsS -o a {archive.url}",
                             "--set", "store.reserve=9000T")
    assert result.stderr.count("passed through, so it is not pinned") == 2


def test_sync_and_import_fail_and_say_why(depmirror, sandbox, lib, archive):
    depmirror.build(f"curl -fsS -o a {archive.url}")
    depmirror.run("export", *depmirror.options(), path := sandbox.path("export.tar"))
    depmirror.move_to_an_empty_mirror()
    for url in (lib.url, archive.url):
        assert "store.reserve" in depmirror.sync(url, settings=NO_ROOM, status=1).stderr
    result = depmirror.run("import", *depmirror.options(NO_ROOM), path, status=1)
    assert "store.reserve" in result.stderr and depmirror.stored_files() == []


def test_by_default_a_twentieth_of_a_small_disk_stays_free(namespaces, depmirror, origin):
    sizes = {"fits": MIB, "too-large": 18 * MIB + 512 * KIB}
    urls = {origin.add_file(f"https://files.test/{name}.zip", noise(size)): size
            for name, size in sizes.items()}
    server = depmirror.serve(wrapper=on_a_disk_of("20m", depmirror))
    client = server.client("gateway")
    for url, size in urls.items():
        assert client.download(client.address(url)) == noise(size)
    origin.fail()
    assert [client.curl(client.address(url)).status for url in urls] == [200, 502]


@pytest.mark.parametrize("kind", ["file", "repository"])
def test_what_outgrows_the_room_passes_through_on_the_next_try(
        namespaces, depmirror, origin, publish, kind):
    content = noise(5 * MIB)
    server = depmirror.serve(wrapper=on_a_disk_of("20m", depmirror),
                             settings={"store.reserve": "17M"})
    client = server.client("gateway")
    if kind == "file":
        url = origin.add_file("https://files.test/a.zip", content, framing="chunked")
        client.curl(client.address(url))
        assert client.download(client.address(url)) == content
    else:
        repository = publish("acme/large")
        repository.commit({"a.bin": content})
        client.start_clone(repository.url)[0].finish(None)
        assert client.clone(repository.url).verified_head() == repository.id()
    assert "store.reserve" in server.wait_for_log("store.reserve")


def test_a_clone_that_outgrows_the_room_is_not_streamed_and_so_passes_through(
        namespaces, depmirror, publish):
    server = depmirror.serve(wrapper=on_a_disk_of("20m", depmirror),
                             settings={"store.reserve": "17M"})
    repository = publish("acme/large")
    repository.grow(50, size=MIB // 10)
    assert server.client("gateway").clone(repository.url).verified_head() == repository.id()
    server.wait_for_log("passes through", "store.reserve")
