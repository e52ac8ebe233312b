"""The cases' rates as an SVG bar chart, with a panel and a linear scale for each case."""

from typing import Iterator

from .cases import CASES
from .report import Results, number
from .rigs import RIGS

PANEL, LABELS, LONGEST_BAR, LINE, MARGIN = 440, 110, 260, 20, 12
STYLE = ("text { font: 12px sans-serif; fill: #222 } .case { font-weight: bold } "
         ".rig { text-anchor: end }")
RING, WALL_CLOCK, PEER = "#1f5fa8", "#7fb2e5", "#9a9a9a"


def panel(name: str, rates: dict[str, float], left: int, top: int) -> Iterator[str]:
    yield f'<text class="case" x="{left}" y="{top}">{name}, M {CASES[name].unit}/s</text>'
    for line, (rig, rate) in enumerate(rates.items(), 1):
        x, y = left + LABELS, top + line * LINE
        width = max(round(LONGEST_BAR * rate / max(rates.values())), 1)
        colour = PEER if RIGS[rig].is_peer else RING if rig == "shunt" else WALL_CLOCK
        yield (f'<text class="rig" x="{x - 6}" y="{y}">{rig}</text>'
               f'<rect x="{x}" y="{y - 12}" width="{width}" height="15" fill="{colour}"/>'
               f'<text x="{x + width + 6}" y="{y}">{number(rate / 1e6)}</text>')


def chart(results: Results) -> str:
    cases = [(name, {rig: rate for rig, rate in results[name].items() if rig in RIGS})
             for name in CASES]
    shapes: list[str] = []
    top = MARGIN + LINE
    for first in range(0, len(cases), 2):
        pair = cases[first:first + 2]
        for column, (name, rates) in enumerate(pair):
            shapes += panel(name, rates, MARGIN + column * PANEL, top)
        top += (max(len(rates) for _, rates in pair) + 2) * LINE
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * PANEL}" height="{top + MARGIN}">',
        f'<style>{STYLE}</style><rect width="100%" height="100%" fill="white"/>', *shapes,
        f'<text x="{MARGIN}" y="{top}">One core each. Dark: by the worker\'s time. Light: shuntd '
        "by the wall clock. Grey: peers. No figure includes a physical NIC.</text>", "</svg>\n"])
