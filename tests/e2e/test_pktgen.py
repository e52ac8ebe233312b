"""What scripts/pktgen gives Pktgen, replayed without it."""

import socket
import struct

from harness.daemon import ROOT, run
from harness.lab import Port
from harness.passthrough import checksum

FOLDER = ROOT / "scripts/pktgen"
FLOWS = 100
ETH_P_IP = 0x0800


def set_up(lab, flows=FLOWS):
    """Returns the daemon, and the host and interfaces between which the flows are open."""
    lans = lab.add_lan("198.18.0.0/24"), lab.add_lan("198.19.0.0/24")
    daemon = lab.shuntd(ports=[Port(lan) for lan in lans], megabytes=512, start=False)
    daemon.config.write_text((FOLDER / "shunt.xml").read_text())
    daemon.start()
    tester = lab.add_host(1, lab.add_lan("203.0.113.0/24"))
    interfaces = [lan.plug(tester) for lan in lans]
    with tester.entered():
        done = run(FOLDER / "warm-up", *interfaces, lab.directory, "--flows", str(flows))
    assert done.returncode == 0, done.stderr
    return daemon, tester, interfaces


def read_pcap(path):
    data = path.read_bytes()[24:]
    while data:
        end = 16 + struct.unpack_from("=I", data, 8)[0]
        yield data[16:end]
        data = data[end:]


def test_the_warm_ups_pcaps_pass_both_ways_again_and_again(lab):
    daemon, tester, interfaces = set_up(lab)
    assert daemon.counter("passthrough.open") == FLOWS
    ends = {}
    for name, interface in zip(["client", "server"], interfaces):
        ends[name] = lab.enter_context(tester.socket(socket.AF_PACKET, socket.SOCK_RAW))
        ends[name].bind((interface, ETH_P_IP))

    for size in 64, 1518, 64:
        for sender, receiver, address in ("client", "server", "198.19.0.2"), ("server", "client",
                                                                              "198.18.0.2"):
            ports = set()
            for frame in read_pcap(lab.directory / f"{sender}-{size}.pcap"):
                ends[sender].send(frame)
                passed = ends[receiver].recv(2048)
                pseudo = passed[26:34] + struct.pack("!HH", 6, len(passed) - 34)
                assert len(passed) == size - 4 and socket.inet_ntoa(passed[30:34]) == address
                assert checksum(passed[14:34]) == checksum(pseudo + passed[34:]) == bytes(2)
                ports.add(passed[34:38])
            assert len(ports) == FLOWS
    assert daemon.counter("passthrough.open") == FLOWS
