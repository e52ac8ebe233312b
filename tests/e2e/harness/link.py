"""A cable that loses and delays Ethernet frames, for kernels without netem."""

import select
import socket
import threading
import time
from collections import deque
from contextlib import closing, suppress
from random import Random
from typing import Callable

from .lab import Lab
from .network import Host, Lan

ETH_P_ALL, SO_RCVBUFFORCE = 3, 33
IPV4 = b"\x08\x00"


class Link:
    """Joins `lab.lan` to `far`, another segment of its subnet. The settings may change meanwhile.

    Each IP packet that `is_exposed` picks is lost with the chance `loss`, and every one longer than
    `mtu` without a word. `delay` is in seconds, each way.
    """

    def __init__(self, lab: Lab, loss: float = 0, delay: float = 0, mtu: int = 1500) -> None:
        self.loss, self.delay, self.mtu = loss, delay, mtu
        self.is_exposed: Callable[[bytes], bool] = lambda frame: True
        self.lost = 0
        self.far = lab.add_lan(str(lab.lan.subnet))
        host = lab.enter_context(closing(Host()))
        self._ends = [lab.enter_context(self._plug(host, lan)) for lan in (lab.lan, self.far)]
        self._is_open = True
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()
        lab.callback(self._close)

    @staticmethod
    def _plug(host: Host, lan: Lan) -> socket.socket:
        end = host.socket(socket.AF_PACKET, socket.SOCK_RAW)
        end.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        end.bind((lan.plug(host), ETH_P_ALL))
        end.settimeout(None)
        return end

    def _close(self) -> None:
        self._is_open = False
        self._thread.join()

    def _loses(self, frame: bytes, random: Random) -> bool:
        return frame[12:14] == IPV4 and (
            len(frame) - 14 > self.mtu or (self.is_exposed(frame) and random.random() < self.loss))

    def _carry(self) -> None:
        random = Random(1)
        on_the_way: deque[tuple[float, socket.socket, bytes]] = deque()
        while self._is_open:
            wait = max(on_the_way[0][0] - time.monotonic(), 0) if on_the_way else 0.05
            for end in select.select(self._ends, [], [], wait)[0]:
                other = self._ends[end is self._ends[0]]
                with suppress(BlockingIOError):
                    for _ in range(64):
                        frame = end.recv(2048, socket.MSG_DONTWAIT)
                        if self._loses(frame, random):
                            self.lost += 1
                        else:
                            on_the_way.append((time.monotonic() + self.delay, other, frame))
            while on_the_way and on_the_way[0][0] <= time.monotonic():
                _, other, frame = on_the_way.popleft()
                other.send(frame)
