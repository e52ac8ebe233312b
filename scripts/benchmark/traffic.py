"""Other questions than throughput, put to the cases' rigs."""

from dataclasses import replace
from statistics import median
from typing import Any, Iterator

from .cases import BATCHED, CASES, SINGLE
from .measurement import Effort, Row, measurement
from .rigs import take_sample

PEERS = "haproxy", "nats"
# For each option: the load that it is varied in, and values in rising order.
SWEEPS = {
    "--body": (BATCHED, [16, 100, 333, 700, 1289, 2000, 8100, 16300, 33000, 65376]),
    "--name": (BATCHED, [12, 31, 33, 65, 129, 256]),
    "--hops": (BATCHED, [1, 3, 17, 70, 300, 1024]),
    "--routes": (BATCHED, [1, 30, 5000, 30000, 200000]),
    "--connections": (SINGLE, [1, 10, 300, 1500, 7000, 30000]),
    "--per-write": ("--connections 16", [1, 2, 3, 7, 30, 300]),
    "--flows": ("", [1, 100, 10000, 50000, 250000]),
}


def reports(rig: str, case: str, load: str, effort: Effort) -> list[dict[str, Any]]:
    """What shunt-gen says in each run of a case, with further options."""
    varied = replace(CASES[case], load=f"{CASES[case].load} {load}")
    return [take_sample(rig, varied, effort.seconds).report for _ in range(effort.repeats)]


@measurement("latency")
def latency(effort: Effort) -> Iterator[Row]:
    """p50, p99 and p99.9 at a steady rate, beside the peers"""
    for case, rate, peers in (("single", 20000, PEERS), ("single", 2000, PEERS),
                              ("passthrough", 20000, ("nftables",))):
        # By default 10,000 messages or more, so that p99.9 stands on ten.
        enough = Effort(min(effort.repeats, 3), effort.seconds * max(1, 20000 / rate))
        for rig in "shunt_memif", "shunt_af_xdp", *peers:
            runs = [run["latency"] for run in reports(rig, case, f"--rate {rate}", enough)]
            yield (f"`{case}` at {rate:,} a second, `{rig}`",
                   {f"{share}, µs": 1e6 * median(run[share] for run in runs)
                    for share in ("p50", "p99", "p99.9")})


@measurement("opening")
def opening(effort: Effort) -> Iterator[Row]:
    """new connections a second, beside the peers"""
    briefly = Effort(min(effort.repeats, 3), 0.01)
    for label, case, load, rigs in (
            ("100,000 senders", "connections-100k", "", ("shunt", "shunt_memif")),
            ("4,000 senders", "single", "--connections 4000", ("shunt_af_xdp", *PEERS)),
            ("500 senders with TLS", "tls", "--connections 500", ("shunt_af_xdp", "haproxy")),
            ("1,000,000 flows", "passthrough-1m", "", ("shunt", "shunt_memif")),
            ("50,000 flows", "passthrough", "--flows 50000", ("shunt_af_xdp", "nftables"))):
        for rig in rigs:
            runs = [run["opening"] for run in reports(rig, case, load, briefly)]
            columns = {"A second of the forwarder's time": "per_busy_second",
                       "A second by the wall clock": "per_second"}
            yield f"{label}, `{rig}`", {column: median(run[key] for run in runs)
                                        for column, key in columns.items() if runs[0][key]}


@measurement("sweep")
def sweep(effort: Effort) -> Iterator[Row]:
    """the worker's time at sizes and fan-outs that no case has, to show cliffs"""
    briefly = Effort(min(effort.repeats, 3), min(effort.seconds, 0.2))
    for option, (load, values) in SWEEPS.items():
        case = "passthrough" if option == "--flows" else "single"
        earlier = None
        for value in values:
            size = {"--body": 160 + value, "--name": 336 + 2 * value}.get(option, 1)
            # A write of 64 large frames would be several turns in one.
            fewer = f"--per-write {max(65536 // size, 1)}" if size > 1024 else ""
            runs = reports("shunt", case, f"{load} {fewer} {option} {value}", briefly)
            nanoseconds = 1e9 / median(run["per_busy_second"] for run in runs)
            figures = {"ns each": nanoseconds}
            if earlier:
                figures["Step"] = nanoseconds / size / earlier
            earlier = nanoseconds / size
            yield f"`{option} {value}`", figures
