"""The soak's passthrough load: clients whose every byte must come back from the right server."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Collection

from harness.network import Host

PAUSE = 0.1


@dataclass
class Tally:
    flows: int = 0
    resets: int = 0
    bytes: int = 0


def serve(server: socket.socket) -> None:
    """Names its port to each client, and then echoes."""
    def echo(end: socket.socket) -> None:
        with end, suppress(OSError):
            end.sendall(end.getsockname()[1].to_bytes(2, "big"))
            while data := end.recv(1 << 16):
                end.sendall(data)

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=echo, args=[server.accept()[0]], daemon=True).start()

    server.settimeout(None)
    threading.Thread(target=accept, daemon=True).start()


def converse(host: Host, listener: tuple[str, int], server_ports: Collection[int],
             stop: threading.Event, exchanges_per_flow: int) -> Tally:
    """A reset is a fault, unless there are two servers to fail over between."""
    random, tally = Random(exchanges_per_flow), Tally()
    while not stop.is_set():
        tally.flows += 1
        try:
            with host.socket() as client, client.makefile("rb") as replies:
                client.connect(listener)
                port = int.from_bytes(replies.read(2), "big")
                assert port in server_ports, f"{listener} led to port {port}"
                for _ in range(exchanges_per_flow):
                    if stop.wait(PAUSE):
                        break
                    data = random.randbytes(random.randrange(1, 30000))
                    client.sendall(data)
                    assert replies.read(len(data)) == data, f"bytes differ through {listener}"
                    tally.bytes += 2 * len(data)
        except (ConnectionResetError, BrokenPipeError):
            if len(server_ports) == 1:
                raise
            tally.resets += 1
    return tally
