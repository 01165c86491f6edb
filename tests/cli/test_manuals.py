"""The manual pages and completions that `make` generates have all that the binary knows."""

import re

from support import BINARY


def generated(name):
    return (BINARY.parent / "share" / name).read_text().replace("\\-", "-").replace("\\&", "")


def test_the_manual_has_every_command_with_its_options(depmirror):
    commands, shared = generated("depmirror.1").split(".SH OPTIONS OF ALL COMMANDS")
    sections = {text.split()[0]: text for text in commands.split(".SS depmirror ")[1:]}
    assert list(sections) == re.findall(r"^  (\w+)", depmirror.run("--help").stdout, re.M)
    for command, section in sections.items():
        for option in re.findall(r"^  (-\S+)", depmirror.run(command, "--help").stdout, re.M):
            assert re.search(rf"^\.TP\n\\fB{option}[ \\]", section + shared, re.M), option


def test_the_manual_and_the_completions_have_every_key(depmirror):
    def choices(key, before):
        complaint = depmirror.run("status", "--set", f"{key}=1", status=2).stderr
        return complaint.split(before)[1].strip().split(", ")

    keys = {key for section in choices("none.none", "the sections are ")
            for key in choices(f"{section}.none", "that section has ")}
    terms = re.findall(r"^\.TP\n\\fB(\w+\.\w+)\\fR$", generated("depmirror.conf.5"), re.M)
    assert set(terms) == keys
    for name in ("depmirror.bash", "depmirror.zsh"):
        assert keys <= set(re.findall(r"\w+\.\w+", generated(name)))


def test_a_commands_help_has_only_the_options_that_matter_to_it(depmirror):
    scan, run = (depmirror.run("help", command).stdout for command in ("scan", "run"))
    assert "--json" in scan and "--data" not in scan and "--parent-proxy" not in scan
    assert run.startswith("usage: depmirror run [OPTION...] -- COMMAND...\n")
    assert "--frozen" in run and "--listen" not in run
    assert "0 unresolved" in depmirror.run("scan", "--data", "unused", "--offline", ".").stdout
