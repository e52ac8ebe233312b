"""The ways to take one measurement. Each starts from nothing and leaves nothing behind."""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template
from typing import Callable

from harness.network import Host

from .cases import Case
from .run import EAL, FIRST_HOP_PORT, FORWARDER, GENERATOR, HOPS, PORT, Run, RunFailed, Sample

HERE = Path(__file__).parent


def resident_bytes(process: int) -> int:
    totals = Path(f"/proc/{process}/smaps_rollup").read_text()
    return 1024 * int(re.findall(r"Rss: *(\d+)", totals)[0])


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


def measure_packets(run: Run, interface: str, options: str = "") -> Sample:
    """A veth's queue holds 256 packets."""
    return run.measure(run.load_host, run.load_cpu, "device",
                       f"--device net_af_packet0 --turn 48 {options} -- {EAL} --no-shconf "
                       f"--no-telemetry --lcores 0@{run.load_cpu} "
                       f"--vdev net_af_packet0,iface={interface}")


def af_xdp(run: Run) -> Sample:
    run.join_hosts()
    # af_xdp takes only what a wire would carry: finished checksums, in packets within the MTU.
    run.load_host.run("ethtool -K eth0 tx off tso off gso off")
    run.start_shuntd("net_af_xdp0", "iface=eth0")
    if run.case.unit == "msg":
        return run.measure_on_sockets()
    run.load_host.run("ip address flush dev eth0")
    return measure_packets(run, "eth0")


def haproxy(run: Run) -> Sample:
    config, tls = run.directory / "haproxy.cfg", ""
    if identity := run.identity:
        both = run.directory / "haproxy.pem"
        both.write_text(identity.certificate.read_text() + identity.key.read_text())
        tls = (f"ssl crt {both} ca-file {identity.ca} verify required ssl-min-ver TLSv1.3 "
               "ciphersuites TLS_AES_128_GCM_SHA256 no-tls-tickets")
    lines = [f"bind {FORWARDER}:{PORT}",
             *(f"server hop{hop} {GENERATOR}:{FIRST_HOP_PORT + hop}" for hop in range(HOPS))]
    config.write_text((HERE / "haproxy.cfg").read_text()
                      + "".join(f"    {line} {tls}\n" for line in lines))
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
    return measure_packets(run, near, f"--cpu-of {thread}")


def cpu_seconds(process: int) -> float:
    threads = Path(f"/proc/{process}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def testpmd(run: Run) -> Sample:
    """As many packets as a turn of the ring rig go round a ring device, on a core of their own."""
    process = run.start(run.forwarder_host, run.load_cpu, (
        f"stdbuf -oL dpdk-testpmd {EAL} --no-shconf --no-telemetry --vdev net_ring0 "
        f"--lcores 0@{run.load_cpu},1@{run.forwarder_cpu} -- --interactive --forward-mode 5tswap "
        "--total-num-mbufs 8192 --txpkts 60 --mp-alloc anon --no-iova-contig "
        "--no-mlockall").split())

    def totals_after(seconds: float) -> tuple[float, ...]:
        assert process.stdin and process.stdout
        time.sleep(seconds)
        print("show port stats 0", file=process.stdin, flush=True)
        while line := process.stdout.readline():
            if packets := re.search(r"RX-packets: *(\d+)", line):
                return int(packets[1]), time.monotonic(), cpu_seconds(process.pid)
        raise RunFailed(f"testpmd ended:\n{run.log}")

    print("start tx_first 8", file=process.stdin, flush=True)
    _, start, end = map(totals_after, (0, 0.3, run.seconds))
    packets, wall, busy = (after - before for before, after in zip(start, end))
    if not packets:
        raise RunFailed(f"testpmd forwarded nothing:\n{run.log}")
    return Sample(packets / wall, packets / busy)


@dataclass(frozen=True)
class Rig:
    measure: Callable[[Run], Sample]
    clock: str
    is_peer: bool = False


RIGS = {
    "shunt": Rig(ring, "worker's time"),
    "shunt_memif": Rig(memif, "wall clock"),
    "shunt_af_xdp": Rig(af_xdp, "wall clock"),
    "haproxy": Rig(haproxy, "CPU time", is_peer=True),
    "haproxy_in_turns": Rig(haproxy_in_turns, "CPU time", is_peer=True),
    "nats": Rig(nats, "CPU time", is_peer=True),
    "nftables": Rig(nftables, "CPU time", is_peer=True),
    "testpmd": Rig(testpmd, "CPU time", is_peer=True),
}


def take_sample(rig: str, case: Case, seconds: float) -> Sample:
    with Run(case, seconds) as run:
        sample = RIGS[rig].measure(run)
    return sample
