"""The manual against itself and against the product: links, names and sample configurations."""

import re
from xml.etree import ElementTree

import pytest

from harness.certificates import Authority
from harness.cli import shunt
from harness.daemon import ROOT

PAGES = {page: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())


def prose(text):
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def anchors(text):
    """As GitHub makes them, which numbers a heading that it has seen before."""
    found = set()
    for heading in re.findall(r"^#+ (.*)", prose(text), re.MULTILINE):
        base = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        found.add(next(name for name in (base, *(f"{base}-{n}" for n in range(1, 9)))
                       if name not in found))
    return found


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(PAGES[page])):
        yield (page.parent / path).resolve() if path else page, anchor


def test_links_lead_somewhere():
    assert [f"{page.name}: {target.name}#{anchor}"
            for page in PAGES for target, anchor in links(page)
            if not target.exists() or anchor and anchor not in anchors(PAGES[target])] == []


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {target for target, _ in links(readme)} == {readme}


def test_the_architecture_lists_every_folder():
    listed = re.findall(r"`(lib/\w+)`", PAGES[ROOT / "docs/architecture.md"])
    assert set(listed) == {f"lib/{folder.name}" for folder in (ROOT / "lib").iterdir()}


def test_every_counter_is_explained_and_no_other():
    """A heading names a group, and the first column of its tables the rest."""
    explained = set()
    text = PAGES[ROOT / "docs/counters.md"] + PAGES[ROOT / "docs/troubleshooting.md"]
    for group, section in re.findall(r"^#+ `([\w.]+)`$(.*?)(?=^#|\Z)", text, re.M | re.DOTALL):
        for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE):
            explained |= {f"{group}.{name}" for name in re.findall(r"`(.*?)`", cell)}
    source = (ROOT / "lib/base/counters.h").read_text()
    assert explained == set(re.findall(r'(?:TOTAL|GAUGE), "(.*?)"', source))


def test_every_setting_is_explained():
    schema = ElementTree.parse(ROOT / "config/shunt.xsd")
    names = {each.get("name") for each in schema.iterfind(".//{*}attribute")}
    assert "max_flows" in names
    assert {name for name in names if not re.search(rf"`(<\w+ [^`]*)?\b{name}\b", MANUAL)} == set()


def test_every_command_and_option_is_mentioned():
    commands = re.findall(r"^  (\w+) ", shunt("--help").stdout, re.MULTILINE)
    assert "check" in commands
    assert [name for name in commands if f"shunt {name}" not in MANUAL] == []
    assert [f"{name} {option}" for name in commands
            for option in re.findall(r"^ +(--[\w-]+)", shunt(name, "--help").stdout, re.MULTILINE)
            if not re.search(rf"{option}(?![\w-])", MANUAL)] == []


@pytest.mark.parametrize("sample", [
    pytest.param(sample, id=page.stem) for page, text in PAGES.items()
    for sample in re.findall(r"```xml\n(<shunt .*?)```", text, re.DOTALL)])
def test_whole_sample_configurations_are_free_of_warnings(sample, tmp_path):
    Authority(tmp_path).issue("hub", "192.0.2.10")
    (tmp_path / "shunt.xml").write_text(sample)
    shunt("check", "--strict", "--config", tmp_path / "shunt.xml")


def test_each_must_of_rfc_9293_has_one_row_and_its_tests_exist():
    page = (ROOT / "docs/tcp-requirements.md").read_text()
    rows = re.findall(r"^\| ([\d, ]+) \|.*\|(.*)\|$", page, re.MULTILINE)
    assert sorted(int(n) for numbers, _ in rows for n in numbers.split(",")) == list(range(1, 70))

    def find(pattern, files):
        return {name for path in ROOT.glob(files) for name in re.findall(pattern, path.read_text())}

    tests = (find(r"def (test_\w+)", "tests/e2e/test_*.py")
             | find(r"(?:TEST|cmocka_unit_test)\((\w+)\)", "tests/unit/test_*.c"))
    assert {name for _, last in rows for name in re.findall(r"`(\w+)`", last)} <= tests
    met = page.split("## Departures")[0]
    assert all("`" in last for _, last in rows if last in met)


def test_the_counters_of_the_limits_exist():
    declared = re.findall(r'"([\w.]+)"\)', (ROOT / "lib/base/counters.h").read_text())
    named = re.findall(r"`(\w+(?:\.\w+)+)`", (ROOT / "docs/limits.md").read_text())
    assert named and [name for name in named
                      if name not in declared and f"passthrough.{name}" not in declared] == []
