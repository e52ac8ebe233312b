"""Checks that workers write no cache line that another touches (app/shunt-gen/sharing)."""

import re
from dataclasses import replace
from typing import Iterator

from .cases import CASES, Case
from .measurement import Effort, Row, measurement
from .run import SHUNT_GEN, Run, RunFailed

COLUMNS = {"accesses": "Loads and stores", "written": "Lines written", "shared": "Of those, shared"}


def watch(case: Case, has_rss: bool, turn: int) -> dict[str, int]:
    """Fails if a line is shared with RSS, or if none is without."""
    with Run(case, 0.3) as run:
        run.shunt_gen(run.load_host, run.load_cpu, "ring", f"--warm-up 0 --turn {turn}",
                      SHUNT_GEN.with_name("shunt-sharing"),
                      **({} if has_rss else {"SHUNT_ONE_QUEUE": "1"}))
        log = run.log
    counts = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", log)}
    if has_rss and not (counts["sent_by_first"] and counts["sent_by_second"]):
        raise RunFailed(f"a worker was idle while it was watched:\n{log}")
    if has_rss == (counts["shared"] > 0):
        raise RunFailed(f"the workers share cache lines:\n{log}" if has_rss
                        else "the check misses the rings between the workers")
    return counts


@measurement("sharing")
def sharing(_: Effort) -> Iterator[Row]:
    """fails if one worker writes a cache line that another touches"""
    # A watched message takes milliseconds, so there are few in a write.
    tls = replace(CASES["tls"], load="--per-write 8 --connections 16")
    for name, has_rss in ("single", True), ("tls", True), ("passthrough", True), ("single", False):
        counts = watch(tls if name == "tls" else CASES[name], has_rss, turn=32)
        yield (f"`{name}`" + ("" if has_rss else " on a device without RSS"),
               {column: counts[key] for key, column in COLUMNS.items()})
