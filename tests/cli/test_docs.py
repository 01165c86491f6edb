"""The manual agrees with itself and with the program."""

import re

import pytest

from support import PROJECT

MANUAL = sorted([*PROJECT.glob("README*.md"), *PROJECT.glob("docs/*.md")])
PAGES = [*MANUAL, PROJECT / "tests/README.md", PROJECT / "mirror-data/README.md"]
C_STRING = r'"((?:\\.|[^"\\\n])*)"'


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def code(page):
    """Each line of the page's code blocks, and each span of code in its prose."""
    blocks = "".join(re.findall(r"^```\w*\n(.*?)^```", page.read_text(), re.M | re.S))
    spans = re.findall("`([^`]+)`", prose(page))
    return blocks.replace("\\\n", "").splitlines() + [" ".join(span.split()) for span in spans]


def anchors(page):
    """As GitHub makes them from the headings."""
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


def options_in(help_text):
    return set(re.findall(r"^  (-[\w-]+)", help_text, re.M))


@pytest.fixture
def helps(depmirror):
    """The --help of each command, and under "" that of the program."""
    overview = depmirror.run("--help").stdout
    return {"": overview} | {command: depmirror.run(command, "--help").stdout
                             for command in re.findall(r"^  (\w+)", overview, re.M)}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?://)([^)]*)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_source_names_only_pages_that_exist():
    files = [PROJECT / "Dockerfile", PROJECT / "compose.yaml", PROJECT / "Makefile"]
    for folder in ("src", "include", "config", "packaging", "scripts"):
        files += filter(lambda path: path.is_file(), (PROJECT / folder).rglob("*"))
    named = {page for path in files for page in re.findall(r"docs/[\w.-]+\.md", path.read_text())}
    assert named and [page for page in named if not (PROJECT / page).exists()] == []


@pytest.mark.parametrize("readme", ["README.md", "README.zh-CN.md"])
def test_the_readme_leads_to_every_page(readme):
    linked = set(re.findall(r"\]\(docs/([\w-]+)", (PROJECT / readme).read_text()))
    assert linked >= {page.name.split(".")[0] for page in PROJECT.glob("docs/*.md")}


def test_every_command_and_option_is_documented(helps):
    """test_manuals.py checks the config keys, in the manual page that is made from the docs."""
    text = "\n".join(line for page in MANUAL if "zh-CN" not in page.name for line in code(page))
    options = set().union(*map(options_in, helps.values()))
    missing = [command for command in helps if f"depmirror {command}" not in text]
    missing += [name for name in options if not re.search(rf"(?<![\w-]){name}(?![a-z-])", text)]
    assert missing == []


def test_every_command_has_an_example_in_its_help(helps):
    assert [command for command, text in helps.items()
            if not re.search(rf"^Examples?:\n    .*depmirror {command}", text, re.M)] == []


def test_the_commands_in_the_manual_and_the_help_use_options_that_exist(helps):
    lines = [line for page in MANUAL for line in code(page)]
    lines += [line for text in helps.values() for line in re.findall("^    .*", text, re.M)]
    wrong = []
    for line in lines:
        for command, rest in re.findall(rf"depmirror ({'|'.join(filter(None, helps))}) (.*)", line):
            own_words = re.split(r"(?:^| )(?:--|#|&&|\|) |`", rest)[0]
            used = set(re.findall(r"(?:^| )(--[a-z-]+)", own_words))
            if not used <= options_in(helps[command] + helps[""]):
                wrong.append(line)
    assert wrong == []


def test_the_make_targets_in_the_manual_exist():
    rules = "".join(path.read_text() for path in [PROJECT / "Makefile", *PROJECT.glob("*/*.mk")])
    targets = set(" ".join(re.findall(r"^([a-z][a-z0-9 -]*):", rules, re.M)).split())
    named = {found[1] for page in PAGES for line in code(page)
             if (found := re.match(r"(?:sudo )?make ([a-z][a-z0-9-]*)", line))}
    assert "run" in named and named - targets == set()


def quoted_messages(page, heading):
    """The first column of each table that has this heading."""
    tables = re.findall(rf"^\| {heading} \|.*\n((?:\|.*\n)+)", page.read_text(), re.M)
    cells = re.findall(r"^\| (.*?) \|", "".join(tables), re.M)
    return [message for cell in cells for message in re.findall("`([^`]+)`", cell)]


def test_the_messages_in_troubleshooting_are_the_programs():
    source = "".join(path.read_text() for path in PROJECT.glob("src/**/*.c"))
    source = re.sub(r"/\*.*?\*/", "", source, flags=re.S)
    texts = "\n".join(re.findall(C_STRING, re.sub(r'"\s*\n\s*"', "", source)))
    texts += "".join(path.read_text() for path in PROJECT.glob("src/**/*.sh"))
    messages = quoted_messages(PROJECT / "docs/troubleshooting.md", "depmirror says")
    assert len(messages) > 30
    assert [message for message in messages
            if not all(part.strip() in texts for part in message.split("…"))] == []
    translated = quoted_messages(PROJECT / "docs/troubleshooting.zh-CN.md", "depmirror 的提示")
    assert sorted(translated) == sorted(messages)
