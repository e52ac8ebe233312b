"""Writes results into the manual, each between `<!-- scripts/bench NAME -->` and `<!-- end -->`."""

import re
import sys
from pathlib import Path

from .cases import CASES
from .chart import chart
from .report import Results, as_markdown, goals_table, measurement_table, rates_table

BLOCK = re.compile(r"(<!-- scripts/bench (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def publish(results: Results, root: Path) -> None:
    """The cases go in only all together, since their goals compare them."""
    tables = {name: measurement_table(name, rows)
              for name, rows in results.items() if name not in CASES}
    if results.keys() >= CASES.keys():
        tables |= {"rates": rates_table(results), "goals": goals_table(results)}
        (root / "docs/performance.svg").write_text(chart(results))
    unplaced = set(results) - (CASES.keys() if "rates" in tables else set())

    def fill(block: re.Match[str]) -> str:
        start, name, end = block.groups()
        unplaced.discard(name)
        return f"{start}{as_markdown(tables[name])}\n{end}" if name in tables else block[0]

    for page in root / "README.md", *root.glob("docs/*.md"):
        page.write_text(BLOCK.sub(fill, page.read_text()))
    if unplaced:
        print(f"bench: not published: {', '.join(sorted(unplaced))}. A measurement needs its block "
              "in the manual, and a case needs all the others.", file=sys.stderr)
