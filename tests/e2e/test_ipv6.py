"""IPv6 on both paths, against the kernel's."""

import socket
import struct
from contextlib import closing

import pytest

from harness.frames import Message
from harness.lab import Port, route
from harness.passthrough import checksum, connect, exchange, listen, listener, shuntd, was_reset
from harness.peers import Sender
from harness.traffic import assert_carries
from harness.waiting import wait_until

SUBNET = "2001:db8::/64"
OWN = "2001:db8::a"
LISTENER = ("2001:db8::b", 4022)


@pytest.fixture
def six(lab):
    """IPv6 on the lab's bridge."""
    return lab.lan.overlay(SUBNET)


def dual_stack(lab):
    return [Port(lab.lan, second_address=f"{OWN}/64")]


def test_messages_pass_on_a_port_without_ipv4(lab, six):
    client, stranger = lab.add_host(20, six), lab.add_host(21, six)
    service = lab.service(lab.add_host(30, six))
    daemon = lab.shuntd(route("Orders", service.url), ports=[Port(six)], listen=LISTENER[0],
                        allow=f"{client.address} 0.0.0.0/0", workers=2)
    assert_carries(lab, daemon, service, [client] * 8, count=50)
    with pytest.raises(ConnectionError):
        lab.sender(daemon, stranger).read_to_end()
    assert daemon.counter("connections.refused.not_allowed") == 1
    for address, size in (OWN, 57), (LISTENER[0], 1452):
        output = client.run(f"ping -c 1 -W 20 -s {size} -p a5 {address}")
        assert f"{size + 8} bytes from {address}" in output and "wrong data" not in output
    with pytest.raises(RuntimeError, match="0 received"):
        client.run("ping -c 1 -W 0.2 2001:db8::c")


def test_a_message_changes_family_and_a_name_falls_back_to_its_other_one(lab, six):
    far, near = lab.service(lab.add_host(30, six), 6001), lab.service(port=6002)
    client = lab.add_host(31, six)  # it refuses connections
    daemon = lab.shuntd(route("Orders", "tcp://six.test:6001"),
                        route("Both", "tcp://both.test:6002"),
                        route("Self", f"tcp://[{OWN}]:4023"), ports=dual_stack(lab),
                        allow=f"{lab.lan.subnet} {SUBNET}", start=False)
    daemon.rewrite("192.0.2.10:4022", f"192.0.2.10:4022 [{OWN}]:4023")
    daemon.start()
    daemon.hosts_file.write_text("2001:db8::1e six.test\n2001:db8::1f both.test\n"
                                 f"{lab.server.address} both.test\n")
    assert daemon.report("status")["ports"][0]["address"] == f"192.0.2.10/24 {OWN}/64"
    assert_carries(lab, daemon, far, [lab.client], count=20)
    with closing(Sender(client, (OWN, 4023))) as sender:
        sender.send(Message("Both"), Message("Self"))
        daemon.expect(forwarded=21, loop=1)
    near.wait(1)


def test_addresses_are_announced_defended_and_reported_to_a_snooping_switch(lab, six):
    client = lab.add_host(20, six)
    client.run(f"ip neighbour add {LISTENER[0]} lladdr 02:00:00:00:00:99 dev eth0 nud stale")
    lab.lan.switch.run("ip link set switch type bridge mcast_snooping 1")
    daemon = lab.shuntd(ports=[Port(six)], listen=LISTENER[0])
    wait_until(lambda: daemon.host.mac() in client.run("ip neighbour show"), "an advertisement")
    wait_until(lambda: "ff02::1:ff00:b" in lab.lan.switch.run("bridge mdb show"), "a report")
    client.run(f"ip address add {OWN}/64 dev eth0")
    wait_until(lambda: "dadfailed" in client.run("ip address show"), "the defence")
    assert "PROMISC" in daemon.host.run("ip link show eth0")
    daemon.stop()
    assert "PROMISC" not in daemon.host.run("ip link show eth0")


def test_each_listener_passes_connections_through_in_its_own_family(lab, six):
    client, server = lab.add_host(20, six), lab.add_host(30, six)
    daemon = shuntd(lab, listener(),
                    listener(address=f"[{LISTENER[0]}]", allow=SUBNET, source="2001:db8::100/127"),
                    routes=[route("Orders", "tcp://db.test")], ports=dual_stack(lab), workers=2)
    daemon.hosts_file.write_text(f"{server.address} db.test\n{lab.server.address} db.test\n")
    exchange(*connect(lab, listen(lab)))
    listening = listen(lab, server)
    for _ in range(4):
        ends = connect(lab, listening, client, LISTENER)
        exchange(*ends, 100_000)
    assert ends[1].getpeername()[0] == "2001:db8::100"
    assert daemon.shunt("reset", "--client", client.address).returncode == 0
    assert was_reset(ends[0]) and was_reset(ends[1])


def test_passthrough_between_families_is_refused_at_load(lab):
    daemon = shuntd(lab, listener(address=f"[{LISTENER[0]}]"), ports=dual_stack(lab), start=False)
    with pytest.raises(RuntimeError, match="does not translate between IPv4 and IPv6"):
        daemon.start()


def test_a_link_local_routers_packet_too_big_works_on_both_paths(lab, six):
    lan = lab.add_lan("2001:db8:1::/64")
    client, router, server = lab.add_host(20, six), lab.add_host(1, six), lab.add_host(30, lan)
    lan.join(router, 1)
    router.sysctl("net.ipv6.conf.all.forwarding", 1)
    for interface in "eth0", "eth1":
        router.run(f"ip address add fe80::1/64 dev {interface} nodad")
    router.run(f"ip route add {server.address} dev eth1 mtu lock 1300")
    server.run("ip route add default via 2001:db8:1::1")
    service = lab.service(server)
    daemon = lab.shuntd(route("Orders", service.url), route("Sql", f"tcp://[{server.address}]"),
                        elements=[listener("Sql", f"[{LISTENER[0]}]", SUBNET)], allow=SUBNET,
                        ports=[Port(six, gateway="fe80::1")], workers=2)
    assert_carries(lab, daemon, service, [client] * 4, count=20)
    exchange(*connect(lab, listen(lab, server), client, LISTENER), 100_000)
    assert "mtu 1300" in client.run(f"ip route get {LISTENER[0]}")
    assert daemon.counter("passthrough.icmp_errors") > 0


def test_an_ipv4_address_in_an_ipv6_packet_is_not_taken_for_an_ipv4_peer(lab):
    daemon = lab.shuntd(ports=dual_stack(lab))
    addresses = b"".join(socket.inet_pton(socket.AF_INET6, f"::ffff:{address}")
                         for address in (lab.client.address, "192.0.2.10"))
    syn = struct.pack("!HHIIBBH", 5000, 4022, 1, 0, 5 << 4, 2, 1000)
    syn += checksum(addresses + bytes([0, 6, 0, 20]) + syn) + bytes(2)
    with lab.client.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as raw:
        raw.sendto(struct.pack("!IHBB", 6 << 28, 20, 6, 64) + addresses + syn,
                   ("eth0", 0x86dd, 0, 0, bytes.fromhex(daemon.host.mac().replace(":", ""))))
    daemon.wait_for("packets.dropped.malformed")
