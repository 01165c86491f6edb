"""Upstreams that limit how we resume. What the mirror has never makes a fetch fail.

DEPMIRROR_SEED and DEPMIRROR_SEEDS pick other mixes for the property test.
"""

import os
import random
import re
from dataclasses import replace

import pytest

from support import KIB, Response, asks_for_pack, noise, pkt_line
from support.differential.git_quirks import RESULT, err_line

FIRST_SEED = int(os.environ.get("DEPMIRROR_SEED", "1"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("DEPMIRROR_SEEDS", "3")))
V0 = {"protocol": 0, "filters": False, "wants_by_id": False}


def ids(request, word="want"):
    return set(re.findall(word + r" ([0-9a-f]{40})", request.content.decode("latin-1")))


def tips_of(repository):
    return set(repository.refs().values())


def commits_of(repository):
    return set(repository.git("rev-list", "--all").split()) | tips_of(repository)


def is_resuming(repository):
    """Selects every request that `git clone` would not send."""
    tips = tips_of(repository)
    return lambda request: asks_for_pack(request) and bool(
        ids(request) - tips or re.search(rb"have |shallow |deepen |filter ", request.content))


def hang_up(_):
    raise ConnectionResetError


def only_a_header():
    return Response(200, pkt_line("packfile\n") + b"0011\1PACK\0\0\0\2\0\0\0\7", dict(RESULT))


REFUSALS = {
    **{str(status): lambda _, status=status: Response(status)
       for status in (403, 400, 401, 404, 413, 429, 500, 504)},
    "503 with Retry-After": lambda _: Response(503, headers={"Retry-After": "0"}),
    "ERR": lambda _: err_line("not allowed"),
    "temporary ERR": lambda _: err_line("busy, try again"),
    "no pack": lambda _: Response(200, b"", dict(RESULT)),
    "a web page": lambda _: Response(200, b"<html>blocked</html>", {"Content-Type": "text/html"}),
    "a header": lambda _: only_a_header(),
    "a reset": hang_up,
}


@pytest.fixture
def wide(publish):
    """One commit of 2,000 small files."""
    wide = publish("acme/wide")
    wide.commit({f"dir{n % 20}/file{n}": noise(200, n) for n in range(2000)})
    return wide


@pytest.mark.parametrize("refusal", REFUSALS)
def test_if_every_resume_request_fails_the_plain_one_is_sent(client, origin, big, refusal):
    origin.cut(big.url, after=300 * KIB, times=1)
    refused = origin.route(big.url, REFUSALS[refusal], only=is_resuming(big))
    assert client.clone(big.url).verified_head() == big.id()
    assert refused.count > 0


@pytest.mark.parametrize("status", [403, 429, 502])
def test_a_fetch_ends_if_no_request_can_bring_anything(impatient, origin, big, status):
    origin.cut(big.url, after=100 * KIB)
    origin.answer(big.url, status, only=is_resuming(big))
    assert big.url in impatient.fail_to_clone(big.url)
    assert len(origin.requests()) < 100


def test_a_resume_request_that_gets_no_answer_leads_to_the_plain_one(depmirror, origin, big):
    origin.cut(big.url, after=300 * KIB, times=1)
    origin.hold(big.url, only=is_resuming(big))
    client = depmirror.serve(settings={"upstream.stall": "500ms"}).client()
    assert client.clone(big.url).verified_head() == big.id()


@pytest.mark.parametrize("status", [413, 403, 502])
def test_requests_get_as_short_as_upstream_demands(client, origin, wide, status):
    origin.cut(wide.url, after=150 * KIB)
    refused = origin.answer(wide.url, status, only=lambda request: len(request.body) > 6 * KIB)
    assert client.clone(wide.url).verified_head() == wide.id()
    assert 0 < refused.count <= 5 and origin.bytes_sent() < 1.2 * wide.pack_size()


@pytest.mark.slow
def test_no_request_comes_near_one_mebibyte(client, origin, publish):
    huge = publish("acme/huge")
    huge.commit({f"dir{n % 100}/file{n}": noise(8, n) for n in range(50000)})
    origin.cut(huge.url, after=huge.pack_size() * 2 // 3, times=1)
    assert client.clone(huge.url, "--bare").head == huge.id()
    assert max(len(request.content) for request in origin.pack_requests()) < 1024 * KIB


def test_what_a_host_refused_is_not_asked_of_it_again(depmirror, origin, big):
    commits = commits_of(big)
    refused = origin.answer("origin.test", 403, only=lambda request: bool(ids(request) - commits))
    origin.cut("origin.test", after=400 * KIB)
    depmirror.sync(big.url)
    learned = refused.count
    depmirror.sync(origin.add_repository("https://origin.test/acme/other", big.path))
    assert refused.count == learned > 0


def test_what_a_host_refused_is_tried_again_if_nothing_else_works(depmirror, origin, big):
    origin.cut(big.url, after=400 * KIB, times=1)
    origin.answer(big.url, 403, only=is_resuming(big))
    depmirror.sync(big.url)
    other = origin.add_repository("https://origin.test/acme/other", big.path)
    origin.cut(other, after=400 * KIB)
    depmirror.sync(other)
    assert depmirror.serve("--offline").client().clone(other).verified_head() == big.id()


@pytest.mark.parametrize("status", [400, 500])
def test_a_mirror_is_refreshed_although_upstream_fails_on_haves(depmirror, origin, lib, status):
    depmirror.sync(lib.url)
    origin.answer(lib.url, status, only=lambda request: b"have " in request.content)
    newest = lib.commit()
    depmirror.sync(lib.url)
    assert depmirror.serve("--offline").client().clone(lib.url).verified_head() == newest


def test_a_passing_error_does_not_make_a_refresh_fetch_everything(client, origin, big):
    client.clone(big.url)
    big.commit()
    origin.forget_requests()
    origin.answer(big.url, 502, times=1, only=asks_for_pack)
    client.clone(big.url)
    assert client.clone(big.url).head == big.id()
    assert origin.bytes_sent() < 50 * KIB


@pytest.mark.parametrize("serves", ["any object", "commits", "tips"])
def test_one_break_costs_no_request_for_each_branch(client, origin, publish, serves):
    busy = publish("acme/busy", **V0)
    commits = busy.grow(40, size=10 * KIB)
    busy.git("fast-import", "--quiet", stdin=b"".join(
        b"commit refs/heads/b%d\ncommitter A <a@test> 1700000000 +0000\ndata 0\nfrom %s\n"
        b"M 100644 inline side\ndata 300\n%s\n" % (n, commits[n % 40].encode(), noise(300, n))
        for n in range(300)))
    if serves != "any object":
        allowed = commits_of(busy) if serves == "commits" else tips_of(busy)
        origin.answer(busy.url, 403, only=lambda request: bool(ids(request) - allowed))
    origin.cut(busy.url, after=busy.pack_size() // 2, times=1)
    clone = client.clone(busy.url)
    assert (clone.verified_head(), clone.id("origin/b299")) == (busy.id(), busy.id("b299"))
    assert len(origin.requests()) <= 20 and origin.bytes_sent() < 1.5 * busy.pack_size()


def resends_when_it_deepens(request, forward):
    """As JGit does: the answer to `deepen` has much that the client has."""
    if b"deepen " not in request.content:
        return forward(request)
    headers = {name: value for name, value in request.headers.items() if name != "content-encoding"}
    body = re.sub(rb"00[0-9a-f]{2}(have|shallow) [0-9a-f]{40}\n", b"", request.content)
    return forward(replace(request, headers=headers, body=body))


def test_a_method_that_gains_little_is_left(client, origin, publish):
    gerrit = publish("acme/gerrit", filters=False)
    gerrit.grow(400, size=2 * KIB, files=4, text=False)
    commits = commits_of(gerrit)
    origin.answer(gerrit.url, 403, only=lambda request: bool(ids(request) - commits))
    origin.add_quirks(gerrit.url, resends_when_it_deepens)
    origin.cut(gerrit.url, after=150 * KIB)
    assert client.clone(gerrit.url).verified_head() == gerrit.id()
    assert origin.bytes_sent() < 1.8 * gerrit.pack_size()


def test_a_snapshot_is_resumed_although_upstream_serves_only_tips(client, origin, wide):
    origin.add_repository(wide.url, wide.path, filters=False, wants_by_id=False)
    origin.cut(wide.url, after=200 * KIB)
    assert client.clone(wide.url, "--depth=1").verified_head() == wide.id()


def test_a_rate_limit_without_retry_after_is_waited_out(client, origin, big):
    origin.cut(big.url, after=600 * KIB, times=1)
    limited = origin.answer(big.url, 429, times=11, only=lambda _: origin.bytes_sent() > 600 * KIB)
    assert client.clone(big.url).verified_head() == big.id()
    assert limited.count == 11 and origin.bytes_sent() < 1.2 * big.pack_size()


def test_a_client_waits_out_a_rate_limit_on_its_first_request(client, origin, lib):
    origin.answer(lib.url, 429, times=8)
    assert client.clone(lib.url).verified_head() == lib.id()


def test_a_rate_limit_that_never_ends_is_reported(depmirror, origin, lib):
    origin.answer(lib.url, 429)
    client = depmirror.serve(settings={"upstream.backoff": "1ms"}).client()
    assert "429" in client.fail_to_clone(lib.url)


# An object that is too large for the link


@pytest.fixture
def impatient(depmirror):
    return depmirror.serve(settings={"upstream.backoff": "1ms", "upstream.attempts": "1"}).client()


@pytest.mark.parametrize("abilities", [{}, V0, {"filters": False, "wants_by_id": False}],
                         ids=["v2", "v0", "only tips"])
def test_an_old_file_that_is_too_large_is_named_with_the_depth_that_avoids_it(
        impatient, origin, lib, abilities):
    origin.add_repository(lib.url, lib.path, **abilities)
    lib.commit({"assets/video.bin": noise(300 * KIB)})
    lib.commit({"assets/video.bin": "moved away"})
    lib.grow(2)
    origin.cut(lib.url, after=100 * KIB)
    complaint = impatient.fail_to_clone(lib.url)
    assert "assets/video.bin (object" in complaint and "--depth=3;" in complaint
    assert "fallback.source" in complaint and ("--filter" in complaint) == (not abilities)
    assert impatient.clone(lib.url, "--depth=3").verified_head() == lib.id()


def test_a_large_file_on_another_branch_is_avoided_by_a_single_branch(impatient, origin, lib):
    lib.commit({"data.bin": noise(300 * KIB)}, branch="data")
    origin.cut(lib.url, after=100 * KIB)
    assert re.search(r"(?s)data\.bin.*--single-branch", impatient.fail_to_clone(lib.url))
    assert impatient.clone(lib.url, "--single-branch").verified_head() == lib.id()


def test_a_large_file_at_the_tip_is_avoided_by_a_filter(impatient, origin, lib):
    lib.commit({"assets/video.bin": noise(300 * KIB)})
    origin.cut(lib.url, after=100 * KIB)
    complaint = impatient.fail_to_clone(lib.url)
    assert "--filter=blob:none --sparse" in complaint and "--depth" not in complaint
    # Old git needs its templates for --sparse.
    impatient.run("git", "clone", "--filter=blob:none", "--sparse", lib.url, "sparse")
    assert impatient.run("git", "-C", "sparse", "rev-parse", "HEAD").stdout.strip() == lib.id()


# Any mix of limits and breaks


def draw_limits(rng, repository):
    """Selectors for the requests that upstream fails. None selects what `git clone` sends."""
    tips, commits = tips_of(repository), commits_of(repository)
    most_ids = rng.choice([len(tips), 40])
    limits = {
        "only tips": lambda request: bool(ids(request) - tips),
        "only commits": lambda request: bool(ids(request) - commits),
        "no filters": lambda request: b"filter " in request.content,
        "no haves": lambda request: b"have " in request.content,
        "no object haves": lambda request: bool(ids(request, "have") - commits),
        "no shallow lines": lambda request: bool(ids(request, "shallow")),
        "short requests": lambda request: len(ids(request, "(?:want|have)")) > most_ids,
    }
    return {name: limits[name] for name in rng.sample(sorted(limits), rng.randint(1, 4))}


@pytest.mark.parametrize("seed", SEEDS)
def test_once_the_link_is_clean_we_succeed_wherever_git_does(
        depmirror, direct, origin, publish, seed):
    rng = random.Random(seed)
    sample = publish("acme/sample")
    commits = sample.grow(rng.randint(5, 40), size=rng.randint(500, 4000), files=rng.randint(2, 30))
    sample.commit({f"many/file{n}": noise(300, n) for n in range(rng.randint(1, 120))})
    for n in range(rng.randint(1, 4)):
        sample.commit(branch=f"side{n}", parent=rng.choice(commits))
    sample.tag("v1", rng.choice(commits), annotated=True)
    if rng.random() < 0.5:
        sample.prune()
    size = sample.pack_size()
    server = depmirror.serve(settings={"upstream.backoff": "1ms", "upstream.attempts": "2"})

    for case in range(4):
        # Two cases share each host, so that what is remembered of it is wrong for the second.
        url = origin.add_repository(
            f"https://host{case // 2}.test/case{case}", sample.path, protocol=rng.choice([0, 2]),
            filters=rng.random() < 0.6, wants_by_id=rng.random() < 0.6)
        limits = draw_limits(rng, sample)
        answers = {name: rng.choice(sorted(REFUSALS)) for name in limits}
        for name, selects in limits.items():
            origin.route(url, REFUSALS[answers[name]], only=selects)
        if rng.random() < 0.3:
            origin.add_quirks(url, resends_when_it_deepens)
        client = server.client(protocol=rng.choice([0, 2]))
        depths = [[], [], ["--depth=1"], ["--depth=4", "--no-single-branch"]]

        # The first fetch breaks, and perhaps the link then goes down. It may fail.
        cut = origin.cut(url, after=rng.randint(200, size * 2 // 3), times=rng.randint(1, 4),
                         only=asks_for_pack)
        outage = origin.cut(url, after=0, times=rng.choice([0, None]),
                            only=lambda _, cut=cut: cut.count > 0)
        client.start_clone(url, *rng.choice(depths))[0].finish(None)
        cut.lift()
        outage.lift()

        options = rng.choice(depths)
        expected = direct.clone(url, *options)
        process, clone = client.start_clone(url, *options)
        result = process.finish(None)
        assert result.status == 0, (case, answers, options, result.stderr)
        assert (clone.verified_head(), clone.depth) == (expected.head, expected.depth), answers
        assert not any(each.outcome == "pass" for each in server.requests()), answers
