"""Ways in which real web servers differ from a plain file server. Each one is a `Quirk`."""

from __future__ import annotations

import gzip
import itertools
from dataclasses import replace
from typing import Callable

from ..content import sha256
from ..credentials import PASSWORDS, basic
from ..messages import Handler, Quirk, Request, Response
from ..origin import Origin

USER = "first"
PASSWORD = PASSWORDS[USER]
CHALLENGE = {"WWW-Authenticate": 'Basic realm="members"'}
HTML = {"Content-Type": "text/html; charset=utf-8"}

_serial = itertools.count(1)


def plain_text(status: int, text: str, headers: dict[str, str] | None = None) -> Response:
    return Response(status, f"{text}\n".encode(), {"Content-Type": "text/plain"} | (headers or {}))


def whole_body(response: Response) -> bytes:
    return response.body if isinstance(response.body, bytes) else b"".join(response.body)


def _without(headers: dict[str, str], *names: str) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in names}


# Access


def has_login(request: Request) -> bool:
    return request.headers.get("authorization") in (basic(USER), f"Bearer {PASSWORD}")


def demands_login(request: Request, forward: Handler) -> Response:
    if has_login(request):
        return forward(request)
    refusal = plain_text(401, "log in first")
    refusal.repeated_headers = [("WWW-Authenticate", "Bearer"), *CHALLENGE.items()]
    return refusal


def demands_header(name: str, value: str, status: int = 403) -> Quirk:
    """Refuses without a challenge, so only a client that sends the header unasked gets in."""
    def quirk(request: Request, forward: Handler) -> Response:
        if value in request.headers.get(name.lower(), ""):
            return forward(request)
        return plain_text(status, f"{name} is missing")
    return quirk


def sends_strangers_to_sign_in(origin: Origin, page: str, status: int = 200) -> Quirk:
    """Redirects to a login page, which has this status, where others would answer 401."""
    origin.answer(page, status, b"<!DOCTYPE html><html><form>Sign in</form></html>", HTML)

    def quirk(request: Request, forward: Handler) -> Response:
        if has_login(request):
            return forward(request)
        return Response(302, headers={"Location": f"{page}?state={next(_serial)}"})
    return quirk


def limits_request_bodies(size: int) -> Quirk:
    """nginx's client_max_body_size."""
    def quirk(request: Request, forward: Handler) -> Response:
        if len(request.body) > size:
            return Response(413, b"<html>413 Request Entity Too Large</html>", dict(HTML))
        return forward(request)
    return quirk


def refuses_head(request: Request, forward: Handler) -> Response:
    return Response(405, headers={"Allow": "GET"}) if request.method == "HEAD" else forward(request)


# Headers


def adds_headers(headers: dict[str, str]) -> Quirk:
    """`{serial}` in a value becomes a new number in each response."""
    def quirk(request: Request, forward: Handler) -> Response:
        response = forward(request)
        response.headers = response.headers | {
            name: value.format(serial=next(_serial)) for name, value in headers.items()}
        return response
    return quirk


sets_a_session_cookie = adds_headers({"Set-Cookie": "session={serial}; Path=/; HttpOnly"})
forbids_caching = adds_headers({"Cache-Control": "private, no-store, max-age=0"})


def ignores_ranges(request: Request, forward: Handler) -> Response:
    response = forward(replace(request, headers=_without(request.headers, "range", "if-range")))
    response.headers = _without(response.headers, "accept-ranges")
    return response


def has_no_validators(request: Request, forward: Handler) -> Response:
    response = forward(replace(request, headers=_without(request.headers, "if-none-match")))
    response.headers = _without(response.headers, "etag", "last-modified")
    return response


# Bodies


def streams_without_a_length(request: Request, forward: Handler) -> Response:
    response = ignores_ranges(request, forward)
    return replace(response, framing="chunked") if response.status == 200 else response


def closes_the_connection(request: Request, forward: Handler) -> Response:
    """Ends the body by closing, as an HTTP/1.0 server does."""
    response = forward(request)
    return replace(response, framing="close") if response.status == 200 else response


def compresses(request: Request, forward: Handler) -> Response:
    """nginx with `gzip on`, which also streams the body and weakens the ETag."""
    response = forward(request)
    if response.status != 200 or "Content-Encoding" in response.headers:
        return response
    headers = response.headers | {"Vary": "Accept-Encoding"}
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return replace(response, headers=headers)
    if "ETag" in headers:
        headers["ETag"] = f"W/{headers['ETag']}"
    return Response(200, gzip.compress(whole_body(response), mtime=0),
                    _without(headers, "accept-ranges") | {"Content-Encoding": "gzip"}, "chunked")


def labels_archives_as_encoded(request: Request, forward: Handler) -> Response:
    """Apache with `AddEncoding gzip .gz`, whatever the client accepts."""
    response = forward(request)
    if response.status in (200, 206) and request.path.endswith(".gz"):
        response.headers = response.headers | {"Content-Encoding": "gzip"}
    return response


def regenerates_archives(request: Request, forward: Handler) -> Response:
    """Gives other bytes for the same files each time (google/gitiles#84)."""
    response = streams_without_a_length(request, lambda each: has_no_validators(each, forward))
    if response.status == 200 and request.path.endswith(".gz"):
        response.body = gzip.compress(gzip.decompress(whole_body(response)), mtime=next(_serial))
    return response


# Redirects


def redirects_to_https(request: Request, forward: Handler) -> Response:
    if request.scheme == "https":
        return forward(request)
    target = f"https://{request.authority}{request.path}?{request.query}"
    return Response(301, headers={"Location": target.rstrip("?")})


def redirects_files(origin: Origin, locate: Callable[[Request], str], status: int = 302) -> Quirk:
    """Serves each file that exists from the URL that `locate` gives, and only from there.

    Like S3, that place refuses a signed URL that comes with an Authorization header too.
    """
    def quirk(request: Request, forward: Handler) -> Response:
        probe = forward(replace(request, method="GET", headers={}))
        if probe.status != 200:
            return probe
        target = locate(request)
        url, _, query = target.partition("?")

        def deliver(followed: Request) -> Response:
            if query and "authorization" in followed.headers:
                return plain_text(400, "only one way to authenticate is allowed")
            return forward(replace(request, method=followed.method, headers=followed.headers))

        origin.route(url, deliver, only=lambda followed: followed.query == query)
        return Response(status, headers={"Location": target, "Cache-Control": "no-cache"})
    return quirk


def redirects_to_signed_urls(origin: Origin, host: str, status: int = 302) -> Quirk:
    """Each URL is new, and does not have the file's name."""
    def locate(request: Request) -> str:
        serial = next(_serial)
        return (f"https://{host}/{sha256(request.url.encode())[:16]}"
                f"?Expires={2_000_000_000 + serial}&Signature=s{serial}&Key-Pair-Id=k")
    return redirects_files(origin, locate, status)


def redirects_to_mirrors(origin: Origin, *mirrors: str) -> Quirk:
    """Takes the mirrors in turn."""
    turns = itertools.cycle(mirrors)
    return redirects_files(origin, lambda request: next(turns) + request.path)
