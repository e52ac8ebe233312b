"""Turns results into tables, for the terminal and for the manual."""

from dataclasses import dataclass
from math import ceil
from statistics import median
from typing import Any, Iterator

from .cases import CASES, Goal
from .rigs import RIGS
from .run import Sample

Samples = dict[str, list[Sample]]  # by rig
# What --json prints: a case's rates by rig, and a measurement's figures by row and column.
Results = dict[str, dict[str, Any]]
Table = list[list[str]]  # the first row is the heading


def millions(rate: float) -> str:
    return f"{rate / 1e6:.3f}"


def number(value: float) -> str:
    """Three significant digits or more, and no exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{float(f'{value:.3g}'):g}"


def as_text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table)]
    return "\n".join("  " + "  ".join(cell.rjust(width) if column else cell.ljust(width)
                                      for column, (cell, width) in enumerate(zip(row, widths)))
                     for row in table)


def as_markdown(table: Table) -> str:
    heading, *rows = (f"| {' | '.join(row)} |".replace("  ", " ") for row in table)
    return "\n".join([heading, "|---" * len(table[0]) + "|", *rows])


def measurement_table(name: str, rows: dict[str, dict[str, float]]) -> Table:
    columns = list(dict.fromkeys(column for figures in rows.values() for column in figures))
    return [[name.capitalize(), *columns],
            *([label, *(number(figures[column]) if column in figures else "" for column in columns)]
              for label, figures in rows.items())]


def samples_table(samples: Samples, unit: str) -> Table:
    table = [["rig", "by", f"M {unit}/s", "lowest", "highest", "by wall clock", "load busy"]]
    for rig, taken in samples.items():
        rates = [sample.rate for sample in taken]
        wall = median(sample.wall for sample in taken)
        busy = [1 - sample.report["waited_seconds"] / sample.report["seconds"]
                for sample in taken if sample.report and rig != "shunt"]
        table.append([rig, RIGS[rig].clock,
                      *map(millions, (median(rates), min(rates), max(rates), wall)),
                      f"{median(busy):.0%}" if busy else ""])
    return table


@dataclass(frozen=True)
class Ratio:
    rival: str
    value: float


def ratio_of(results: Results, case: str, goal: Goal, rig: str) -> Ratio | None:
    """None unless all that it needs was measured."""
    rates = {rival: results.get(rival, {}).get(rig) if rival in CASES else results[case].get(rival)
             for rival in goal.rivals}
    if rig not in results[case] or None in rates.values():
        return None
    best = max(rates, key=lambda rival: rates[rival] or 0)
    return Ratio(best, results[case][rig] / rates[best])


def goal_rows(results: Results, name: str) -> Iterator[list[str]]:
    case = CASES[name]
    for goal in case.goals:
        ratio, wall = (ratio_of(results, name, goal, rig) for rig in (goal.rig, "shunt_memif"))
        if ratio:
            where = "" if goal.rig == "shunt" else " over memif"
            yield [name, f"{goal.ratio:g}x {ratio.rival}{where}", f"{number(ratio.value)}x",
                   f"{number(wall.value)}x" if wall else "",
                   "met" if ratio.value >= goal.ratio else "missed"]
    if case.footprint and (size := results[name].get(case.footprint.key)):
        yield [name, f"under {case.footprint.goal} bytes per {case.footprint.thing}", number(size),
               "", "met" if size < case.footprint.goal else "missed"]


def goals_table(results: Results) -> Table:
    return [["Case", "Goal", "Measured", "By the wall clock, over memif", "Verdict"],
            *(row for name in CASES if name in results for row in goal_rows(results, name))]


def rates_table(results: Results) -> Table:
    cases = [name for name in CASES if name in results]
    rigs = [rig for rig in RIGS if any(rig in results[name] for name in cases)]
    return [["Millions a second", *(f"`{rig}`" for rig in rigs)],
            *([f"`{name}`", *(number(results[name][rig] / 1e6) if rig in results[name] else ""
                              for rig in rigs)] for name in cases)]


def headline_table(results: Results) -> Table:
    """Each case that has a peer, against the best of those that its goals name."""
    table = [["Millions a second", "Best peer", "Shunt's worker", "`shuntd` by the wall clock"]]
    for name, case in CASES.items():
        rates = results[name]
        peers = {rival for goal in case.goals for rival in goal.rivals} - {*CASES, "testpmd"}
        if peers:
            _, best = max((rates[peer], peer) for peer in peers)
            table.append([f"`{name}`", f"{number(rates[best] / 1e6)} (`{best}`)",
                          *(f"{number(rates[rig] / 1e6)} ({number(rates[rig] / rates[best])}x)"
                            for rig in ("shunt", "shunt_memif"))])
    return table


def sizing_table(results: Results) -> Table:
    """The arithmetic of docs/ecmp.md."""
    margin, preamble_and_gap = 3, 20
    table = [["Load that fills the link", "Cost", "25 GbE", "Workers", "100 GbE", "Workers"]]
    for label, case, frame, in_a_packet in (
            ("Passthrough, 64-byte packets", "passthrough", 64, 1),
            ("Passthrough, 1,518-byte packets", "passthrough", 1518, 1),
            ("Messages of 256 bytes, 3.5 to a packet", "batched", 1518, 1448 / 416)):
        rate = results[case]["shunt"]
        table.append([label, f"{1e9 / rate:.0f} ns"])
        for link in 25e9, 100e9:
            load = link / (8 * (frame + preamble_and_gap)) * in_a_packet
            table[-1] += [f"{load / 1e6:.1f} M/s", str(ceil(load / rate * margin))]
    return table
