"""The manual agrees with itself and with the program."""

import re

import pytest

from support import PROJECT

PAGES = sorted([*PROJECT.glob("README*.md"), *PROJECT.glob("docs/*.md"),
                PROJECT / "tests/README.md", PROJECT / "mirror-data/README.md"])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from the headings."""
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?://)([^)]*)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


@pytest.mark.parametrize("readme", ["README.md"])
def test_the_readme_leads_to_every_page(readme):
    linked = set(re.findall(r"\]\(docs/([\w-]+)", (PROJECT / readme).read_text()))
    assert linked >= {page.name.split(".")[0] for page in PROJECT.glob("docs/*.md")}
