"""`shunt send` and `shunt recv`, and so libshunt, by way of real forwarders."""

import random
import signal
from dataclasses import replace
from uuid import UUID

import pytest

from harness.certificates import Authority
from harness.lab import Port, route
from harness.parties import numbered, shop_and_orders


class Scene:
    """Shop and Orders, with one forwarder between them."""

    def __init__(self, lab):
        self.shop, self.orders = shop_and_orders(lab)
        self.monitor = self.shop.beside(UUID(int=7))
        self.daemon = lab.shuntd(self.shop.route(), self.orders.route(), self.monitor.route())

    def ping(self, *options):
        return self.monitor.start("ping", self.daemon, "--to=Orders", *options)

    def send(self, *options, **files):
        return self.shop.start("send", self.daemon, "--to=Orders", *options, **files)

    def recv(self, *options, **files):
        party = self.orders.start("recv", self.daemon, *options, **files)
        self.orders.wait_until_listening()
        return party


@pytest.fixture
def scene(lab):
    return Scene(lab)


def test_lines_of_every_kind_and_64_mib_arrive_as_they_were(lab, scene):
    large = random.Random(1).randbytes(64 << 20).replace(b"\n", b" ")
    lines = [b"", b"plain", b"\0\xff\r", large, *(b"x" * n for n in range(65400, 65460)), b"last"]
    source = lab.directory / "lines"
    source.write_bytes(b"\n".join(lines))
    receiver = scene.recv("--count", len(lines))
    assert scene.send(source=source).finish() == ""
    receiver.finish()
    assert [hash(line) for line in receiver.lines] == [hash(line) for line in lines]


def test_100000_messages_cross_two_forwarders_that_are_killed_and_restarted(lab):
    ca = Authority(lab.directory)
    shop, orders = (site.certified(ca) for site in shop_and_orders(lab))

    def forwarder(number, *routes):
        identity = ca.issue(f"hub{number}", lab.lan.address(number))
        return lab.shuntd(*routes, ports=[Port(lab.lan, number)], **identity.attributes())

    near = forwarder(10, shop.route(), route("Orders", f"tcp://{lab.lan.address(11)}:4022"))
    far = forwarder(11, orders.route(), route("Shop", near.url))
    receiver = orders.start("recv", far, "--count=100000")
    sender = shop.start("send", near, "--to=Orders")
    lines = numbered(0, 100_000)

    def crash(victim, first, cut_way_on, mend):
        """The victim dies holding messages that its TCP has acknowledged."""
        sender.write(lines[first:][:30_000])
        receiver.wait(first + 30_000)
        cut_way_on()
        sender.write(lines[first:][30_000:50_000])
        victim.wait_for("messages.waiting", 100)
        victim.kill()
        mend()
        victim.start()

    crash(near, 0, lambda: far.process.send_signal(signal.SIGSTOP),
          lambda: far.process.send_signal(signal.SIGCONT))
    crash(far, 50_000, lambda: orders.host.filter("meta l4proto tcp drop"), orders.host.filter)
    sender.finish()
    receiver.finish()
    assert receiver.lines == lines


def test_a_sender_learns_what_a_restarted_target_never_took(scene):
    first, sender = scene.recv(), scene.send()
    sender.write(numbered(0, 3))
    first.wait(3)
    scene.ping("--count=1").finish()  # its answer leaves behind the acknowledgement
    first.close()
    second = scene.recv()
    sender.write(numbered(3, 5))
    log = sender.finish(1)
    assert "it may have restarted" in log
    assert "3 lines were acknowledged; line 4 and all after it were not" in log
    assert second.lines == []
