"""What the origin serves: downloads, and git repositories over smart or dumb HTTP."""

from __future__ import annotations

import re
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from .content import sha256
from .faults import Pieces
from .messages import Framing, Request, Response, pkt_line
from .sandbox import run_tool, tool_environment

PIECE = 64 * 1024


@dataclass
class Download:
    url: str
    content: bytes | Path = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict)
    framing: Framing = "length"
    ranges: bool = True
    etag: bool = True
    modified: str | None = None

    def __call__(self, request: Request) -> Response:
        validators = self._validators()
        headers = {"Content-Type": "application/octet-stream"} | validators | self.headers
        condition = request.headers.get("if-none-match", request.headers.get("if-modified-since"))
        if condition in validators.values():
            return Response(304, headers=validators | self.headers)

        size = len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size
        status, start, end = 200, 0, size
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))
        if self.ranges:
            headers["Accept-Ranges"] = "bytes"
            if wanted and request.headers.get("if-range") in (None, *validators.values()):
                status, start = 206, int(wanted[1])
                if start >= size:
                    return Response(416, headers={"Content-Range": f"bytes */{size}"})
                end = min(size, int(wanted[2]) + 1) if wanted[2] else size
                headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        return Response(status, self._read(start, end), headers, self.framing, end - start)

    def _validators(self) -> dict[str, str]:
        validators = {"Last-Modified": self.modified} if self.modified else {}
        if self.etag and isinstance(self.content, bytes):
            validators["ETag"] = f'"{sha256(self.content)[:16]}"'
        elif self.etag and isinstance(self.content, Path):
            validators["ETag"] = f'"{self.content.stat().st_mtime_ns:x}"'
        return validators

    def _read(self, start: int, end: int) -> Pieces:
        if isinstance(self.content, bytes):
            for offset in range(start, end, PIECE):
                yield self.content[offset:min(end, offset + PIECE)]
            return
        with self.content.open("rb") as stream:
            stream.seek(start)
            while piece := stream.read(min(PIECE, end - stream.tell())):
                yield piece


@dataclass
class GitService:
    path: Path
    protocol: int = 2  # The highest version spoken.
    filters: bool = True
    wants_by_id: bool = True
    dumb: bool = False

    def __call__(self, request: Request, inner: str) -> Response:
        """Answer for `inner`, the part of the path after the repository's name."""
        if self.dumb:
            if inner == "info/refs":
                run_tool("git", "-C", self.path, "update-server-info")
            file = self.path / inner
            return Download(request.url, file)(request) if file.is_file() else Response(404)

        advertising = inner == "info/refs"
        service = request.query.removeprefix("service=") if advertising else inner
        if service not in ("git-upload-pack", "git-receive-pack"):
            return Response(404)
        kind = "advertisement" if advertising else "result"
        headers = {"Content-Type": f"application/x-{service}-{kind}", "Cache-Control": "no-cache"}
        if not advertising and (refused := self._refused_want(request)):
            return Response(200, pkt_line(f"ERR upload-pack: not our ref {refused}"), headers)
        return Response(200, self._run(request, service, advertising), headers, "chunked")

    def _refused_want(self, request: Request) -> str | None:
        # Under v2 git itself serves any object, whatever its settings; other servers do not.
        if self.wants_by_id or self.protocol == 0:
            return None
        tips = run_tool("git", "-C", self.path, "show-ref", "--dereference")
        wants = (want.decode() for want in re.findall(rb"want ([0-9a-f]{40})", request.content))
        return next((want for want in wants if want not in tips), None)

    def _run(self, request: Request, service: str, advertising: bool) -> Pieces:
        version = request.headers.get("git-protocol", "") if self.protocol == 2 else ""
        argv = ["git", "-c", "safe.directory=*",
                "-c", f"uploadpack.allowFilter={self.filters}",
                "-c", f"uploadpack.allowAnySHA1InWant={self.wants_by_id}",
                service.removeprefix("git-"), "--stateless-rpc"]
        if advertising:
            argv.append("--advertise-refs")
            yield pkt_line(f"# service={service}\n") + b"0000"
        with tempfile.TemporaryFile() as stdin:
            stdin.write(request.content)
            stdin.seek(0)
            # Leaving early closes the pipe, which ends git and its pack-objects.
            with subprocess.Popen(
                [*argv, str(self.path)], env=tool_environment() | {"GIT_PROTOCOL": version},
                stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0,
            ) as child:
                assert child.stdout is not None
                while piece := child.stdout.read(PIECE):
                    yield piece


def split_git_path(path: str) -> tuple[str, str] | None:
    """Split a request's path into a repository's name, less any `.git`, and the rest."""
    match = re.fullmatch(r"(.+?)(?:\.git)?/(info/refs|git-[a-z]+-pack|HEAD|objects/.+)", path)
    return (match[1], match[2]) if match else None


@dataclass
class Directory:
    """The bare repositories (NAME.git or NAME) and files under `service.path`."""

    url: str
    service: GitService

    def __call__(self, request: Request) -> Response:
        prefix = self.url.split("://", 1)[-1].rstrip("/")
        relative = unquote((request.authority + request.path).removeprefix(prefix)).lstrip("/")
        if ".." in relative.split("/"):
            return Response(404)
        root = self.service.path
        if parts := split_git_path(relative):
            for path in (root / f"{parts[0]}.git", root / parts[0]):
                if path.is_dir():
                    return replace(self.service, path=path)(request, parts[1])
        file = root / relative
        return Download(request.url, file)(request) if file.is_file() else Response(404)
