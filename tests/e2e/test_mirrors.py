"""Mirrored routes whose partners are Shunt peers."""

from dataclasses import replace
from uuid import UUID

import pytest

from harness.frames import NO_GUID, Message, hello
from harness.lab import Port, database, route
from harness.partners import partner
from harness.traffic import assert_each_in_order, assert_same, series
from harness.waiting import wait_until

ORDERS = UUID("aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51")
MESSAGES = series("Orders", 400)


def mirrored(first, second, service="Orders", **attributes):
    return route(service, first.url, mirror_address=second.url, **attributes)


def asked_again(peer, times=2):
    count = peer.queries + times
    wait_until(lambda: peer.queries >= count, "more probes")


class Pair:
    """The principal has a host of its own, and has had the first 100 messages."""

    def __init__(self, lab, **options):
        self.host = lab.add_host(31)
        self.old, self.new = partner(lab, True, host=self.host), partner(lab, False)
        self.daemon = lab.shuntd(mirrored(self.new, self.old), **options)
        self.sender = lab.sender(self.daemon)
        self.sender.send_all(MESSAGES[:100])
        self.daemon.expect(forwarded=100)


def test_a_planned_switch_holds_messages_and_sends_them_on_in_order(lab):
    pair = Pair(lab, workers=2)
    pair.old.become(False, 1)
    pair.daemon.wait_for_log("no partner claims the principal role")
    pair.sender.send_all(MESSAGES[100:300])
    pair.daemon.expect(forwarded=100, waiting=200)
    pair.new.become(True, 2)
    pair.sender.send_all(MESSAGES[300:])
    assert_same(pair.new.wait(300), MESSAGES[100:])
    assert_same(pair.old.messages, MESSAGES[:100])
    assert pair.daemon.counter("mirrors.failovers") == 1


def test_switches_under_load_lose_and_repeat_nothing(lab):
    pair, messages = Pair(lab), series("Orders", 6000, conversation=2)
    holder, other = pair.old, pair.new
    for turn in range(6):
        pair.sender.send_all(messages[turn * 1000:][:500])
        holder.become(False, turn + 1)
        other.become(True, turn + 2)
        pair.sender.send_all(messages[turn * 1000:][500:1000])
        pair.daemon.wait_for("mirrors.failovers", turn + 1)
        holder, other = other, holder
    pair.daemon.expect(forwarded=6100)
    wait_until(lambda: len(pair.old.messages + pair.new.messages) >= 6100, "all to be read")
    numbers = [[each.sequence for each in arrived]
               for arrived in (pair.old.messages[100:], pair.new.messages)]
    assert numbers == [sorted(each) for each in numbers]
    assert sorted(numbers[0] + numbers[1]) == list(range(6000))


def test_the_partner_of_a_crashed_principal_takes_over(lab):
    pair = Pair(lab)
    pair.old.wait(100)
    pair.old.close()
    pair.sender.send_all(MESSAGES[100:])
    pair.daemon.wait_for_log(f"cannot ask {pair.old.url}")
    pair.new.become(True, 2, announce=False)
    assert_same(pair.new.wait(300), MESSAGES[100:])
    assert pair.daemon.counter("mirrors.failed_probes") > 0


@pytest.mark.parametrize("announce, epoch", [(True, 2), (False, 2), (False, 1)])
def test_what_a_silent_principal_never_acknowledged_goes_first(lab, announce, epoch):
    pair = Pair(lab)
    pair.host.filter(incoming="drop")
    pair.sender.send_all(MESSAGES[100:300])
    pair.new.become(True, epoch, announce)
    pair.new.wait(1)
    pair.sender.send_all(MESSAGES[300:])
    assert_same(pair.new.wait(300), MESSAGES[100:])
    assert "timed out" not in pair.daemon.log


def test_silence_never_promotes_a_partner(lab):
    pair = Pair(lab)
    pair.host.filter(incoming="drop")
    pair.sender.send_all(MESSAGES[100:])
    pair.daemon.wait_for_log("no partner claims the principal role")
    asked_again(pair.new)
    pair.daemon.expect(forwarded=100, waiting=300)
    pair.host.filter()
    assert_same(pair.old.wait(400), MESSAGES)
    assert not pair.new.messages and pair.daemon.counter("mirrors.failovers") == 0


def test_the_higher_epoch_wins_a_double_claim(lab):
    stale, current = partner(lab, True, epoch=4), partner(lab, True, epoch=5)
    daemon = lab.shuntd(mirrored(stale, current), probe_interval=60000)
    sender = lab.sender(daemon)
    sender.send_all(MESSAGES[:100])
    assert_same(current.wait(100), MESSAGES[:100])
    assert (stale.queries, stale.messages) == (1, [])
    stale.become(True, 6)
    daemon.wait_for("mirrors.failovers")
    sender.send_all(MESSAGES[100:])
    assert_same(stale.wait(300), MESSAGES[100:])


def test_a_tie_stays_with_the_known_principal(lab):
    pair = Pair(lab)
    pair.new.become(True, 1)
    pair.daemon.wait_for_log("another partner claims the role with the same epoch")
    pair.sender.send_all(MESSAGES[100:])
    assert_same(pair.old.wait(400), MESSAGES)


def test_a_tie_without_a_known_principal_holds_and_says_so(lab):
    one, two = partner(lab, True), partner(lab, True)
    daemon = lab.shuntd(mirrored(one, two))
    lab.sender(daemon).send(*MESSAGES, Message("Orders", time_to_live=100))
    daemon.wait_for_log("several partners claim the principal role")
    daemon.expect(waiting=400, expired=1)
    one.become(False, 1)
    assert_same(two.wait(400), MESSAGES)


def test_two_databases_have_their_principals_on_opposite_partners(lab):
    one, two = partner(lab, True), partner(lab, False)
    one.become(False, 1, instance=ORDERS)
    two.become(True, 1, instance=ORDERS)
    daemon = lab.shuntd(mirrored(one, two, broker_instance=ORDERS),
                        mirrored(one, two, "Billing", broker_instance=UUID(int=2)))
    lab.sender(daemon).send(Message("Orders"), Message("Billing"))
    assert [each.to_service for each in one.wait(1) + two.wait(1)] == ["Billing", "Orders"]


@pytest.mark.parametrize("databases", [1, 1000])
def test_a_thousand_routes_share_their_probes(lab, databases):
    one, two = partner(lab, True), partner(lab, False)
    daemon = lab.shuntd(*(mirrored(one, two, f"S{n}", broker_instance=UUID(int=1 + n % databases))
                          for n in range(1000)), workers=2)
    batches = [series(f"S{n}", 3, conversation=n + 1) for n in range(1000)]
    senders = [lab.sender(daemon) for _ in range(4)]

    def send(number):
        for index, sender in enumerate(senders):
            sender.send_all(batch[number] for batch in batches[index::4])

    send(0)
    one.wait(1000)
    assert [len(subjects) for subjects in one.subjects.values()][-1] == databases
    assert daemon.counter("mirrors.watched") == databases
    assert len(one.subjects) == 1 + daemon.log.count(f"{one.url} for its role: no answer")
    one.become(False, 1)
    two.become(True, 2)
    daemon.wait_for("mirrors.failovers", databases)
    send(1)
    send(2)
    assert_each_in_order([replace(each, to_instance=NO_GUID) for each in two.wait(2000)],
                         [batch[1:] for batch in batches])


def hosting(application):
    return [database("App", services=["Orders"], broker_instance=ORDERS, address=application.url)]


@pytest.mark.parametrize("instance", [ORDERS, None])
def test_a_forwarder_answers_for_its_database(lab, instance):
    application, other = partner(lab, True), partner(lab, False)
    inner = lab.shuntd(route(None, "LOCAL"), databases=hosting(application), workers=2,
                       ports=[Port(lab.lan, 11)])
    outer = lab.shuntd(mirrored(other, inner, broker_instance=instance),
                       mirrored(other, inner, "Absent", broker_instance=instance),
                       probe_interval=60000)
    sender = lab.sender(outer)
    sender.send(Message("Absent"), *MESSAGES[:100])
    assert [each.sequence for each in application.wait(100)] == list(range(100))
    other.become(True, 2, announce=False)
    application.become(False, 1)  # only the forwarder's unasked ROLE can tell of this
    outer.wait_for("mirrors.failovers")
    sender.send_all(MESSAGES[100:])
    wait_until(lambda: len(other.messages) >= 300, "the rest")
    assert [each.sequence for each in other.messages if each.to_service == "Orders"] == list(
        range(100, 400))


def test_this_instance_may_be_a_partner(lab):
    application, other = partner(lab, True), partner(lab, False)
    own = route("Orders", "tcp://192.0.2.10:4022", mirror_address=other.url)
    daemon = lab.shuntd(route(None, "LOCAL"), databases=[
        *hosting(application), database("Shop", own, allow=lab.lan.subnet)])
    sender = lab.sender(daemon, greeting=hello("Shop"))
    sender.send_all(MESSAGES[:100])
    application.wait(100)
    application.become(False, 1)
    other.become(True, 2)
    daemon.wait_for("mirrors.failovers")
    sender.send_all(MESSAGES[100:])
    assert_same(other.wait(300), MESSAGES[100:])


def test_a_partner_is_found_behind_a_silent_address_of_its_name(lab):
    lab.add_host(31).filter(incoming="drop")
    principal = partner(lab, True, port=6001)
    daemon = lab.shuntd(route("Orders", "tcp://nowhere.test", mirror_address="tcp://db.test:6001"))
    daemon.hosts_file.write_text(f"192.0.2.31 db.test\n{lab.server.address} db.test\n")
    lab.sender(daemon).send_all(MESSAGES)
    assert_same(principal.wait(400), MESSAGES)


def test_held_messages_and_the_principal_outlast_a_reload(lab):
    pair = Pair(lab)
    pair.new.become(True, 1)
    pair.daemon.reload()
    pair.sender.send_all(MESSAGES[100:200])
    pair.old.wait(200)
    pair.new.become(False, 1)
    pair.old.become(False, 1)
    pair.daemon.wait_for_log("no partner claims the principal role")
    pair.sender.send_all(MESSAGES[200:])
    pair.daemon.expect(forwarded=200, waiting=200)
    pair.daemon.reload()
    pair.daemon.expect(forwarded=200, waiting=200)
    pair.daemon.reload(f' mirror_address="{pair.old.url}"', "")
    assert_same(pair.new.wait(200), MESSAGES[200:])
