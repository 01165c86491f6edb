"""A Git LFS server on the scripted origin, whose links are signed and lead to another host."""

import json
from typing import Any, Mapping

from .content import sha256
from .messages import Request, Response
from .origin import Origin
from .repository import Repository

LFS_TYPE = "application/vnd.git-lfs+json"
# What `git lfs install` would write to a user's git config.
LFS_FILTER = '[filter "lfs"]\nprocess = git-lfs filter-process\nrequired = true\n'


def lfs_pointer(content: bytes) -> str:
    return ("version https://git-lfs.github.com/spec/v1\n"
            f"oid sha256:{sha256(content)}\nsize {len(content)}\n")


class LfsServer:
    """Serves one repository's objects. `origin.require` on that repository covers it too."""

    storage = "https://lfs-storage.test"

    def __init__(self, origin: Origin, repository: Repository, endpoint: str = "") -> None:
        self.repository = repository
        self.endpoint = endpoint or f"{repository.url}.git/info/lfs"
        self.objects: dict[str, bytes] = {}
        self.signature = "signature-1"  # Change it, and all links so far have expired.
        self._origin = origin
        origin.route(f"{self.endpoint}/objects/batch", self._batch)
        origin.route(self.storage, self._transfer)

    def commit(self, files: Mapping[str, bytes], *, branch: str = "main",
               directory: str = "") -> str:
        """Commit pointers to these `*.bin` files, and the attributes for them."""
        self.objects |= {sha256(content): content for content in files.values()}
        tree = {name: lfs_pointer(content) for name, content in files.items()}
        tree[".gitattributes"] = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
        return self.repository.commit(
            {directory + name: text for name, text in tree.items()}, branch=branch)

    def link(self, content: bytes) -> str:
        return f"{self.storage}/{sha256(content)}"

    def name(self, content: bytes) -> str:
        """What depmirror calls the object."""
        return f"{self.endpoint}/objects/sha256-{sha256(content)}-{len(content)}"

    def batches(self) -> list[Any]:
        requests = self._origin.requests(f"{self.endpoint}/objects/batch")
        return [json.loads(request.content) for request in requests]

    def _batch(self, request: Request) -> Response:
        asked = json.loads(request.content)
        objects = [each | self._offer(asked["operation"], each["oid"]) for each in asked["objects"]]
        return Response(200, json.dumps({"objects": objects}).encode(), {"Content-Type": LFS_TYPE})

    def _offer(self, operation: str, oid: str) -> dict[str, Any]:
        if operation == "download" and oid not in self.objects:
            return {"error": {"code": 404, "message": "Object does not exist"}}
        action = {"href": f"{self.storage}/{oid}?ticket={self.signature}", "expires_in": 600,
                  "header": {"X-Ticket": self.signature}}
        return {"authenticated": True, "actions": {operation: action}}

    def _transfer(self, request: Request) -> Response:
        oid = request.path.lstrip("/")
        if (request.query != f"ticket={self.signature}"
                or request.headers.get("x-ticket") != self.signature):
            return Response(403, b"the link has expired\n")
        if request.method == "PUT":
            self.objects[oid] = request.body
            return Response(200)
        self._origin.add_file(request.url, self.objects[oid])
        return self._origin.content_for(request)
