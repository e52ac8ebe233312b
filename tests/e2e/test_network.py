"""Ethernet, ARP, IP and TCP, against the kernel's."""

import socket

import pytest

from harness.frames import Message
from harness.lab import Port, route
from harness.traffic import assert_carries, assert_same, series
from harness.waiting import wait_until

ETH_P_ARP = 0x0806


@pytest.fixture
def far(lab):
    """A router at 192.0.2.1, and beyond it two hosts."""
    lan = lab.add_lan("198.51.100.0/24")
    router = lab.add_host(1)
    lan.join(router, 1)
    router.sysctl("net.ipv4.ip_forward", 1)
    hosts = [lab.add_host(number, lan) for number in (20, 30)]
    for host in hosts:
        host.run("ip route add default via 198.51.100.1")
    return router, *hosts


def behind_gateway(lab, service):
    return lab.shuntd(route("Orders", service.url), allow="198.51.100.0/24",
                      ports=[Port(lab.lan, gateway="192.0.2.1")])


def test_ping_is_answered_on_the_port_and_the_listener_only(lab):
    daemon = lab.shuntd(listen="192.0.2.11")
    for address, size in ("192.0.2.10", 57), ("192.0.2.11", 1472):
        output = lab.client.run(f"ping -c 1 -W 20 -s {size} -p a5 {address}")
        assert f"{size + 8} bytes from {address}" in output and "wrong data" not in output
    assert daemon.host.mac() in lab.client.run("ip neighbour show 192.0.2.11")
    with pytest.raises(RuntimeError, match="0 received"):
        lab.client.run("ping -c 1 -W 0.3 192.0.2.12")


def test_addresses_are_announced_at_start(lab):
    for address in "192.0.2.10", "192.0.2.11":
        lab.client.run(f"ip neighbour add {address} lladdr 02:00:00:00:00:99 dev eth0 nud stale")
    mac = lab.shuntd(listen="192.0.2.11").host.mac()
    wait_until(lambda: lab.client.run("ip neighbour show").count(mac) == 2, "gratuitous ARP")


@pytest.mark.parametrize("announced", [True, False], ids=["announced", "silently"])
def test_a_next_hop_moves_to_another_mac(lab, announced):
    service = lab.service()
    daemon = lab.shuntd(route("Orders", service.url), workers=2)
    senders = [lab.sender(daemon) for _ in range(8)]
    for sender in senders:
        sender.send(Message("Orders"))
    daemon.expect(forwarded=8)
    lab.server.sysctl("net.ipv4.conf.eth0.arp_notify", int(announced))
    lab.server.run("ip link set eth0 address 02:00:00:00:00:42")
    for sender in senders:
        sender.send(Message("Orders"))
    daemon.expect(forwarded=16)


def test_a_next_hop_that_is_absent_at_first_is_found(lab):
    daemon = lab.shuntd(route("Orders", "tcp://192.0.2.31"))
    listener = lab.enter_context(lab.client.socket(socket.AF_PACKET, socket.SOCK_DGRAM))
    listener.bind(("eth0", ETH_P_ARP))
    lab.sender(daemon).send(Message("Orders"))
    wait_until(lambda: listener.recv(100)[24:28] == socket.inet_aton("192.0.2.31"), "a request")
    lab.service(lab.add_host(31), 4022).wait(1)


def test_a_closed_port_is_refused(lab):
    daemon = lab.shuntd()
    with lab.client.socket() as connection, pytest.raises(ConnectionRefusedError):
        connection.connect((daemon.endpoint[0], 4023))


def test_both_peers_are_behind_a_gateway(lab, far):
    _, client, server = far
    service = lab.service(server)
    assert_carries(lab, behind_gateway(lab, service), service, [client])


def test_a_next_hop_with_no_path_takes_down_only_itself(lab):
    service = lab.service()
    daemon = lab.shuntd(route("Far", "tcp://198.51.100.30"), route("Near", service.url))
    lab.sender(daemon).send(Message("Far"), Message("Near"))
    daemon.expect(forwarded=1, waiting=1)
    daemon.wait_for_log("198.51.100.30")


def test_a_listener_off_the_subnet_is_routed_to_the_port(lab):
    service = lab.service()
    daemon = lab.shuntd(route("Orders", service.url), listen="203.0.113.5")
    lab.client.run("ip route add 203.0.113.5 via 192.0.2.10")
    assert_carries(lab, daemon, service, [lab.client])


@pytest.mark.parametrize("workers", [1, 2])
def test_messages_cross_between_two_ports(lab, workers):
    back = lab.add_lan("198.51.100.0/24")
    service = lab.service(lab.add_host(30, back))
    daemon = lab.shuntd(route("Orders", service.url), ports=[Port(lab.lan), Port(back)],
                        workers=workers)
    assert_carries(lab, daemon, service, [lab.client] * 4)


@pytest.mark.parametrize("workers", [1, 2, 3])
@pytest.mark.parametrize("queues", [1, 2])
def test_any_number_of_workers_and_queues(lab, workers, queues):
    service = lab.service()
    daemon = lab.shuntd(route("Orders", service.url), workers=workers, queues=queues)
    assert daemon.report("status")["workers"] == workers
    assert_carries(lab, daemon, service, [lab.client] * 40, count=50, size=1000)
    assert len(service.connections) == workers  # each dials for itself


@pytest.mark.parametrize("workers", [1, 2])
def test_af_xdp(lab, workers):
    service = lab.service()
    daemon = lab.shuntd(route("Orders", service.url), driver="af_xdp", workers=workers)
    assert_carries(lab, daemon, service, [lab.client] * 4, count=50, size=20_000)


@pytest.mark.parametrize("sack_and_timestamps", [1, 0], ids=["modern peers", "plain peers"])
def test_loss_in_both_directions_on_both_sides(lab, far, sack_and_timestamps):
    router, client, server = far
    for host in client, server:
        for option in "sack", "timestamps", "window_scaling":
            host.sysctl(f"net.ipv4.tcp_{option}", sack_and_timestamps)
    router.filter(incoming="".join(f"ip {side} {host.address} numgen inc mod 29 7 drop\n"
                                   for side in ("saddr", "daddr") for host in (client, server)))
    service = lab.service(server)
    daemon = behind_gateway(lab, service)
    assert_carries(lab, daemon, service, [client] * 2, count=100)
    assert daemon.counter("tcp.retransmitted") > 0
    assert daemon.counter("tcp.out_of_order") > 0
    assert len(service.connections) == 1


def test_handshakes_survive_the_loss_of_their_first_packets(lab, far):
    router, client, server = far
    router.filter(incoming="".join(
        f"ip daddr {host.address} tcp flags syn numgen inc mod 1000 0 drop\n"
        for host in (client, server)))
    service = lab.service(server)
    assert_carries(lab, behind_gateway(lab, service), service, [client], count=1)


def test_a_smaller_mtu_on_the_path_is_discovered(lab, far):
    router, _, server = far
    router.run("ip link set eth1 mtu 900")
    service = lab.service(server)
    daemon = lab.shuntd(route("Orders", service.url), ports=[Port(lab.lan, gateway="192.0.2.1")],
                        workers=2)
    assert_carries(lab, daemon, service, [lab.client] * 8, count=20)


def test_a_next_hop_with_a_small_mtu_gets_small_segments(lab):
    lab.server.run("ip link set eth0 mtu 600")
    service = lab.service()
    assert_carries(lab, lab.shuntd(route("Orders", service.url)), service, [lab.client])


def test_a_closed_window_is_probed_when_its_opening_is_lost(lab):
    service = lab.service(receive_buffer=8192)
    service.reading.clear()
    daemon = lab.shuntd(route("Orders", service.url))
    sent = series("Orders", 100, 1000)
    lab.sender(daemon).send_all(sent)
    daemon.wait_for("messages.forwarded")
    lab.server.filter(outgoing="drop")
    service.reading.set()
    service.wait(1)
    lab.server.filter()
    assert_same(service.wait(100), sent)
