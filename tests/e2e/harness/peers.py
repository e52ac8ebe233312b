"""Shunt's peers, on ordinary kernel sockets: senders dial it, and it dials services."""

import socket
import ssl
import struct
import threading
import time
from contextlib import suppress
from typing import Iterable, Optional

from .frames import Message, hello, take_frames
from .network import Host, bracketed
from .waiting import wait_until


def reset_on_close(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class Sender:
    def __init__(self, host: Host, endpoint: tuple[str, int], greeting: bytes = hello(),
                 tls: Optional[ssl.SSLContext] = None) -> None:
        self.socket = host.socket()
        try:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.socket.connect(endpoint)
            if tls:
                self.socket = tls.wrap_socket(self.socket, server_hostname=endpoint[0])
            self.socket.sendall(greeting)
        except OSError:
            self.socket.close()
            raise

    def close(self) -> None:
        self.socket.close()

    def send(self, *messages: Message) -> None:
        self.send_all(messages)

    def send_all(self, messages: Iterable[Message]) -> None:
        self.socket.sendall(b"".join(message.encode() for message in messages))

    def read_to_end(self) -> bytes:
        """What Shunt sent before its FIN. A reset raises ConnectionResetError."""
        return b"".join(iter(lambda: self.socket.recv(4096), b""))


class Service:
    """Keeps every message that arrives. Clear `reading` to make it stop taking any."""

    expected_greeting = hello()

    def __init__(self, host: Host, port: int, bytes_per_second: int = 0,
                 receive_buffer: int = 0, tls: Optional[ssl.SSLContext] = None) -> None:
        self.url = f"tcp://{bracketed(host.address)}:{port}"
        self.messages: list[Message] = []
        self.connections: list[socket.socket] = []
        self.reading = threading.Event()
        self.reading.set()
        self._bytes_per_second = bytes_per_second
        self._tls = tls
        self._faults: list[ValueError] = []
        self._readers: list[threading.Thread] = []

        self._listener = host.socket()
        self._listener.settimeout(None)
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if receive_buffer:
            self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self._listener.bind(("", port))
        self._listener.listen()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def wait(self, count: int) -> list[Message]:
        """All messages so far, once there are at least `count`."""
        wait_until(lambda: len(self.messages) >= count or bool(self._faults),
                   lambda: f"{count} messages at {self.url}, which has {len(self.messages)}")
        self._raise_fault()
        return list(self.messages)

    def close(self) -> None:
        """Stops listening and resets every connection, as a crash would."""
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        for connection in self.connections:
            with suppress(OSError):
                reset_on_close(connection)
                socket.socket.shutdown(connection, socket.SHUT_RD)
        self.reading.set()
        for reader in self._readers:
            reader.join()
        self._raise_fault()

    def _raise_fault(self) -> None:
        if self._faults:
            raise self._faults[0]

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                if self._tls:
                    connection = self._tls.wrap_socket(connection, server_side=True,
                                                       do_handshake_on_connect=False)
                self.connections.append(connection)
                self._readers.append(
                    threading.Thread(target=self._serve, args=[connection], daemon=True))
                self._readers[-1].start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            connection.sendall(hello())
            try:
                self._read(connection)
            except ValueError as fault:
                self._faults.append(fault)

    def _take(self, connection: socket.socket, frames: list[bytes]) -> None:
        self.messages += [Message.decode(frame) for frame in frames]

    def _read(self, connection: socket.socket) -> None:
        stream, greeted = bytearray(), False
        while self.reading.wait() and self._listener.fileno() >= 0:
            data = connection.recv(65536)
            if not data:
                return
            stream += data
            frames = take_frames(stream)
            if frames and not greeted:
                if frames.pop(0) != self.expected_greeting:
                    raise ValueError(f"{self.url}: the first frame is not a forwarder's HELLO")
                greeted = True
            self._take(connection, frames)
            if self._bytes_per_second:
                time.sleep(len(data) / self._bytes_per_second)
