"""Hosts and Ethernet segments, made of network namespaces, veth pairs and bridges.

The namespaces have no names. Only descriptors and processes keep them alive, so runs cannot
collide, and nothing outlives the Python process, however it ends.
"""

import ctypes
import json
import os
import socket
import subprocess
from contextlib import contextmanager
from copy import copy
from ipaddress import ip_network
from itertools import count
from pathlib import Path
from typing import Iterator, Optional

from .waiting import PATIENCE

CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


def check(status: int) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), "network namespaces need root")


def bracketed(address: str) -> str:
    """As it stands before a port."""
    return f"[{address}]" if ":" in address else address


def current_namespace() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextmanager
def returning_home() -> Iterator[None]:
    home = current_namespace()
    try:
        yield
    finally:
        check(libc.setns(home, CLONE_NEWNET))
        os.close(home)


class Host:
    """A network namespace. Its interfaces are eth0, eth1 and so on."""

    def __init__(self) -> None:
        with returning_home():
            check(libc.unshare(CLONE_NEWNET))
            self.descriptor = current_namespace()
        self.addresses: list[str] = []
        self.interface_count = 0
        self.run("ip link set lo up")

    def close(self) -> None:
        os.close(self.descriptor)

    @property
    def address(self) -> str:
        return self.addresses[0]

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets and processes that this thread makes meanwhile belong to the host."""
        with returning_home():
            check(libc.setns(self.descriptor, CLONE_NEWNET))
            yield

    def run(self, command: str, stdin: str = "") -> str:
        with self.entered():
            done = subprocess.run(command.split(), input=stdin, capture_output=True, text=True,
                                  timeout=PATIENCE)
        if done.returncode != 0:
            raise RuntimeError(f"{command}: {done.stderr}{done.stdout}")
        return done.stdout

    def socket(self, family: Optional[int] = None, kind: int = socket.SOCK_STREAM,
               protocol: int = 0) -> socket.socket:
        """By default in the family of the host's first address."""
        usual = socket.AF_INET6 if self.addresses and ":" in self.address else socket.AF_INET
        with self.entered():
            made = socket.socket(family or usual, kind, protocol)
        made.settimeout(PATIENCE)
        return made

    def sysctl(self, name: str, value: int) -> None:
        with self.entered():
            Path("/proc/sys", *name.split(".")).write_text(str(value))

    def mac(self, interface: str = "eth0") -> str:
        return str(json.loads(self.run(f"ip -json link show {interface}"))[0]["address"])

    def filter(self, incoming: str = "", outgoing: str = "") -> None:
        """Replaces the host's nftables rules for IP packets."""
        self.run("nft -f -", f"""
            flush ruleset
            table ip test {{
                chain incoming {{ type filter hook prerouting priority 0; {incoming}
                }}
                chain outgoing {{ type filter hook postrouting priority 0; {outgoing}
                }}
            }}""")


class Lan:
    """One subnet on a bridge."""

    def __init__(self, subnet: str) -> None:
        self.subnet = ip_network(subnet)
        self.switch = Host()
        self.switch.run("ip link add switch up type bridge mcast_snooping 0")
        self.indexes = count(101)

    def close(self) -> None:
        self.switch.close()

    def overlay(self, subnet: str) -> "Lan":
        """Another subnet on the same bridge."""
        other = copy(self)
        other.subnet = ip_network(subnet)
        return other

    def address(self, number: int) -> str:
        return str(self.subnet[number])

    def prefix(self, number: int) -> str:
        return f"{self.address(number)}/{self.subnet.prefixlen}"

    def plug(self, host: Host) -> str:
        """Gives the host an interface here, with no address, and returns its name."""
        interface = f"eth{host.interface_count}"
        host.interface_count += 1
        index = next(self.indexes)
        # The kernel reports carrier up to a second late on a veth whose ends have equal indexes.
        self.switch.run(f"ip link add port{index} index {index} up "
                        f"master switch type veth peer name {interface} "
                        f"netns /proc/{os.getpid()}/fd/{host.descriptor}")
        # A veth would otherwise hand over unfinished checksums and 64 KB packets.
        host.run(f"ethtool -K {interface} tx off tso off gso off")
        host.run(f"ip link set {interface} addrgenmode none up")
        return interface

    def join(self, host: Host, number: int) -> str:
        """Plugs the host in as the subnet's address of that number."""
        interface = self.plug(host)
        at_once = "nodad" if self.subnet.version == 6 else ""
        host.run(f"ip address add {self.prefix(number)} dev {interface} {at_once}")
        host.addresses.append(self.address(number))
        return interface
