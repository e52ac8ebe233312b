"""The manual's tables name only what exists."""

import re

from harness.daemon import ROOT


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
