"""`shunt send` and `shunt recv`, and so libshunt, by way of real forwarders."""

import random
import signal
import time
from pathlib import Path
from uuid import UUID

import pytest

from harness.certificates import Authority
from harness.lab import Port, database, route
from harness.parties import Scene, numbered, shop_and_orders
from harness.waiting import wait_until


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


def test_with_resend_a_sender_goes_on_after_a_restart(scene):
    first, sender = scene.recv(), scene.send("--resend")
    sender.write(numbered(0, 3))
    first.wait(3)
    scene.ping("--count=1").finish()
    first.close()
    sender.write(numbered(3, 5))
    second = scene.recv()
    assert "sending again from line 4" in sender.finish()
    assert second.lines == numbered(3, 5)


def test_a_lifetime_ends_the_wait_for_a_target_but_not_a_sender_that_is_served(scene):
    lonely = scene.send("--lifetime=1")
    lonely.write([b"too early"])
    assert "lifetime ran out" in lonely.finish(1)

    receiver = scene.recv("--exec", 'echo "$SHUNT_CONVERSATION $(cat)"')
    scene.ping("--count=1").finish()
    sender = scene.send("--lifetime=3")
    sender.write([b"one"])
    receiver.wait(1)
    time.sleep(1.5)  # half of the lifetime, after which it takes a new dialog
    sender.write([b"two"])
    sender.finish()
    conversations, bodies = zip(*map(bytes.split, receiver.lines))
    assert bodies == (b"one", b"two") and len(set(conversations)) == 2


def test_a_dialog_stays_with_its_instance_when_the_routes_would_pick_another(lab):
    shop, orders = shop_and_orders(lab)
    twin = orders.beside(UUID(int=9))
    daemon = lab.shuntd(shop.route(), orders.route(name="First"))
    first, second = orders.serve(daemon), twin.serve(daemon)
    sender = shop.start("send", daemon, "--to=Orders")
    sender.write(numbered(0, 10))
    first.wait(10)

    first_route = orders.route(name="First")
    daemon.reload(first_route, first_route + route("Orders", twin.url))
    sender.write(numbered(10, 20))
    sender.finish()
    newcomer = shop.start("send", daemon, "--to=Orders")
    newcomer.write([b"new"])
    newcomer.finish()
    assert (first.lines, second.lines) == (numbered(0, 20), [b"new"])


def test_exec_acknowledges_only_what_the_command_took(lab, scene):
    receiver = scene.recv("--exec", 'grep -v bad && echo "$SHUNT_SEQUENCE $SHUNT_MESSAGE_TYPE"')
    sender = scene.send("--type=$(touch hacked)")
    sender.write([b"; touch hacked", b"bad", b"never"])
    log = sender.finish(1)
    assert "error 1: the command exited with status 1" in log and "line 2 and all after it" in log
    assert receiver.lines == [b"; touch hacked", b"0 $(touch hacked)"]
    assert not (lab.directory / "hacked").exists()

    successor = scene.send()
    successor.write([b"good"])
    successor.finish()
    receiver.stop()
    assert receiver.lines[2:] == [b"good", b"0 DEFAULT"]


def test_a_signal_lets_the_command_finish_and_the_sender_learn(lab, scene):
    receiver = scene.recv("--exec", "cat; echo; until [ -e go ]; do sleep 0.02; done")
    sender = scene.send()
    sender.write(numbered(0, 3))
    receiver.wait(1)
    receiver.process.terminate()
    receiver.wait_for_log("waiting for the command")
    (lab.directory / "go").touch()
    assert "the receiver has stopped" in sender.finish(1)
    receiver.finish()
    assert receiver.lines == numbered(0, 1) and "line 2 and all after it" in sender.log


def test_what_recv_does_not_print_is_not_acknowledged(scene):
    for options, sink, status, line in [(["--count=2"], None, 0, 3), ([], Path("/dev/full"), 1, 1)]:
        receiver, sender = scene.recv(*options, sink=sink), scene.send()
        sender.write(numbered(0, 5))
        assert f"line {line} and all after it were not" in sender.finish(1)
        receiver.finish(status)
    assert "No space left" in receiver.log


class Mirrored:
    def __init__(self, lab, *options):
        ca = Authority(lab.directory)
        shop, orders = (site.certified(ca) for site in shop_and_orders(lab))
        partner = orders.beside()
        self.daemon = lab.shuntd(shop.route(), orders.route(mirror_address=partner.url),
                                 **ca.issue("hub", lab.lan.address(10)).attributes())
        self.principal = orders.serve(self.daemon)
        self.mirror = partner.serve(self.daemon, "--role=mirror")
        self.sender = shop.start("send", self.daemon, "--to=Orders", *options)


def test_partners_swap_roles_under_traffic_and_each_line_is_taken_once(lab):
    pair, lines, taken = Mirrored(lab), numbered(0, 80_000), []
    old, new, start = pair.principal, pair.mirror, 0
    for turn in range(4):
        pair.sender.write(lines[turn * 20_000:][:10_000])
        wait_until(lambda: lines[turn * 20_000] in old.lines, "the principal to be in use")
        pair.sender.write(lines[turn * 20_000:][10_000:19_999])
        old.process.send_signal(signal.SIGUSR2)
        old.wait_for_log(f"now the mirror, epoch {turn + 1}")
        taken += old.lines[start:]
        start = len(new.lines)
        new.process.send_signal(signal.SIGUSR1)
        pair.sender.write(lines[turn * 20_000:][19_999:20_000])
        old, new = new, old
    assert pair.sender.finish() == ""
    assert taken + old.lines[start:] == lines
    assert pair.daemon.counter("mirrors.failovers") == 4


def test_after_a_principal_crashes_resend_loses_nothing(lab):
    pair = Mirrored(lab, "--resend")
    pair.sender.write(numbered(0, 100))
    pair.principal.wait(100)
    pair.principal.close()
    pair.sender.write(numbered(100, 200))
    pair.mirror.process.send_signal(signal.SIGUSR1)
    pair.sender.finish()
    assert pair.mirror.lines == numbered(0, 200)[-max(len(pair.mirror.lines), 100):]


def test_applications_speak_as_databases_with_their_certificates(lab):
    ca = Authority(lab.directory)
    shop, orders = (site.certified(ca) for site in shop_and_orders(lab))
    databases = [database(site.service, route(None, "LOCAL"), services=[site.service],
                          broker_instance=site.instance, address=site.url, allow=site.host.address)
                 for site in (shop, orders)]
    daemon = lab.shuntd(databases=databases, **ca.issue("hub", lab.lan.address(10)).attributes())
    receiver = orders.serve(daemon, "--database=Orders")
    sender = shop.start("send", daemon, "--database=Shop", "--to=Orders")
    sender.write([b"local"])
    sender.finish()
    assert receiver.lines == [b"local"] and "forwarded" not in daemon.ledger()
