"""Draws a server with a random mix of quirks, and a client for it. Shrinks a mix that fails."""

from __future__ import annotations

import itertools
import random
from dataclasses import dataclass, replace
from typing import Callable, Iterator

from ..messages import Quirk
from ..origin import Origin
from ..sandbox import Sandbox
from . import git_quirks as git
from . import http_quirks as http
from . import scripts
from .comparison import Comparison, Disagreement


@dataclass(frozen=True)
class Trait:
    """A quirk of the server, a setting of the client, or a quirk and the setting that it needs."""

    name: str
    quirk: Callable[[Origin], Quirk] | None = None
    setup: str = ""  # Shell code. HOST stands for the server's name.


def _quirk(name: str, quirk: Quirk, setup: str = "") -> Trait:
    return Trait(name, lambda _: quirk, setup)


# A mix has at most one trait of each row. The first row is nearest to the client.
Table = list[list[Trait]]

GIT_TRAITS: Table = [
    [Trait("a v0 client", setup="git config --global protocol.version 0\n")],
    [_quirk("closes connections", http.closes_the_connection)],
    [_quirk("compresses", http.compresses)],
    [_quirk("sets a cookie", http.sets_a_session_cookie)],
    [_quirk("serves only git", git.serves_only_git_clients)],
    [_quirk("moved", git.moved("/new"))],
    [_quirk("redirects to .git", git.redirects_to_dot_git),
     _quirk("refuses .git", git.refuses_dot_git)],
    [_quirk("login by helper", http.demands_login, scripts.HELPER),
     _quirk("login by netrc", http.demands_login, scripts.netrc("HOST")),
     _quirk("login by header", http.demands_login, scripts.EXTRA_HEADER),
     _quirk("login by cookie", http.demands_header("Cookie", http.PASSWORD),
            scripts.cookie_file("HOST", "o")),
     _quirk("demands a header", http.demands_header("X-Site-Pass", http.PASSWORD),
            f"git config --global http.extraHeader 'X-Site-Pass: {http.PASSWORD}'\n"),
     _quirk("401 for anonymous packs", git.limits_anonymous_packs(401), scripts.HELPER),
     _quirk("ERR for anonymous packs", git.limits_anonymous_packs(200), scripts.EXTRA_HEADER),
     Trait("a needless login", setup=scripts.EXTRA_HEADER)],
    [_quirk("only v0", git.speaks_only_v0)],
    [_quirk("demands multi_ack", git.demands_multi_ack)],
    [_quirk("no filters", git.lacks_filters)],
    [_quirk("no thin packs or offset deltas", git.lacks_capabilities("thin-pack", "ofs-delta"))],
    [_quirk("only tips", git.serves_only_tips)],
]

DOWNLOAD_TRAITS: Table = [
    [_quirk("sets a cookie", http.sets_a_session_cookie)],
    [_quirk("forbids caching", http.forbids_caching)],
    [_quirk("moved", git.moved("/new")), _quirk("moved for now", git.moved("/new", 307))],
    [_quirk("login by netrc", http.demands_login, scripts.netrc("HOST")),
     Trait("a needless login", setup=scripts.netrc("HOST"))],
    [Trait("signed URLs", lambda origin: http.redirects_to_signed_urls(origin, "cdn.test")),
     Trait("mirrors", lambda origin: http.redirects_to_mirrors(
         origin, "https://one.mirror.test", "https://two.mirror.test")),
     Trait("plain mirrors", lambda origin: http.redirects_to_mirrors(
         origin, "http://one.mirror.test", "http://two.mirror.test"))],
    [_quirk("refuses HEAD", http.refuses_head)],
    [_quirk("no length", http.streams_without_a_length),
     _quirk("closes connections", http.closes_the_connection)],
    [_quirk("compresses", http.compresses),
     _quirk("labels archives as encoded", http.labels_archives_as_encoded)],
    [_quirk("ignores ranges", http.ignores_ranges)],
    [_quirk("no validators", http.has_no_validators),
     _quirk("regenerates archives", http.regenerates_archives)],
]

TRAITS = {"git": GIT_TRAITS, "download": DOWNLOAD_TRAITS}
SCRIPTS = {"git": scripts.GIT, "download": scripts.DOWNLOAD}

_hosts = (f"mix{number}.test" for number in itertools.count())


@dataclass(frozen=True)
class Mix:
    kind: str  # A key of TRAITS.
    script: str
    traits: tuple[Trait, ...]

    @staticmethod
    def draw(kind: str, seed: int) -> "Mix":
        rng = random.Random(f"{kind} {seed}")
        traits = tuple(rng.choice(row) for row in TRAITS[kind] if rng.random() < 0.35)
        return Mix(kind, rng.choice(list(SCRIPTS[kind])), traits)

    @staticmethod
    def of(kind: str, script: str, *names: str) -> "Mix":
        traits = tuple(trait for row in TRAITS[kind] for trait in row if trait.name in names)
        assert len(traits) == len(names), f"one of {names} is unknown"
        return Mix(kind, script, traits)

    def __repr__(self) -> str:
        return f"Mix.of{(self.kind, self.script, *(trait.name for trait in self.traits))}"

    def smaller(self) -> Iterator["Mix"]:
        for dropped in self.traits:
            yield replace(self, traits=tuple(each for each in self.traits if each is not dropped))
        if self.script != (simplest := next(iter(SCRIPTS[self.kind]))):
            yield replace(self, script=simplest)


class Mixer:
    def __init__(self, sandbox: Sandbox, origin: Origin, comparison: Comparison) -> None:
        self._sandbox = sandbox
        self._origin = origin
        self._comparison = comparison

    def publish(self, mix: Mix) -> str:
        """Sets up a new host, and returns the client's script."""
        host = next(_hosts)
        self._origin.add_quirks(
            f"https://{host}", *(trait.quirk(self._origin) for trait in mix.traits if trait.quirk))
        setup = "".join(trait.setup.replace("HOST", host) for trait in mix.traits)
        if mix.kind == "git":
            lib = scripts.sample_repository(self._sandbox, self._origin, f"https://{host}/acme/lib")
            return setup + scripts.git_script(mix.script, lib)
        url = self._origin.add_file(f"https://{host}/dist/lib.tar.gz", scripts.ARCHIVE)
        return setup + scripts.download_script(mix.script, url)

    def disagreement(self, mix: Mix) -> Disagreement | None:
        """Some mixes fail directly. depmirror may do better then, but must replay if it does."""
        script = self.publish(mix)
        direct = self._comparison.run_directly(script)
        try:
            self._comparison.record_and_replay(script, direct if direct.status == 0 else None)
        except Disagreement as disagreement:
            return disagreement
        return None

    def shrink(self, mix: Mix, disagreement: Disagreement) -> tuple[Mix, Disagreement]:
        for smaller in mix.smaller():
            if found := self.disagreement(smaller):
                return self.shrink(smaller, found)
        return mix, disagreement
