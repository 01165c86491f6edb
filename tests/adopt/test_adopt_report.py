"""`adopt` says what became of each path that the user names."""

import tarfile

import pytest


@pytest.mark.parametrize("kind", ["archive", "nested archive", "directory"])
def test_a_path_that_gives_nothing_is_reported_as_skipped(sandbox, user, lib, adopt, kind):
    path = sandbox.directory("zlite")
    (path / ("data.zip" if kind == "nested archive" else "zlite.c")).write_text("content")
    if kind != "directory":
        with tarfile.open(sandbox.path("zlite-1.0.tar.gz"), "w:gz") as packed:
            packed.add(path, "zlite-1.0")
        path = packed.name
    report = adopt(user.clone(lib.url).path, path)
    [skipped] = [each for each in report["skipped"] if each["path"] == str(path)]
    assert "--as URL" in skipped["hint"] and len(report["adopted"]) == 1


def test_a_submodule_is_called_a_submodule(depmirror, user, lib, publish):
    top = publish("acme/top")
    top.commit(submodules={"lib": (lib.url, lib.id())})
    path = user.clone(top.url, "--recursive").path
    shown = depmirror.run("adopt", *depmirror.options(), path).stdout
    assert f"adopted {top.url} from {path} (" in shown
    assert f"adopted {lib.url} from the submodule {path}/lib (" in shown
