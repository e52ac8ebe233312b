"""Cutting the byte stream into frames, and refusing what is none."""

import socket
import struct
import time
from dataclasses import replace
from random import Random

import pytest

from harness.frames import (DATA, HEADER, HELLO, MAX_LENGTH, ROLE, Message, frame, hello,
                            take_frames)
from harness.lab import route
from harness.peers import reset_on_close
from harness.traffic import assert_same, series
from harness.waiting import wait_until

GOOD = Message("Orders", b"good")
EMPTY_LENGTH = len(Message("Orders").encode())


@pytest.fixture
def service(lab):
    return lab.service()


@pytest.fixture
def daemon(lab, service):
    return lab.shuntd(route(None, service.url))


def patched(offset, layout, value):
    data = bytearray(GOOD.encode())
    struct.pack_into(layout, data, offset, value)
    return bytes(data)


def send_in_pieces(sender, pieces):
    for piece in pieces:
        # MSG_EOR keeps the kernel from joining it with the next.
        sender.socket.sendall(piece, socket.MSG_EOR)


def test_shunt_greets_first(lab, daemon):
    sender = lab.sender(daemon, greeting=b"")
    assert sender.socket.recv(100) == hello()


def test_a_later_version_and_further_bytes_in_hello_are_accepted(lab, daemon, service):
    lab.sender(daemon, greeting=hello(version=7, extra=b"x" * 3000)).send(GOOD)
    assert_same(service.wait(1), [GOOD])


def test_a_frame_split_at_each_offset(lab, daemon, service):
    sent = series("Orders", EMPTY_LENGTH + 19, 20)
    sender = lab.sender(daemon)
    for offset, message in enumerate(sent, start=1):
        send_in_pieces(sender, [message.encode()[:offset], message.encode()[offset:]])
    assert_same(service.wait(len(sent)), sent)
    assert daemon.counter("packets.received") >= 2 * len(sent)


def test_a_byte_at_a_time_from_the_greeting_on(lab, daemon, service):
    sent = series("Orders", 3, 10)
    sender = lab.sender(daemon, greeting=b"")
    for byte in hello() + b"".join(message.encode() for message in sent):
        send_in_pieces(sender, [bytes([byte])])
        time.sleep(0.001)
    assert_same(service.wait(3), sent)


def test_frames_of_any_size_cut_anywhere(lab, daemon, service):
    random = Random(1)
    sizes = [random.choice([0, 1, 50, 1300, 1448, 2048, 9000, 40_000]) for _ in range(400)]
    sent = [Message("Orders", random.randbytes(size), n) for n, size in enumerate(sizes)]
    stream = b"".join(message.encode() for message in sent)
    cuts = sorted({0, len(stream), *random.sample(range(len(stream)), 1500)})
    send_in_pieces(lab.sender(daemon), [stream[a:b] for a, b in zip(cuts, cuts[1:])])
    assert_same(service.wait(len(sent)), sent)


def test_many_frames_share_a_segment_in_and_out(lab, daemon, service):
    sent = series("Orders", 20_000, 0)
    lab.sender(daemon).send_all(sent)
    assert_same(service.wait(len(sent)), sent)
    assert daemon.counter("packets.sent") < len(sent) / 2


def test_the_largest_frames_and_names(lab, daemon, service):
    named = Message("t" * 768, from_service="f" * 768, contract="c" * 768, message_type="m" * 768)
    sent = [*series("Orders", 40, MAX_LENGTH - EMPTY_LENGTH), named,
            Message("x", from_service="", contract="", message_type="")]
    assert len(sent[0].encode()) == MAX_LENGTH
    lab.sender(daemon).send_all(sent)
    assert_same(service.wait(len(sent)), sent)


def test_order_holds_across_services_and_conversations_of_one_hop(lab, service):
    other = lab.service()
    daemon = lab.shuntd(route("A", service.url), route("B", service.url), route("C", other.url))
    random = Random(2)
    sent = [replace(message, to_service=random.choice("ABC")) for message in series("", 5000)]
    lab.sender(daemon).send_all(sent)
    for hop, names in (service, "AB"), (other, "C"):
        wanted = [message for message in sent if message.to_service in names]
        assert_same(hop.wait(len(wanted)), wanted)


MALFORMED = {
    "length 0": patched(0, "<I", 0),
    "length below the header": patched(0, "<I", 7),
    "length below a message": frame(DATA, bytes(71)),
    "length above the limit": HEADER.pack(MAX_LENGTH + 1, DATA, 0, 32, 0),
    "type 0": patched(4, "B", 0),
    "type 8": patched(4, "B", 8),
    "byte 7 set": patched(7, "B", 1),
    "no service": patched(72, "<H", 0),
    "a name too long": Message("x" * 769).encode(),
    "names beyond the frame": patched(78, "<H", 700),
    "a second HELLO": hello(),
    "ROLE from the side that dialled": frame(ROLE, bytes(24) + b"Orders"),
}


def test_a_malformed_frame_closes_its_connection_after_the_frames_before(lab, daemon, service):
    bystander = lab.sender(daemon)
    for number, (name, bad) in enumerate(MALFORMED.items(), start=1):
        sender = lab.sender(daemon)
        sender.socket.sendall(GOOD.encode() + bad + GOOD.encode())
        assert sender.read_to_end() == hello(), name
        assert daemon.counter("connections.closed.malformed_frame") == number, name
        daemon.expect(forwarded=number)
    daemon.wait_for_log("unknown frame type")
    bystander.send(GOOD)
    assert_same(service.wait(len(MALFORMED) + 1), [GOOD] * (len(MALFORMED) + 1))


def test_data_after_a_malformed_frame_is_reset(lab, daemon):
    sender = lab.sender(daemon)
    sender.socket.sendall(MALFORMED["type 8"])
    sender.read_to_end()
    with pytest.raises((BrokenPipeError, ConnectionResetError)):
        wait_until(lambda: sender.send(GOOD), "a reset")
    assert daemon.ledger() == {}


def test_a_first_frame_that_is_no_hello_gets_the_sql_server_hint(lab, daemon):
    openings = [Random(3).randbytes(64), GOOD.encode(), frame(HELLO, b"NOPE\1\0\0\0")]
    for opening in openings:
        assert take_frames(bytearray(lab.sender(daemon, greeting=opening).read_to_end())) == [
            hello()]
    assert daemon.counter("connections.closed.no_hello") == len(openings)
    daemon.wait_for_log("SQL Server needs a passthrough listener")
    assert lab.client.address in daemon.log


def test_names_from_the_wire_are_escaped_in_the_log(lab, daemon):
    lab.sender(daemon, greeting=hello("a\x1b[2Jb\nc")).read_to_end()
    daemon.wait_for_log(r"a\x1b[2Jb\x0ac")


@pytest.mark.parametrize("ending", ["FIN", "reset"])
def test_a_connection_that_ends_in_mid_frame_loses_only_that_frame(lab, daemon, service, ending):
    sender = lab.sender(daemon)
    sender.socket.recv(100)
    sender.socket.sendall(GOOD.encode() + GOOD.encode()[:50])
    if ending == "reset":
        service.wait(1)
        reset_on_close(sender.socket)
    sender.close()
    daemon.wait_for("connections.closed.mid_frame")
    daemon.expect(forwarded=1)
    wait_until(lambda: daemon.counter("connections.open") == 0, "the connection to be freed")


def test_what_was_sent_before_a_close_still_goes_on(lab, daemon, service):
    sent = series("Orders", 500, 2000)
    sender = lab.sender(daemon)
    sender.send_all(sent)
    sender.socket.shutdown(socket.SHUT_WR)
    assert sender.read_to_end() == hello()
    assert_same(service.wait(len(sent)), sent)


def test_allow_admits_only_the_listed_hosts(lab, service):
    daemon = lab.shuntd(route(None, service.url), allow="192.0.2.20 192.0.2.64/26")
    with pytest.raises(ConnectionRefusedError):
        lab.sender(daemon, lab.add_host(21))
    for host in lab.client, lab.add_host(127):
        lab.sender(daemon, host).send(GOOD)
    daemon.expect(forwarded=2)
    assert daemon.counter("connections.refused.not_allowed") == 1


def test_connections_beyond_the_limit_are_refused_until_one_ends(lab, service):
    daemon = lab.shuntd(route(None, service.url), max_connections=3)
    senders = [lab.sender(daemon) for _ in range(3)]
    with pytest.raises(ConnectionRefusedError):
        lab.sender(daemon)
    assert daemon.counter("connections.refused.max_connections") == 1
    senders[0].close()
    wait_until(lambda: daemon.counter("connections.open") == 2, "a connection to end")
    lab.sender(daemon).send(GOOD)
    daemon.expect(forwarded=1)
