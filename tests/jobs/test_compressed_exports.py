"""An export is compressed as its name says, and `import` goes by the content."""

import tarfile

import pytest

from support import wheel
from support.sandbox import run_tool

URL = "https://files.test/notes.txt"
CONTENT = b"the same line again\n" * 20_000
MAGIC = {"a.tar.gz": b"\x1f\x8b", "A.TGZ": b"\x1f\x8b", "a.tar.xz": b"\xfd7zXZ",
         "a.tar.zst": b"\x28\xb5\x2f\xfd", "a.tar.bz2": b"BZh", "a.tar.lz4": b"\x04\x22\x4d\x18",
         "a.zip": b"PK", "a.7z": b"7z"}


@pytest.fixture
def export(depmirror, origin):
    origin.add_file(URL, CONTENT)
    depmirror.build(f"curl -fsSO {URL}")

    def export(name, *options):
        depmirror.run("export", *depmirror.options(), *options, name)
        return depmirror.home / name
    return export


def import_elsewhere(depmirror, path, *options, status=0):
    depmirror.move_to_an_empty_mirror()
    return depmirror.run("import", "--data", depmirror.data, *options, path, status=status)


def test_the_name_chooses_the_compression(depmirror, export):
    for name, magic in MAGIC.items():
        path = export(name)
        assert path.read_bytes().startswith(magic) and path.stat().st_size < len(CONTENT) / 20, name
        import_elsewhere(depmirror, path.rename(path.with_name("no-extension")))
        assert depmirror.holds(CONTENT), name


def test_other_tools_read_a_compressed_export_and_it_is_reproducible(export):
    plain, packed = export("a.tar"), export("a.tar.gz")
    assert packed.read_bytes()[4:8] == bytes(4)  # gzip's time stamp
    run_tool("gzip", "--test", packed)
    with tarfile.open(packed) as one, tarfile.open(plain, "r:") as other:
        assert one.getnames() == other.getnames()


@pytest.mark.parametrize("command", [
    "gzip <a.tar >packed", "tar czf packed a.tar", "mkdir d; mv a.tar d; tar cf packed d",
    "gzip a.tar; cmake -E tar cf packed --format=zip a.tar.gz"])
def test_import_takes_what_the_user_packed(depmirror, export, new_user, command):
    export("a.tar")
    new_user.run("sh", "-ec", command, cwd=depmirror.home)
    import_elsewhere(depmirror, "packed")
    assert depmirror.holds(CONTENT)


def test_a_plain_export_that_ends_with_a_zip_file_is_no_zip_archive(depmirror, origin, export):
    url = origin.add_file("https://files.test/z.whl", wheel("demo", "1.0"))
    depmirror.build(f"curl -fsSO {url}")
    assert "2 files" in import_elsewhere(depmirror, export("a.tar")).stdout


def test_since_reads_a_compressed_export(export):
    assert export("b.tar", "--since", export("a.tar.xz")).stat().st_size < len(CONTENT) / 20


def test_a_cut_archive_is_refused(depmirror, export):
    for path in [export(name) for name in MAGIC]:
        path.write_bytes(path.read_bytes()[:path.stat().st_size // 2])
        assert "export it again" in import_elsewhere(depmirror, path, status=1).stderr, path
        assert not depmirror.stored_files()


def test_a_compression_that_we_cannot_write_is_refused(depmirror, export):
    assert ".tar.gz" in depmirror.run("export", *depmirror.options(), "a.rar", status=2).stderr
    assert not (depmirror.home / "a.rar").exists()
