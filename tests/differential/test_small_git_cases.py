"""One unusual repository, server or git command at a time."""

import pytest

from support import Repository
from support.differential import git_quirks, http_quirks
from support.differential.scripts import HELPER, git_script

URL = "https://origin.test/acme/lib"


@pytest.mark.parametrize("name", ["clone", "shallow", "unshallow"])
def test_an_upstream_that_is_shallow(compare, sandbox, origin, sample, name):
    lib, copy = sample(URL), sandbox.path("shallow")
    lib.git("clone", "--bare", "--depth=3", f"file://{lib.path}", copy)
    origin.add_repository(URL, copy)
    assert compare.works(git_script(name, lib)).files


@pytest.mark.parametrize("name", ["clone", "one branch", "review"])
def test_an_upstream_that_is_dumb(compare, origin, sample, name):
    lib = sample(URL)
    (lib.path / "info").mkdir()
    origin.add_repository(URL, lib.path, dumb=True)
    assert compare.replays(git_script(name, lib)).files


def test_a_dumb_upstream_that_demands_a_login(compare, origin, sample):
    lib = sample(URL)
    origin.add_repository(URL, lib.path, dumb=True)
    origin.add_quirks(URL, http_quirks.demands_login)
    assert compare.works(HELPER + git_script("clone", lib)).files


@pytest.mark.parametrize("quirk, suffix", [
    (git_quirks.refuses_dot_git, ""), (git_quirks.redirects_to_dot_git, ".git")])
def test_an_upstream_that_takes_only_one_spelling(compare, origin, sample, quirk, suffix):
    origin.add_quirks(URL, quirk)
    assert compare.replays(git_script("shallow", sample(URL), URL + suffix)).files


def test_an_empty_repository(compare, publish):
    assert compare.works(f"git clone {publish('acme/empty').url} lib").files


def test_a_sha256_repository(compare, publish):
    lib = publish("acme/lib", object_format="sha256")
    lib.grow(2)
    assert compare.works(f"git clone {lib.url} lib").files


@pytest.mark.parametrize("head", ["refs/heads/gone", "detached"])
def test_a_head_that_names_no_branch(compare, sample, protocol, head):
    lib = sample(URL)
    (lib.path / "HEAD").write_text(lib.id("main~1") if head == "detached" else f"ref: {head}")
    assert compare.works(f"git -c protocol.version={protocol} clone {URL} lib").files


def test_tags_of_trees_blobs_and_tags(compare, sample):
    lib = sample(URL)
    for name, target in {"tree": "main^{tree}", "blob": "main:log.txt", "nested": "v2"}.items():
        lib.tag(name, target, annotated=True)
        lib.tag(f"light-{name}", target)
    assert compare.replays(git_script("clone", lib)).files


@pytest.mark.parametrize("ref", ["refs/heads/merged", "refs/pull/7/head"])
def test_a_fetch_of_a_ref_whose_commit_the_client_has(compare, sample, protocol, ref):
    lib = sample(URL)
    lib.git("update-ref", ref, "main~1")
    assert compare.works(f"""
        git config --global protocol.version {protocol}
        git clone --single-branch {URL} lib
        git -C lib fetch origin {ref}:wanted""").files


def test_a_branch_is_looked_up_with_ls_remote_and_another_is_cloned(compare, sample):
    lib = sample(URL)
    assert compare.works(f"""
        git ls-remote --exit-code {URL} stable
        git clone --depth=1 {URL} lib""").stdout.startswith(lib.id("stable"))


def test_two_branches_at_one_commit(compare, sample, protocol):
    sample(URL).git("branch", "release", "stable")
    assert compare.replays(
        f"git -c protocol.version={protocol} clone --depth=1 --branch=release {URL} lib").files


def test_all_tags_are_fetched_into_a_shallow_clone(compare, sample):
    assert compare.replays(git_script("shallow", sample(URL))
                           + "git -C lib fetch --tags; git -C lib tag").stdout == "v1\nv2\n"


def test_history_is_cut_at_a_tag(compare, sample):
    sample(URL)
    assert compare.replays(f"git clone --shallow-exclude=v2 {URL} lib").files


def test_a_fork_is_fetched_into_a_clone_of_its_parent(compare, sandbox, origin, sample):
    lib, fork = sample(URL), Repository(sandbox.path("fork"), "https://origin.test/fork/lib")
    fork.git("fetch", lib.path, "refs/heads/*:refs/heads/*")
    fork.git("update-ref", "refs/heads/old", "main~3")
    fork.commit(branch="feature", parent=lib.id())
    origin.add_repository(fork.url, fork.path)
    assert compare.works(
        git_script("clone", lib) + f"git -C lib remote add -f fork {fork.url}").files


def test_a_submodule_with_a_relative_url_at_a_commit_that_is_no_tip(compare, publish, sample):
    lib, top = sample(URL), publish("acme/top")
    top.commit(submodules={"lib": ("../lib.git", lib.id("main~1"))})
    assert "top/lib/log.txt" in compare.replays(
        f"git clone --recurse-submodules --shallow-submodules {top.url} top >&2").files


def test_an_http_url_that_redirects_to_https(compare, origin, sample):
    origin.add_quirks(URL, http_quirks.redirects_to_https)
    assert compare.replays(git_script("shallow", sample(URL), URL.replace("https", "http"))).files


def test_a_refusal_is_shown_in_upstreams_words(compare, origin):
    origin.answer(URL, 403, b"Enable single sign-on.\n", {"Content-Type": "text/plain"})
    assert "Enable single sign-on." in compare.fails(f"git clone {URL}").stderr


def test_a_repository_moved_to_a_host_that_demands_its_own_login(compare, origin, sample):
    lib = sample("https://new.test/acme/lib")
    origin.add_quirks(lib.url, http_quirks.demands_login)
    origin.redirect(f"{URL}/info/refs", f"{lib.url}/info/refs?service=git-upload-pack", 301)
    login = HELPER.replace("credential.helper", "credential.https://new.test.helper")
    assert compare.works(login + git_script("clone", lib, URL)).files


def test_an_empty_repository_on_a_dumb_server(compare, publish):
    assert compare.works(f"git clone {publish('acme/empty', dumb=True).url} lib").files


@pytest.mark.needs("curl", "7.84")
def test_a_long_retry_after_reaches_the_client(compare, origin):
    origin.answer(URL, 429, headers={"Retry-After": "3600"})
    assert compare.works(f"""
        curl -sS -o /dev/null -w '%{{http_code}} %header{{retry-after}}' \\
            '{URL}/info/refs?service=git-upload-pack'""").stdout == "429 3600"
