"""The server's side of TDS 7.4, as far as a login and a batch need it."""

import socket
import ssl
import struct
from typing import Optional, Sequence

BATCH, REPLY, LOGIN, PRELOGIN = 1, 4, 16, 18
ENCRYPT_OFF, ENCRYPT_ON, ENCRYPT_NOT_SUPPORTED = 0, 1, 2
PACKET_HEADER = struct.Struct(">BBHHBB")
PACKET_BODY = 4096 - PACKET_HEADER.size
COLLATION = bytes([0x09, 0x04, 0xD0, 0x00, 0x34])
Value = Optional[int | str]


class Channel:
    """Whole messages over a socket, in the clear or under TLS."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.tls: Optional[ssl.SSLObject] = None
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()

    def _from_socket(self, limit: int) -> bytes:
        if not (data := self.connection.recv(limit)):
            raise ConnectionError("closed")
        return data

    def _read(self, size: int) -> bytes:
        data = b""
        while missing := size - len(data):
            try:
                data += (self.tls.read(missing) if self.tls else None) or self._from_socket(missing)
            except ssl.SSLWantReadError:
                self.incoming.write(self._from_socket(65536))
        return data

    def receive(self) -> tuple[int, bytes]:
        message = b""
        while True:
            kind, status, length, *_ = PACKET_HEADER.unpack(self._read(PACKET_HEADER.size))
            message += self._read(length - PACKET_HEADER.size)
            if status & 1:
                return kind, message

    def send(self, message: bytes, kind: int = REPLY) -> None:
        for start in range(0, len(message), PACKET_BODY):
            body = message[start:start + PACKET_BODY]
            is_last = start + PACKET_BODY >= len(message)
            packet = PACKET_HEADER.pack(kind, is_last, PACKET_HEADER.size + len(body), 51, 1, 0)
            packet += body
            if self.tls:
                self.tls.write(packet)
                packet = self.outgoing.read()
            self.connection.sendall(packet)

    def start_tls(self, context: ssl.SSLContext) -> None:
        """The handshake travels inside PRELOGIN packets; afterwards packets travel inside TLS."""
        tls = context.wrap_bio(self.incoming, self.outgoing, server_side=True)
        while not self.tls:
            self.incoming.write(self.receive()[1])
            try:
                tls.do_handshake()
                self.send(self.outgoing.read(), PRELOGIN)
                self.tls = tls
            except ssl.SSLWantReadError:
                self.send(self.outgoing.read(), PRELOGIN)


def prelogin_reply(encryption: int) -> bytes:
    options = struct.pack(">BHHBHHB", 0, 11, 6, 1, 17, 1, 0xFF)
    return options + bytes([16, 0, 0, 0, 0, 0, encryption])


def read_login(message: bytes) -> tuple[str, str, str]:
    """The user, password and database."""
    def field(position: int) -> bytes:
        offset, length = struct.unpack_from("<HH", message, position)
        return message[offset:offset + 2 * length]

    password = bytes(((b ^ 0xA5) << 4 | (b ^ 0xA5) >> 4) & 0xFF for b in field(44))
    return field(40).decode("utf-16le"), password.decode("utf-16le"), field(68).decode("utf-16le")


def read_batch(message: bytes) -> str:
    return message[int.from_bytes(message[:4], "little"):].decode("utf-16le")


def counted(text: str, width: int = 1) -> bytes:
    data = text.encode("utf-16le")
    return (len(data) // 2).to_bytes(width, "little") + data


def token(kind: int, body: bytes) -> bytes:
    return struct.pack("<BH", kind, len(body)) + body


def done(status: int = 0, row_count: int = 0) -> bytes:
    return struct.pack("<BHHQ", 0xFD, status, 0, row_count)


def login_accepted() -> bytes:
    collation = token(0xE3, bytes([7, len(COLLATION)]) + COLLATION + b"\0")
    version = b"\x01\x74\x00\x00\x04" + counted("Shunt's test server") + bytes([16, 0, 0, 0])
    return collation + token(0xAD, version) + done()


def error(number: int, text: str) -> bytes:
    body = struct.pack("<IBB", number, 1, 14) + counted(text, 2) + counted("") * 2 + bytes(4)
    return token(0xAA, body) + done(status=2)


def result(names: Sequence[str], rows: Sequence[Sequence[Value]]) -> bytes:
    """Columns that hold a number go out as int, and the others as nvarchar."""
    numeric = [any(isinstance(row[i], int) for row in rows) for i in range(len(names))]
    parts = [struct.pack("<BH", 0x81, len(names))]
    for name, is_number in zip(names, numeric):
        kind = b"\x26\x04" if is_number else struct.pack("<BH", 0xE7, 8000) + COLLATION
        parts.append(struct.pack("<IH", 0, 1) + kind + counted(name[:128]))
    for row in rows:
        parts.append(b"\xD1")
        for value, is_number in zip(row, numeric):
            if value is None:
                parts.append(b"\0" if is_number else b"\xFF\xFF")
            elif is_number:
                parts.append(struct.pack("<Bi", 4, value))
            else:
                data = str(value).encode("utf-16le")
                parts.append(struct.pack("<H", len(data)) + data)
    return b"".join(parts) + done(status=0x10, row_count=len(rows))
