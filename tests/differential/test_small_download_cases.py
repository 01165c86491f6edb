"""One unusual URL, answer or client at a time."""

import pytest

from support import Response, wheel
from support.differential import http_quirks
from support.differential.http_quirks import HTML, PASSWORD
from support.differential.scripts import ARCHIVE

HOST = "https://files.test"
DATE = "Sun, 13 Sep 2020 12:26:40 GMT"


def echo_target(request):
    return Response(200, f"{request.path}?{request.query}".encode())


@pytest.mark.parametrize("target", [
    "a//b", "a/../b", "a/%2e%2e/b", "a%2Fb", "a%zz", "a%00b", "a|b[1]{2}", "a;v=1", "a?",
    "a?b=/../c", "a.git", "a/info/refs", "a/HEAD", "v2/", "-/health", "%E4%B8%AD",
    "a?q=" + "x" * 7000,
], ids=lambda target: target[:20])
def test_a_url_that_upstream_accepts(compare, origin, target):
    origin.route(HOST, echo_target)
    assert compare.works(f"curl -fsS --globoff --path-as-is '{HOST}/{target}'").stdout


@pytest.mark.parametrize("parameter", ["v", "token", "sig"])
def test_two_files_whose_urls_differ_in_one_parameter(compare, origin, parameter):
    origin.route(HOST, echo_target)
    assert compare.works(f"curl -fsS '{HOST}/get?{parameter}=[1-2]'").stdout


def test_two_forms_of_one_url_are_chosen_by_accept(compare, origin):
    origin.route(HOST, lambda request: Response(
        200, request.headers["accept"].encode(), {"Vary": "Accept"}))
    assert compare.works(f"""
        curl -fsS -H 'Accept: application/json' {HOST}/assets/1
        curl -fsS -H 'Accept: application/octet-stream' {HOST}/assets/1""").stdout


def test_a_header_that_is_sent_twice(compare, origin):
    origin.route(HOST, lambda request: Response(200, request.headers["x-feature"].encode()))
    assert compare.replays(
        f"curl -fsS -H 'X-Feature: a' -H 'X-Feature: b' {HOST}/f").stdout == "a, b"


@pytest.mark.parametrize("status", [202, 203, 204, 300, 403, 404, 410])
def test_a_script_that_goes_by_the_status(compare, origin, status):
    origin.answer(HOST, status)
    assert compare.works(
        f"curl -sS -o /dev/null -w '%{{http_code}}' {HOST}/probe").stdout == str(status)


def test_a_script_that_reads_an_apis_error(compare, origin):
    origin.answer(HOST, 404, b'{"message": "no release"}', {"Content-Type": "application/json"})
    assert "no release" in compare.works(f"curl -sS {HOST}/api/releases/latest").stdout


@pytest.mark.needs("curl", "7.84")
def test_an_api_is_paged_by_its_link_header(compare, origin):
    origin.route(HOST, lambda request: Response(200, f"[{request.query!r}]".encode(), {
        "Content-Type": "application/json",
        **({} if request.query else {"Link": f'<{HOST}/tags?page=2>; rel="next"'})}))
    assert "page=2" in compare.replays(f"""
        link=$(curl -fsS -o first -w '%header{{link}}' {HOST}/tags)
        curl -fsS "$(sed -E 's/<(.*)>.*/\\1/' <<<"$link")" """).stdout


def test_wget_keeps_the_date_and_asks_again_only_if_it_is_newer(compare, origin):
    url = origin.add_file(f"{HOST}/lib.tar.gz", ARCHIVE, modified=DATE)
    assert compare.replays(
        f"wget -qN {url}; wget -qN {url}; stat -c %Y lib.tar.gz").stdout == "1600000000\n"


@pytest.mark.needs("curl", "7.84")
def test_only_the_size_is_asked_for(compare, origin):
    url = origin.add_file(f"{HOST}/lib.tar.gz", ARCHIVE)
    assert compare.replays(
        f"curl -fsSI -o /dev/null -w '%header{{content-length}}' {url}").stdout == str(len(ARCHIVE))


def test_wget_follows_relative_links_from_where_a_page_redirects(compare, origin):
    origin.redirect(f"{HOST}/latest", "/releases/2.0/")
    origin.add_file(f"{HOST}/releases/2.0/", b'<html><a href="lib.tar.gz">lib</a></html>',
                    headers=HTML)
    origin.add_file(f"{HOST}/releases/2.0/lib.tar.gz", ARCHIVE)
    assert "lib.tar.gz" in compare.replays(f"wget -q -r -nd -e robots=off {HOST}/latest").files


def test_pip_follows_relative_links_from_where_an_index_redirects(compare, origin):
    origin.redirect(f"{HOST}/simple/lib/", "https://mirror.test/pypi/simple/lib/", 301)
    origin.add_file("https://mirror.test/pypi/simple/lib/", headers=HTML,
                    content=b'<!DOCTYPE html><a href="../../lib-1.0-py3-none-any.whl">lib</a>')
    origin.add_file("https://mirror.test/pypi/lib-1.0-py3-none-any.whl", wheel("lib", "1.0"))
    assert compare.replays(
        f"/usr/bin/python3 -m pip download -q --index-url {HOST}/simple lib").files


def test_an_http_url_that_redirects_to_https(compare, origin):
    origin.add_file(f"{HOST}/lib.tar.gz", ARCHIVE)
    origin.add_quirks(HOST, http_quirks.redirects_to_https)
    assert compare.replays("curl -fsSLO http://files.test/lib.tar.gz").files


def test_a_download_needs_the_cookie_that_its_redirect_sets(compare, origin):
    url = origin.add_file(f"{HOST}/store/lib.tar.gz", ARCHIVE)
    origin.add_quirks(url, http_quirks.demands_header("Cookie", "accepted=yes"))
    origin.answer(f"{HOST}/lib.tar.gz", 302, headers={
        "Location": url, "Set-Cookie": "accepted=yes; Path=/"})
    assert compare.works(f"wget -q {HOST}/lib.tar.gz").files


def test_a_download_needs_the_cookie_that_a_page_sets(compare, origin):
    url = origin.add_file(f"{HOST}/lib.tar.gz", ARCHIVE)
    origin.add_quirks(url, http_quirks.demands_header("Cookie", "accepted=yes"))
    origin.add_file(f"{HOST}/licence", b"<html>terms</html>",
                    headers=HTML | {"Set-Cookie": "accepted=yes; Path=/"})
    assert "lib.tar.gz" in compare.works(f"wget -q {HOST}/licence {url}").files


@pytest.mark.parametrize("header, value", [
    ("Referer", "https://www.test/"), ("User-Agent", "Mozilla/5.0"), ("X-Api-Key", PASSWORD)])
def test_a_download_needs_a_header(compare, origin, header, value):
    url = origin.add_file(f"{HOST}/lib.tar.gz", ARCHIVE)
    origin.add_quirks(url, http_quirks.demands_header(header, value))
    assert compare.replays(f"curl -fsSO -H '{header}: {value}' {url}").files


def test_a_private_download_that_may_not_be_stored(compare, origin):
    url = origin.add_file(f"{HOST}/lib.tar.gz", ARCHIVE)
    origin.add_quirks(url, http_quirks.demands_login, http_quirks.forbids_caching)
    assert compare.works(f"curl -fsSO -H 'Authorization: Bearer {PASSWORD}' {url}").files


@pytest.mark.needs("curl", "7.84")
def test_a_long_retry_after_reaches_the_client(compare, origin):
    origin.answer(HOST, 429, headers={"Retry-After": "3600"})
    assert compare.works(f"""
        curl -sS -o /dev/null -w '%{{http_code}} %header{{retry-after}}' {HOST}/lib.tar.gz
        """).stdout == "429 3600"
