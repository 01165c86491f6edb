"""Large stores, made by copying entries that depmirror wrote, since fetching each takes long."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from support import Repository, noise, sha256

from .load.clones import FULL
from .load.exchanges import Exchange, connect, get, record
from .rig import Rig
from .servers.mirror import serve

FILE_SIZE = 1024


def file_url(number: int) -> str:
    return f"https://files.test/scale/{number:06}.bin"


def repository_name(number: int) -> str:
    return f"origin.test/scale/{number:06}"


def file_request(number: int) -> Exchange:
    return get(f"/{file_url(number).removeprefix('https://')}", noise(FILE_SIZE, number))


@dataclass(frozen=True)
class Seed:
    """A store that has entry 0 of each kind, and the requests of a clone of that repository."""

    data: Path
    clone: list[Exchange]

    def clone_requests(self, number: int) -> list[Exchange]:
        names = repository_name(0), repository_name(number)
        return [replace(each, target=each.target.replace(*names)) for each in self.clone]


def make_seed(rig: Rig) -> Seed:
    repository = Repository(rig.sandbox.path("repository"), f"https://{repository_name(0)}")
    repository.grow(20)
    repository.tag("v1", annotated=True)
    rig.origin.add_repository(repository.url, repository.path)
    rig.origin.add_file(file_url(0), file_request(0).answer)
    with serve(rig, rig.sandbox.path("mirror-data")) as mirror:
        with connect(mirror.port) as wire:
            file_request(0).check(wire)
        clone, _ = record(rig, mirror.gateway(repository.url), FULL)
        mirror.rest()
        return Seed(mirror.data, [exchange.repeated(mirror.port) for exchange in clone])


def grow(seed: Seed, data: Path, repositories: int, files: int) -> None:
    shutil.copytree(seed.data, data)
    _copy_repositories(data, repositories)
    _copy_files(data, files)


def _copy_repositories(data: Path, count: int) -> None:
    first = repository_name(0)
    view = (data / f"records/git/{first}.git").read_text()
    for name in map(repository_name, range(1, count)):
        shutil.copytree(data / f"git/{first}.git", data / f"git/{name}.git", copy_function=os.link)
        (data / f"records/git/{name}.git").write_text(view.replace(first, name))


def _copy_files(data: Path, count: int) -> None:
    def write(directory: str, name: str, content: bytes) -> None:
        with open(f"{data}/{directory}/{name[:2]}/{name}", "wb") as stream:
            stream.write(content)

    [latest] = data.glob("records/files/*/*")
    template, first_hash = latest.read_text(), sha256(file_request(0).answer)
    for directory in ("files/sha256", "records/files", "records/versions"):
        for shard in range(256):
            (data / directory / f"{shard:02x}").mkdir(parents=True, exist_ok=True)
    for number in range(1, count):
        url, content = file_url(number), file_request(number).answer
        digest = sha256(content)
        text = template.replace(file_url(0), url).replace(first_hash, digest).encode()
        write("files/sha256", digest, content)
        write("records/files", sha256(f"GET - {url}".encode()), text)
        write("records/versions", sha256(f"{url}\n{digest}".encode()), text)
