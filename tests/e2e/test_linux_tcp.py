"""Both paths against Linux's TCP, over a link that misbehaves."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness.frames import Message, hello, take_frames
from harness.lab import Port, route
from harness.link import Link
from harness.passthrough import (SERVER_PORT, accept, checksum, connect, exchange, listen, listener,
                                 stream)
from harness.traffic import assert_same, series
from harness.waiting import wait_until


class Both:
    """Shunt is alone beyond the link, so each packet crosses it twice."""

    def __init__(self, lab, receive_buffer=0, **weather):
        self.lab, self.link = lab, Link(lab, **weather)
        self.service, self.server = lab.service(receive_buffer=receive_buffer), listen(lab)
        self.daemon = lab.shuntd(route("Messages", self.service.url),
                                 route("Orders", lab.url(SERVER_PORT)),
                                 ports=[Port(self.link.far)], elements=[listener()])

    def assert_carries(self, size):
        sent = series("Messages", size // 3000, 3000)
        with ThreadPoolExecutor(1) as pool:
            flow = pool.submit(exchange, *connect(self.lab, self.server), size // 2)
            self.lab.sender(self.daemon).send_all(sent)
            assert_same(self.service.wait(len(sent)), sent)
            flow.result()
        self.daemon.expect(forwarded=len(sent))


@pytest.mark.parametrize("loss, delay, size, lacking", [
    (0.01, 0.001, 1_500_000, ""), (0.05, 0.001, 300_000, ""), (0, 0.02, 300_000, ""),
    (0.02, 0, 600_000, "sack"), (0.02, 0, 600_000, "timestamps"),
    (0.02, 0, 600_000, "window_scaling")])
def test_loss_delay_and_missing_options(lab, loss, delay, size, lacking):
    for host in (lab.client, lab.server) if lacking else ():
        host.sysctl(f"net.ipv4.tcp_{lacking}", 0)
    both = Both(lab, loss=loss, delay=delay)
    both.assert_carries(size)
    assert len(both.service.connections) == 1
    assert (both.link.lost > 0) == (loss > 0)


def test_a_path_that_drops_large_packets_in_silence(lab):
    """Linux's own packets are kept small. Through a listener, such a path is the ends' to find."""
    link, service = Link(lab, mtu=1300), lab.service()
    lab.client.run("ip link set eth0 mtu 1300")
    daemon = lab.shuntd(route("Orders", service.url), ports=[Port(link.far)])
    sent = series("Orders", 50, 3000)
    lab.sender(daemon).send_all(sent)
    assert_same(service.wait(len(sent)), sent)
    assert daemon.counter("tcp.black_holes") >= 1 and len(service.connections) == 1


def test_zero_windows_reach_the_first_sender_and_open_again(lab):
    both = Both(lab, receive_buffer=8192, delay=0.001)
    client, server = connect(lab, both.server)
    sent = series("Messages", 100, 3000)
    both.service.reading.clear()
    lab.sender(both.daemon).send_all(sent)
    client.setblocking(False)
    sizes = []

    def is_closed():
        with suppress(BlockingIOError):
            sizes.append(client.send(bytes(1 << 16)))
        return "persist" in lab.client.run("ss -Htno dst 192.0.2.11")

    wait_until(is_closed, "a closed window")
    both.daemon.wait_for("queues.sender_pauses")
    assert both.daemon.counter("messages.waiting") > 0
    both.service.reading.set()
    assert_same(both.service.wait(len(sent)), sent)
    with server.makefile("rb") as arrived:
        assert arrived.read(sum(sizes)) == bytes(sum(sizes))


def test_half_closed_connections_carry_on_under_loss(lab):
    both = Both(lab, loss=0.02)
    client, server = connect(lab, both.server)
    client.shutdown(socket.SHUT_WR)
    assert server.recv(1) == b""
    stream(server, client, 200_000)

    sender, sent = lab.sender(both.daemon), series("Messages", 60, 3000)
    sender.send_all(sent)
    sender.socket.shutdown(socket.SHUT_WR)
    assert sender.read_to_end() == hello()
    assert_same(both.service.wait(len(sent)), sent)


def test_a_next_hop_that_half_closes_still_gets_what_was_on_the_way(lab):
    server, sent = listen(lab), series("Orders", 60, 3000)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
    daemon = lab.shuntd(route("Orders", lab.url(SERVER_PORT)))
    lab.sender(daemon).send_all(sent)
    daemon.wait_for("messages.forwarded")
    arrived = []
    while len(arrived) < len(sent):
        hop = accept(lab, server)
        hop.sendall(hello())
        if not arrived:
            hop.shutdown(socket.SHUT_WR)
        pending, frames = bytearray(), []
        while len(arrived) + len(frames) <= len(sent) and (data := hop.recv(65536)):
            pending += data
            frames += take_frames(pending)
        arrived += map(Message.decode, frames[1:])
    assert_same(arrived, sent)


def test_ip_options_and_urgent_data_change_nothing(lab):
    service = lab.service()
    sender = lab.sender(lab.shuntd(route("Orders", service.url)))
    record_route = bytes([7, 7, 4, 0, 0, 0, 0, 1])
    sender.socket.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, record_route)
    sent = series("Orders", 3, 5000)
    for message in sent:
        sender.socket.sendall(message.encode(), socket.MSG_OOB)
    assert_same(service.wait(3), sent)


def test_impossible_packets_draw_no_answer(lab):
    daemon = lab.shuntd(route("Everyone", "tcp://224.0.0.1"), allow="0.0.0.0/0",
                        ports=[Port(lab.lan, gateway=lab.server.address)])
    wire = lab.enter_context(lab.client.socket(socket.AF_PACKET, socket.SOCK_DGRAM))
    shunt = ("eth0", 0x0800, 0, 0, bytes.fromhex(daemon.host.mac().replace(":", "")))

    def send(source, destination, protocol, payload):
        head = struct.pack("!BxH4xBB", 0x45, 20 + len(payload), 64, protocol)
        addresses = socket.inet_aton(source) + socket.inet_aton(destination)
        wire.sendto(head + checksum(head + addresses) + addresses + payload, shunt)

    def syn(source, destination, damage=0):
        head = struct.pack("!HHIIBBH", 999, 4022, 0, 0, 5 << 4, 2, 1000)
        pseudo = socket.inet_aton(source) + socket.inet_aton(destination) + bytes([0, 6, 0, 20])
        send(source, destination, 6, head + checksum(pseudo + head) + bytes([0, damage]))

    for source in "224.0.0.1", "255.255.255.255", "0.0.0.0", "127.0.0.1":
        syn(source, "192.0.2.10")
    for destination in "224.0.0.1", "255.255.255.255", "192.0.2.255":
        syn(lab.client.address, destination)
    syn(lab.client.address, "192.0.2.10", damage=1)
    source_quench = bytes([4, 0])
    send(lab.client.address, "192.0.2.10", 1, source_quench + checksum(source_quench) + bytes(32))
    daemon.wait_for("packets.dropped.not_for_us", 7)
    daemon.wait_for("packets.dropped.bad_checksum")
    daemon.wait_for("packets.dropped.unsupported")
    assert daemon.counter("tcp.resets_sent") == daemon.counter("connections.accepted") == 0

    lab.sender(daemon).send(Message("Everyone"))
    daemon.wait_for_log("224.0.0.1")
    daemon.expect(waiting=1)
