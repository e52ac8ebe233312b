"""The frame format, written from its description. It shares nothing with the C code."""

import struct
from dataclasses import dataclass, replace
from uuid import UUID

HELLO, DATA, ACK, END, ERROR, ROLE_QUERY, ROLE = range(1, 8)
FROM_TARGET, MORE_FRAGMENTS, PINNED = 1, 2, 4
MAX_LENGTH = 65536
NO_GUID = UUID(int=0)

HEADER = struct.Struct("<IBBBB")
MESSAGE = struct.Struct("<II16s16s16sQ4H")


def frame(kind: int, rest: bytes, flags: int = 0, hops: int = 0) -> bytes:
    return HEADER.pack(HEADER.size + len(rest), kind, flags, hops, 0) + rest


def hello(database: str = "", version: int = 1, extra: bytes = b"") -> bytes:
    name = database.encode()
    return frame(HELLO, b"SHNT" + struct.pack("<HH", version, len(name)) + name + extra)


def take_frames(stream: bytearray) -> list[bytes]:
    """Removes the whole frames from the start of `stream`."""
    frames, start = [], 0
    while len(stream) - start >= HEADER.size:
        length, _, _, _, zero = HEADER.unpack_from(stream, start)
        if not HEADER.size <= length <= MAX_LENGTH or zero:
            raise ValueError(f"bad frame header {stream[start:start + HEADER.size].hex()}")
        if start + length > len(stream):
            break
        frames.append(bytes(stream[start:start + length]))
        start += length
    del stream[:start]
    return frames


@dataclass(frozen=True)
class Message:
    to_service: str
    body: bytes = b""
    sequence: int = 0
    conversation: UUID = UUID(int=1)
    to_instance: UUID = NO_GUID
    from_instance: UUID = NO_GUID
    from_service: str = "Sender"
    contract: str = "DEFAULT"
    message_type: str = "DEFAULT"
    kind: int = DATA
    flags: int = 0
    hops: int = 32
    time_to_live: int = 600_000
    fragment: int = 0

    def encode(self) -> bytes:
        names = [name.encode() for name in
                 (self.to_service, self.from_service, self.contract, self.message_type)]
        fixed = MESSAGE.pack(self.time_to_live, self.fragment, self.conversation.bytes,
                             self.to_instance.bytes, self.from_instance.bytes, self.sequence,
                             *map(len, names))
        return frame(self.kind, b"".join([fixed, *names, self.body]), self.flags, self.hops)

    @staticmethod
    def decode(data: bytes) -> "Message":
        _, kind, flags, hops, _ = HEADER.unpack_from(data)
        if kind not in (DATA, ACK, END, ERROR):
            raise ValueError(f"a frame of type {kind} is no message")
        time_to_live, fragment, conversation, to_instance, from_instance, sequence, *lengths = (
            MESSAGE.unpack_from(data, HEADER.size))
        names, at = [], HEADER.size + MESSAGE.size
        for length in lengths:
            names.append(data[at:at + length].decode())
            at += length
        return Message(names[0], data[at:], sequence, UUID(bytes=conversation),
                       UUID(bytes=to_instance), UUID(bytes=from_instance), names[1], names[2],
                       names[3], kind, flags, hops, time_to_live, fragment)

    def fixed_part(self) -> "Message":
        """Without the two fields that change on the way."""
        return replace(self, hops=0, time_to_live=0)
