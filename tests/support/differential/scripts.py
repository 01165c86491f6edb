"""What builds do, as shell code for real clients, and the content that they fetch."""

from __future__ import annotations

from ..content import noise, tarball
from ..credentials import basic
from ..origin import Origin
from ..repository import Repository
from ..sandbox import Sandbox
from .http_quirks import PASSWORD, USER

ARCHIVE = tarball({"lib/data.bin": noise(100_000, "data"), "lib/README": b"read me\n"})

# Ways to give git credentials. Each is a line to put before a script.
HELPER = ("git config --global credential.helper "
          f"'!f() {{ echo username={USER}; echo password={PASSWORD}; }}; f'\n")
EXTRA_HEADER = f"git config --global http.extraHeader 'Authorization: {basic(USER)}'\n"


def netrc(host: str) -> str:
    return f"echo 'machine {host} login {USER} password {PASSWORD}' >~/.netrc\n"


def cookie_file(host: str, name: str) -> str:
    return (f"printf '{host}\\tFALSE\\t/\\tTRUE\\t0\\t{name}\\t{PASSWORD}\\n' >~/.gitcookies\n"
            "git config --global http.cookieFile ~/.gitcookies\n")


def sample_repository(sandbox: Sandbox, origin: Origin, url: str) -> Repository:
    """Has the branches main and stable, the tags v1 and v2, and a change under review."""
    repository = Repository(sandbox.path("upstream"), url)
    commits = repository.grow(6)
    repository.tag("v1", commits[1])
    repository.tag("v2", commits[3], annotated=True)
    repository.commit(branch="stable", parent=commits[2])
    repository.commit(branch="refs/changes/01/1/1", parent=commits[4])
    origin.add_repository(url, repository.path)
    return repository


def _cmake(declaration: str) -> str:
    return f"""
        project=$(mktemp -d)
        printf '%s\\n' 'cmake_minimum_required(VERSION 3.16)' 'project(user NONE)' \\
            'include(FetchContent)' "FetchContent_Declare(lib {declaration} SOURCE_DIR $PWD/lib)" \\
            'FetchContent_MakeAvailable(lib)' >$project/CMakeLists.txt
        cmake -S $project -B $project/build >&2"""


# These fetch a sample repository from $url. $commit is one that no ref names.
GIT = {
    "clone": "git clone $url lib",
    "shallow": "git clone --depth=1 $url lib",
    "shallow tag": "git clone --depth=1 --branch=v2 $url lib",
    "shallow branches": "git clone --depth=2 --no-single-branch $url lib",
    "shallow since": "git clone --shallow-since=2020-09-16 $url lib",
    "one branch": "git clone --single-branch --branch=stable $url lib",
    "mirror": "git clone --mirror $url lib",
    "blobless": "git clone --filter=blob:none $url lib; git -C lib checkout v1",
    "treeless": "git clone --filter=tree:0 $url lib; git -C lib checkout stable",
    # When it deepens, git follows tags under protocol v2 but not v0. depmirror always offers v2.
    "deepen": "git clone --depth=1 $url lib; git -C lib fetch --no-tags --deepen=2",
    "unshallow": "git clone --depth=1 $url lib; git -C lib fetch --no-tags --unshallow",
    "pull": "git clone $url lib; git -C lib reset --hard v1 >&2; git -C lib pull --ff-only >&2",
    "commit": "git init -q lib; cd lib; git fetch --depth=1 $url $commit; git checkout FETCH_HEAD",
    "review": "git clone $url lib; git -C lib fetch origin refs/changes/01/1/1:review",
    "newest tag": """
        tag=$(git ls-remote --tags --refs $url | sed -n '$s,.*/,,p')
        git clone --depth=1 --branch=$tag $url lib""",
    "submodule": "git init -q top; git -C top submodule add $url lib",
    "cmake": _cmake("GIT_REPOSITORY $url GIT_TAG $commit"),
}

# These fetch a .tar.gz from $url, and unpack it, because its bytes may differ each time.
DOWNLOAD = {
    "curl": "$curl $url | tar xz",
    "wget": "wget -q -O- $url | tar xz",
    "compressed": "$curl --compressed $url | gzip -dcf | tar x",
    "head first": "$curl -I -o /dev/null -w '%{http_code}' $url; $curl $url | tar xz",
    "twice": "for n in 1 2; do mkdir $n; $curl $url | tar xz -C $n; done",
    "resume": """
        $curl -r 0-999 -o ~/part $url
        $curl -C - -o ~/part $url || $curl -o ~/part $url
        tar xzf ~/part; rm ~/part""",
    "traced": '$curl -H "X-Request-Id: $RANDOM$RANDOM" $url | tar xz',
    "cmake": _cmake("URL $url NETRC OPTIONAL"),
}


def git_script(name: str, repository: Repository, url: str | None = None) -> str:
    return f"url={url or repository.url} commit={repository.id('main~1')}\n{GIT[name]}\n"


def download_script(name: str, url: str) -> str:
    return f"url='{url}' curl='curl -fsSL --netrc-optional'\n{DOWNLOAD[name]}\n"
