"""What a build takes from a client's own cache is missing from the lock, so `run` warns of it."""

import pytest

CRATES = ".cargo/registry/cache/index"


def put(depmirror, name):
    path = depmirror.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("cached")


@pytest.mark.parametrize("client, name", [
    ("cargo", f"{CRATES}/demo.crate"), ("Go", "go/pkg/mod/cache/download/a.test/b/@v/v1.mod"),
    ("Maven", ".m2/repository/org/acme/lib/1/lib-1.jar"),
    ("Bazel", ".cache/bazel/_bazel_me/cache/repos/v1/content_addressable/sha256/ab/file")])
def test_a_cache_that_the_build_reads_is_named(depmirror, client, name):
    put(depmirror, name)
    assert depmirror.build(f"cat ~/{name} ~/{name}").stderr.count(f"the {client} cache") == 1


def test_unread_files_new_files_and_a_frozen_run_cause_no_warning(depmirror):
    put(depmirror, f"{CRATES}/old.crate")
    assert "warning" not in depmirror.build(f"cd ~/{CRATES}; ls; echo >new; cat new").stderr
    assert "warning" not in depmirror.build(f"cat ~/{CRATES}/old.crate", "--frozen").stderr


def test_a_cache_that_an_option_has_moved_is_found(depmirror):
    put(depmirror, "else[where]/acme/lib/1/lib-1.jar")
    script = "cat ~/else*/acme/lib/1/*; : '-Dmaven.repo.local=else[where]'"
    assert "the Maven cache" in depmirror.build(script).stderr


def test_a_cache_that_is_too_large_to_watch_is_named_if_the_command_names_its_client(depmirror):
    for number in range(700):
        put(depmirror, f".m2/repository/acme/lib/{number}/lib.jar")
    assert "warning" not in depmirror.build(": cmake").stderr
    assert "may have taken" in depmirror.build(": ./mvnw package").stderr
