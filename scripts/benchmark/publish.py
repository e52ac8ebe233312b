"""Writes results into the manual, each between `<!-- scripts/bench NAME -->` and `<!-- end -->`."""

import re
import sys
from pathlib import Path

from .cases import CASES
from .chart import chart
from .report import (Results, as_markdown, goals_table, headline_table, measurement_table,
                     rates_table, sizing_table)

BLOCK = re.compile(r"(<!-- scripts/bench (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def publish(results: Results, root: Path) -> None:
    """The cases go in only all together, since their goals compare them."""
    texts = {name: as_markdown(measurement_table(name, rows))
             for name, rows in results.items() if name not in CASES}
    if results.keys() >= CASES.keys():
        (root / "docs/performance.svg").write_text(chart(results))
        texts["rates"] = f"![The rates](performance.svg)\n\n{as_markdown(rates_table(results))}"
        for name, table in (("goals", goals_table), ("headline", headline_table),
                            ("sizing", sizing_table)):
            texts[name] = as_markdown(table(results))
    unplaced = set(results) - (CASES.keys() if "rates" in texts else set())

    def fill(block: re.Match[str]) -> str:
        start, name, end = block.groups()
        unplaced.discard(name)
        return f"{start}{texts[name]}\n{end}" if name in texts else block[0]

    for page in root / "README.md", *root.glob("docs/*.md"):
        page.write_text(BLOCK.sub(fill, page.read_text()))
    if unplaced:
        print(f"bench: not published: {', '.join(sorted(unplaced))}. A measurement needs its block "
              "in the manual, and a case needs all the others.", file=sys.stderr)
