"""Passthrough listeners, and plain TCP ends that know nothing of Shunt."""

import hashlib
import json
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Optional, Sequence

from .daemon import Daemon
from .lab import Lab, element, route
from .network import Host

LISTENER = ("192.0.2.11", 4022)
SERVER_PORT = 4022


def listener(service: str = "Orders", address: str = LISTENER[0], allow: str = "192.0.2.0/24",
             **attributes: object) -> str:
    return element("passthrough", address=address, allow=allow, service=service, **attributes)


def settings(**attributes: object) -> str:
    return element("passthrough_settings", **attributes)


def shuntd(lab: Lab, *elements: str, routes: Sequence[str] = (), **options: Any) -> Daemon:
    """By default without an endpoint, and with Orders on `lab.server`."""
    options = {"has_endpoint": False, "megabytes": 512, **options}
    return lab.shuntd(*routes or [route("Orders", lab.url(SERVER_PORT), name="ToOrders")],
                      elements=elements or [listener()], **options)


def listen(lab: Lab, host: Optional[Host] = None, port: int = SERVER_PORT) -> socket.socket:
    server = lab.enter_context((host or lab.server).socket())
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind(("", port))
    server.listen(1024)
    return server


def begin_dial(lab: Lab, host: Optional[Host] = None,
               address: tuple[str, int] = LISTENER) -> socket.socket:
    """Sends the SYN, and does not wait for the answer."""
    client = lab.enter_context((host or lab.client).socket())
    patience = client.gettimeout()
    client.setblocking(False)
    client.connect_ex(address)
    client.settimeout(patience)
    return client


def accept(lab: Lab, server: socket.socket) -> socket.socket:
    accepted = lab.enter_context(server.accept()[0])
    accepted.settimeout(server.gettimeout())
    return accepted


def connect(lab: Lab, server: socket.socket, host: Optional[Host] = None,
            address: tuple[str, int] = LISTENER) -> tuple[socket.socket, socket.socket]:
    """The client's end and the server's."""
    client = lab.enter_context((host or lab.client).socket())
    client.connect(address)
    return client, accept(lab, server)


def digest(end: socket.socket, size: int) -> bytes:
    hashed = hashlib.sha256()
    while size > 0 and (data := end.recv(min(size, 1 << 16))):
        hashed.update(data)
        size -= len(data)
    return hashed.digest()


def stream(sender: socket.socket, receiver: socket.socket, size: int) -> None:
    data = random.Random(size).randbytes(size)
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(digest, receiver, size)
        sender.sendall(data)
        assert received.result() == hashlib.sha256(data).digest()


def exchange(client: socket.socket, server: socket.socket, size: int = 100) -> None:
    stream(client, server, size)
    stream(server, client, size + 1)


def was_reset(end: socket.socket) -> bool:
    """Waits for the end of the stream."""
    try:
        while end.recv(1 << 16):
            pass
    except ConnectionError:
        return True
    return False


def connections(daemon: Daemon, *options: str, command: str = "connections") -> Any:
    done = daemon.shunt(command, "--json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def checksum(data: bytes) -> bytes:
    data += bytes(len(data) % 2)
    total = sum(struct.unpack(f"!{len(data) // 2}H", data))
    return struct.pack("!H", 0xffff - total % 0xffff if total % 0xffff else 0)


def send_segment(host: Host, source: tuple[str, int], destination: tuple[str, int], flags: int,
                 sequence: int, acknowledgement: int = 0) -> None:
    """A segment that the host's TCP knows nothing of."""
    header = struct.pack("!HHIIBBH", source[1], destination[1], sequence % 2**32,
                         acknowledgement % 2**32, 5 << 4, flags, 1000)
    pseudo = socket.inet_aton(source[0]) + socket.inet_aton(destination[0]) + bytes([0, 6, 0, 20])
    with host.socket(kind=socket.SOCK_RAW, protocol=socket.IPPROTO_TCP) as raw:
        raw.sendto(header + checksum(pseudo + header) + bytes(2), (destination[0], 0))


def edit(daemon: Daemon, old: str, new: str) -> None:
    """Changes the configuration, and reloads it."""
    text = daemon.config.read_text()
    assert old in text
    daemon.config.write_text(text.replace(old, new))
    done = daemon.shunt("reload")
    assert done.returncode == 0, done.stderr
