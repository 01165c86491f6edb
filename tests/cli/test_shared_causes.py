"""A cause that many entries share is printed once."""

import json

URLS = [f"https://origin.test/acme/lib{number}.git" for number in range(12)] + [
    f"https://files.test/lib{number}.tar.gz" for number in range(12)]


def test_an_outage_takes_a_few_lines_and_json_still_has_every_entry(depmirror, sandbox):
    depmirror.parent_url = sandbox.dead_end
    result = depmirror.sync("--json", *URLS, status=1)
    assert result.stderr.count("cause:") == 1 and "these 24 URLs" in result.stderr
    assert len(result.stderr.splitlines()) < 15 and len(json.loads(result.stdout)["failed"]) == 24


def test_each_cause_has_its_own_entries(depmirror, origin):
    origin.answer(URLS[-1], 403)
    report = depmirror.sync(*URLS[12:], status=1).stderr
    assert report.count("cause:") == 2 and all(url in report for url in URLS[12:])
    assert "these 11 URLs" in report and f"cannot fetch {URLS[-1]}\n" in report


def test_the_summary_of_a_run_names_every_entry_under_one_cause(depmirror):
    report = depmirror.build(f"curl -s {' '.join(URLS[12:])}", "--offline").stderr
    assert report.count("cause:") == 1 and all(url in report for url in URLS[12:])
    assert "12 failed" in report


def test_lock_says_where_each_entry_is_declared(depmirror):
    (depmirror.home / "CMakeLists.txt").write_text(
        "".join(f"file(DOWNLOAD {url} out)\n" for url in URLS[12:15]))
    report = depmirror.run("lock", *depmirror.options(), ".", status=1).stderr
    assert report.count("cause:") == 1 and f"{URLS[14]} (CMakeLists.txt:3)" in report
