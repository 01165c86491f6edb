"""The log, the metrics and the status page."""

import html.parser
import json
import os
import re
import shutil

import pytest

from support import KIB, asks_for_pack, eventually, pin_file, pin_ref

pytestmark = pytest.mark.concurrent

MARKUP = "%3Cimg%20src=x%3E<img/src='x'>"


def test_the_log_tells_how_often_a_fetch_was_retried(server, client, origin, big, archive):
    origin.cut(archive.url, after=100 * KIB, times=2)
    origin.cut(big.url, after=300 * KIB, times=1, only=asks_for_pack)
    client.download(archive.url)
    client.clone(big.url)
    server.wait_for_log("POST", " miss ")
    assert {each.url: each.retries for each in server.requests() if each.retries} == {
        archive.url: 2, f"{big.url}/git-upload-pack": 1}


def test_a_json_log_has_one_object_a_line_whatever_is_asked(depmirror, archive):
    server = depmirror.serve(settings={"log.format": "json"})
    server.client().download(f"{archive.url}?secret=1")
    server.wire().request("GET", '/files.test/"\\\xff\xc3').reply()
    server.client().curl("https://files.test/missing")
    server.wait_for_log('"request"', "missing")
    entries = [json.loads(line) for line in server.process.lines()]
    first = next(each for each in entries if each["level"] == "request")
    assert first | {"time": "", "milliseconds": 0} == {
        "time": "", "level": "request", "client": "127.0.0.1", "method": "GET",
        "url": f"{archive.url}?...", "status": 200, "outcome": "miss",
        "bytes": len(archive.content), "milliseconds": 0, "retries": 0}
    error = [each for each in entries if each["level"] == "error"][-1]
    assert "missing" in error["what"] and "404" in error["cause"] and error["hint"]


def test_the_metrics_count_what_happened(depmirror, origin, archive):
    server = depmirror.serve(settings={"refresh.after": "1h"})
    origin.cut(archive.url, after=100 * KIB, times=1)
    for _ in range(3):
        server.client().download(archive.url)
    server.wait_for_log("GET", archive.url, count=3)
    size, metrics = len(archive.content), server.metrics()
    expected = {
        'depmirror_requests_total{outcome="miss"}': 1, 'depmirror_requests_total{outcome="hit"}': 2,
        'depmirror_sent_bytes_total{outcome="hit"}': 2 * size,
        'depmirror_request_duration_seconds_bucket{outcome="hit",le="+Inf"}': 2,
        "depmirror_upstream_bytes_total": size, "depmirror_upstream_requests_total": 2,
        "depmirror_upstream_retries_total": 1, "depmirror_transfers": 0}
    assert {name: metrics[name] for name in expected} == expected


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_promtool_accepts_the_metrics(server, client, new_user, lib):
    client.clone(lib.url)
    result = new_user.run("sh", "-c", f"curl -fsS {server.url}/-/metrics > metrics && "
                          "test -s metrics && promtool check metrics < metrics")
    assert result.stdout + result.stderr == ""


class Page(html.parser.HTMLParser):
    """The text of each section, and the elements of the whole."""

    def __init__(self, markup):
        super().__init__()
        self.sections, self.elements, self._section = {}, [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "section":
            self._section = dict(attributes)["id"]

    def handle_data(self, data):
        self.sections[self._section] = f"{self.sections.get(self._section, '')} {data.strip()}"


def fetch_page(server, query=""):
    return Page(server.wire().request("GET", f"/-/{query}").reply().text)


@pytest.fixture
def busy(depmirror, origin, lib, big, archive):
    """A server with some of everything to show."""
    lock = depmirror.write_lock(pin_file(archive.url, archive.content),
                                pin_ref(lib.url, "refs/heads/main", lib.id()),
                                pin_ref(lib.url, "refs/tags/v1", lib.id("v1")))
    server = depmirror.serve("--lock", lock, settings={"upstream.attempts": "2"})
    client = server.client()
    for _ in range(2):
        client.clone(lib.url)
        client.download(archive.url)
    client.download(origin.add_file(f"https://files.test/{MARKUP}?token=secret", b"odd"))
    origin.fail(host="down.test")
    client.curl(f"https://down.test/{MARKUP}")
    gate = origin.hold(big.url, after=200 * KIB, only=asks_for_pack)
    client.start_clone(big.url)
    gate.wait_for_arrival()
    return server


def check_contents(page, server):
    assert "fetching https://origin.test/acme/big" in page.sections["transfers"]
    assert "cannot fetch https://down.test/" in page.sections["failures"]
    assert "depmirror sync" in page.sections["failures"]
    assert "down.test is down" in page.sections["hosts"]
    assert "files.test answers" in page.sections["hosts"]
    assert f"curl -fsS --noproxy '*' {server.url}/-/setup.sh" in page.sections["setup"]
    assert "https://origin.test/acme/lib" in page.sections["Repositories"]
    assert page.sections["Repositories"].endswith(" 2")
    assert "lib-1.0.tar.gz 300.0 KiB" in page.sections["Files"]
    assert "secret" not in str(page.sections)
    assert any(float(each["height"]) > 0 for _, each in page.elements
               if each.get("class") == "saved" and "height" in each)
    assert not {"img", "script"} & {tag for tag, _ in page.elements}
    assert all(each["href"].startswith(("/-/", "data:"))
               for _, each in page.elements if "href" in each)


def test_the_status_page_shows_what_goes_on_and_what_is_held(busy, origin):
    check_contents(fetch_page(busy), busy)
    filtered = fetch_page(busy, "?q=LIB-1.0")
    assert "1, 300.0 KiB" in filtered.sections["Files"]
    assert "None matches" in filtered.sections["Repositories"]
    hostile = fetch_page(busy, "?q='><img+src=x>")
    assert ("img" not in dict(hostile.elements)
            and dict(hostile.elements)["input"]["value"] == "'><img src=x>")
    origin.heal()
    eventually(lambda: "Nothing" in fetch_page(busy).sections["transfers"], "the end of the clone")


def totals(server):
    return dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>",
                           server.wire().request("GET", "/-/").reply().text))


def test_the_traffic_saved_leaves_out_what_upstream_sent(server, client, archive):
    for times, saved in enumerate(["0 B", "300.0 KiB", "600.0 KiB"], start=1):
        client.download(archive.url)
        server.wait_for_log("GET", archive.url, count=times)
        shown = totals(server)
        assert (shown["Traffic saved"], shown["From upstream"]) == (saved, "300.0 KiB")


def test_the_count_of_failures_agrees_with_their_list(server, client, origin):
    origin.fail(host="down.test")
    for url in ("https://files.test/missing", "https://files.test/missing", "https://down.test/a"):
        client.curl(url)
    server.wait_for_log("GET", count=3)
    page = server.wire().request("GET", "/-/").reply().text
    listed = re.findall(r"data-label='count'>(\d+)", page)
    assert (listed, totals(server)["Failed"]) == (["1", "2"], "3")


MEASURE = """<iframe src="page.html" style="border: 0; width: %dpx; height: 900px" onload="
    const root = this.contentDocument.documentElement;
    document.title = `overflow ${root.scrollWidth - root.clientWidth}`"></iframe>"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_the_page_at_any_width_and_asks_for_nothing_else(sandbox, busy, new_user):
    def browse(url, *options):
        return new_user.run(
            "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
            "--disable-background-networking", "--disable-component-update", "--disable-sync",
            *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--proxy-server={sandbox.dead_end}",
            f"--user-data-dir={sandbox.path('profile')}", *options, "--dump-dom", url,
            env={"TMPDIR": "/tmp"}).stdout

    before = len(busy.requests())
    document = browse(f"{busy.url}/")
    check_contents(Page(document), busy)
    assert [each.url for each in busy.requests()[before:]] == ["/-/"]
    (new_user.home / "page.html").write_text(document)
    for width in (360, 1280):
        (new_user.home / "frame.html").write_text(MEASURE % width)
        assert "<title>overflow 0<" in browse(
            f"file://{new_user.home}/frame.html", "--allow-file-access-from-files")
