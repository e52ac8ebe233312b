"""Next hops that are host names."""

import signal
import socket

import pytest

from harness.frames import Message
from harness.lab import route
from harness.partners import partner
from harness.waiting import wait_until


@pytest.fixture
def named(lab):
    """A daemon whose services One and Two are on hosts of those names."""
    daemon = lab.shuntd(route("One", "tcp://ONE.test:6001"), route("Two", "tcp://two.test:6002"),
                        drain_seconds=0)
    daemon.hosts_file.write_text(f"{lab.server.address} one.test\n")
    return daemon


def silent_name_server(lab, daemon):
    server = lab.enter_context(daemon.host.socket(kind=socket.SOCK_DGRAM))
    server.bind(("127.0.0.1", 53))
    return server


def test_an_unknown_name_takes_down_only_its_hop_until_it_appears(lab, named):
    one, two = lab.service(port=6001), lab.service(port=6002)
    lab.sender(named).send(Message("Two"), Message("One"))
    one.wait(1)
    named.wait_for_log("two.test")
    named.expect(forwarded=1, waiting=1)
    named.hosts_file.write_text(f"{lab.server.address} two.test\n")
    two.wait(1)


def test_a_slow_name_delays_neither_other_names_nor_the_exit(lab, named):
    name_server = silent_name_server(lab, named)
    one, sender = lab.service(port=6001), lab.sender(named)
    sender.send(Message("Two"))
    assert b"\3two\4test" in name_server.recv(512)
    sender.send(Message("One"))
    one.wait(1)
    named.process.send_signal(signal.SIGTERM)
    assert named.wait_for_exit() == 0  # the lookup has a minute to go


def test_a_name_is_followed_to_its_new_address(lab, named):
    old, sender = lab.service(port=6001), lab.sender(named)
    sender.send(Message("One"))
    named.expect(forwarded=1)
    new = lab.service(lab.add_host(31), 6001)
    named.hosts_file.write_text("192.0.2.31 one.test\n")
    old.close()
    sender.send(Message("One", b"moved"))
    assert new.wait(1)[0].body == b"moved"


def test_open_connections_and_probes_follow_a_name_that_moves(lab):
    old, new = partner(lab, True, port=6001), partner(lab, True, host=lab.add_host(31), port=6001)
    daemon = lab.shuntd(route("One", "tcp://one.test:6001", mirror_address=lab.url(1)))
    daemon.hosts_file.write_text(f"{lab.server.address} one.test\n")
    sender = lab.sender(daemon)
    sender.send(Message("One"))
    old.wait(1)
    daemon.hosts_file.write_text("192.0.2.31 one.test\n")
    wait_until(lambda: new.queries, "a probe of the new address")
    wait_until(lambda: sender.send(Message("One")) or new.messages, "traffic there")


@pytest.mark.parametrize("lookups", ["fail", "hang"])
def test_the_last_good_answer_outlasts_the_name_service(lab, named, lookups):
    first, sender = lab.service(port=6001), lab.sender(named)
    sender.send(Message("One"))
    named.expect(forwarded=1)
    if lookups == "hang":
        silent_name_server(lab, named)
    named.hosts_file.write_text("")
    first.close()
    second = lab.service(port=6001)
    sender.send(Message("One", b"again"))
    assert second.wait(1)[0].body == b"again"


def test_each_address_of_a_name_is_tried(lab, named):
    lab.add_host(31)
    named.hosts_file.write_text(f"192.0.2.31 one.test\n{lab.server.address} one.test\n")
    service = lab.service(port=6001)
    lab.sender(named).send(Message("One"))
    service.wait(1)


def test_a_name_for_loopback_is_explained(lab, named):
    named.hosts_file.write_text("127.0.1.1 one.test\n")
    lab.sender(named).send(Message("One"))
    named.wait_for_log("its address is loopback")


def test_a_name_for_the_own_endpoint_cannot_loop_for_ever(lab):
    daemon = lab.shuntd(route("Orders", "tcp://self.test"))
    daemon.hosts_file.write_text(f"{daemon.endpoint[0]} self.test\n")
    lab.sender(daemon).send(Message("Orders", time_to_live=1000))
    daemon.wait_for("messages.received")
    wait_until(lambda: "waiting" not in daemon.ledger(), "the message to be dropped")
    assert daemon.counter("messages.received") <= 33


def test_a_name_for_a_sql_server_is_sent_no_frame(lab):
    server = lab.service(port=4022)
    declaration = f'<sql_server address="{server.url}"/>'
    daemon = lab.shuntd(route("Orders", "tcp://db.test"), databases=[declaration])
    daemon.hosts_file.write_text(f"{lab.server.address} db.test\n")
    sender = lab.sender(daemon)
    for count in 1, 2:
        sender.send(Message("Orders"))
        daemon.expect(wrong_protocol=count)
    assert not server.connections and daemon.report("hops")[0]["state"] == "wrong_protocol"
    daemon.reload(declaration, "")
    sender.send(Message("Orders"))
    daemon.expect(wrong_protocol=2, forwarded=1)
