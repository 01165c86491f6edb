"""A Python index and an npm registry on the origin, and shell code for their real clients."""

import base64
import hashlib
import json
import shutil
from typing import Any

from .content import sha256, tarball, wheel
from .messages import Request, Response
from .origin import Origin

HAVE_NPM = shutil.which("npm") is not None
PYPI_JSON = "application/vnd.pypi.simple.v1+json"
NPM_ABBREVIATED = "application/vnd.npm.install-v1+json"


def _negotiated(request: Request, kind: str, text: str) -> Response:
    """Like many a private index, it sends no Vary."""
    headers = {"Content-Type": kind, "ETag": f'"{sha256(text.encode())}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(304, headers=headers)
    return Response(200, text.encode(), headers)


class PythonIndex:
    def __init__(self, origin: Origin, url: str = "https://pypi.test/simple") -> None:
        self.url = url
        self._origin = origin
        self._files: dict[str, list[dict[str, Any]]] = {}

    def page(self, name: str) -> str:
        return f"{self.url}/{name}/"

    def publish(self, name: str, version: str) -> str:
        """Returns the wheel's URL."""
        content, filename = wheel(name, version), f"{name}-{version}-py3-none-any.whl"
        url = self._origin.add_file(f"https://wheels.test/packages/{filename}", content)
        files = self._files.setdefault(name, [])
        files.append({"filename": filename, "url": url, "hashes": {"sha256": sha256(content)}})

        def answer(request: Request) -> Response:
            if PYPI_JSON in request.headers.get("accept", ""):
                page = {"meta": {"api-version": "1.0"}, "name": name, "files": files}
                return _negotiated(request, PYPI_JSON, json.dumps(page))
            return _negotiated(request, "text/html", "<!DOCTYPE html>" + "".join(
                f'<a href="{file["url"]}">{file["filename"]}</a>' for file in files))
        self._origin.route(self.page(name), answer)
        return url

    def script(self, name: str, *options: str) -> str:
        """Installs into a new directory, and prints VERSION = '...'."""
        return ("site=$(mktemp -d) && /usr/bin/python3 -m pip install -q --no-cache-dir "
                f"--retries=0 --no-compile --index-url {self.url} {' '.join(options)} "
                f'--target "$site" {name} && cat "$site/{name}.py"')


class NpmRegistry:
    def __init__(self, origin: Origin, url: str = "https://npm.test") -> None:
        self.url = url
        self._origin = origin
        self._versions: dict[str, dict[str, Any]] = {}

    def page(self, name: str) -> str:
        return f"{self.url}/{name.replace('/', '%2F')}"

    def publish(self, name: str, version: str) -> str:
        """Returns the tarball's URL."""
        manifest = {"name": name, "version": version}
        content = tarball({"package/package.json": json.dumps(manifest).encode(),
                           "package/version": f"{version}\n".encode()})
        url = self._origin.add_file(
            f"{self.url}/{name}/-/{name.split('/')[-1]}-{version}.tgz", content)
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(content).digest()).decode()}"
        versions = self._versions.setdefault(name, {})
        versions[version] = manifest | {"dist": {"tarball": url, "integrity": integrity}}

        def answer(request: Request) -> Response:
            page = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
            if NPM_ABBREVIATED in request.headers.get("accept", ""):
                return _negotiated(request, NPM_ABBREVIATED, json.dumps(page))
            return _negotiated(request, "application/json", json.dumps(page | {"readme": "Hi"}))
        self._origin.route(self.page(name), answer, only=lambda each: "/-/" not in each.path)
        return url

    def script(self, name: str) -> str:
        """Installs into a new directory, without the machine's npmrc, and prints the version."""
        return ('project=$(mktemp -d) && npm install --loglevel=error --prefix "$project" '
                '--globalconfig "$project/none" --cache "$project/cache" --no-audit --no-fund '
                f"--no-update-notifier --fetch-retries=0 --registry {self.url} {name} >&2 && "
                f'cat "$project/node_modules/{name}/version"')
