"""What every rig is made of: two hosts, two cores, the generator and shuntd."""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.certificates import Authority
from harness.daemon import BUILD, Daemon
from harness.network import Host

from .cases import Case

SHUNT_GEN = BUILD / "app/shunt-gen/shunt-gen"

FORWARDER, PORT = "198.18.0.1", 4022
GENERATOR, FIRST_HOP_PORT, HOPS = "198.18.0.2", 5000, 16
SHARED_LOAD = (f"--forwarder {FORWARDER} --port {PORT} --local {GENERATOR}/24 "
               f"--hop-port {FIRST_HOP_PORT} --hops {HOPS} --routes 1000 --name 40")
# The peers do best with long turns and much under way, since they then read more at a time.
SOCKET_LOAD = "--turn 2048 --window 32768 --warm-up 0.5"
EAL = "--no-huge --no-pci -m 1024"


class RunFailed(Exception):
    pass


@dataclass(frozen=True)
class Sample:
    """Messages per second of the wall clock, and per second of the forwarder's time if known."""
    wall: float
    busy: float | None
    report: dict[str, Any] = field(default_factory=dict)  # all that shunt-gen said
    resident: int = 0  # bytes of shuntd's memory at the end

    @property
    def rate(self) -> float:
        return self.busy or self.wall


class Run(ExitStack):
    """Two hosts, two cores, and the processes of one measurement."""

    def __init__(self, case: Case, seconds: float) -> None:
        super().__init__()
        self.case = case
        self.seconds = seconds
        cpus = sorted(os.sched_getaffinity(0))
        self.load_cpu, self.forwarder_cpu = cpus[0], cpus[-1]
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="shunt-")))
        self.load_host = self.enter_context(closing(Host()))
        self.forwarder_host = self.enter_context(closing(Host()))
        self.identity = (Authority(self.directory).issue("both", FORWARDER, GENERATOR)
                         if case.tls else None)

    @property
    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")

    def start(self, host: Host, cpu: int, command: list[str],
              **variables: str) -> "subprocess.Popen[str]":
        """Starts a process that cannot outlive this one. Its standard error goes to the log."""
        with host.entered(), open(self.directory / "log", "a") as log:
            process = self.enter_context(subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "taskset", "--cpu-list", str(cpu), *command],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True,
                env={**os.environ, "RUNTIME_DIRECTORY": str(self.directory), **variables}))
        self.callback(process.kill)
        return process

    def shunt_gen(self, host: Host, cpu: int, mode: str, options: str,
                  program: Path = SHUNT_GEN, **variables: str) -> str:
        words = f"{SHARED_LOAD} {self.case.load} --seconds {self.seconds} {options}".split()
        tls = self.identity.options() if self.identity else []
        process = self.start(host, cpu, [str(program), mode, *tls, *words], **variables)
        output, _ = process.communicate(timeout=self.seconds + 120)
        if process.returncode != 0:
            raise RunFailed(f"{program.name} ended with {process.returncode}:\n{self.log}")
        return output

    def measure(self, host: Host, cpu: int, mode: str, options: str = "") -> Sample:
        result = json.loads(self.shunt_gen(host, cpu, mode, f"--json {options}"))
        return Sample(result["per_second"], result["per_busy_second"], result)

    def measure_on_sockets(self, options: str = "") -> Sample:
        return self.measure(self.load_host, self.load_cpu, "sockets", f"{SOCKET_LOAD} {options}")

    def join_hosts(self) -> None:
        """With a veth pair, whose offloads are on. Only the load's end gets an address."""
        # The kernel reports carrier up to a second late on a veth whose ends have equal indexes.
        self.load_host.run(f"ip link add eth0 index 100 up type veth peer name eth0 "
                           f"netns /proc/{os.getpid()}/fd/{self.forwarder_host.descriptor}")
        self.forwarder_host.run("ip link set eth0 up")
        add_address(self.load_host, GENERATOR)

    def start_shuntd(self, device: str, arguments: str) -> Daemon:
        """One worker has the forwarder's core. The control core, nearly idle, shares the load's."""
        eal = (f"{EAL} --lcores 0@{self.load_cpu},1@{self.forwarder_cpu} "
               f"--vdev {device},{arguments}")
        daemon = Daemon(self.forwarder_host, self.directory, (FORWARDER, PORT), eal.split())
        daemon.config.write_text(
            self.shunt_gen(self.load_host, self.load_cpu, "config", f"--device {device}"))
        self.callback(daemon.kill)
        daemon.start()
        return daemon

    def measure_peer(self, protocol: str, command: list[str], **variables: str) -> Sample:
        self.join_hosts()
        add_address(self.forwarder_host, FORWARDER)
        peer = self.start(self.forwarder_host, self.forwarder_cpu, command,
                          LISTEN=f"{FORWARDER}:{PORT}", **variables)
        return self.measure_on_sockets(f"--protocol {protocol} --cpu-of {peer.pid}")


def add_address(host: Host, address: str) -> None:
    """Reno is the kernel's cheapest congestion control, and the default varies by machine."""
    host.run(f"ip address add {address}/24 dev eth0 noprefixroute")
    host.run("ip route add 198.18.0.0/24 dev eth0 congctl reno")
