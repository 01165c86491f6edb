"""`check` names the broken submodules of a source tree, and `repair` mends just those."""

import os
import shutil

import pytest

from support import pin_ref
from support.trees import (
    DAMAGE, broken, empty, git, git_directory, lose_blob, move_on, point_nowhere, repair, snapshot)

NOBODY = 65534


@pytest.fixture
def dep(publish):
    dep = publish("deps/dep")
    dep.tag("v1", dep.commit({"dep.h": "version 1\n", "notes": "notes\n", "old": "old\n"}))
    dep.tag("v2", dep.commit({"dep.h": "version 2\n", "new": "new\n"}), annotated=True)
    return dep


@pytest.fixture
def make_tree(publish, direct, dep):
    def make_tree(names=("dep",), lists=None, options=("--recursive",)):
        top = publish("top")
        top.commit({"CMakeLists.txt": lists} if lists else None, submodules={
            name: ("../deps/dep", dep.id("v1")) for name in names})
        return direct.clone(top.url, *options).path
    return make_tree


def saved(tree, name):
    return [path.read_text() for path in tree.glob(f".depmirror-saved/*/files/{name}")]


@pytest.mark.slow
def test_every_kind_of_damage_is_named_and_repaired_offline(make_tree, depmirror, origin, dep):
    tree = make_tree([*DAMAGE, "healthy"])
    depmirror.sync(dep.url)
    origin.fail()
    assert broken(depmirror, tree) == {}
    for name, (damage, _) in DAMAGE.items():
        damage(tree / name)

    before = snapshot(tree)
    assert broken(depmirror, tree) == {name: problem for name, (_, problem) in DAMAGE.items()}
    assert len(repair(depmirror, tree, "--dry-run")["repaired"]) == len(DAMAGE)
    assert snapshot(tree) == before

    repair(depmirror, tree, "--offline")
    assert broken(depmirror, tree) == {}
    assert git(tree, "status", "--porcelain") == ""
    assert all(before[path] == state for path, state in snapshot(tree / "healthy").items())
    for name in DAMAGE:
        assert (tree / name / "dep.h").read_text() == "version 1\n"
        assert git(tree / name, "remote", "get-url", "origin") == dep.url
        git(tree / name, "fsck", "--full")


def test_a_clone_without_its_submodules_gets_them_at_every_depth(publish, direct, depmirror, dep):
    middle, top = publish("deps/middle"), publish("top")
    link = middle.commit(submodules={"inner": ("git@origin.test:deps/dep.git", dep.id("v1"))})
    top.commit(submodules={"third party/middle": ("../deps/middle", link)})
    tree = direct.clone(top.url).path
    inner = tree / "third party/middle/inner"
    assert broken(depmirror, tree) == {"third party/middle": "empty"}
    repair(depmirror, tree)
    assert (inner / "dep.h").read_text() == "version 1\n"
    assert all(line.startswith(" ") for line in
               f" {git(tree, 'submodule', 'status', '--recursive')}".splitlines())

    (inner / "notes").write_text("mine\n")
    (git_directory(inner.parent) / "index").unlink()
    assert [each["path"] for each in repair(depmirror, tree)["repaired"]] == ["third party/middle"]
    assert git(inner, "status", "--porcelain") == "M notes"


@pytest.mark.needs("git", "2.36")
def test_what_the_build_patched_moved_or_never_uses_is_healthy(make_tree, depmirror, direct):
    names = ["patched", "committed", "retagged", "strayed", "unused", "needed", "thin"]
    tree = make_tree(names, "set(RETAGGED_TAG v2)\nadd_subdirectory(strayed)\n"
                     "add_subdirectory(needed)\n# add_subdirectory(unused)\n", options=())
    direct.run("git", "submodule", "update", "--init", *names[:4], cwd=tree)
    direct.run("git", "submodule", "update", "--init", "--depth=1", "--filter=blob:none", "thin",
               cwd=tree)
    (tree / "patched/dep.h").write_text("patched\n")
    (tree / "patched/old").unlink()
    git(tree / "committed", "commit", "--allow-empty", "--message=Patch")
    move_on(tree / "retagged")
    move_on(tree / "strayed")
    assert broken(depmirror, tree) == {"strayed": "wrong-commit", "needed": "empty"}


def test_edits_and_commits_outlive_a_repair(make_tree, depmirror, dep):
    tree = make_tree(["moved", "corrupt", "dangling"])
    move_on(tree / "moved")
    commits = {}
    for name in ("moved", "corrupt"):
        (tree / name / "work").write_text("committed\n")
        git(tree / name, "add", "work")
        git(tree / name, "commit", "--message=Work")
        commits[name] = git(tree / name, "rev-parse", "HEAD")
    for name in ("moved", "corrupt", "dangling"):
        for file in ("dep.h", "notes", "untracked"):
            (tree / name / file).write_text("mine\n")
    lose_blob(tree / "corrupt")
    point_nowhere(tree / "dangling")

    report = depmirror.run("repair", *depmirror.options(), tree).stdout
    assert broken(depmirror, tree) == {}
    assert git(tree / "corrupt", "rev-parse", "HEAD") == commits["corrupt"]
    assert git(tree / "moved", "rev-parse", "HEAD") == dep.id("v1")
    assert git(tree / "moved", "branch", "--contains", commits["moved"]) in report
    assert "set aside, since the right commit changes their files: dep.h" in report
    assert saved(tree, "dep.h") == ["mine\n"]
    assert not (tree / "moved/new").exists()
    for path in ("corrupt/dep.h", "dangling/dep.h", "moved/notes", "moved/untracked"):
        assert (tree / path).read_text() == "mine\n"


def test_a_link_that_a_container_wrote_is_repaired_without_the_mirror(make_tree, depmirror):
    tree = make_tree()
    git(tree / "dep", "config", "core.worktree", "/workspace/dep")
    (tree / "dep/.git").write_text("gitdir: /workspace/.git/modules/dep\n")
    assert broken(depmirror, tree) == {"dep": "dangling"}
    repair(depmirror, tree, "--offline")
    assert git(tree, "status", "--porcelain", "--ignored") == ""


def test_a_tree_is_left_as_it_is_when_the_mirror_cannot_help(make_tree, depmirror, dep):
    tree = make_tree()
    git(tree, "config", "submodule.dep.url", dep.url.replace("//", "//user:secret@"))
    lose_blob(tree / "dep")
    before = snapshot(tree)
    result = depmirror.run("repair", *depmirror.options(), "--offline", tree, status=1)
    assert "cannot repair dep" in result.stderr and f"depmirror sync {dep.url}" in result.stderr
    assert "secret" not in result.stdout + result.stderr + depmirror.run(
        "check", tree, status=1).stdout
    assert snapshot(tree) == before


def test_a_frozen_repair_takes_only_what_the_lock_reaches(make_tree, depmirror, dep):
    tree = make_tree()
    point_nowhere(tree / "dep")
    other = dep.commit(branch="other", parent="")
    depmirror.sync(dep.url)
    for lines in ([], [pin_ref(dep.url, "refs/heads/other", other)]):
        report = repair(depmirror, tree, "--frozen", "--lock", depmirror.write_lock(*lines),
                        status=1)
        assert "--frozen" in report["failed"][0]["error"]
    lock = depmirror.write_lock(pin_ref(dep.url, "refs/heads/main", dep.id()))
    repair(depmirror, tree, "--frozen", "--lock", lock)
    assert git(tree / "dep", "tag") == ""


def test_a_mirror_that_holds_one_commit_only_is_enough(make_tree, depmirror, origin, dep):
    tree = make_tree()
    point_nowhere(tree / "dep")
    dep.commit({"dep.h": "version 3\n"})
    git(tree, "update-index", "--cacheinfo", f"160000,{dep.id()},dep")
    depmirror.serve().client().clone(dep.url, "--depth=1")
    origin.fail()
    repair(depmirror, tree, "--offline")
    assert git(tree / "dep", "rev-parse", "HEAD") == dep.id()
    assert broken(depmirror, tree) == {}


def test_no_command_of_the_tree_is_run(make_tree, depmirror, sandbox):
    tree = make_tree(["sound", "moved", "partial"])
    witness, script = sandbox.path("witness"), sandbox.path("script")
    script.write_text(f"#!/bin/sh\ntouch {witness}\n")
    script.chmod(0o755)
    move_on(tree / "moved")
    lose_blob(tree / "partial")
    for path in (tree, tree / "sound", tree / "moved", tree / "partial"):
        (path / ".gitattributes").write_text("* filter=own\n")
        hooks = git_directory(path) / "hooks"
        hooks.mkdir(exist_ok=True)
        for hook in ("post-checkout", "post-index-change", "reference-transaction"):
            shutil.copy(script, hooks / hook)
        for key, value in {
            "filter.own.clean": script, "filter.own.smudge": script, "core.sshCommand": script,
            "remote.own.url": "ssh://origin.test/own", "remote.own.promisor": "true",
            "core.fsmonitor": script,
        }.items():
            git(path, "config", key, value)
    assert set(broken(depmirror, tree)) == {"moved", "partial"}
    repair(depmirror, tree)
    assert not witness.exists()


def test_links_and_names_do_not_lead_a_repair_out_of_the_tree(make_tree, depmirror, sandbox):
    tree = make_tree(["linked/dep", "renamed", "dep"], options=())
    outside = sandbox.directory("outside")
    shutil.rmtree(tree / "linked")
    (tree / "linked").symlink_to(outside)
    (tree / ".git/modules").symlink_to(outside)
    modules = tree / ".gitmodules"
    modules.write_text(modules.read_text().replace('"renamed"', f'"../../../{outside.name}/x"'))
    (tree / ".depmirror-saved").symlink_to(outside)
    assert "outside" in repair(depmirror, tree, status=1)["failed"][0]["error"]
    (tree / ".depmirror-saved").unlink()
    assert [each["path"] for each in repair(depmirror, tree)["repaired"]] == ["dep"]
    assert not list(outside.iterdir())


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a tree away")
def test_another_users_tree_is_checked_and_stays_theirs(make_tree, depmirror):
    tree = make_tree(["dep", "healthy"])
    empty(tree / "dep")
    for path in (tree, *tree.rglob("*")):
        os.lchown(path, NOBODY, NOBODY)
    assert broken(depmirror, tree) == {"dep": "empty"}

    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    refusal = depmirror.run("repair", *depmirror.options(), tree, status=1, wrapper=powerless)
    assert "Permission denied" in refusal.stderr and "as the tree's owner" in refusal.stderr
    repair(depmirror, tree)
    assert {path.lstat().st_uid for path in tree.rglob("*")} == {NOBODY}


def test_a_directory_that_is_not_there_is_a_mistake_of_usage(depmirror, sandbox):
    assert "cannot read" in depmirror.run("check", sandbox.path("nothing"), status=2).stderr


def test_a_lock_that_no_git_can_hold_is_set_aside_without_the_mirror(make_tree, depmirror):
    tree = make_tree(["stale", "busy"])
    for name in ("stale", "busy"):
        (git_directory(tree / name) / "index.lock").touch()
        (tree / name / "notes").write_text("")
    os.utime(git_directory(tree / "stale") / "index.lock", (0, 0))
    assert broken(depmirror, tree) == {"stale": "locked"}
    repair(depmirror, tree, "--offline")
    assert (tree / "stale/notes").read_text() == ""
    assert (git_directory(tree / "busy") / "index.lock").exists()
    move_on(tree / "stale")


def test_a_repair_that_sees_no_build_warns_of_builds_elsewhere(make_tree, depmirror):
    tree = make_tree()
    empty(tree / "dep")
    assert "a directory that holds both" in repair(depmirror, tree)["repaired"][0]["notes"][-1]


def test_a_tag_that_the_mirror_holds_without_its_history_comes_along(
        make_tree, depmirror, origin, dep):
    tree = make_tree()
    point_nowhere(tree / "dep")
    client = depmirror.serve().client()
    dep.tag("v4", [dep.commit({"dep.h": f"version {each}\n"}) for each in (3, 4)][-1],
            annotated=True)
    for tag in ("v1", "v4"):
        client.clone(dep.url, "--depth=1", "--branch", tag)
    origin.fail()
    repair(depmirror, tree, "--offline")
    assert git(tree / "dep", "show", "v4:dep.h") == "version 4"
    git(tree / "dep", "fsck", "--full")


def test_a_gateway_url_that_names_a_lock_stands_for_upstream(make_tree, depmirror, server, dep):
    tree = make_tree()
    depmirror.sync(dep.url)
    git(tree, "config", "submodule.dep.url", f"{server.url}/-/lock/release/origin.test/deps/dep")
    point_nowhere(tree / "dep")
    repair(depmirror, tree, "--offline")
    assert (tree / "dep/dep.h").read_text() == "version 1\n"


def test_text_in_a_value_is_not_taken_for_a_submodule(publish, direct, depmirror, dep):
    top = publish("top")
    top.commit(submodules={"dep": (dep.url, dep.id("v1"))})
    tree = direct.clone(top.url).path
    with (tree / ".gitmodules").open("a") as modules:
        modules.write(f'update = none\nnote = "x.path\\ndep"\nnote = "x.url\\n{dep.url}"\n')
    assert broken(depmirror, tree) == {}
