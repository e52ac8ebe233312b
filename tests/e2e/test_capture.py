"""Capturing with dpdk-dumpcap, and reading frames with the Wireshark dissector."""

import fcntl
import os
import struct
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from uuid import UUID

import pytest

from harness.daemon import ROOT, run
from harness.frames import ACK, DATA, ROLE, ROLE_QUERY, Message, frame, hello
from harness.lab import route
from harness.waiting import PATIENCE, wait_until

DISSECTOR = ROOT / "config/monitoring/shunt.lua"
PAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")
PAGES_NEEDED = 256


def dissect(capture, *fields):
    """The values of each field, over all frames."""
    done = run("tshark", "-n", "-r", capture, "-X", f"lua_script:{DISSECTOR}",
               "-Y", "shunt || _ws.lua.error", "-T", "fields", "-e", "_ws.lua.error",
               *(word for field in fields for word in ("-e", f"shunt.{field}")))
    assert done.returncode == 0 and "Lua" not in done.stderr, done.stderr
    errors, *columns = zip(*(line.split("\t") for line in done.stdout.splitlines()))
    assert not any(errors)
    return {field: [value for cell in column if cell for value in cell.split(",")]
            for field, column in zip(fields, columns)}


def write_capture(path, *connections):
    """A pcap file of raw IP, with each connection's segments from a port of its own."""
    with open(path, "wb") as file:
        file.write(struct.pack("<IHHiIII", 0xa1b2c3d4, 2, 4, 0, 0, 65535, 101))
        for port, segments in enumerate(connections, 40000):
            sequence = 1
            for payload in segments:
                length = 40 + len(payload)
                file.write(struct.pack("<4I", 0, 0, length, length) + struct.pack(
                    ">BxH4xBB2xIIHHIIBBH4x", 0x45, length, 64, 6, 0xc0000214, 0xc000020a,
                    port, 4022, sequence, 1, 0x50, 0x18, 65535) + payload)
                sequence += len(payload)
    return path


def test_the_dissector_reads_every_field_of_split_and_packed_frames(tmp_path):
    one, two, three = (UUID(f"0{n}020304-0506-0708-090a-0b0c0d0e0f10") for n in (1, 2, 3))
    role = three.bytes + struct.pack("<Q", 2**63 + 5) + b"Pair"
    stream = b"".join([
        hello("App", extra=b"ignored"),
        Message("Läger", b"\x01\x02", 2**40, one, two, three, "From", "Terms", "Order", flags=5,
                hops=7, time_to_live=1234, fragment=3).encode(),
        Message("Bare", from_service="", contract="", message_type="", kind=ACK, flags=2).encode(),
        frame(ROLE_QUERY, role), frame(ROLE, role, flags=1)])
    none = str(UUID(int=0))
    wanted = {
        "type": "1 2 3 6 7", "version": "1", "database": "App", "answer_here": "0", "hops": "7 32",
        "time_to_live": "1234 600000", "fragment": "3 0", "conversation": f"{one} {UUID(int=1)}",
        "to_instance": f"{two} {none}", "from_instance": f"{three} {none}",
        "sequence": f"{2**40} 0", "to_service": "Läger Bare", "from_service": "From",
        "contract": "Terms", "message_type": "Order", "body": "0102", "from_target": "1 0",
        "more_fragments": "0 1", "pinned": "1 0", "instance": f"{three} {three}",
        "epoch": f"{2**63 + 5} {2**63 + 5}", "service": "Pair Pair", "principal": "0 1",
        "malformed": ""}
    split = [stream[:30], *(stream[at:at + 5] for at in range(30, len(stream), 5))]
    capture = write_capture(tmp_path / "pcap", [stream], split, [b"not Shunt's frames at all"])
    assert dissect(capture, *wanted) == {name: 2 * text.split() for name, text in wanted.items()}


def test_the_dissector_flags_bad_frames_and_goes_on(tmp_path):
    good = Message("Good").encode()
    bad = [frame(DATA, b"short"), frame(ROLE, b""), frame(1, b"SHNT\1\0\xff\0"), frame(9, b""),
           good[:72] + b"\xff\x02" + good[74:], bytes(20), b"\xff" * 20]
    capture = write_capture(tmp_path / "pcap", *([hello(), each, good] for each in bad))
    found = dissect(capture, "malformed", "to_service")
    assert len(found["malformed"]) == len(bad) and found["to_service"] == ["Good"] * len(bad)


def add_pages(count):
    """Returns how many the kernel gave. The lock keeps parallel runs from undoing each other."""
    with open(PAGES) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        before = int(file.read())
        PAGES.write_text(str(max(0, before + count)))
        return int(PAGES.read_text()) - before


@pytest.fixture
def hugepages(tmp_path):
    with ExitStack() as undo:
        given = 0
        with suppress(OSError):
            given = add_pages(PAGES_NEEDED)
            undo.callback(add_pages, -given)
        if given < PAGES_NEEDED or run("mount", "-t", "hugetlbfs", "-o", "pagesize=2M", "none",
                                       tmp_path).returncode != 0:
            pytest.skip(f"dpdk-dumpcap needs {PAGES_NEEDED} hugepages of 2 MB, which this machine "
                        "does not let the test reserve and mount")
        undo.callback(run, "umount", "--lazy", tmp_path)
        yield tmp_path


def test_dumpcap_captures_both_directions_while_forwarding_goes_on(hugepages, lab):
    service = lab.service()
    daemon = lab.shuntd(route("Orders", service.url), message_forward_size=1, start=False)
    daemon.eal = ["--no-pci", "--huge-dir", str(hugepages),
                  *daemon.eal[daemon.eal.index("--lcores"):]]
    daemon.start()
    capture, log = lab.directory / "capture.pcapng", lab.directory / "dumpcap.log"
    with daemon.host.entered(), open(log, "w") as output:
        dumpcap = subprocess.Popen(
            ["dpdk-dumpcap", "-i", "net_af_packet0", "-p", "-w", capture], stdout=output,
            stderr=output, env={**os.environ, "RUNTIME_DIRECTORY": str(daemon.directory)})
    lab.callback(dumpcap.wait)
    lab.callback(dumpcap.kill)
    wait_until(lambda: "Packets captured" in log.read_text(), log.read_text)
    sender = lab.sender(daemon)
    sender.send(Message("Orders", b"seen twice"))
    wait_until(lambda: capture.read_bytes().count(b"seen twice") >= 2, log.read_text)
    dumpcap.terminate()
    assert dumpcap.wait(PATIENCE) == 0
    assert dissect(capture, "hops", "to_service") == {"hops": ["32", "31"],
                                                      "to_service": ["Orders", "Orders"]}
    sender.send(Message("Orders"))
    daemon.expect(forwarded=2)
