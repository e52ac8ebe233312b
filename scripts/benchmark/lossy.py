"""Goodput over a link that loses packets, beside the kernel's own relays (docs/tcp.md)."""

import socket
import statistics
import subprocess
import threading
import time
from contextlib import suppress
from typing import Callable, Iterator

from harness.frames import Message, hello
from harness.lab import Lab, Port, route
from harness.link import Link
from harness.passthrough import LISTENER, SERVER_PORT, accept, listen, listener, shuntd
from harness.waiting import wait_until

from .measurement import Effort, Row, measurement

ENDPOINT = ("192.0.2.10", 4022)
# Debian's default. It is set by route, since each machine may have another.
CONGESTION_CONTROL = "ip route replace 192.0.2.0/24 dev eth0 congctl cubic"
HAPROXY = f"""
defaults
    timeout connect 10s
    timeout client 1h
    timeout server 1h
listen relay
    bind {ENDPOINT[0]}:{ENDPOINT[1]}
    server hop 192.0.2.30:{SERVER_PORT}
"""
NAT = """
table ip relay {
    chain inward { type nat hook prerouting priority 0; dnat to 192.0.2.30; }
    chain outward { type nat hook postrouting priority 0; masquerade; }
}
"""


def haproxy(lab: Lab, link: Link) -> tuple[str, int]:
    host, config = lab.add_host(10, link.far), lab.directory / "haproxy.cfg"
    host.run("ip route flush dev eth0")
    host.run(CONGESTION_CONTROL)
    config.write_text(HAPROXY)
    with host.entered():
        process = lab.enter_context(subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "haproxy", "-db", "-f", str(config)]))
    lab.callback(process.kill)
    wait_until(lambda: host.run("ss -Hlt"), "HAProxy to listen")
    return ENDPOINT


def kernel_nat(lab: Lab, link: Link) -> tuple[str, int]:
    host = lab.add_host(10, link.far)
    host.sysctl("net.ipv4.ip_forward", 1)
    for interface in "all", "eth0":
        host.sysctl(f"net.ipv4.conf.{interface}.send_redirects", 0)
    host.run("nft -f -", NAT)
    return ENDPOINT


def endpoint(lab: Lab, link: Link) -> tuple[str, int]:
    return lab.shuntd(route("Orders", lab.url(SERVER_PORT)), ports=[Port(link.far)]).endpoint


def passthrough(lab: Lab, link: Link) -> tuple[str, int]:
    shuntd(lab, listener(), ports=[Port(link.far)])
    return LISTENER


Relay = Callable[[Lab, Link], tuple[str, int]]
LOSS = 0.01
# By the last byte of their addresses: whose packets, to and from the relay, may be lost.
BOTH, SERVER = (20, 30), (30,)
# Each path stands beside its like: one ends TCP, and the other leaves it to the two ends.
CASES: list[tuple[str, tuple[Relay, Relay], tuple[int, ...]]] = [
    ("Endpoint, loss on both legs", (endpoint, haproxy), BOTH),
    ("Endpoint, loss towards the hop", (endpoint, haproxy), SERVER),
    ("Passthrough, loss on both legs", (passthrough, kernel_nat), BOTH)]


def flood(client: socket.socket) -> None:
    frames = Message("Orders", bytes(1000)).encode() * 64
    with suppress(OSError):
        client.sendall(hello())
        while True:
            client.sendall(frames)


def goodput(relay: Relay, lossy: tuple[int, ...], round_trip_ms: float, seconds: float) -> float:
    """Mbit/s that one sender gets through to the server, after a second to settle."""
    with Lab() as lab:
        link, server = Link(lab, delay=round_trip_ms / 2000), listen(lab)
        link.is_exposed = lambda frame: frame[29] in lossy or frame[33] in lossy
        for host in lab.client, lab.server:
            host.run("ip route flush dev eth0")
            host.run(CONGESTION_CONTROL)
        client = lab.enter_context(lab.client.socket())
        client.connect(relay(lab, link))
        threading.Thread(target=flood, args=[client], daemon=True).start()
        hop = accept(lab, server)
        link.loss = LOSS
        for span in 1, seconds:
            size, start = 0, time.monotonic()
            while (taken := time.monotonic() - start) < span:
                size += len(hop.recv(1 << 20))
        client.shutdown(socket.SHUT_RDWR)
    return size * 8e-6 / taken


@measurement("loss")
def loss(effort: Effort) -> Iterator[Row]:
    """goodput at 1% loss, beside HAProxy and nftables on the same link"""
    for round_trip in 2, 20:
        for label, relays, lossy in CASES:
            runs = [[goodput(relay, lossy, round_trip, max(effort.seconds, 10)) for relay in relays]
                    for _ in range(min(effort.repeats, 3))]
            own, peer = (statistics.mean(column) for column in zip(*runs))
            yield f"{label}, {round_trip} ms", {
                "Shunt, Mbit/s": own, "Kernel, Mbit/s": peer, "Ratio, %": 100 * own / peer}
