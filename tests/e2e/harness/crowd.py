"""Too many of everything: service names, and more TCP peers than a process may have sockets."""

import socket
import struct
from contextlib import suppress
from typing import Callable, Iterable, Optional

from .frames import Message
from .lab import Lab, Port
from .link import SO_RCVBUFFORCE
from .passthrough import checksum
from .waiting import wait_until

SYN, RST, ACK = 2, 4, 16
ETH_P_IP = 0x0800
SUBNET = "198.18.0.0/15"
FIRST_CLIENT = 198 << 24 | 18 << 16 | 1
SERVER = "tcp://198.19.255.1:4022"
CLOSED_PORT = 1
AT_ONCE = 100  # few enough that no device's queue overflows

End = tuple[bytes, int]


def distinct_names(numbers: range, time_to_live: int) -> bytes:
    """A frame for each number, to a service of its own."""
    head, tail = Message("########", time_to_live=time_to_live).encode().split(b"########")
    return head + (tail + head).join(b"%08d" % number for number in numbers) + tail


class Crowd:
    """Clients in SUBNET, and SERVER, played on raw sockets. Shunt reaches them if it has `port`."""

    def __init__(self, lab: Lab) -> None:
        host = lab.add_host(1)
        self.port = Port(lab.lan, gateway=host.address)
        self._out = lab.enter_context(host.socket(kind=socket.SOCK_RAW,
                                                  protocol=socket.IPPROTO_RAW))
        self._out.settimeout(None)
        self._in = lab.enter_context(host.socket(socket.AF_PACKET, socket.SOCK_DGRAM))
        self._in.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 4 << 20)
        self._in.bind(("eth0", ETH_P_IP))
        self._in.settimeout(0.1)
        self._expected: dict[End, int] = {}
        self.greeting = b""
        self.window = 60000

    def _send(self, source: End, to: End, flags: int, sequence: int, acknowledged: int = 0,
              data: bytes = b"") -> None:
        addresses = source[0] + to[0]
        head = struct.pack("!HHIIBBH", source[1], to[1], sequence, acknowledged % 2**32, 5 << 4,
                           flags, self.window)
        total = checksum(addresses + bytes([0, 6, 0, 20 + len(data)]) + head + data)
        self._out.sendto(b"\x45\0\0\0\0\0\0\0\x40\x06\0\0" + addresses + head + total + b"\0\0"
                         + data, (socket.inet_ntoa(to[0]), 0))

    def _send_each(self, numbers: Iterable[int], to: tuple[str, int], flags: int,
                   sequence: int) -> None:
        listener = socket.inet_aton(to[0]), to[1]
        for number in numbers:
            client = (FIRST_CLIENT + number % 100_000).to_bytes(4, "big"), 1024 + number // 100_000
            self._send(client, listener, flags, sequence)

    def knock(self, to: tuple[str, int], numbers: Iterable[int]) -> None:
        """A SYN from each of these clients."""
        self._send_each(numbers, to, SYN, 0)

    def _answer(self) -> Optional[int]:
        """Takes a segment, and returns the client whose SYN it answers, if any."""
        packet = self._in.recv(2048)
        length, source, to, source_port, port, sequence, offset, flags = struct.unpack_from(
            "!2xH8x4s4sHHI4xBB", packet)
        own, other = (to, port), (source, source_port)
        length -= 20 + offset // 4
        if flags == SYN:
            self._send(own, other, SYN | ACK, 0, sequence + 1)
        elif flags == SYN | ACK:
            self._send(own, other, ACK, 1, sequence + 1, self.greeting)
        elif length and self.window:
            self._expected[own] = (sequence + length) % 2**32
            self._send(own, other, ACK, 1 + len(self.greeting), sequence + length)
        elif flags == ACK and (sequence + 1) % 2**32 == self._expected.get(own):  # a keepalive
            self._send(own, other, ACK, 1 + len(self.greeting), sequence + 1)
        is_answer = flags & ACK and flags & (SYN | RST)
        return int.from_bytes(to, "big") - FIRST_CLIENT if is_answer else None

    def _knock_until_answered(self, to: tuple[str, int], numbers: Iterable[int]) -> None:
        unanswered = set(numbers)

        def is_answered() -> bool:
            self.knock(to, unanswered)
            with suppress(TimeoutError):
                while unanswered:
                    if (number := self._answer()) is not None:
                        unanswered.discard(number)
            return not unanswered

        wait_until(is_answered, "answers to the crowd's SYNs")

    def connect(self, to: tuple[str, int], count: int, is_done: Callable[[], bool]) -> None:
        """Up to 100,000 clients. Each sends `greeting`, and then stays idle."""
        for start in range(0, count, AT_ONCE):
            self._knock_until_answered(to, range(start, min(start + AT_ONCE, count)))

        def has_settled() -> bool:
            with suppress(TimeoutError):
                while True:
                    self._answer()
            return is_done()

        wait_until(has_settled, "the crowd's handshakes")

    def reset(self, to: tuple[str, int], count: int, is_done: Callable[[], bool]) -> None:
        def has_left() -> bool:
            for start in range(0, count, AT_ONCE):
                self._send_each(range(start, start + AT_ONCE), to, RST, 1 + len(self.greeting))
                self._knock_until_answered((to[0], CLOSED_PORT), [start])  # sets the pace
            return is_done()

        wait_until(has_left, "the crowd's resets")
