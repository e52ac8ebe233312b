"""Measures Shunt and its peers in turn, each on one core, and reports the medians."""

import argparse
import json
import os
import signal
import subprocess
import sys

from .cases import CASES
from .report import Samples, describe, medians, millions
from .rigs import RIGS, Run, RunFailed


def parse_arguments() -> argparse.Namespace:
    usual = [name for name, rig in RIGS.items() if rig.by_default]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (all)")
    parser.add_argument("--json", action="store_true", help="print the rates as JSON")
    parser.add_argument("--rigs", type=lambda text: text.split(","), default=usual,
                        metavar="RIG,...", help=f"{', '.join(RIGS)} ({','.join(usual)})")
    parser.add_argument("--repeats", type=int, default=5, metavar="N", help="runs of each (5)")
    parser.add_argument("--seconds", type=float, default=1, metavar="S",
                        help="measured time in each run (1)")
    arguments = parser.parse_intermixed_args()
    for names, known in (arguments.cases, list(CASES)), (arguments.rigs, list(RIGS)):
        for name in names:
            if name not in known:
                parser.error(f"{name!r} is none of {', '.join(known)}")
    if not (1 <= arguments.repeats <= 100 and 0.01 <= arguments.seconds <= 600):
        parser.error("--repeats takes 1 to 100, and --seconds 0.01 to 600")
    return arguments


def measure(name: str, arguments: argparse.Namespace) -> Samples:
    """The rigs take turns, so that a slow spell of the machine falls on all of them."""
    case = CASES[name]
    samples: Samples = {rig: [] for rig in case.rigs if rig in arguments.rigs}
    for repeat in range(1, arguments.repeats + 1):
        for rig, taken in samples.items():
            print(f"{name} {repeat}/{arguments.repeats} {rig}: ", end="", file=sys.stderr,
                  flush=True)
            with Run(case, arguments.seconds) as run:
                taken.append(RIGS[rig].measure(run))
            print(f"{millions(taken[-1].rate)} M {case.unit}/s", file=sys.stderr)
    return samples


def main() -> None:
    arguments = parse_arguments()
    if len(os.sched_getaffinity(0)) < 2 and arguments.rigs != ["shunt"]:
        sys.exit("bench: all rigs but `--rigs shunt` need a second core for the load")
    results = {name: measure(name, arguments) for name in dict.fromkeys(arguments.cases or CASES)}
    if arguments.json:
        print(json.dumps({name: medians(samples) for name, samples in results.items()}, indent=2))
        return
    for name, samples in results.items():
        print(f"\n{describe(name, samples)}")
    print(f"\nMedians of {arguments.repeats}. What was forwarded was verified, except by testpmd. "
          "No figure includes a physical NIC.")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except (RunFailed, RuntimeError, OSError, subprocess.TimeoutExpired) as error:
        sys.exit(f"failed\nbench: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
