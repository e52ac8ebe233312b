"""Two forwarders share an address, which BIRD announces to a BIRD router."""

import json
from collections import Counter
from contextlib import closing
from signal import SIGKILL, SIGTERM
from socketserver import StreamRequestHandler, UnixStreamServer
from threading import Thread
from uuid import UUID

import pytest

from harness import passthrough
from harness.cli import shunt
from harness.daemon import SHUNT
from harness.ecmp import SHARED, Cluster
from harness.frames import Message
from harness.lab import Port, route
from harness.parties import Party, numbered, shop_and_orders
from harness.waiting import wait_until

LISTENER = (SHARED, 4023)
LEDGER_PORT = 4100


class Traffic:
    """Dialogs and passthrough connections, spread over all forwarders that the router uses."""

    def __init__(self, lab):
        self.lab = lab
        self.shop, self.orders = shop_and_orders(lab)
        self.routes = [self.shop.route(), self.orders.route(),
                       route("Ledger", lab.url(LEDGER_PORT))]
        self.ledger = passthrough.listen(lab, port=LEDGER_PORT)
        self.options = [f"{SHARED}:4022", "--allow", "192.0.2.11 192.0.2.12"]

    def dial(self):
        """The client's end, the server's, and the forwarder's address as the server sees it."""
        client, server = passthrough.connect(self.lab, self.ledger, address=LISTENER)
        passthrough.exchange(client, server)
        return client, server, server.getpeername()[0]

    def dial_through(self, forwarder):
        return wait_until(lambda: (ends := self.dial())[2] == forwarder.address and ends[:2],
                          f"a connection through {forwarder.address}")

    def open_dialog(self):
        self.receiver = self.orders.start("recv", *self.options)
        self.sender = self.shop.start("send", *self.options, "--to", "Orders")
        self.sent = 0
        self.send(1)
        self.receiver.wait(1)

    def send(self, count):
        self.sender.write(numbered(self.sent, self.sent + count))
        self.sent += count

    def forwarder_of_sender(self, forwarders):
        """The one that holds the sender's connection. Another may still have an older one."""
        def holder():
            sockets = self.lab.client.run(f"ss -Htn state established dst {SHARED}:4022").split()
            return next((each for each in forwarders for row in passthrough.connections(each.daemon)
                         if row["client"] in sockets), None)

        return wait_until(holder, "the sender's connection")

    def finish_dialog(self):
        self.sender.finish()
        assert self.receiver.wait(self.sent) == numbered(0, self.sent)
        self.receiver.stop()


def test_one_of_two_forwarders_is_drained_and_then_one_is_killed(lab):
    cluster = Cluster(lab)
    traffic = Traffic(lab)
    both = [cluster.add_forwarder(number, traffic.routes) for number in (11, 12)]
    cluster.wait_for(*both)
    traffic.open_dialog()

    for end, status in (SIGTERM, 0), (SIGKILL, -SIGKILL):
        ending = traffic.forwarder_of_sender(both)
        staying, = (each for each in both if each is not ending)
        lost, _ = traffic.dial_through(ending)
        kept = traffic.dial_through(staying)

        traffic.send(5000)
        ending.daemon.process.send_signal(end)
        traffic.send(5000)
        assert ending.daemon.wait_for_exit() == status
        cluster.wait_for(staying)

        # A drain resets it unasked. After a crash, the other host resets it at its first packet.
        if end == SIGKILL:
            lost.send(b"x")
        assert passthrough.was_reset(lost)
        assert traffic.dial()[2] == staying.address
        passthrough.exchange(*kept)
        traffic.receiver.wait(traffic.sent)

        if end == SIGTERM:
            ending.daemon.start()
            cluster.wait_for(*both)
            traffic.send(1)  # its connection may have moved back
            traffic.receiver.wait(traffic.sent)
    traffic.finish_dialog()


def test_a_standby_takes_over_from_a_host_that_falls_silent(lab):
    cluster = Cluster(lab)
    traffic = Traffic(lab)
    standby = cluster.add_forwarder(12, traffic.routes, rank=1)
    cluster.wait_for(standby)
    active = cluster.add_forwarder(11, traffic.routes)
    cluster.wait_for(active)
    traffic.open_dialog()
    lost, _ = traffic.dial_through(active)
    assert standby.daemon.ledger() == {}

    # No FIN and no withdrawal get out, as when the power fails. Only BFD can tell the router.
    cluster.wait_for_bfd(2)
    active.daemon.host.filter(outgoing="drop;")
    active.daemon.kill()
    traffic.send(1000)
    cluster.wait_for(standby)
    lost.send(b"x")
    assert passthrough.was_reset(lost)
    assert traffic.dial()[2] == standby.address
    traffic.finish_dialog()


def test_hosts_agree_on_the_instance_of_each_conversation(lab):
    services = [lab.service() for _ in range(3)]
    routes = [route("Orders", service.url, broker_instance=UUID(int=number + 1))
              for number, service in enumerate(services)]
    for number, ordered in (11, routes), (12, routes[::-1]):
        daemon = lab.shuntd(*ordered, ports=[Port(lab.lan, number)])
        lab.sender(daemon).send(*(Message("Orders", b"%d" % n, conversation=UUID(int=n + 1))
                                  for n in range(60)))
        daemon.expect(forwarded=60)
    wait_until(lambda: sum(len(service.messages) for service in services) == 120, "all messages")
    for service in services:
        assert set(Counter(message.body for message in service.messages).values()) == {2}


@pytest.fixture
def announcer(lab):
    """`shunt announce` beside a mock daemon, whose status the test may change."""
    status = {"state": "forwarding", "ports": [{"device": "nic", "link": "up"}]}

    class Handler(StreamRequestHandler):
        def handle(self):
            self.rfile.readline()
            self.wfile.write(json.dumps({"result": status}).encode())

    control = lab.directory / "control"
    with UnixStreamServer(str(control), Handler) as server, closing(
            Party(lab.directory, lab.client, [SHUNT, "announce", "--control", control])) as party:
        Thread(target=server.serve_forever, args=[0.05]).start()
        yield party, status
        server.shutdown()


def test_the_interface_follows_the_daemon_and_ends_with_the_announcer(lab, announcer):
    def is_up():
        return "shunt-up" in lab.client.run("ip link show up")

    party, status = announcer
    wait_until(is_up, "the interface to come up")
    status["ports"][0]["link"] = "down"
    party.wait_for_log("withdrawn: the link of nic is down")
    assert not is_up()
    status["state"] = "stuck"
    party.wait_for_log("withdrawn: shuntd is stuck")
    status.update(state="forwarding", ports=[])
    wait_until(is_up, "the interface to come up again")

    with lab.client.entered():
        assert "there is one of that name" in shunt("announce", "--control", lab.directory / "none",
                                                    status=1).stderr
    party.close()
    wait_until(lambda: "shunt-up" not in lab.client.run("ip link"), "the interface to go")
