"""Bad requests get a clear error, and the server carries on."""

import gzip

import pytest

from support import KIB, MIB, SHORT_TIMEOUT, pkt_line

HOST = "Host: files.test\r\n"
GET = "GET http://files.test/file HTTP/1.1\r\n"
POST = f"POST http://files.test/file HTTP/1.1\r\n{HOST}"

BAD_REQUESTS = {
    "not HTTP": ("hello there\r\n\r\n", 400),
    "binary": ("\x00\x01\xfe\xff\r\n\r\n", 400),
    "no target": ("GET\r\n\r\n", 400),
    "bare carriage return": (f"GET http://files.test/file HTTP/1.1\r\nA: b\rc{HOST}\r\n", 400),
    "overlong chunk": (f"POST /files.test/x/git-upload-pack HTTP/1.1\r\n{HOST}"
                       "Transfer-Encoding: chunked\r\n\r\n4\r\n0000XX0\r\n\r\n", 400),
    "bad version": (f"GET http://files.test/file HTTX/1.1\r\n{HOST}\r\n", 400),
    "no host in the URL": (f"GET http:///file HTTP/1.1\r\n{HOST}\r\n", 400),
    "port out of range": (f"GET http://files.test:99999/ HTTP/1.1\r\n{HOST}\r\n", 400),
    "another scheme": (f"GET ftp://files.test/file HTTP/1.1\r\n{HOST}\r\n", 400),
    "control byte in the path": (f"GET http://files.test/a\x01b HTTP/1.1\r\n{HOST}\r\n", 400),
    "CONNECT to a path": (f"CONNECT /file HTTP/1.1\r\n{HOST}\r\n", 400),
    "CONNECT to a bad name": (f"CONNECT a,DNS:b.test:443 HTTP/1.1\r\n{HOST}\r\n", 400),
    "field without a colon": (f"{GET}{HOST}nonsense\r\n\r\n", 400),
    "space before a colon": (f"{POST}Content-Length : 1\r\n\r\nx", 400),
    "NUL in a field": (f"{GET}{HOST}X-A: a\x00b\r\n\r\n", 400),
    "negative length": (f"{POST}Content-Length: -1\r\n\r\n", 400),
    "overflowing length": (f"{POST}Content-Length: {'9' * 30}\r\n\r\n", 400),
    "two lengths": (f"{POST}Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx", 400),
    "length and chunks": (
        f"{POST}Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
    "bad chunk size": (
        f"POST http://files.test/lib/git-upload-pack HTTP/1.1\r\n{HOST}"
        "Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
    "endless chunk extension": (
        f"POST http://files.test/lib/git-upload-pack HTTP/1.1\r\n{HOST}"
        f"Transfer-Encoding: chunked\r\n\r\n4;a={'a' * 65 * KIB}", 431),
    "bare line feed after a chunk": (
        f"POST http://files.test/lib/git-upload-pack HTTP/1.1\r\n{HOST}"
        "Transfer-Encoding: chunked\r\n\r\n4\r\n0000\n0\r\n\r\n", 400),
    "no version": (f"GET http://files.test/file\r\n{HOST}\r\n", 400),
    "long request line": (f"GET http://files.test/{'a' * 33 * KIB} HTTP/1.1\r\n{HOST}\r\n", 414),
    "large head": (GET + HOST + f"X-A: {'a' * 4 * KIB}\r\n" * 17 + "\r\n", 431),
    "many fields": (GET + HOST + "".join(f"X-{n}: a\r\n" for n in range(101)) + "\r\n", 431),
}


def is_healthy(server):
    return server.wire().request("GET", "/-/health").reply().status == 200


def post_to_git(server, body, version=2, headers=None):
    fields = {"Content-Type": "application/x-git-upload-pack-request"} | (headers or {})
    if version:
        fields["Git-Protocol"] = f"version={version}"
    return server.wire().request("POST", "/origin.test/acme/lib/git-upload-pack", fields, body) \
        .reply()


def v2_fetch(*lines):
    arguments = b"".join(pkt_line(f"{line}\n") for line in lines)
    return pkt_line("command=fetch\n") + b"0001" + arguments + b"0000"


@pytest.mark.parametrize("name", BAD_REQUESTS)
def test_malformed_http_is_refused_and_goes_no_further(server, parent, name):
    text, status = BAD_REQUESTS[name]
    reply = server.wire().send(text).reply()
    assert reply.status == status and reply.text.strip()
    assert is_healthy(server) and parent.hosts == []


def test_a_request_just_inside_the_limits_is_served(server, origin):
    url = origin.add_file(f"http://files.test/{'a' * 7 * KIB}", b"found")
    headers = {f"X-{number}": "a" * 500 for number in range(90)}
    assert server.wire().request("GET", url, headers).reply().body == b"found"


def test_a_request_that_arrives_a_byte_at_a_time_is_served(server, origin):
    origin.add_file("http://files.test/file", b"found")
    wire = server.wire()
    for character in f"{GET}{HOST}\r\n":
        wire.send(character)
    assert wire.reply().body == b"found"


@pytest.mark.parametrize("text", [
    "GET http://files.test/caf%C3%A9 HTTP/1.1\nHost: files.test\n\n",
    f"GET http://files.test/caf\xc3\xa9 HTTP/1.1\r\n{HOST}\r\n",
    f"\r\nGET  http://files.test/caf%C3%A9 HTTP/1.1\r\nX-Empty:\r\n{HOST}X-Last: \r\n\r\n",
    f"GET http://files.test/caf%C3%A9 HTTP/1.1\r\n{HOST}"
    "Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n",
], ids=["bare line feeds", "UTF-8", "spaces and empty fields", "upgrade"])
def test_unusual_requests_are_served_with_either_parser_library(server, origin, text):
    origin.add_file("http://files.test/caf%C3%A9", b"found")
    wire = server.wire()
    for _ in range(2):
        assert wire.send(text).reply().body == b"found"


def test_a_connection_ends_after_a_request_whose_length_is_in_doubt(server):
    wire = server.wire().send(BAD_REQUESTS["two lengths"][0] + f"{GET}{HOST}\r\n")
    assert wire.reply().status == 400
    assert wire.rest() == b""


def test_garbage_in_place_of_a_tls_handshake_ends_only_that_connection(server):
    wire = server.wire()
    assert wire.request("CONNECT", "files.test:443").head().status == 200
    wire.send(b"\x16\x03\x01\x00\x05hello").rest()
    assert is_healthy(server)


@pytest.mark.parametrize("unfinished", [
    "", "GET /-/hea",
    f"POST /origin.test/lib/git-upload-pack HTTP/1.1\r\n{HOST}Content-Length: 10\r\n\r\n00",
    "CONNECT files.test:443 HTTP/1.1\r\nHost: files.test:443\r\n\r\n",
], ids=["nothing", "head", "body", "handshake"])
def test_a_client_that_falls_silent_is_dropped(depmirror, unfinished):
    server = depmirror.serve(settings={"serve.timeout": SHORT_TIMEOUT})
    server.wire().send(unfinished).rest()
    assert is_healthy(server)


def test_malformed_pkt_lines_get_an_err_line(depmirror, lib):
    depmirror.sync(lib.url)
    server = depmirror.serve()
    want = f"want {lib.id()}"
    for version, body in [
        (2, b"zzzz"), (2, b"0003"), (2, b"00"), (2, b"ffffcommand=fetch"), (2, b"-001"),
        (2, pkt_line("command=explode\n") + b"0000"),
        (2, v2_fetch(want, "done")[:-7]),
        (2, v2_fetch("want 1234", "done")),
        (2, v2_fetch(f"want {'g' * 40}", "done")),
        (2, v2_fetch("want --all", "done")),
        (2, v2_fetch(want, "deepen -1", "done")),
        (2, v2_fetch(want, f"deepen {'9' * 30}", "done")),
        (2, v2_fetch(want, "shallow nonsense", "done")),
        (0, b"zzzz"), (0, pkt_line("want nonsense\n") + b"0000"), (0, pkt_line("hello\n")),
    ]:
        reply = post_to_git(server, body, version)
        assert (reply.status, reply.body[4:8]) == (200, b"ERR "), body
    assert server.client().clone(lib.url).verified_head() == lib.id()


def test_a_body_that_is_not_the_gzip_that_it_claims_is_refused(server, lib):
    for body in (b"not gzip", gzip.compress(v2_fetch(f"want {lib.id()}", "done"))[:-12]):
        reply = post_to_git(server, body, headers={"Content-Encoding": "gzip"})
        assert reply.status == 400 or reply.body[4:8] == b"ERR "


@pytest.mark.parametrize("zipped", [False, True], ids=["plain", "gzipped"])
def test_a_git_request_over_16_mib_is_refused(server, lib, zipped):
    line = pkt_line(f"have {lib.id()}\n")
    body = line * (17 * MIB // len(line))
    if zipped:
        reply = post_to_git(server, gzip.compress(body, 1), headers={"Content-Encoding": "gzip"})
    else:
        reply = post_to_git(server, body)
    assert reply.status == 413
    assert is_healthy(server)


@pytest.mark.parametrize("prefix", ["/", "http://"], ids=["gateway", "proxy"])
def test_a_repository_path_cannot_leave_the_store_or_pass_for_an_option(
        depmirror, server, origin, lib, prefix):
    origin.route("", lambda request: pytest.fail(f"upstream was asked for {request.url}"))
    for name in (
        "origin.test/../escaped", "origin.test/acme/../../../escaped", "origin.test/%2e%2e/escaped",
        "origin.test/.%2E/escaped", "origin.test/acme%2f..%2f..%2f..%2fescaped", "../escaped",
        "origin.test/escaped%00", "origin.test/-escaped", "origin.test/--upload-pack=escaped",
        "origin.test/%2descaped", "-origin.test/escaped",
    ):
        reply = server.wire().request(
            "GET", f"{prefix}{name}/info/refs?service=git-upload-pack").reply()
        assert reply.status == 400 and reply.text.strip(), name
    assert list(depmirror.data.parent.rglob("*escaped*")) == []


def test_a_repository_name_too_long_for_the_disk_is_an_error_or_works(server, origin, lib):
    url = origin.add_repository(f"https://origin.test/{'a' * 300}", lib.path)
    result = server.client().run("git", "ls-remote", url, status=None)
    assert lib.id() in result.stdout or "remote:" in result.stderr
    assert is_healthy(server)


def test_an_escaped_line_break_forges_neither_a_header_nor_a_log_line(depmirror):
    server = depmirror.serve("--offline")
    reply = server.wire().request("GET", "/files.test/a%0d%0aX-Forged:%201%0aforged").reply()
    server.stop()
    assert reply.status in (400, 502) and "x-forged" not in reply.headers
    assert "\nX-Forged" not in server.log and "\nforged" not in server.log


@pytest.mark.parametrize("name", [
    "refs/heads/../../escaped", "refs/heads/a b", "refs/depmirror/forged", "config"])
def test_a_bad_ref_name_from_upstream_is_not_mirrored(depmirror, origin, lib, name):
    def with_one_more_ref(request):
        response = origin.content_for(request)
        response.body = [pkt_line(f"{lib.id()} {name}\n"), *response.body]
        return response

    rule = origin.route(lib.url, with_one_more_ref, only=lambda each: b"ls-refs" in each.content)
    depmirror.sync(lib.url, status=None)
    assert rule.count > 0
    assert not any(f" {name}\n" in path.read_text() for path in depmirror.data.rglob("packed-refs"))
    assert list(depmirror.data.parent.rglob("*escaped*")) == []
