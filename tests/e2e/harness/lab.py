"""Puts hosts, peers and daemons together, and takes them down again."""

import ssl
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from textwrap import indent
from typing import Optional, Sequence
from xml.sax.saxutils import quoteattr

from .daemon import Daemon, lcores
from .frames import hello
from .network import Host, Lan, bracketed
from .peers import Sender, Service
from .waiting import wait_until


def element(tag: str, /, *children: str, **attributes: object) -> str:
    """XML, without the attributes that are None."""
    written = "".join(f" {name}={quoteattr(str(value))}"
                      for name, value in attributes.items() if value is not None)
    if not children:
        return f"<{tag}{written}/>"
    return "\n".join([f"<{tag}{written}>", *(indent(c, "  ") for c in children), f"</{tag}>"])


route_numbers = count(1)


def route(service: Optional[str], address: str, **attributes: object) -> str:
    name = attributes.pop("name", f"Route{next(route_numbers)}")
    return element("route", name=name, remote_service_name=service, address=address, **attributes)


def database(name: str, *routes: str, services: Sequence[str] = (), **attributes: object) -> str:
    offered = [element("service", name=service) for service in services]
    return element("database", *offered, *routes, name=name, **attributes)


@dataclass
class Port:
    lan: Lan
    number: int = 10
    gateway: Optional[str] = None
    second_address: str = ""  # with its length
    mtu: Optional[int] = None
    vlan: Optional[int] = None
    routes: Sequence[str] = ()

    def element(self, device: str) -> str:
        return element("port", *self.routes, device=device, gateway=self.gateway,
                       address=f"{self.lan.prefix(self.number)} {self.second_address}".strip(),
                       mtu=self.mtu, vlan=self.vlan)


class Lab(ExitStack):
    """Starts with one subnet. On it Shunt is .10, `client` is .20 and `server` is .30."""

    def __init__(self) -> None:
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="shunt-")))
        self.daemons: list[Daemon] = []
        self.service_ports = count(5001)

    @cached_property
    def lan(self) -> Lan:
        return self.add_lan("192.0.2.0/24")

    @cached_property
    def client(self) -> Host:
        return self.add_host(20)

    @cached_property
    def server(self) -> Host:
        return self.add_host(30)

    def add_lan(self, subnet: str) -> Lan:
        return self.enter_context(closing(Lan(subnet)))

    def add_host(self, number: int, lan: Optional[Lan] = None) -> Host:
        host = self.enter_context(closing(Host()))
        (lan or self.lan).join(host, number)
        return host

    def url(self, port: int) -> str:
        """An address on `server` that refuses connections until a test starts a service there."""
        return f"tcp://{self.server.address}:{port}"

    def service(self, host: Optional[Host] = None, port: int = 0, bytes_per_second: int = 0,
                receive_buffer: int = 0, tls: Optional[ssl.SSLContext] = None) -> Service:
        return self.enter_context(closing(Service(
            host or self.server, port or next(self.service_ports), bytes_per_second,
            receive_buffer, tls)))

    def sender(self, daemon: Daemon, host: Optional[Host] = None,
               greeting: bytes = hello(), tls: Optional[ssl.SSLContext] = None) -> Sender:
        return self.enter_context(closing(Sender(host or self.client, daemon.endpoint, greeting,
                                                 tls)))

    def shuntd(self, *routes: str, databases: Sequence[str] = (), ports: Sequence[Port] = (),
               listen: str = "", workers: int = 1, queues: int = 1, driver: str = "af_packet",
               megabytes: int = 1024, start: bool = True, elements: Sequence[str] = (),
               has_endpoint: bool = True, probe_interval: Optional[int] = None,
               **endpoint: object) -> Daemon:
        """`routes` are msdb's, and further keywords are attributes of <endpoint>."""
        ports = ports or [Port(self.lan)]
        host = self.enter_context(closing(Host()))
        eal = ["--no-huge", "--no-pci", "-m", str(megabytes), "--lcores", lcores(workers)]
        port_elements = []
        for index, port in enumerate(ports):
            device = f"net_{driver}{index}"
            pairs = f",qpairs={queues}" if queues > 1 else ""
            eal += ["--vdev", f"{device},iface={port.lan.plug(host)}{pairs}"]
            port_elements.append(port.element(device))

        listen = listen or ports[0].lan.address(ports[0].number)
        directory = self.directory / f"shuntd{len(self.daemons)}"
        directory.mkdir()
        daemon = Daemon(host, directory, (listen, 4022), eal)
        endpoint = {"allow": self.lan.subnet, "encryption": "disabled", **endpoint}
        if has_endpoint:
            elements = [element("endpoint", address=f"{bracketed(listen)}:4022", **endpoint),
                        *elements]
        daemon.config.write_text(element("shunt", *port_elements, *elements,
                                         database("msdb", *routes), *databases, version=1,
                                         probe_interval=probe_interval))
        self.daemons.append(daemon)
        self.callback(daemon.kill)
        if start:
            daemon.start()
        return daemon

    def audit(self) -> None:
        """Every daemon must account for every message, and then end cleanly."""
        for daemon in self.daemons:
            if daemon.is_running:
                wait_until(daemon.is_balanced, lambda: f"{daemon.ledger()} to add up")
                if daemon.stop() != 0:
                    raise RuntimeError(f"shuntd ended with {daemon.process.returncode}")
            # 1 and 2 are refusals to start, and -9 is Daemon.kill().
            elif daemon.was_launched and daemon.process.returncode not in (0, 1, 2, -9):
                raise RuntimeError(f"shuntd crashed with {daemon.process.returncode}")
            if "Sanitizer" in daemon.log or "runtime error:" in daemon.log:
                raise RuntimeError("a sanitizer reported on shuntd")
