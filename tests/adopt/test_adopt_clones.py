"""What `adopt` takes from clones, and what it never takes."""

import shutil

import pytest

from support import KIB, LFS_FILTER, LfsServer, noise, sha256
from support.trees import git_directory, loosen, snapshot


def upstream_refs(repository):
    return {name: value for name, value in repository.refs().items()
            if name.startswith("refs/") and not name.endswith("^{}")}


def work_locally(checkout, name="mine"):
    (checkout.path / f"{name}.txt").write_text(f"secret {name}")
    checkout.git("add", ".")
    checkout.git("commit", "-qm", name)
    return checkout.head


def has_object(offline, url, name):
    return offline(f"git init -q; git fetch -q --depth=1 {url} {name} && echo yes || true") == "yes"


def test_a_clone_is_served_offline_as_upstream_had_it(user, lib, adopt, offline, refs):
    checkout = user.clone(lib.url)
    before = snapshot(checkout.path)
    [taken] = adopt(checkout.path)["adopted"]
    assert (taken["url"], taken["branches"], taken["tags"]) == (lib.url, 2, 2) and taken["complete"]
    assert snapshot(checkout.path) == before
    assert refs(lib.url) == upstream_refs(lib)
    assert offline(f"git clone -q {lib.url} c; git -C c fsck; git -C c rev-parse HEAD") == lib.id()


@pytest.mark.parametrize("packed", [False, True])
def test_local_work_is_never_taken(depmirror, user, lib, adopt, offline, refs, packed):
    checkout = user.clone(lib.url)
    mine = work_locally(checkout)
    checkout.git("tag", "-a", "-m", "mine", "my-release")
    checkout.git("checkout", "-q", "--detach", "v1")
    detached = work_locally(checkout, "detached")
    checkout.git("tag", "my-other")
    if packed:
        checkout.git("gc", "-q")
    [skipped] = adopt(checkout.path)["skipped"]
    assert "refs/heads/main, refs/tags/my-other, refs/tags/my-release, HEAD" in skipped["cause"]
    assert refs(lib.url) == upstream_refs(lib)
    for name in (mine, detached, checkout.id("main:mine.txt")):
        assert not has_object(offline, lib.url, name)


def test_a_tag_that_is_on_no_branch_is_taken_only_if_git_fetched_it(user, lib, adopt, refs):
    lib.tag("release", lib.commit(branch="gone"))
    lib.delete("refs/heads/gone")
    checkout = user.clone(lib.url)
    checkout.git("tag", "-f", "v1", "main")
    checkout.git("tag", "plumbing", checkout.git("commit-tree", "-m", "x", "HEAD^{tree}"))
    adopt(checkout.path)
    assert refs(lib.url) == upstream_refs(lib)


def tag_on_no_branch(repository, name):
    repository.tag(name, repository.commit(branch="gone"))
    repository.delete("refs/heads/gone")


def test_after_gc_a_tag_on_no_branch_is_still_told_from_a_local_one(user, lib, adopt, refs):
    tag_on_no_branch(lib, "release")
    checkout = user.clone(lib.url)
    checkout.git("checkout", "-qb", "mine", "release")
    checkout.git("tag", "plumbing", checkout.git("commit-tree", "-m", "x", "HEAD^{tree}"))
    checkout.git("tag", "my-release", work_locally(checkout))
    checkout.git("tag", "my-file", "HEAD:mine.txt")
    checkout.git("gc", "-q")
    adopt(checkout.path)
    assert refs(lib.url) == upstream_refs(lib)


def test_a_local_tag_stays_local_after_the_reflog_has_expired(user, lib, adopt, refs):
    checkout = user.clone(lib.url, "--branch=v1")
    checkout.git("tag", "mine", work_locally(checkout))
    checkout.git("reflog", "expire", "--expire=now", "--all")
    checkout.git("gc", "-q")
    adopt(checkout.path)
    assert refs(lib.url) == upstream_refs(lib)


@pytest.mark.parametrize("change", ["rename origin fork", "remove origin"])
def test_the_tags_of_a_cloned_fork_do_not_go_to_the_new_origin(user, lib, publish, adopt, refs,
                                                               change):
    fork = publish("me/lib")
    fork.git("fetch", "-q", lib.path, "main:main")
    tag_on_no_branch(fork, "private")
    checkout = user.clone(fork.url)
    checkout.git("remote", *change.split())
    checkout.git("remote", "add", "origin", lib.url)
    checkout.git("fetch", "-q", "origin")
    adopt(checkout.path)
    assert refs(lib.url) == upstream_refs(lib)
    assert "remove" in change or "refs/tags/private" in refs(fork.url)


@pytest.mark.parametrize("kind", ["--bare", "--mirror"])
def test_a_bare_clone_gives_its_branches_but_not_pushed_ones(user, lib, adopt, refs, kind):
    bare = user.clone(lib.url, kind)
    checkout = user.clone(lib.url)
    work_locally(checkout)
    checkout.git("push", "-q", bare.path, "main", "main:pushed")
    adopt(bare.path)
    assert refs(lib.url) == upstream_refs(lib)


def test_each_remote_gets_only_its_own_commits(user, lib, publish, adopt, offline, refs):
    fork = publish("me/lib")
    fork.git("fetch", "-q", lib.path, "main:main")
    ahead = fork.commit()
    checkout = user.clone(lib.url)
    checkout.git("remote", "add", "fork", fork.url.replace("://", "://me:sesame@"))
    checkout.git("fetch", "-q", "fork")
    report = adopt(checkout.path)
    assert [each["url"] for each in report["adopted"]] == [lib.url, fork.url]
    assert refs(fork.url)["refs/heads/main"] == ahead
    assert not has_object(offline, lib.url, ahead)


def test_the_newer_of_two_clones_wins_in_either_order(user, lib, adopt, refs):
    old = user.clone(lib.url)
    lib.commit()
    new = user.clone(lib.url)
    adopt(old.path, new.path, old.path)
    assert refs(lib.url)["refs/heads/main"] == lib.id()


def test_submodules_give_the_commits_that_are_recorded(user, lib, publish, adopt, offline):
    hidden = lib.commit(branch="refs/pull/1/head")
    middle, top = publish("acme/middle"), publish("acme/top")
    top.commit(submodules={"deps/middle": ("../middle", middle.commit(
        submodules={"lib": (lib.url, hidden)}))})
    checkout = user.clone(top.url, "--recursive")
    inner = checkout.path / "deps/middle/lib"
    (git_directory(inner) / "FETCH_HEAD").unlink()
    checkout.git("submodule", "deinit", "-f", "--all")
    assert len(adopt(checkout.path)["adopted"]) == 3
    assert offline(f"git clone -q --recursive {top.url} c; "
                   "git -C c/deps/middle/lib rev-parse HEAD") == hidden


def test_a_local_commit_stays_local_although_a_submodule_records_it(user, lib, publish, adopt,
                                                                    offline):
    top = publish("acme/top")
    top.commit(submodules={"lib": (lib.url, lib.id())})
    checkout = user.clone(top.url, "--recursive")
    checkout.git("-C", "lib", "commit", "--allow-empty", "-qm", "mine")
    checkout.git("commit", "-qam", "record it")
    adopt(checkout.path)
    assert not has_object(offline, lib.url, checkout.id("HEAD:lib"))


@pytest.mark.parametrize("fetch_again", [False, True])
def test_a_colleagues_commit_stays_local_although_a_submodule_records_it(
        user, lib, publish, adopt, offline, fetch_again):
    top = publish("acme/top")
    top.commit(submodules={"lib": (lib.url, lib.id())})
    checkout, colleague = user.clone(top.url, "--recursive"), user.clone(lib.url)
    theirs = work_locally(colleague)
    checkout.git("-C", "lib", "pull", "-q", "--ff-only", colleague.path, "main")
    checkout.git("commit", "-qam", "record it")
    if fetch_again:
        checkout.git("-C", "lib", "fetch", "-q")
    adopt(checkout.path)
    assert not has_object(offline, lib.url, theirs)


def test_a_submodule_from_another_host_serves_its_declared_url(user, lib, publish, adopt, offline):
    top, declared = publish("acme/top"), "https://unreachable.test/acme/lib"
    top.commit(submodules={"lib": (declared, lib.id("v1"))})
    checkout = user.clone(top.url)
    checkout.git("clone", "-q", lib.url, "lib")
    adopt(checkout.path)
    assert offline(f"git clone -q --recursive {top.url} c; git -C c/lib rev-parse HEAD") \
        == lib.id("v1")


@pytest.mark.parametrize("options, depth", [(["--depth=2"], 2), (["--filter=blob:none"], 1)])
def test_a_shallow_or_partial_clone_gives_what_it_has(user, deep, adopt, offline, options, depth):
    [taken] = adopt(user.clone(deep.url, *options).path)["adopted"]
    assert not taken["complete"]
    assert offline(f"git clone -q --depth={depth} {deep.url} c; git -C c rev-list --count HEAD") \
        == str(depth)
    offline(f"git clone -q {deep.url}", status=128)


def test_a_fetch_by_hash_without_a_remote_is_taken(user, lib, adopt, offline):
    checkout = user.init(lib.url)
    checkout.git("remote", "remove", "origin")
    checkout.git("fetch", "-q", "--depth=1", lib.url, lib.id("v1"))
    adopt(checkout.path)
    assert has_object(offline, lib.url, lib.id("v1"))


def test_a_clone_that_was_killed_shortens_the_next_fetch(depmirror, origin, user, big, adopt):
    [pack] = user.clone(big.url).path.glob(".git/objects/pack/*.pack")
    half = user.init(big.url)
    (half.path / ".git/objects/pack/tmp_pack_x1").write_bytes(pack.read_bytes()[:800 * KIB])
    assert adopt(half.path)["adopted"][0]["branches"] == 0
    assert depmirror.serve().client().clone(big.url).verified_head() == big.id()
    assert origin.bytes_sent() < 400 * KIB


def test_a_fetch_that_was_killed_shortens_the_next_one(depmirror, origin, user, lib, adopt):
    checkout, old = user.clone(lib.url), lib.id()
    lib.grow(20, size=25 * KIB)
    revisions = f"main\n^{old}\n".encode()
    name = lib.git("pack-objects", "--revs", checkout.path / "new", stdin=revisions)
    content = (checkout.path / f"new-{name}.pack").read_bytes()
    (checkout.path / ".git/objects/pack/tmp_pack_x1").write_bytes(content[:400 * KIB])
    adopt(checkout.path)
    assert depmirror.serve().client().clone(lib.url).verified_head() == lib.id()
    assert origin.bytes_sent() < 200 * KIB


def test_a_forged_object_is_not_taken(user, lib, adopt, offline):
    checkout = user.clone(lib.url)
    objects = loosen(checkout.path)
    real, other = checkout.id("HEAD:log.txt"), checkout.id("HEAD~:log.txt")
    (objects / real[:2] / real[2:]).unlink()
    shutil.copy(objects / other[:2] / other[2:], objects / real[:2] / real[2:])
    [failed] = adopt(checkout.path, status=1)["failed"]
    assert "1 object file is damaged" in failed["cause"]
    assert not has_object(offline, lib.url, lib.id())
    assert has_object(offline, lib.url, lib.id("v1"))


def test_a_damaged_pack_gives_its_intact_objects(depmirror, origin, user, big, adopt):
    checkout = user.clone(big.url)
    [pack] = checkout.path.glob(".git/objects/pack/*.pack")
    content = bytearray(pack.read_bytes())
    content[100 * KIB] ^= 1
    pack.unlink()
    pack.write_bytes(content)
    assert adopt(checkout.path, status=1)["adopted"]
    assert depmirror.serve().client().clone(big.url).verified_head() == big.id()
    assert origin.bytes_sent() < 100 * KIB


def test_nothing_runs_from_the_config_or_the_hooks(user, lib, adopt, tmp_path):
    checkout = user.clone(lib.url, "--filter=blob:none")
    script, mark = checkout.path / ".git/hooks/reference-transaction", tmp_path / "ran"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f"#!/bin/sh\ntouch {mark}\n")
    script.chmod(0o755)
    for key in ("core.fsmonitor", "core.alternateRefsCommand", "core.sshCommand", "core.pager",
                "uploadpack.packObjectsHook", "remote.origin.uploadpack", "credential.helper"):
        checkout.git("config", key, script)
    assert adopt(checkout.path)["adopted"] and not mark.exists()


def test_worktrees_and_alternates_are_followed_on_the_disk(user, lib, adopt, refs, sandbox):
    borrower = user.clone(lib.url, "--reference", str(user.clone(lib.url).path))
    worktree = sandbox.path("worktree")
    borrower.git("worktree", "add", "-q", "--detach", worktree)
    assert adopt(worktree)["adopted"][0]["complete"]
    assert refs(lib.url) == upstream_refs(lib)


def test_a_repository_that_is_tracked_as_test_data_is_left_alone(user, lib, publish, adopt):
    top = publish("acme/top")
    top.commit({"fixture.git/HEAD": "ref: refs/heads/main\n",
                "fixture.git/config": f'[remote "origin"]\nurl = {lib.url}\n'})
    report = adopt(user.clone(top.url).path)
    assert [each["url"] for each in report["adopted"]] == [top.url] and not report["skipped"]


def test_a_repository_without_a_remote_needs_its_url(lib, adopt, refs):
    assert "--as URL" in adopt(lib.path, status=1)["skipped"][0]["hint"]
    adopt(lib.path, "--as", "git@origin.test:acme/lib.git")
    assert refs(lib.url) == upstream_refs(lib)


def test_bundles_are_taken_in_order(depmirror, lib, adopt, offline, sandbox):
    first, second = sandbox.path("first"), sandbox.path("second")
    lib.git("bundle", "create", first, "--all")
    lib.commit()
    lib.git("bundle", "create", second, "main~..main")
    assert "--as URL" in adopt(first, status=1)["skipped"][0]["hint"]
    assert "earlier commits" in adopt(second, "--as", lib.url, status=1)["skipped"][0]["cause"]
    adopt(first, "--as", lib.url)
    adopt(second, "--as", lib.url)
    assert offline(f"git clone -q {lib.url} c; git -C c fsck; git -C c rev-parse HEAD") == lib.id()


def test_a_bundle_of_a_clone_leaves_out_its_local_work(user, lib, adopt, refs, sandbox):
    checkout, bundle = user.clone(lib.url), sandbox.path("bundle")
    work_locally(checkout)
    checkout.git("bundle", "create", bundle, "--all")
    adopt(bundle, "--as", lib.url)
    assert refs(lib.url) == upstream_refs(lib)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_lfs_objects_come_with_their_clone(origin, user, publish, adopt, offline):
    models, model = publish("acme/models"), noise(10 * KIB)
    LfsServer(origin, models).commit({"model.bin": model})
    user.add_git_config(LFS_FILTER)
    assert adopt(user.clone(models.url).path)["adopted"][0]["lfs_objects"] == 1
    assert sha256(model) in offline(f"git lfs install --skip-repo; git clone -q {models.url} c; "
                                    "sha256sum c/model.bin")


def test_a_dry_run_says_the_same_and_writes_nothing(depmirror, user, lib, adopt):
    checkout = user.clone(lib.url)
    planned = adopt(checkout.path, "--dry-run")
    assert not depmirror.data.exists() or not list(depmirror.data.iterdir())
    assert planned == adopt(checkout.path) | {"dry_run": True}
    text = depmirror.run("adopt", *depmirror.options(), "--dry-run", checkout.path).stdout
    assert f"would adopt {lib.url} from {checkout.path} (2 branches, 2 tags)" in text


@pytest.mark.parametrize("arguments, complaint", [
    ([], "needs a PATH"), (["missing"], "No such file"), (["/dev/null"], "neither a directory"),
    ([".", ".", "--as", "https://origin.test/a"], "one PATH"), ([".", "--as", "a b"], "--as")])
def test_bad_usage_is_explained(depmirror, arguments, complaint):
    assert complaint in depmirror.run("adopt", *depmirror.options(), *arguments, status=2).stderr
