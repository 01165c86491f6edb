"""A scripted S3 server, which checks signatures as the specification has them."""

import hashlib
import hmac
import re
from urllib.parse import quote

from .certificates import Authority
from .content import sha256
from .messages import Request, Response
from .origin import Origin

KEY, SECRET, REGION = "AKIATEST", "not/so+secret=key", "test-region-1"


def is_write(request: Request) -> bool:
    return request.method == "PUT"


def _error(status: int, code: str) -> Response:
    return Response(status, f"<Error><Code>{code}</Code></Error>".encode())


def _is_signed(request: Request) -> bool:
    found = re.fullmatch(
        rf"AWS4-HMAC-SHA256 Credential={KEY}/(\d+/{REGION}/s3/aws4_request), ?"
        r"SignedHeaders=(\S+), ?Signature=(\w+)", request.headers.get("authorization", ""))
    if not found or request.query:
        return False
    scope, names, signature = found.groups()
    due = {"host"} | {name for name in request.headers if name.startswith("x-amz-")}
    if not due <= set(names.split(";")) or names.split(";") != sorted(names.split(";")):
        return False
    fields = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = [request.method, quote(request.path), "", fields, names, sha256(request.body)]
    text = ["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope,
            sha256("\n".join(canonical).encode())]
    key = f"AWS4{SECRET}".encode()
    for part in [*scope.split("/"), "\n".join(text)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return (key.hex() == signature
            and request.headers["x-amz-content-sha256"] == sha256(request.body))


class Bucket:
    """`server` takes faults and outages, as the origin does."""

    def __init__(self, authority: Authority) -> None:
        self.objects: dict[str, bytes] = {}  # By name, in the order in which they were written.
        self.server = Origin(authority)
        self.server.route("", self.answer)
        self.url = f"http://{self.server.address}/depmirror"
        self.settings = {"bucket.url": self.url, "bucket.region": REGION, "bucket.key": KEY,
                         "bucket.secret": SECRET}

    def close(self) -> None:
        self.server.close()

    def heal(self) -> None:
        self.server.heal()
        self.server.route("", self.answer)

    def names(self, kind: str) -> list[str]:
        return [name for name in list(self.objects) if name.startswith(f"v1/{kind}/")]

    def size(self, kind: str) -> int:
        return sum(len(self.objects[name]) for name in self.names(kind))

    def writes(self) -> list[Request]:
        return self.server.requests(only=lambda request: request.method == "PUT")

    def answer(self, request: Request) -> Response:
        if not _is_signed(request):
            return _error(403, "SignatureDoesNotMatch")
        if not request.path.startswith("/depmirror/"):
            return _error(404, "NoSuchBucket")
        name = request.path.removeprefix("/depmirror/")
        content = self.objects.get(name)
        tag = None if content is None else f'"{hashlib.md5(content).hexdigest()}"'
        if request.method == "PUT":
            if request.headers.get("if-match", tag) != tag or (
                    tag and "if-none-match" in request.headers):
                return _error(412, "PreconditionFailed")
            self.objects.pop(name, None)
            self.objects[name] = request.body
            return Response(200)
        if content is None:
            return _error(404, "NoSuchKey")
        start = int(request.headers.get("range", "bytes=0-")[len("bytes="):-1])
        return Response(206 if start else 200, content[start:], {"ETag": str(tag)})
