"""Where `repair` gets a submodule from: its own objects first, then the URL that counts."""

import shutil

import pytest

from support.trees import DAMAGE, broken, empty, git, git_directory, repair, snapshot


@pytest.fixture
def dep(publish):
    dep = publish("dep")
    dep.tag("v1", dep.commit({"dep.h": "version 1\n", "a": "a\n", "src/b": "b\n", "c": "c\n"}))
    dep.commit({"dep.h": "version 2\n"})
    return dep


@pytest.fixture
def top(publish):
    return publish("top")


@pytest.fixture
def make_tree(top, direct, dep):
    def make_tree(names=("dep",), options=()):
        top.commit(submodules={name: (dep.url, dep.id("v1")) for name in names})
        return direct.clone(top.url, "--recursive", *options).path
    return make_tree


def test_lost_files_come_back_and_the_repository_is_not_touched(make_tree, depmirror, origin):
    tree = make_tree(options=["--shallow-submodules"])
    git(tree / "dep", "rm", "--quiet", "c")
    shutil.rmtree(tree / "dep/src")
    before = snapshot(git_directory(tree / "dep"))
    origin.forget_requests()
    assert broken(depmirror, tree) == {"dep": "incomplete"}
    repair(depmirror, tree)
    assert snapshot(git_directory(tree / "dep")) == before
    assert git(tree / "dep", "status", "--porcelain") == "D  c"
    assert not origin.requests() and not (tree / ".depmirror-saved").exists()


def test_files_that_may_be_deleted_on_purpose_are_reported_and_left(make_tree, depmirror):
    tree = make_tree()
    (tree / "dep/a").unlink()
    (tree / "dep/c").write_text("edited\n")
    assert "not judged: dep\n  cause: it lacks 1 file" in depmirror.run("check", tree).stdout
    assert repair(depmirror, tree)["unjudged"] and not (tree / "dep/a").exists()


@pytest.mark.slow
def test_damage_that_spares_the_objects_needs_no_mirror(make_tree, depmirror, origin):
    names = sorted(set(DAMAGE) - {"dangling", "blobless", "flipped"})
    tree = make_tree(names)
    for name in names:
        DAMAGE[name][0](tree / name)
    origin.forget_requests()
    assert len(repair(depmirror, tree)["repaired"]) == len(names)
    assert not origin.requests()
    assert git(tree, "status", "--porcelain") == ""
    for name in names:
        assert git(tree / name, "show", "origin/main:dep.h") == "version 2"
        git(tree / name, "fsck", "--full")


def test_a_url_that_changed_in_gitmodules_is_followed(
        make_tree, top, publish, direct, depmirror, origin, dep):
    tree = make_tree()
    fork = publish("fork")
    top.commit(submodules={"dep": ("../fork", fork.commit({"dep.h": "forked\n"}))})
    direct.run("git", "pull", "--no-recurse-submodules", cwd=tree)
    origin.forget_requests()
    assert broken(depmirror, tree) == {"dep": "wrong-commit"}
    repair(depmirror, tree)
    assert (tree / "dep/dep.h").read_text() == "forked\n"
    assert git(tree, "config", "submodule.dep.url") == fork.url
    assert git(tree / "dep", "remote", "get-url", "origin") == fork.url
    assert not origin.requests(dep.url)


def test_a_url_that_the_user_chose_is_tried_first_and_kept(make_tree, depmirror, origin):
    tree = make_tree()
    chosen = "https://mirror.test/dep"
    git(tree, "config", "submodule.dep.url", chosen)
    shutil.rmtree(git_directory(tree / "dep"))
    empty(tree / "dep")
    assert "git submodule sync" in str(repair(depmirror, tree))
    assert origin.requests(chosen) and git(tree, "config", "submodule.dep.url") == chosen
    assert broken(depmirror, tree) == {}


def test_only_a_command_that_removes_a_file_explains_its_loss(make_tree, depmirror):
    tree = make_tree()
    shutil.rmtree(tree / "dep/src")
    for name, text, verdict in [
        ("Makefile", "clean:\n\trm -f src/*.o $(OUT)/*\n\tcc src/b", "1 broken"),
        ("Makefile", "all:\n\trm -f doc/b; mv new b", "1 broken"),
        ("Makefile", "all:\n\trm -rf x \\\n\t $(TOP)/dep/src/", "0 broken\n"),
        ("a.cmake", 'set(D "${TOP}/src")\nfile(REMOVE_RECURSE\n  ${D})', "0 broken\n"),
        ("a.cmake", "file(GLOB ALL ${TOP}/src/*)\nfile(REMOVE ${ALL})", "1 not judged"),
        ("a.patch", "--- a/src/b\r\n+++ /dev/null\r\n@@ -1 +0,0 @@\r\n-b\r\n", "0 broken\n"),
    ]:
        (tree / name).write_text(text)
        assert verdict in depmirror.run("check", tree, status=None).stdout, text
        (tree / name).unlink()


def test_a_part_of_a_checkout_has_the_submodules_under_it(make_tree, depmirror):
    tree = make_tree(["cpp/third/a", "cpp/third/b", "java/c"])
    for name in ("cpp/third/a", "java/c"):
        empty(tree / name)
    assert broken(depmirror, tree / "cpp") == {"third/a": "empty"}
    repair(depmirror, tree / "cpp")
    assert broken(depmirror, tree) == {"java/c": "empty"}


def test_a_linked_work_tree_uses_the_remote_of_the_main_one(top, direct, depmirror, dep):
    top.commit(submodules={"dep": ("../dep", dep.id("v1"))})
    tree = direct.clone(top.url).path
    git(tree, "worktree", "add", "--quiet", "../second")
    assert "git submodule init" in str(repair(depmirror, tree.parent / "second"))
    assert git(tree.parent / "second/dep", "rev-parse", "HEAD") == dep.id("v1")


def test_the_work_trees_of_a_submodule_still_work_after_its_repair(make_tree, depmirror):
    tree = make_tree()
    git(tree / "dep", "worktree", "add", "--quiet", "-b", "work", tree.parent / "mine")
    (tree.parent / "mine/a").write_text("staged\n")
    git(tree.parent / "mine", "add", "a")
    DAMAGE["moved"][0](tree / "dep")
    repair(depmirror, tree)
    assert git(tree.parent / "mine", "show", ":a") == "staged"
