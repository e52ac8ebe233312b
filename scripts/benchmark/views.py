"""Times the commands that show a running daemon (docs/commands.md)."""

import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Iterator

from harness.daemon import SHUNT, Daemon
from harness.frames import Message
from harness.lab import Lab

from .measurement import Effort, Row, measurement

ROUTES = 1_000_000
HOPS = 1000
WAITING = 100_000
COMMANDS = ["routes", "routes --json", "routes --service S999999", "hops", "waiting", "connections",
            "explain --service S999999", "status", "stats", "reload"]


def control_seconds(daemon: Daemon) -> float:
    """The CPU time of the daemon's first thread."""
    return int(Path(f"/proc/{daemon.process.pid}/schedstat").read_text().split()[0]) / 1e9


def time_command(daemon: Daemon, command: str) -> dict[str, float]:
    start, control_before = time.monotonic(), control_seconds(daemon)
    with subprocess.Popen([SHUNT, *command.split(), "--control", daemon.control],
                          stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"shunt {command} failed")
    return {"Elapsed, ms": 1000 * (time.monotonic() - start),
            "CPU of shunt, ms": 1000 * (usage.ru_utime + usage.ru_stime),
            "CPU of the control core, ms": 1000 * (control_seconds(daemon) - control_before)}


@measurement("views")
def views(effort: Effort) -> Iterator[Row]:
    """each view of a daemon that has a million routes"""
    with Lab() as lab:
        daemon = lab.shuntd(start=False, drain_seconds=0)
        daemon.rewrite('<database name="msdb"/>', '<database name="msdb">' + "".join(
            f'<route name="R{n}" remote_service_name="S{n}" address="{lab.url(1 + n % HOPS)}"/>\n'
            for n in range(ROUTES)) + "</database>")
        daemon.start()
        lab.sender(daemon).send_all(Message(f"S{n % (10 * HOPS)}") for n in range(WAITING))
        daemon.expect(waiting=WAITING)
        for command in COMMANDS:
            runs = [time_command(daemon, command) for _ in range(effort.repeats)]
            yield f"`{command}`", {column: statistics.median(run[column] for run in runs)
                                   for column in runs[0]}
