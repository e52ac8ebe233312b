"""Forwarders that share an address behind a router, with the BIRD files of config/bird."""

import json
from contextlib import closing
from dataclasses import dataclass
from typing import Sequence

from . import passthrough
from .daemon import ROOT, SHUNT, Daemon
from .lab import Lab, Port
from .network import Host
from .parties import Party
from .waiting import wait_until

SHARED = "203.0.113.1"
CLIENTS = "198.51.100.0/24"


@dataclass
class Forwarder:
    daemon: Daemon
    address: str  # its port's
    announcer: Party


class Cluster:
    """`lab.client` is behind the router, and `lab.server` beside the forwarders' ports."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.management = lab.add_lan("10.0.0.0/24")
        outside = lab.add_lan(CLIENTS)
        self.router = lab.add_host(1)
        self.management.join(self.router, 1)
        outside.join(self.router, 1)
        self.router.sysctl("net.ipv4.ip_forward", 1)
        self.router.sysctl("net.ipv4.fib_multipath_hash_policy", 1)
        self.start_bird(self.router, "router", {})
        lab.client = lab.add_host(20, outside)
        for host, gateway in (lab.client, outside.address(1)), (lab.server, lab.lan.address(1)):
            host.run(f"ip route add default via {gateway}")

    def start(self, host: Host, *command: object) -> Party:
        return self.lab.enter_context(closing(Party(self.lab.directory, host, command)))

    def start_bird(self, host: Host, name: str, changes: dict[str, str]) -> None:
        text = (ROOT / f"config/bird/{name}.conf").read_text()
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        path = self.lab.directory / f"bird{host.descriptor}.conf"
        path.write_text(text)
        self.start(host, "bird", "-f", "-c", path, "-s", path.with_suffix(".ctl"))

    def add_forwarder(self, number: int, routes: Sequence[str], rank: int = 0) -> Forwarder:
        """The endpoint is on port 4022 of the shared address, and a listener on 4023."""
        lab = self.lab
        listener = passthrough.listener("Ledger", f"{SHARED}:4023", allow=CLIENTS)
        daemon = lab.shuntd(*routes, ports=[Port(lab.lan, number, lab.lan.address(1))],
                            listen=SHARED, allow=f"{CLIENTS} {lab.lan.subnet}",
                            elements=[listener], message_forward_size=16)
        self.management.join(daemon.host, number)
        address = lab.lan.address(number)
        self.start_bird(daemon.host, "forwarder", {
            "10.0.0.11": self.management.address(number), "192.0.2.11": address,
            "RANK = 0": f"RANK = {rank}"})
        announcer = self.start(daemon.host, SHUNT, "announce", "--control", daemon.control)
        return Forwarder(daemon, address, announcer)

    def next_hops(self) -> set[str]:
        routes = json.loads(self.router.run(f"ip -json route show {SHARED}"))
        return {hop["gateway"] for route in routes for hop in route.get("nexthops", [route])
                if "gateway" in hop}

    def wait_for_bfd(self, sessions: int) -> None:
        control = self.lab.directory / f"bird{self.router.descriptor}.ctl"
        wait_until(lambda: self.router.run(f"birdc -s {control} show bfd sessions").count(" Up ")
                   == sessions, "BFD")

    def wait_for(self, *forwarders: Forwarder) -> None:
        """Until the router's kernel sends the shared address to just these."""
        wanted = {forwarder.address for forwarder in forwarders}
        wait_until(lambda: self.next_hops() == wanted,
                   lambda: f"the next hops {wanted}; they are {self.next_hops()}")
