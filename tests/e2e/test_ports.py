"""VLANs, jumbo frames, static routes, links that fail, and bonds."""

import os
import re
import socket
from contextlib import closing

import pytest

from harness.frames import Message
from harness.lab import Port, element, route
from harness.passthrough import connect, exchange, listen, listener
from harness.traffic import assert_carries
from harness.trunk import Trunk, tagged
from harness.waiting import wait_until

TCP_MAXSEG = (socket.IPPROTO_TCP, socket.TCP_MAXSEG)


def add_port(daemon, port, device):
    daemon.rewrite("<endpoint", f"{port.element(device)}<endpoint")


def with_both_paths(lab, service, server, **options):
    return lab.shuntd(route("Orders", service.url), route("Sql", f"tcp://{server.address}"),
                      elements=[listener("Sql")], **options)


@pytest.mark.parametrize("front_vlan", [10, 0], ids=["all tagged", "one untagged"])
def test_both_paths_cross_between_vlans_on_one_device(lab, front_vlan):
    wire, back = lab.add_lan("192.0.2.0/24"), lab.add_lan("198.51.100.0/24")
    trunk = lab.enter_context(closing(Trunk(wire, {front_vlan: lab.lan, 20: back})))
    server = lab.add_host(30, back)
    service = lab.service(lab.add_host(30, back.overlay("2001:db8::/64")))
    daemon = with_both_paths(lab, service, server, ports=[Port(wire, vlan=front_vlan or None)],
                             workers=2, start=False)
    add_port(daemon, Port(back, vlan=20, second_address="2001:db8::a/64"), "net_af_packet0")
    daemon.start()
    assert daemon.report("status")["ports"][1]["vlan"] == 20
    assert_carries(lab, daemon, service, [lab.client] * 4, count=10)
    exchange(*connect(lab, listen(lab, server)), 30_000)

    frame = bytes.fromhex("ffffffffffff 020000000001 0806") + bytes(46)
    before = daemon.counter("packets.dropped.other_vlan")
    trunk.send(tagged(frame, 30))
    trunk.send(tagged(tagged(frame, 20), 20))
    daemon.wait_for("packets.dropped.other_vlan", before + 2)


@pytest.mark.parametrize("driver, mtu", [("pcap", 9000), ("af_xdp", 3000)])
def test_jumbo_frames_on_both_paths(lab, driver, mtu):
    service = lab.service()
    daemon = with_both_paths(lab, service, lab.server, ports=[Port(lab.lan, mtu=mtu)],
                             driver=driver, start=False)
    for interface in re.findall(r"port\d+", lab.lan.switch.run("ip link show")):
        lab.lan.switch.run(f"ip link set {interface} mtu {mtu}")
    client = lab.add_host(21)
    lab.lan.switch.run(f"ip link set port{next(lab.lan.indexes) - 1} mtu {mtu}")
    # shuntd raises that of an af_xdp interface itself.
    for host in client, lab.server, *[daemon.host] * (driver == "pcap"):
        host.run(f"ip link set eth0 mtu {mtu}")
    daemon.start()
    assert_carries(lab, daemon, service, [client], count=20, size=30_000)
    ends = connect(lab, listen(lab), client)
    exchange(*ends, 300_000)
    assert [end.getsockopt(*TCP_MAXSEG) for end in (*ends, *service.connections)] == [mtu - 52] * 3


@pytest.mark.parametrize("driver, port, command, cause", [
    ("af_packet", {"mtu": 9000}, "true", "the device takes at most 1500"),
    ("af_xdp", {"vlan": 10}, "ethtool -K eth0 rxvlan on", "ethtool -K eth0 rxvlan off"),
    ("af_xdp", {}, "ethtool -L eth0 rx 2", "ethtool -L eth0 rx 1"),
])
def test_a_device_that_would_lose_packets_is_refused(lab, driver, port, command, cause):
    if "-L" in command and os.cpu_count() == 1:
        pytest.skip("a veth has no more queues than the machine has CPUs")
    daemon = lab.shuntd(ports=[Port(lab.lan, **port)], driver=driver, start=False)
    daemon.host.run(command)
    with pytest.raises(RuntimeError, match=cause):
        daemon.start()


def test_the_longest_static_route_wins(lab):
    lan = lab.add_lan("198.51.100.0/24")
    router, server = lab.add_host(2), lab.add_host(30, lan)
    lan.join(router, 1)
    router.sysctl("net.ipv4.ip_forward", 1)
    server.run("ip route add default via 198.51.100.1")
    service = lab.service(server)
    routes = [element("static_route", to=to, gateway=f"192.0.2.{number}") for to, number in
              [("198.51.0.0/16", 3), ("198.51.100.0/24", 2), ("198.51.100.128/25", 4)]]
    daemon = with_both_paths(lab, service, server,
                             ports=[Port(lab.lan, gateway="192.0.2.1", routes=routes)])
    assert_carries(lab, daemon, service, [lab.client], count=1)
    exchange(*connect(lab, listen(lab, server)))
    daemon.rewrite("192.0.2.4", "192.0.2.5")
    assert "static routes needs a restart" in daemon.shunt("reload").stderr


def test_connections_move_to_another_port_while_a_link_is_down(lab):
    service = lab.service()
    daemon = with_both_paths(lab, service, lab.server, ports=[Port(lab.lan), Port(lab.lan, 12)],
                             workers=2)
    cable = f"port{next(lab.lan.indexes) - 2}"
    sender, ends = lab.sender(daemon), connect(lab, listen(lab))
    for sent, (state, interface) in enumerate([("", "eth0"), ("down", "eth1"), ("up", "eth0")]):
        if state:
            lab.lan.switch.run(f"ip link set {cable} {state}")
            daemon.wait_for_log(f"the link of net_af_packet0 is {state}")
            assert daemon.report("status")["ports"][0]["link"] == state
        wait_until(lambda: daemon.host.mac(interface) in
                   lab.client.run("ip neighbour show 192.0.2.10"), f"the address of {interface}")
        exchange(*ends)
        sender.send(Message("Orders"))
        service.wait(sent + 1)
    assert len(service.connections) == 1


def test_two_bonds_agree_by_lacp_and_carry_messages(lab):
    back, between = lab.add_lan("198.51.100.0/24"), lab.lan.overlay("203.0.113.0/24")
    service = lab.service(lab.add_host(30, back))
    first = lab.shuntd(route("Orders", "tcp://203.0.113.2"), start=False)
    second = lab.shuntd(route("Orders", service.url), ports=[Port(back)], listen="203.0.113.2",
                        allow="203.0.113.1", workers=2, start=False)
    for member in "one", "two":
        first.host.run(f"ip link add {member} type veth peer name {member} "
                       f"netns /proc/{os.getpid()}/fd/{second.host.descriptor}")
    for number, daemon in enumerate([first, second], 1):
        for member in "one", "two":
            daemon.host.run(f"ip link set {member} addrgenmode none up")
            daemon.eal += ["--vdev", f"net_af_packet_{member},iface={member}"]
        daemon.eal += ["--vdev",
                       "net_bonding0,mode=4,slave=net_af_packet_one,slave=net_af_packet_two"]
        add_port(daemon, Port(between, number), "net_bonding0")
        daemon.start()
    assert_carries(lab, first, service, [lab.client] * 2, count=50)
