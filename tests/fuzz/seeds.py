"""Writes a fuzz target's first inputs, and a dictionary of its parser's words.

    seeds.py TARGET FOLDER DICTIONARY
"""

import json
import re
import socket
import struct
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

ROOT = Path(__file__).parents[2]
ROUTE_FILES = ROOT / "tests/e2e/route-files"
GUID = bytes([0xaa]) * 16


def scripts() -> Iterable[bytes]:
    yield from (path.read_bytes() for path in sorted(ROUTE_FILES.glob("*.sql")))
    make = b"CREATE ROUTE [a]]] WITH SERVICE_NAME=N'it''s', LIFETIME=9, ADDRESS='tcp://$(Host)'"
    yield b":connect a -U u\nBEGIN TRY BEGIN TRAN %s COMMIT END TRY BEGIN CATCH END CATCH" % make
    yield b"IF 'a'='b' OR NOT (@@ERROR<>0) %s ELSE SET NOEXEC ON\nGO 2\nDROP DATABASE msdb" % make
    yield (b"%s IF EXISTS (SELECT TOP (1) * FROM msdb.sys.routes r WITH (NOLOCK) WHERE r.address "
           b"LIKE '%%x_' AND name IN ('a') OR "
           b" broker_instance IS NULL) RETURN /* a /* b */ */ GRANT ALL TO u" % make)


def exports() -> Iterable[bytes]:
    yield from (path.read_bytes() for path in sorted(ROUTE_FILES.iterdir())
                if path.suffix in (".csv", ".txt", ".xml"))
    yield b"<row><name>r</name><lifetime>May 6 2031 8:30PM</lifetime><address>LOCAL</address></row>"
    yield b"<database name='d'><service name='s'/><route name='r' address='LOCAL'/></database>"
    yield b"<?xml version='1.0' encoding='windows-1252'?><r name='\xe4' address='tcp://[::1]'/>"
    yield b"name remote_service_name address\n---- ------------------- -------\nr s LOCAL\n(1 row)"


def frame(kind: int, rest: bytes, flags: int = 0) -> bytes:
    return struct.pack("<IBBBx", 8 + len(rest), kind, flags, 32) + rest


def hello(database: bytes = b"") -> bytes:
    return frame(1, b"SHNT" + struct.pack("<HH", 1, len(database)) + database)


def message(service: bytes, body: bytes = b"body", sender: bytes = bytes(16)) -> bytes:
    return frame(2, struct.pack("<II16s16x16sQ4H", 60000, 0, GUID, sender, 0, len(service), 1, 0, 0)
                 + service + b"F" + body)


def role(kind: int, service: bytes) -> bytes:
    return frame(kind, GUID + struct.pack("<Q", 1) + service, flags=kind == 7)


def frames() -> Iterable[bytes]:
    yield bytes([2, 0, 9, 1]) + hello(b"App") + message(b"S") + role(6, b"S") + role(7, b"")
    for size in (1000, 8200, 65536 - 82):
        yield bytes([200, 3, 50, 20]) + hello() + message(b"S", bytes(size))


# packets.c explains the steps. Conversations from 6 on are those that Shunt begins.
FIN, SYN, RST, ACK = 1, 2, 4, 16
STAMPS = b"\1\1\x08\x0a" + struct.pack(">II", 1, 0)
SACK = b"\1\1\5\x0a" + struct.pack("<ii", -50, 0)
OFFERS = b"\2\4\5\xb4\1\3\3\7\1\1\4\2"


def segment(talk: int, flags: int, data: bytes = b"", options: bytes = b"", ahead: int = 0,
            behind: int = 0, window: int = 65535) -> bytes:
    step = talk << 4 | (8 if options[:3] == b"\1\1\5" else 0)
    return (struct.pack("<BBhhHB", step, flags, ahead, -behind, window, len(options) // 4)
            + options + struct.pack("<H", len(data)) + data)


def wait(power: int) -> bytes:
    return bytes([power << 4 | 3])


def icmp_error(talk: int, kind: int, code: int) -> bytes:
    return struct.pack(">BBB4xHBxx", talk << 4 | 2, kind, code, 600, 60)


def raw(ether_type: int, rest: bytes) -> bytes:
    return struct.pack("<BH6xB5x", 9, 14 + len(rest), 2) + struct.pack(">H", ether_type) + rest


def ip(to: int, protocol: int, rest: bytes) -> bytes:
    return raw(0x800, struct.pack(">BxH4xBBxx8B", 0x45, 20 + len(rest), 1, protocol,
                                  10, 1, 0, 20, 10, 1, 0, to) + rest)


def address(text: str) -> bytes:
    return socket.inet_pton(socket.AF_INET6, text)


def ipv6(protocol: int, rest: bytes) -> bytes:
    return raw(0x86dd, struct.pack(">IHBB", 6 << 28, len(rest), protocol, 255)
               + address("fd00::20") + address("fd00::1") + rest)


def packets() -> Iterable[bytes]:
    for talk, name, options in (0, b"", b""), (0, b"", STAMPS), (2, b"App", b""):
        start = (segment(talk, SYN, options=OFFERS + options)
                 + segment(talk, ACK, hello(name) + message(b"S", bytes(600), GUID), options)
                 + segment(6, SYN | ACK, options=OFFERS) + segment(6, ACK, hello(), behind=99))
        last = message(b"tcp://10.1.0.32/T", sender=GUID) + message(b"A") + role(6, b"A")
        yield (start + segment(talk, ACK, last[40:], options, ahead=40)
               + segment(talk, ACK, last[:40], options) + segment(6, FIN | ACK) + wait(12))
        yield (start + segment(6, ACK, options=SACK, behind=99) + icmp_error(6, 3, 4) + wait(10)
               + segment(6, ACK, window=0) + segment(talk, RST))
    through = (segment(1, SYN, options=OFFERS) + segment(6, SYN | ACK, options=OFFERS)
               + segment(1, ACK, b"data") + icmp_error(6, 3, 4) + icmp_error(1, 11, 0))
    yield through + segment(6, FIN | ACK) + segment(1, FIN | ACK) + segment(6, ACK) + wait(15)
    yield through + segment(1, RST) + segment(4, SYN) + wait(15) + wait(15)
    yield b"".join(segment(talk, flags) for flags in (SYN, ACK) for talk in (0, 2, 3, 5))
    yield (segment(4, SYN, options=OFFERS) + segment(6, SYN | ACK) + segment(4, ACK, b"data")
           + icmp_error(6, 2, 0) + icmp_error(4, 3, 0) + segment(6, RST))
    yield (segment(0, SYN) + segment(0, ACK, hello() + message(b"6")) + segment(6, SYN | ACK)
           + segment(6, ACK, hello()) + icmp_error(6, 2, 0))
    for kind, target in (135, "fd00::1"), (136, "fd00::20"), (128, "::"):
        option = bytes([kind % 2 or 2, 1, *[2] * 6])
        yield ipv6(58, bytes([kind, *bytes(7)]) + address(target) + option)
    yield ipv6(0, bytes([58, 0, 5, 2, 0, 0, 1, 0, 130, *bytes(23)])) + wait(14)
    arp = struct.pack(">HHBBH6s4B6x4B", 1, 0x800, 6, 4, 1, b"\2", 10, 1, 0, 20, 10, 1, 0, 1)
    yield raw(0x806, arp) + raw(0x8100, b"\0\7\x08\6" + arp.replace(b"\n\1", b"\n\7"))
    yield ip(1, 1, b"\x08" + bytes(15)) + ip(2, 6, struct.pack(">HH8xBB6x", 9, 4022, 0x50, SYN))


def dialogs() -> Iterable[bytes]:
    """dialogs.c explains the steps."""
    begin, send, end, deliver, repeat, lose, rewrite, pause = range(8)
    settle = [deliver, 0] * 6
    opened = [begin, 0, send, 0, *settle]
    yield bytes([*opened, send, 17 << 3 | 1, lose, 0, pause, 12, *settle, end, 0, *settle])
    yield bytes([*opened, end, 9, repeat, 0, rewrite, 0, 9, 0, 1, 20, 7, *settle, pause, 22])
    yield bytes([begin, 1, *settle, *opened, send, 0, deliver, 0, rewrite, 0, 0, 0, 1, 15, 4])


def requests() -> Iterable[bytes]:
    """Each command that the daemon's table names, bare and with every kind of argument."""
    table = (ROOT / "lib/control/commands.c").read_text(encoding="utf-8")
    arguments = {"route": "p", "hop": "tcp://db:1", "client": "10.1.0.0/24", "listener": "[::1]:1",
                 "dry_run": True, "cursor": {"kind": 0, "worker": 0, "next": 1, "began": 2}}
    for command in re.findall(r'{"(\w+)", \.', table):
        yield json.dumps({"command": command}).encode()
        yield json.dumps({"command": command, **arguments}).encode()


# The seeds, and the sources whose strings make the dictionary.
TARGETS: dict[str, tuple[Callable[[], Iterable[bytes]], str]] = {
    "control": (requests, "lib/control/*.c"),
    "dialogs": (dialogs, "lib/client/wire.h"),
    "export": (exports, "lib/import/rows*.c"),
    "frames": (frames, "lib/frame/*.c"),
    "packets": (packets, "lib/tcp/options.c"),
    "script": (scripts, "lib/import/[lst]*.c"),
}


def words(pattern: str) -> set[str]:
    """Short strings whole, and the keywords of long ones."""
    found = {"SHNT"}
    for path in ROOT.glob(pattern):
        for text in re.findall(r'(?<!#include )"([^"\\\n]+)"', path.read_text(encoding="utf-8")):
            found |= {text} if len(text) < 32 else set(re.findall(r"\b[A-Z_]{2,}\b", text))
    return found


def main(target: str, folder: str, dictionary: str) -> None:
    seeds, sources = TARGETS[target]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        Path(folder, f"seed-{number}").write_bytes(seed)
    Path(dictionary).write_text("".join(f'"{word}"\n' for word in sorted(words(sources))))


if __name__ == "__main__":
    main(*sys.argv[1:])
