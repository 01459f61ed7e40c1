"""The manual names only pages, commands, options and keys that exist."""

import re

import pytest
from harness import ROOT, launch

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(text: str) -> set[str]:
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("(?m)^#+ (.*)", text)
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target.read_text())), f"{name}#{anchor}"
    assert page.name in PAGES[0].read_text() + "README.md", "the README lists every page"


def test_commands_have_the_options_that_they_are_shown_with():
    commands = re.findall(r"(?m)^  ([a-z]+) ", launch("--help").stdout)
    helps = {name: set(re.findall(r"--[a-z-]+", launch(name, "--help").stdout)) for name in commands}
    uses = [
        use for page in PAGES for use in re.findall(r"(?:^|`|\$ )launch ([^`#&|\n]*)", page.read_text(), re.M)
    ]
    assert len(uses) > 100
    for use in uses:
        assert set(re.findall(r"--[a-z-]+", use)) <= helps.get(use.split()[0], helps["train"]), use


def test_the_keys_that_other_tools_flags_lead_to_exist():
    keys = set()
    for section, table in re.findall(
        r"(?s)## `\[(\w+)\]`(.*?)(?=\n## |$)", (ROOT / "docs/settings.md").read_text()
    ):
        keys |= {f"{section}.{name}" for name in re.findall(r"(?m)^\| `(\w+)`", table)}
    named = set(re.findall(r"`([a-z]+\.(?!py|yaml)\w+)[` ]", (ROOT / "docs/switching.md").read_text()))
    assert len(named) > 50 and named - keys == set()
