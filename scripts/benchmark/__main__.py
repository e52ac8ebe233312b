"""Measures Shunt and its peers in turn, each on one core, and reports the medians."""

import argparse
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
from pathlib import Path
from statistics import median

from harness.daemon import ROOT

from .cases import CASES
from .measurement import MEASUREMENTS, Effort
from .publish import publish
from .report import (Results, Samples, as_text, goals_table, measurement_table, millions, number,
                     samples_table)
from .rigs import RIGS, take_sample
from .run import RunFailed


def load_measurements() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "__main__":
            importlib.import_module(f"{__package__}.{module.name}")


def parse_arguments(words: list[str]) -> argparse.Namespace:
    listing = ["cases:", *(f"  {name:18}{case.load}" for name, case in CASES.items()),
               "", "measurements:",
               *(f"  {name:18}{(function.__doc__ or ' ').splitlines()[0]}"
                 for name, function in MEASUREMENTS.items())]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__,
                                     epilog="\n".join(listing),
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="CASE",
                        help="a case, a measurement, or all (the cases)")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument("--publish", action="store_true", help="write them into the manual too")
    parser.add_argument("--from", dest="saved", type=Path, metavar="FILE",
                        help="measure nothing, and take what an earlier --json printed")
    parser.add_argument("--rigs", type=lambda text: text.split(","), default=list(RIGS),
                        metavar="RIG,...", help=f"of the cases: {', '.join(RIGS)}")
    parser.add_argument("--repeats", type=int, default=5, metavar="N", help="runs of each (5)")
    parser.add_argument("--seconds", type=float, default=0.5, metavar="S",
                        help="measured time in each run (0.5)")
    arguments = parser.parse_intermixed_args(words)
    everything = [*CASES, *MEASUREMENTS]
    for names, known in (arguments.names, [*everything, "all"]), (arguments.rigs, list(RIGS)):
        for name in names:
            if name not in known:
                parser.error(f"{name!r} is none of {', '.join(known)}")
    if not (1 <= arguments.repeats <= 100 and 0.01 <= arguments.seconds <= 600):
        parser.error("--repeats takes 1 to 100, and --seconds 0.01 to 600")
    arguments.names = list(dict.fromkeys(everything if "all" in arguments.names
                                         else arguments.names or CASES))
    return arguments


def show(progress: str, end: str = "\n") -> None:
    print(progress, end=end, file=sys.stderr, flush=True)


def sample_cases(names: list[str], rigs: list[str], effort: Effort) -> dict[str, Samples]:
    """Cases and rigs take turns, so that a slow spell of the machine falls on all of them."""
    samples: dict[str, Samples] = {name: {rig: [] for rig in CASES[name].rigs if rig in rigs}
                                   for name in names}
    for repeat in range(1, effort.repeats + 1):
        for name in names:
            for rig, taken in samples[name].items():
                show(f"{repeat}/{effort.repeats} {name} {rig}: ", end="")
                taken.append(take_sample(rig, CASES[name], effort.seconds))
                show(f"{millions(taken[-1].rate)} M {CASES[name].unit}/s")
    return samples


def summarise(name: str, samples: Samples, effort: Effort) -> dict[str, int]:
    figures = {rig: round(median(sample.rate for sample in taken))
               for rig, taken in samples.items()}
    footprint = CASES[name].footprint
    if footprint and "shunt_memif" in samples:
        base = take_sample("shunt_memif", CASES[footprint.base], effort.seconds).resident
        resident = median(sample.resident for sample in samples["shunt_memif"])
        figures[footprint.key] = round((resident - base) / footprint.count)
    return figures


def take_measurement(name: str, effort: Effort) -> dict[str, dict[str, float]]:
    rows = {}
    for label, figures in MEASUREMENTS[name](effort):
        rows[label] = figures
        show(f"{name} {label}: "
             + ", ".join(f"{column} {number(value)}" for column, value in figures.items()))
    return rows


def print_tables(results: Results, samples: dict[str, Samples]) -> None:
    for name, figures in results.items():
        if name in samples:
            print(f"\n{name}\n{as_text(samples_table(samples[name], CASES[name].unit))}")
        elif name not in CASES:
            print(f"\n{as_text(measurement_table(name, figures))}")
    if len(goals := goals_table(results)) > 1:
        print(f"\n{as_text(goals)}")
    print("\nNo figure includes a physical NIC.")


def main(words: list[str]) -> None:
    load_measurements()
    arguments = parse_arguments(words)
    effort = Effort(arguments.repeats, arguments.seconds)
    results: Results = json.loads(arguments.saved.read_text()) if arguments.saved else {}
    names = [] if arguments.saved else arguments.names
    if names and len(os.sched_getaffinity(0)) < 2 and arguments.rigs != ["shunt"]:
        sys.exit("bench: all rigs but `--rigs shunt` need a second core for the load")
    samples = sample_cases([name for name in names if name in CASES], arguments.rigs, effort)
    for name in names:
        if name in CASES:
            results[name] = summarise(name, samples[name], effort)
        else:
            results[name] = take_measurement(name, effort)
    if arguments.json:
        print(json.dumps(results, indent=2))
    else:
        print_tables(results, samples)
    if arguments.publish:
        publish(results, ROOT)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main(sys.argv[1:])
    except (RunFailed, RuntimeError, OSError, json.JSONDecodeError,
            subprocess.SubprocessError) as error:
        sys.exit(f"failed\nbench: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
