"""Turns a case's samples into medians and a table."""

from statistics import median

from .cases import CASES
from .rigs import RIGS, Sample

Samples = dict[str, list[Sample]]  # by rig


def medians(samples: Samples) -> dict[str, int]:
    return {rig: round(median(sample.rate for sample in taken)) for rig, taken in samples.items()}


def millions(rate: float) -> str:
    return f"{rate / 1e6:.3f}"


def rows(samples: Samples, unit: str) -> list[list[str]]:
    rates = medians(samples)
    peers = [rig for rig in rates if RIGS[rig].is_peer]
    table = [["rig", "by", f"M {unit}/s", "lowest", "highest", "by wall clock",
              *(f"x {peer}" for peer in peers)]]
    for rig, taken in samples.items():
        each = [sample.rate for sample in taken]
        wall = median(sample.wall for sample in taken)
        figures = map(millions, (rates[rig], min(each), max(each), wall))
        ratios = ("" if rig in peers else f"{rates[rig] / rates[peer]:.2f}" for peer in peers)
        table.append([rig, RIGS[rig].clock, *figures, *ratios])
    return table


def verdicts(case: str, rates: dict[str, int]) -> list[str]:
    """Of the goals whose rigs all ran."""
    lines = []
    for goal in CASES[case].goals:
        if rates.keys() >= {goal.rig, *goal.peers}:
            best = max(goal.peers, key=rates.__getitem__)
            ratio = rates[goal.rig] / rates[best]
            lines.append(f"{goal.rig} is {ratio:.2f}x {best}; the goal of {goal.ratio:g}x is "
                         + ("met" if ratio >= goal.ratio else "missed"))
    return lines


def describe(case: str, samples: Samples) -> str:
    table = rows(samples, CASES[case].unit)
    widths = [max(map(len, column)) for column in zip(*table)]
    lines = ["  ".join(cell.ljust(width) if column < 2 else cell.rjust(width)
                       for column, (cell, width) in enumerate(zip(row, widths))).rstrip()
             for row in table]
    return "\n  ".join([f"{case}: {CASES[case].load}", *lines, *verdicts(case, medians(samples))])
