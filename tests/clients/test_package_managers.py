"""conda, mamba, dnf, yum, Conan, huggingface_hub, cargo and Go."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import zipfile

import pytest

from support import noise, sha256, tarball
from support.differential import services
from support.sandbox import run_tool


@pytest.fixture(params=["conda", "mamba"])
def conda(request, installed, origin):
    installed("conda", request.param)
    record = {"name": "demo", "version": "1", "build": "0", "build_number": 0, "depends": [],
              "noarch": "generic", "subdir": "noarch"}
    text = b"from conda\n"
    paths = [{"_path": "demo.txt", "path_type": "hardlink", "sha256": sha256(text),
              "size_in_bytes": len(text)}]
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for name, content in {
                "info/index.json": json.dumps(record).encode(), "info/files": b"demo.txt\n",
                "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}).encode(),
                "demo.txt": text}.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    package, channel = buffer.getvalue(), "https://conda.test/acme"
    record |= {"size": len(package), "sha256": sha256(package)}
    origin.add_file(f"{channel}/noarch/demo-1-0.tar.bz2", package)
    origin.add_file(f"{channel}/noarch/repodata.json", json.dumps(
        {"info": {"subdir": "noarch"}, "packages": {"demo-1-0.tar.bz2": record}}).encode(),
        headers={"Cache-Control": "public, max-age=1200"})
    return f"""
        export MAMBA_ROOT_PREFIX=$HOME/root CONDA_NOTIFY_OUTDATED_CONDA=false
        export CONDA_PKGS_DIRS=${{CONDA_PKGS_DIRS-$HOME/pkgs}} CONDA_REPORT_ERRORS=false
        rm -rf $HOME/env
        {request.param} create -y -q -p $HOME/env --override-channels -c {channel} demo >&2
        cat $HOME/env/demo.txt
    """


@pytest.fixture(params=["dnf", "yum"])
def dnf(request, sandbox, serve_tree, monkeypatch):
    """On Kylin, RHEL and openEuler, `yum` is a link to dnf. The config's proxy leads nowhere."""
    top, links = sandbox.directory("rpm"), sandbox.directory("bin")
    (links / "yum").symlink_to(shutil.which("dnf"))
    monkeypatch.setenv("PATH", f"{links}:{os.environ['PATH']}")
    (top / "demo.spec").write_text(
        "Name: demo\nVersion: 1\nRelease: 1\nSummary: x\nLicense: MIT\nBuildArch: noarch\n"
        "%description\n%install\necho from dnf >%{buildroot}/demo.txt\n%files\n/demo.txt\n")
    run_tool("rpmbuild", "-bb", "--define", f"_topdir {top}", "--define", f"_dbpath {top}/db",
             top / "demo.spec")
    run_tool("createrepo_c", top / "RPMS")
    serve_tree("https://rpm.test/os", top / "RPMS")
    (top / "dnf.conf").write_text(
        f"[main]\nreposdir={links}\nproxy={sandbox.dead_end}\nplugins=0\n"
        "[os]\nname=os\nbaseurl=https://rpm.test/os\ngpgcheck=0\n")
    return f"""
        {'unshare --map-root-user' if os.geteuid() else ''} {request.param} -y -c {top}/dnf.conf \\
            --releasever=1 --installroot=$HOME/root --setopt=keepcache=1 \\
            $(test -e $HOME/root/demo.txt && echo re)install demo >&2
        cat $HOME/root/demo.txt
    """


@pytest.fixture
def conan(installed, origin):
    """The first remote lacks the recipe, and the second lacks a binary."""
    installed("conan", "conan")
    recipe = (b'from conan import ConanFile\n'
              b'class Demo(ConanFile):\n name = "demo"\n version = "1"\n')
    manifest = f"1\nconanfile.py: {hashlib.md5(recipe).hexdigest()}\n".encode()
    base, revision = "https://conan.test/v2/conans/demo/1/_/_", "a" * 32
    latest = {"revision": revision, "time": "2024-01-01T00:00:00.000+0000"}
    files = {"conanfile.py": recipe, "conanmanifest.txt": manifest}
    for host in ("empty.test", "conan.test"):
        origin.add_file(f"https://{host}/v1/ping", b"",
                        headers={"X-Conan-Server-Capabilities": "revisions"})
    for path, document in {
            "latest": latest, "revisions": {"revisions": [latest]},
            f"revisions/{revision}/files": {"files": dict.fromkeys(files, {})}}.items():
        origin.add_file(f"{base}/{path}", json.dumps(document).encode(),
                        headers={"Content-Type": "application/json"})
    for name, content in files.items():
        origin.add_file(f"{base}/revisions/{revision}/files/{name}", content)
    remotes = [{"name": name, "url": f"https://{name}.test", "verify_ssl": True}
               for name in ("empty", "conan")]
    return f"""
        mkdir -p $HOME/.conan2/profiles
        printf '[settings]\\nos=Linux\\n' >$HOME/.conan2/profiles/default
        echo '{json.dumps({"remotes": remotes})}' >$HOME/.conan2/remotes.json
        conan install --requires=demo/1 --build=missing --output-folder=$HOME/out >&2
        conan list 'demo/*'
    """


@pytest.fixture
def hugging_face(installed, origin):
    installed("conan", hub_python="python")
    hub = services.hugging_face(origin)
    origin.add_file(f"{hub}/acme/model/resolve/main/config.json", b"{}")
    origin.add_file(f"{hub}/acme/model/resolve/main/weights.bin", noise(100_000))
    return f"""
        HF_ENDPOINT={hub} HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_UPDATE_CHECK=1 hub_python -c '
        from huggingface_hub import file_exists, hf_hub_download
        print([len(open(hf_hub_download("acme/model", name), "rb").read())
               for name in ("config.json", "weights.bin")],
              file_exists("acme/model", "absent.json"))'
    """


@pytest.fixture
def cargo(installed, origin):
    prefix = installed("rust", "cargo", "rustc")
    crate = tarball({"demo-1.0.0/Cargo.toml": b'[package]\nname = "demo"\nversion = "1.0.0"\n',
                     "demo-1.0.0/src/lib.rs": b""})
    origin.add_file("https://crates.test/config.json", b'{"dl": "https://crates.test/get"}')
    origin.add_file("https://crates.test/get/demo/1.0.0/download", crate)
    origin.add_file("https://crates.test/de/mo/demo", json.dumps(
        {"name": "demo", "vers": "1.0.0", "deps": [],
         "cksum": sha256(crate), "features": {}}).encode())
    return f"""
        export CARGO_REGISTRIES_ACME_INDEX=sparse+https://crates.test/ RUSTC={prefix}/bin/rustc
        mkdir -p $HOME/app/src; cd $HOME/app; touch src/lib.rs
        echo 'package = {{ name = "app", version = "1.0.0" }}
              dependencies.demo = {{ version = "1", registry = "acme" }}' >Cargo.toml
        cargo tree | grep demo
    """


@pytest.fixture
def go(installed, origin):
    installed("go", "go")
    module, buffer = b"module acme.test/demo\n", io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("acme.test/demo@v1.0.0/go.mod", module)
    for name, content in {"v1.0.0.info": b'{"Version": "v1.0.0"}', "v1.0.0.mod": module,
                          "v1.0.0.zip": buffer.getvalue()}.items():
        origin.add_file(f"https://go.test/acme.test/demo/@v/{name}", content)
    return """
        export GOPROXY=https://empty.test,https://go.test GOSUMDB=off GOTOOLCHAIN=local
        export GOFLAGS=-modcacherw
        go telemetry off
        go mod download -json acme.test/demo@v1.0.0 | grep Sum
    """


def test_conda(conda, works):
    works(conda, "from conda")


def test_dnf(dnf, works):
    works(dnf, "from dnf")


def test_conan(conan, works):
    works(conan, "demo/1")


def test_hugging_face(hugging_face, works):
    works(hugging_face, "[2, 100000] False")


def test_cargo(cargo, works):
    works(cargo, "demo v1.0.0")


def test_go(go, works):
    works(go, "h1:")


def test_condas_cache_is_bypassed(conda, bypasses_cache):
    bypasses_cache(conda)


def test_dnfs_cache_is_bypassed(dnf, bypasses_cache):
    bypasses_cache(dnf)


@pytest.mark.parametrize("fixture, client", [
    ("conan", "Conan"), ("hugging_face", "Hugging Face"), ("cargo", "cargo"), ("go", "Go")])
def test_a_warm_cache_is_noticed(request, notices_cache, fixture, client):
    notices_cache(request.getfixturevalue(fixture), client)
