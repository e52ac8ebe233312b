"""Measurements other than the cases. Any module of this folder adds one like this:

    @measurement("failover")
    def failover(effort: Effort) -> Iterator[Row]:
        "One line for --help."
        yield "planned", {"median ms": 5, "worst ms": 8}

`scripts/bench failover` then prints the rows as a table or as JSON, and with `--publish` puts
them between `<!-- scripts/bench failover -->` and `<!-- end -->` in the manual.
"""

from dataclasses import dataclass
from typing import Callable, Iterator


@dataclass(frozen=True)
class Effort:
    """From the command line. A measurement takes what makes sense for it."""
    repeats: int
    seconds: float


Row = tuple[str, dict[str, float]]  # a label, and figures by column; a column's name has its unit
Measurement = Callable[[Effort], Iterator[Row]]

MEASUREMENTS: dict[str, Measurement] = {}


def measurement(name: str) -> Callable[[Measurement], Measurement]:
    return lambda function: MEASUREMENTS.setdefault(name, function)
