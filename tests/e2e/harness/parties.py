"""The commands that are built on libshunt, as processes on a lab's hosts."""

import subprocess
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import IO, Iterable, Optional, Sequence
from uuid import UUID

from .certificates import Authority, Identity
from .daemon import SHUNT, Daemon
from .lab import Lab, route
from .network import Host
from .waiting import PATIENCE, wait_until

numbers = count(1)


def numbered(first: int, end: int) -> list[bytes]:
    return [b"line %d" % number for number in range(first, end)]


class Party:
    """A process whose output goes to files. Its input is a pipe, unless it is given a file."""

    def __init__(self, directory: Path, host: Host, command: Sequence[object],
                 source: Optional[Path] = None, sink: Optional[Path] = None) -> None:
        number = next(numbers)
        self.output = sink or directory / f"party{number}.out"
        self._log = directory / f"party{number}.log"
        with host.entered(), open(self.output, "wb") as output, open(self._log, "wb") as log, \
                open(source or "/dev/null", "rb") as given:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *map(str, command)], cwd=directory,
                stdin=given if source else subprocess.PIPE, stdout=output, stderr=log)

    @property
    def input(self) -> IO[bytes]:
        assert self.process.stdin
        return self.process.stdin

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    def lines(self) -> list[bytes]:
        return self.output.read_bytes().split(b"\n")[:-1]

    def write(self, lines: Iterable[bytes]) -> None:
        self.input.write(b"".join(line + b"\n" for line in lines))
        self.input.flush()

    def wait(self, lines: int) -> list[bytes]:
        """All lines of its output, once there are that many."""
        wait_until(lambda: len(self.lines) >= lines,
                   lambda: f"{lines} lines, of which {len(self.lines)} came\n{self.log}")
        return self.lines

    def wait_for_log(self, text: str) -> None:
        wait_until(lambda: text in self.log, lambda: f"{text!r} in the log:\n{self.log}")

    def finish(self, status: int = 0) -> str:
        """Ends its input, waits for it to exit with that status, and returns its log."""
        self._end_input()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE)
        if self.process.returncode != status:
            raise RuntimeError(f"its exit status is {self.process.returncode}:\n{self.log}")
        return self.log

    def stop(self, status: int = 0) -> str:
        self.process.terminate()
        return self.finish(status)

    def close(self) -> None:
        """Kills it, as a crash would."""
        self.process.kill()
        self.process.wait()
        self._end_input()
        if "Sanitizer" in self.log or "runtime error:" in self.log:
            raise RuntimeError(self.log)

    def _end_input(self) -> None:
        if self.process.stdin:
            with suppress(BrokenPipeError):
                self.process.stdin.close()


@dataclass(frozen=True)
class Site:
    """Where a service lives. Any number of processes may serve there, one after another."""

    lab: Lab
    host: Host
    service: str
    instance: UUID
    port: int = 4022
    identity: Optional[Identity] = None
    address: str = ""  # by default the host's

    @property
    def listen(self) -> str:
        address = self.address or self.host.address
        return f"[{address}]:{self.port}" if ":" in address else f"{address}:{self.port}"

    @property
    def url(self) -> str:
        return f"tcp://{self.listen}"

    def route(self, **attributes: object) -> str:
        return route(self.service, self.url, broker_instance=self.instance, **attributes)

    def certified(self, ca: Authority) -> "Site":
        return replace(self, identity=ca.issue(self.service, self.address or self.host.address))

    def beside(self, instance: Optional[UUID] = None) -> "Site":
        """The same service on the next port: a mirror partner, or with `instance` a twin."""
        return replace(self, port=self.port + 1, instance=instance or self.instance)

    def run(self, command: Sequence[object], source: Optional[Path] = None,
            sink: Optional[Path] = None) -> Party:
        return self.lab.enter_context(closing(
            Party(self.lab.directory, self.host, command, source, sink)))

    def start(self, command: str, via: Daemon | str, *options: object,
              source: Optional[Path] = None, sink: Optional[Path] = None) -> Party:
        encryption = self.identity.options() if self.identity else ["--encryption=disabled"]
        address = via if isinstance(via, str) else via.url.removeprefix("tcp://")
        return self.run([SHUNT, command, "--via", address, "--listen", self.listen,
                         "--service", self.service, "--broker-instance", self.instance,
                         *encryption, *options], source, sink)

    def serve(self, via: Daemon | str, *options: object, sink: Optional[Path] = None) -> Party:
        party = self.start("recv", via, *options, sink=sink)
        self.wait_until_listening()
        return party

    def wait_until_listening(self) -> None:
        wait_until(lambda: self.host.run(f"ss -Hltn sport = {self.port}"), f"{self.url} to listen")


def shop_and_orders(lab: Lab) -> tuple[Site, Site]:
    """An initiator on the lab's client, and a target on its server."""
    return (Site(lab, lab.client, "Shop", UUID("50505050-0000-4000-8000-000000000001")),
            Site(lab, lab.server, "Orders", UUID("e0e0e0e0-0000-4000-8000-000000000001")))


class Scene:
    """Shop and Orders with one forwarder between them, and a second Shop to ping from."""

    def __init__(self, lab: Lab) -> None:
        self.shop, self.orders = shop_and_orders(lab)
        self.monitor = self.shop.beside(UUID(int=7))
        self.daemon = lab.shuntd(self.shop.route(), self.orders.route(), self.monitor.route())

    def send(self, *options: object, source: Optional[Path] = None) -> Party:
        return self.shop.start("send", self.daemon, "--to=Orders", *options, source=source)

    def recv(self, *options: object, sink: Optional[Path] = None) -> Party:
        return self.orders.serve(self.daemon, *options, sink=sink)

    def ping(self, *options: object) -> Party:
        return self.monitor.start("ping", self.daemon, "--to=Orders", "--timeout=30", *options)
