"""A switch that tags, in user space, so that the tests need no 802.1Q in the kernel."""

import select
import socket
import struct
import threading

from .network import Host, Lan

ETH_P_ALL = 3
SOL_PACKET, PACKET_AUXDATA = 263, 8
VLAN_VALID = 1 << 4


def tagged(frame: bytes, vlan: int) -> bytes:
    return frame[:12] + struct.pack("!HH", 0x8100, vlan) + frame[12:] if vlan else frame


class Trunk:
    """Carries each of `lans` over `trunk` under its number, which is 0 for untagged."""

    def __init__(self, trunk: Lan, lans: dict[int, Lan]) -> None:
        self.host = Host()
        self._trunk = self._tap(trunk)
        self._taps = {vlan: self._tap(lan) for vlan, lan in lans.items()}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, frame: bytes) -> None:
        self._trunk.send(frame)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        for tap in self._trunk, *self._taps.values():
            tap.close()
        self.host.close()

    def _tap(self, lan: Lan) -> socket.socket:
        tap = self.host.socket(socket.AF_PACKET, socket.SOCK_RAW)
        tap.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        tap.bind((lan.plug(self.host), ETH_P_ALL))
        return tap

    def _run(self) -> None:
        vlans = {tap: vlan for vlan, tap in self._taps.items()}
        while not self._stop.is_set():
            for tap in select.select([self._trunk, *vlans], [], [], 0.05)[0]:
                # The kernel takes a tag off, and reports it beside the frame.
                frame, ((_, _, about),), _, _ = tap.recvmsg(2048, 64)
                status, tag = struct.unpack("I12xH2x", about)
                vlan = tag & 0xfff if status & VLAN_VALID else 0
                if tap in vlans:
                    self._trunk.send(tagged(frame, vlans[tap]))
                elif vlan in self._taps:
                    self._taps[vlan].send(frame)
