"""A shuntd process, seen as an operator sees it: by its log, its signals and `shunt`."""

import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from .network import Host, bracketed
from .waiting import PATIENCE, wait_until

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("SHUNT_BUILD") or ROOT / "build").resolve()
SHUNT = BUILD / "app/shunt/shunt"
SHUNTD = BUILD / "app/shuntd/shuntd"

# Each daemon has a hosts file of its own, and no name server but the one a test may give it.
WITH_OWN_NAMES = """
    for file in hosts resolv.conf; do mount --bind "$0/$file" "/etc/$file" || exit; done
    exec "$@"
"""


def run(*command: str | Path) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def lcores(workers: int) -> str:
    """Puts the workers on the CPUs there are, sharing them if need be."""
    cpus = sorted(os.sched_getaffinity(0))
    return ",".join(f"{lcore}@{cpus[(os.getpid() + lcore) % len(cpus)]}"
                    for lcore in range(workers + 1))


class Daemon:
    def __init__(self, host: Host, directory: Path, endpoint: tuple[str, int],
                 eal: list[str]) -> None:
        self.host = host
        self.directory = directory
        self.endpoint = endpoint
        self.url = f"tcp://{bracketed(endpoint[0])}:{endpoint[1]}"
        self.eal = eal
        self.config = directory / "shunt.xml"
        self.control = directory / "control"
        self.hosts_file = directory / "hosts"
        self.hosts_file.touch()
        (directory / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30\n")
        (directory / "log").touch()
        self.process: subprocess.Popen[bytes]
        self.was_launched = False

    @property
    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")

    @property
    def is_running(self) -> bool:
        return self.was_launched and self.process.poll() is None

    def launch(self) -> None:
        with self.host.entered(), open(self.directory / "log", "a") as log:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "unshare", "--mount",
                 "sh", "-c", WITH_OWN_NAMES, self.directory,
                 SHUNTD, *self.eal, "--", "--config", self.config, "--control", self.control],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True,
                env={**os.environ, "RUNTIME_DIRECTORY": str(self.directory)})
        self.was_launched = True

    def start(self) -> None:
        self.launch()
        wait_until(lambda: not self.is_running or self.shunt("status").returncode == 0,
                   "shuntd to start")
        if not self.is_running:
            raise RuntimeError(f"shuntd did not start:\n{self.log}")

    def wait_for_exit(self) -> int:
        return self.process.wait(PATIENCE)

    def stop(self) -> int:
        """Ends it in order, but without waiting for the drain."""
        def has_ended() -> bool:
            self.process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(0.2)
            return not self.is_running

        wait_until(has_ended, "shuntd to stop")
        return self.process.returncode

    def kill(self) -> None:
        if self.is_running:
            self.process.kill()
            self.process.wait()

    def heap_bytes(self) -> int:
        """What is resident and private, outside the memory that DPDK reserved at start."""
        maps = re.findall(r"^(\w+)-(\w+) (.*)$(?s:.*?)^Anonymous: +(\d+)",
                          Path(f"/proc/{self.process.pid}/smaps").read_text(), re.MULTILINE)
        start = min(int(low, 16) for low, _, name, _ in maps if "nohuge" in name)
        end = start + (int(self.eal[self.eal.index("-m") + 1]) << 20)
        return sum(int(kb) << 10 for low, _, _, kb in maps if not start <= int(low, 16) < end)

    def shunt(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return run(SHUNT, *arguments, "--control", self.control)

    def report(self, command: str) -> Any:
        done = self.shunt(command, "--json")
        if not done.stdout:
            raise RuntimeError(f"shunt {command} failed: {done.stderr}")
        return json.loads(done.stdout)

    def rewrite(self, old: str, new: str) -> None:
        """Edits the configuration file."""
        text = self.config.read_text()
        if old not in text:
            raise ValueError(f"the configuration has no {old!r}")
        self.config.write_text(text.replace(old, new))

    def reload(self, old: str = "", new: str = "") -> Any:
        self.rewrite(old, new)
        return self.report("reload")

    def counter(self, name: str) -> int:
        """By a name such as "messages.dropped.expired"."""
        value = self.report("stats")
        for key in name.split("."):
            value = value[key]
        return int(value)

    def wait_for(self, name: str, at_least: int = 1) -> int:
        wait_until(lambda: self.counter(name) >= at_least,
                   lambda: f"{name} to reach {at_least}; it is {self.counter(name)}")
        return self.counter(name)

    def wait_for_log(self, text: str) -> None:
        wait_until(lambda: text in self.log, f"{text!r} in the log")

    def ledger(self) -> dict[str, int]:
        """What became of the messages, with drops by reason and without zeros."""
        messages = self.report("stats")["messages"]
        messages.update(messages.pop("dropped"))
        return {name: count for name, count in messages.items() if count}

    def expect(self, **fates: int) -> None:
        """Waits until exactly these are the fates of all messages received."""
        wanted = {name: count for name, count in fates.items() if count}
        if wanted:
            wanted["received"] = sum(wanted.values())
        wait_until(lambda: self.ledger() == wanted, lambda: f"{wanted}; it is {self.ledger()}")

    def is_balanced(self) -> bool:
        ledger = self.ledger()
        return ledger.pop("received", 0) == sum(ledger.values())
