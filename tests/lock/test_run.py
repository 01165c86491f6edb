"""`run`: one command behind a private proxy, and the lock that it leaves."""

import signal
import sys

import pytest

from support import pin_file, pin_ref, wheel


def ref_pins(repository, *names):
    refs = repository.refs()
    for name in names:
        peeled = refs.get(f"{name}^{{}}")
        yield pin_ref(repository.url, name, f"{peeled} tag:{refs[name]}" if peeled else refs[name])
    yield pin_ref(repository.url, "HEAD", "refs/heads/main")


EVERY_REF = ("refs/heads/main", "refs/heads/stable", "refs/tags/v1", "refs/tags/v2")


def test_a_build_pins_what_it_fetched_and_replays_offline(depmirror, origin, lib, archive):
    script = f"git clone -q {lib.url}.git; wget -q {archive.url}; git -C lib rev-parse HEAD"
    recorded = depmirror.build(script)
    assert depmirror.pins() == sorted(
        [*ref_pins(lib, *EVERY_REF), pin_file(archive.url, archive.content)])
    assert "0 from the mirror, 2 from upstream, 0 failed" in recorded.stderr
    lib.commit()
    origin.fail()
    replayed = depmirror.build(script, "--frozen", "--offline")
    assert replayed.stdout == recorded.stdout
    assert "2 from the mirror, 0 from upstream, 0 failed" in replayed.stderr


def test_the_same_build_gives_the_same_lock_cold_or_warm_in_any_spelling(depmirror, lib):
    locks = set()
    for url, version in ((lib.url, 2), ("git@origin.test:acme/lib.git", 0),
                         ("git://origin.test/acme/lib/", 2)):
        depmirror.build(f"git -c protocol.version={version} clone -q {url}")
        locks.add(depmirror.lock.read_bytes())
        depmirror.lock.unlink()
    assert len(locks) == 1


def test_a_shallow_clone_pins_its_tip_and_the_tags_that_came_with_it(depmirror, lib, protocol):
    script = (f"git -c protocol.version={protocol} clone -q --depth=3 {lib.url}\n"
              "git -C lib describe")
    described = depmirror.build(script).stdout
    assert depmirror.pins() == sorted(ref_pins(lib, "refs/heads/main", "refs/tags/v2"))
    assert depmirror.build(script, "--frozen", "--offline").stdout == described


def test_a_commit_that_is_asked_for_by_hash_is_pinned(depmirror, lib, protocol):
    commit = lib.id("main~1")
    script = (f"git init -q; git -c protocol.version={protocol} fetch -q --depth=1 {lib.url} "
              f"{commit}")
    depmirror.build(script)
    assert pin_ref(lib.url, "commit", commit) in depmirror.pins()
    depmirror.build(script, "--frozen", "--offline")


def test_pins_stay_until_they_are_updated(depmirror, origin, lib, archive):
    script = f"git clone -q {lib.url}; curl -fsSO {archive.url}"
    depmirror.build(script)
    before = depmirror.pins()
    lib.commit()
    lib.delete("refs/heads/stable")
    origin.add_file(archive.url, b"new")
    depmirror.build(script)
    assert depmirror.pins() == before

    depmirror.build(script, f"--update={lib.url}.git")
    moved = list(ref_pins(lib, "refs/heads/main", "refs/tags/v1", "refs/tags/v2"))
    assert depmirror.pins() == sorted([*moved, pin_file(archive.url, archive.content)])
    depmirror.build(script, "--update")
    assert depmirror.pins() == sorted([*moved, pin_file(archive.url, b"new")])


def test_an_update_that_fetches_nothing_loses_nothing(depmirror, lib):
    depmirror.build(f"git clone -q {lib.url}")
    before = depmirror.pins()
    depmirror.build("exit 3", "--update", status=3)
    assert depmirror.pins() == before
    assert "no pin" in depmirror.build("true", "--update=https://typo.test/a", status=2).stderr


def test_comments_in_the_lock_stay_with_their_pins(depmirror, lib, archive):
    pinned = pin_ref(lib.url, "refs/heads/main", lib.id())
    depmirror.lock.write_text(f"\ufeff# held back on purpose\r\n{pinned}\r\n")
    depmirror.build(f"curl -fsSO {archive.url}")
    assert depmirror.pins() == [
        pin_file(archive.url, archive.content), "# held back on purpose", pinned]


def test_a_signature_stays_out_of_the_lock_and_the_summary(depmirror, origin):
    url = "https://files.test/a.zip"
    origin.add_file(url, b"zip")
    result = depmirror.build(f"curl -fsS -o a '{url}?authorization=secret1'")
    assert depmirror.pins() == [pin_file(url, b"zip")] and "secret1" not in result.stderr
    replayed = depmirror.build(f"curl -fsS '{url}?authorization=secret2'", "--frozen", "--offline")
    assert replayed.stdout == "zip"


@pytest.mark.parametrize("options", ["-I", "-r 0-9"])
def test_a_file_that_is_only_partly_asked_for_is_pinned_whole(depmirror, archive, options):
    depmirror.build(f"curl -fsS {options} -o part {archive.url}")
    assert depmirror.pins() == [pin_file(archive.url, archive.content)]


def test_a_swallowed_failure_is_named_and_fails_a_strict_run(depmirror):
    script = "git clone -q https://origin.test/acme/gone 2>/dev/null || true"
    summary = depmirror.build(script).stderr
    assert "cannot fetch https://origin.test/acme/gone" in summary and "404" in summary
    depmirror.build(script, "--strict", status=1)


def test_a_failure_that_a_retry_made_good_is_no_failure(depmirror, origin, archive):
    origin.answer(archive.url, 403, times=1)
    result = depmirror.build(f"curl -fsO {archive.url} || curl -fsO {archive.url}", "--strict")
    assert "0 failed" in result.stderr


def test_frozen_refuses_the_rest_and_never_writes(depmirror, lib, archive):
    depmirror.build(f"git clone -q {lib.url}")
    before = depmirror.lock.read_bytes()
    result = depmirror.build(f"curl -fsO {archive.url}", "--frozen", status=22)
    assert f"cannot fetch {archive.url}" in result.stderr and "--frozen" in result.stderr
    assert depmirror.lock.read_bytes() == before


def test_a_failed_run_that_pinned_nothing_writes_no_lock(depmirror):
    assert "wrote" not in depmirror.build("exit 3", status=3).stderr
    assert not depmirror.lock.exists()
    depmirror.build("true")
    assert depmirror.pins() == []


def test_what_passes_through_is_said_to_be_unpinned(depmirror, archive):
    result = depmirror.build(f"curl -fsO -H 'Cookie: id=x' {archive.url}")
    assert f"{archive.url} passed through" in result.stderr and depmirror.pins() == []


def test_pip_is_recorded_each_time_although_it_has_a_cache(depmirror, origin):
    name = "demo-1.0-py3-none-any.whl"
    lasting = {"Cache-Control": "max-age=31536000, immutable"}
    url = origin.add_file(f"https://files.test/{name}", wheel("demo", "1.0"), headers=lasting)
    origin.add_file("https://pypi.test/simple/demo/", f'<a href="{url}">{name}</a>'.encode(),
                    headers={"Content-Type": "text/html"})
    script = (f"{sys.executable} -m pip install -q --disable-pip-version-check --target here "
              "--index-url https://pypi.test/simple demo; ls here/demo.py")
    depmirror.build(script)
    assert len(depmirror.pins()) == 2
    assert "2 from the mirror" in depmirror.build(script, "--frozen", "--offline").stderr


def test_a_redirect_to_a_directory_replays(depmirror, origin):
    origin.redirect("files.test/dir", origin.add_file("https://files.test/dir/", b"index"), 301)
    for options in ((), ("--frozen", "--offline")):
        assert depmirror.build("curl -fsSL https://files.test/dir", *options).stdout == "index"


def test_the_users_own_settings_are_overridden_and_left_as_they_were(depmirror, sandbox, lib):
    (depmirror.home / ".gitconfig").write_text(f"[http]\nproxy = {sandbox.dead_end}\n")
    before = {path: path.read_bytes() for path in depmirror.home.rglob("*") if path.is_file()}
    result = depmirror.build(f"git clone -q {lib.url}", "--lock", sandbox.path("lock"))
    assert "http.proxy" in result.stderr
    assert {path: path.read_bytes() for path in depmirror.home.rglob("*")
            if path.is_file()} == before


def test_dependencies_that_a_used_tree_did_not_fetch_are_warned_of(depmirror, lib, archive):
    (depmirror.home / "CMakeLists.txt").write_text(
        f"ExternalProject_Add(a GIT_REPOSITORY {lib.url} GIT_TAG v1)\n"
        f"ExternalProject_Add(b URL {archive.url})\n")
    warnings = depmirror.build(f"git clone -q {lib.url}").stderr
    assert f"{archive.url} is not in the lock" in warnings and "CMakeLists.txt:2" in warnings
    assert lib.url not in warnings


@pytest.mark.parametrize("script, status", [("exit 42", 42), ("kill -KILL $$", 137)])
def test_the_exit_status_is_the_commands(depmirror, script, status):
    assert depmirror.build(script, status=None).status == status


def test_a_command_that_does_not_exist_gives_127(depmirror):
    assert "no-such-program" in depmirror.start_build("no-such-program").finish(127).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_is_passed_on_and_the_lock_is_still_written(depmirror, archive, number):
    process = depmirror.start_build(sys.executable, "-c", f"""if True:
        import signal, sys, urllib.request
        signal.pthread_sigmask(signal.SIG_BLOCK, [{int(number)}])
        urllib.request.urlopen("{archive.url}").read()
        print("ready", file=sys.stderr, flush=True)
        sys.exit(signal.sigwait([{int(number)}]))""")
    process.wait_for_line("ready")
    process.send_signal(number)
    process.finish(number)
    assert depmirror.pins() == [pin_file(archive.url, archive.content)]


@pytest.mark.usefixtures("namespaces")
def test_an_isolated_command_reaches_only_depmirror(depmirror, parent, authority, archive):
    around = f"curl -fsO --proxy {parent.url} --cacert {authority.certificate} {archive.url}"
    depmirror.build(around)
    depmirror.build(f"curl -fsO {archive.url}; {around}", "--isolate", status=7)
    assert depmirror.pins() == [pin_file(archive.url, archive.content)]


@pytest.mark.concurrent
def test_two_runs_at_once_both_get_into_the_lock(depmirror, origin):
    urls = [origin.add_file(f"https://files.test/{n}.zip", bytes([n])) for n in range(2)]
    gate = origin.hold(urls[0])
    slow = depmirror.start_build("curl", "-fsO", urls[0])
    origin.wait_for_request(urls[0])
    depmirror.build(f"curl -fsO {urls[1]}")
    gate.open()
    slow.finish()
    assert depmirror.pins() == [pin_file(url, bytes([n])) for n, url in enumerate(urls)]


def test_a_download_that_the_client_gave_up_on_fails_a_strict_run(depmirror, origin, archive):
    origin.throttle(archive.url, 20_000)
    result = depmirror.build(f"curl -fsN {archive.url} | head -c 1 >first", "--strict", status=1)
    assert f"cannot fetch {archive.url}" in result.stderr


def test_a_tree_with_submodules_is_scanned_too(depmirror, lib):
    (depmirror.home / ".gitmodules").write_text(f'[submodule "a"]\npath = a\nurl = {lib.url}\n')
    assert f"{lib.url} is not in the lock" in depmirror.build("true").stderr


def test_a_build_that_fails_on_a_commit_past_the_pins_is_told_why(depmirror, lib):
    depmirror.build(f"git clone -q {lib.url}")
    bumped = lib.commit()
    (depmirror.home / "CMakeLists.txt").write_text(
        f"ExternalProject_Add(a GIT_REPOSITORY {lib.url} GIT_TAG {bumped})")
    result = depmirror.build(f"git clone -q {lib.url}; git -C lib checkout -q {bumped}", status=128)
    assert f"{bumped} is not in the lock" in result.stderr and "--update" in result.stderr


def test_a_swallowed_clone_of_a_missing_branch_fails_a_strict_run(depmirror, lib):
    result = depmirror.build(f"git clone -q -b nope {lib.url} || true", "--strict", status=1)
    assert f"cannot fetch {lib.url}" in result.stderr


def test_a_repository_that_was_only_listed_is_named_but_has_not_failed(depmirror, lib):
    assert "pinned nothing" in depmirror.build(f"git ls-remote {lib.url} HEAD", "--strict").stderr


def test_a_fetch_that_is_up_to_date_has_not_failed(depmirror, sandbox, lib):
    clone = sandbox.path("clone")
    depmirror.build(f"git clone -q {lib.url} {clone}")
    assert "0 failed" in depmirror.build(f"git -C {clone} pull -q", "--strict").stderr
