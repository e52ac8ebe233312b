"""The ways to take one measurement. Each starts from nothing and leaves nothing behind."""

import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template
from typing import Callable

from harness.daemon import BUILD, Daemon
from harness.network import Host

from .cases import Case

HERE = Path(__file__).parent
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

    def shunt_gen(self, host: Host, cpu: int, mode: str, options: str) -> str:
        words = f"{mode} {SHARED_LOAD} {self.case.load} --seconds {self.seconds} {options}".split()
        process = self.start(host, cpu, [str(SHUNT_GEN), *words])
        output, _ = process.communicate(timeout=self.seconds + 120)
        if process.returncode != 0:
            log = (self.directory / "log").read_text(errors="replace")
            raise RunFailed(f"shunt-gen ended with {process.returncode}:\n{log}")
        return output

    def measure(self, host: Host, cpu: int, mode: str, options: str = "") -> Sample:
        result = json.loads(self.shunt_gen(host, cpu, mode, f"--json {options}"))
        return Sample(result["per_second"], result["per_busy_second"])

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


def resident_bytes(process: int) -> int:
    return 1024 * int(re.findall(r"Rss: *(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text())[0])


def ring(run: Run) -> Sample:
    return run.measure(run.forwarder_host, run.forwarder_cpu, "ring")


def memif(run: Run) -> Sample:
    # The socket is abstract, so it belongs to the network namespace.
    device, arguments = "net_memif0", "socket=/shunt-bench,rsize=12"
    daemon = run.start_shuntd(device, f"role=server,{arguments}")
    sample = run.measure(run.forwarder_host, run.load_cpu, "device",
                         f"--device {device} -- {EAL} --lcores 0@{run.load_cpu} --no-shconf "
                         f"--no-telemetry --vdev {device},role=client,{arguments}")
    return replace(sample, resident=resident_bytes(daemon.process.pid))


def af_xdp(run: Run) -> Sample:
    run.join_hosts()
    # af_xdp takes only what a wire would carry: finished checksums, in packets within the MTU.
    run.load_host.run("ethtool -K eth0 tx off tso off gso off")
    run.start_shuntd("net_af_xdp0", "iface=eth0")
    return run.measure_on_sockets()


def haproxy(run: Run) -> Sample:
    config = run.directory / "haproxy.cfg"
    config.write_text((HERE / "haproxy.cfg").read_text() + "".join(
        f"    server hop{hop} {GENERATOR}:{FIRST_HOP_PORT + hop}\n" for hop in range(HOPS)))
    return run.measure_peer("relay", ["haproxy", "-db", "-f", str(config)],
                            SPLICE="yes" if run.case.splice else "no")


def haproxy_in_turns(run: Run) -> Sample:
    """Sharing the load's core, as the ring rig does, HAProxy finds more work each time it runs."""
    run.load_cpu = run.forwarder_cpu
    return haproxy(run)


def nats(run: Run) -> Sample:
    return run.measure_peer("nats", ["nats-server", "--config", str(HERE / "nats.conf")],
                            GOGC="400")


def poll_in_thread(host: Host, interface: str, cpu: int) -> int:
    """Gives a veth's receive path a kernel thread on that core, and returns its process id."""
    host.run(f"ethtool -K {interface} gro on tso off")
    host.run("unshare --mount sh", "mount -t sysfs sysfs /sys && "
             f"echo 1 >/sys/class/net/{interface}/threaded")
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(FileNotFoundError, ProcessLookupError):
            if name.read_text().startswith(f"napi/{interface}-"):
                os.sched_setaffinity(int(name.parent.name), {cpu})
                return int(name.parent.name)
    raise RunFailed("the kernel's thread for the veth is not in sight; is this a container?")


def nftables(run: Run) -> Sample:
    """All that the kernel does for a packet, from receiving to sending, is one thread's time."""
    near, far = f"g{os.getpid()}", f"f{os.getpid()}"
    run.load_host.run(f"ip link add {near} index 100 up type veth peer name {far} "
                      f"netns /proc/{os.getpid()}/fd/{run.forwarder_host.descriptor}")
    host = run.forwarder_host
    host.run(f"ip link set {far} up")
    host.run(f"ip address add {FORWARDER}/24 dev {far}")
    host.sysctl("net.ipv4.ip_forward", 1)
    for interface in "all", far:
        host.sysctl(f"net.ipv4.conf.{interface}.send_redirects", 0)
    hops = ", ".join(f"{PORT + hop} : {GENERATOR} . {FIRST_HOP_PORT + hop}" for hop in range(HOPS))
    host.sysctl("net.netfilter.nf_conntrack_checksum", 0)
    host.run("nft -f -", Template((HERE / "nftables.conf").read_text()).substitute(hops=hops))
    poll_in_thread(run.load_host, near, run.load_cpu)
    thread = poll_in_thread(host, far, run.forwarder_cpu)
    # A veth's queue holds 256 packets.
    return run.measure(run.load_host, run.load_cpu, "device",
                       f"--device net_af_packet0 --turn 48 --cpu-of {thread} -- {EAL} --no-shconf "
                       f"--no-telemetry --lcores 0@{run.load_cpu} "
                       f"--vdev net_af_packet0,iface={near}")


def testpmd(run: Run) -> Sample:
    """As many packets as a turn of the ring rig go round a ring device, on a core of their own."""
    process = run.start(run.forwarder_host, run.load_cpu, (
        f"stdbuf -oL dpdk-testpmd {EAL} --no-shconf --no-telemetry --vdev net_ring0 "
        f"--lcores 0@{run.load_cpu},1@{run.forwarder_cpu} -- --interactive --forward-mode 5tswap "
        "--total-num-mbufs 8192 --txpkts 60 --mp-alloc anon --no-iova-contig").split())
    assert process.stdin and process.stdout
    print("start tx_first 8", file=process.stdin, flush=True)
    while (line := process.stdout.readline()) and "packet forwarding" not in line:
        pass
    for wait in 0.3, run.seconds:
        time.sleep(wait)
        print("show port stats 0", file=process.stdin, flush=True)
    rates = re.findall(r"Rx-pps: *(\d+)", process.communicate("stop\nquit\n", timeout=60)[0])
    if len(rates) != 2 or not int(rates[1]):
        raise RunFailed(f"testpmd forwarded nothing:\n{(run.directory / 'log').read_text()}")
    return Sample(int(rates[1]), None)


@dataclass(frozen=True)
class Rig:
    measure: Callable[[Run], Sample]
    clock: str
    is_peer: bool = False
    by_default: bool = True


RIGS = {
    "shunt": Rig(ring, "worker's time"),
    "shunt_memif": Rig(memif, "wall clock"),
    "shunt_af_xdp": Rig(af_xdp, "wall clock"),
    "haproxy": Rig(haproxy, "CPU time", is_peer=True),
    "haproxy_in_turns": Rig(haproxy_in_turns, "CPU time", is_peer=True, by_default=False),
    "nats": Rig(nats, "CPU time", is_peer=True),
    "nftables": Rig(nftables, "CPU time", is_peer=True),
    "testpmd": Rig(testpmd, "wall clock", is_peer=True),
}


def take_sample(rig: str, case: Case, seconds: float) -> Sample:
    with Run(case, seconds) as run:
        return RIGS[rig].measure(run)
