"""Routes that a configuration service supplies."""

from dataclasses import replace
from datetime import datetime, timedelta, timezone
from uuid import UUID

import pytest

from harness.frames import DATA, END, ERROR, NO_GUID, Message, hello
from harness.lab import database, route
from harness.partners import CONFIGURATION_SERVICE, CONTRACT, MISSING_ROUTE, adviser, partner
from harness.traffic import assert_each_in_order, assert_same, series
from harness.waiting import wait_until

MESSAGES = series("Billing", 200)


class Site:
    """`wildcard` takes what has no route, and `target` is where answers should lead."""

    def __init__(self, lab, answers=False, **options):
        self.target, self.wildcard = lab.service(), lab.service()
        self.adviser = adviser(lab, lambda name: route(name, self.target.url) if answers else None)
        self.daemon = lab.shuntd(route(CONFIGURATION_SERVICE, self.adviser.url),
                                 route(None, self.wildcard.url),
                                 learned_allow=f"{lab.server.address}/32", **options)
        self.sender = lab.sender(self.daemon)

    def asked(self, count=1):
        wait_until(lambda: len(self.adviser.asked) >= count, f"{count} requests")


def test_one_request_serves_all_workers_and_messages_wait_in_order(lab):
    site = Site(lab, workers=2)
    batches = [series("Billing", 100, conversation=n + 1) for n in range(8)]
    senders = [lab.sender(site.daemon) for _ in batches]
    for sender, batch in zip(senders, batches):
        sender.send_all(batch[:50])
    site.daemon.expect(waiting=400)
    site.asked()
    site.adviser.answer("Billing", route("Billing", site.target.url), fragment_size=7)
    for sender, batch in zip(senders, batches):
        sender.send_all(batch[50:])
    assert_each_in_order(site.target.wait(800), batches)
    request, end = site.adviser.wait(2)
    assert (request.kind, request.to_service, request.contract, request.message_type, end.kind) == (
        DATA, CONFIGURATION_SERVICE, CONTRACT, MISSING_ROUTE, END)
    assert site.daemon.report("stats")["dynamic"] == {
        "requests": 1, "learned_routes": 1, "refused_routes": 0}


def test_any_service_name_stays_text(lab):
    site = Site(lab, answers=True)
    names = ["</SERVICE_NAME><x>", "a&amp;b", "]]>", "\"'", " padded ", "tab\tcr\rlf\n", "é😀"]
    unwritable = ["nul\0", "escape\x1b[2J"]
    site.sender.send_all(Message(name) for name in names + unwritable)
    assert sorted(each.to_service for each in site.target.wait(len(names))) == sorted(names)
    assert sorted(each.to_service for each in site.wildcard.wait(2)) == sorted(unwritable)
    assert sorted(site.adviser.asked) == sorted(names)
    assert "\x1b" not in site.daemon.log


def test_answers_that_do_not_count_lead_to_the_wildcard(lab):
    site = Site(lab)
    good = site.target.url
    cases = {
        "outside": (route("outside", "tcp://192.0.2.99"), "learned_allow"),
        "mirror": (route("mirror", good, mirror_address="tcp://192.0.2.99"), "learned_allow"),
        "name": (route("name", "tcp://server.test"), "learned_allow"),
        "local": (route("local", "LOCAL"), "learned_allow"),
        "other": (route("Other", good) + route(None, good), "not for this service"),
        "expired": (route("expired", good, lifetime="2001-01-01T00:00:00"), "has expired"),
        "no address": ('<route remote_service_name="no address"/>', "address"),
        "broken": ("<route", "not well-formed"),
        "long": (route("long", good) + " " * 70000, "limit of 64 KiB"),
        "error": ("", "ended with an error"),
    }
    site.sender.send_all(Message(name) for name in cases)
    site.asked(len(cases))
    for name, (xml, _) in cases.items():
        site.adviser.answer(name, xml, ERROR if name == "error" else END)
    site.wildcard.wait(len(cases))
    site.sender.send_all(Message(name) for name in cases)
    site.wildcard.wait(2 * len(cases))
    assert len(site.adviser.asked) == len(cases)
    assert site.daemon.counter("dynamic.learned_routes") == 0
    for name, (_, cause) in cases.items():
        assert any(f'"{name}": ' in line and cause in line for line in site.daemon.log.splitlines())


def test_silence_holds_for_ten_seconds_and_later_requests_run_in_the_background(lab):
    site = Site(lab)
    site.sender.send(Message("Later"))
    site.asked()
    site.adviser.answer("Later", "")
    site.wildcard.wait(1)
    site.sender.send_all(MESSAGES[:100])
    assert_same(site.wildcard.wait(101)[1:], MESSAGES[:100])
    assert site.wildcard.messages[1].time_to_live <= MESSAGES[0].time_to_live - 9990

    site.sender.send(Message("Later"))
    site.asked(3)
    site.wildcard.wait(102)
    site.adviser.answer("Later", route("Later", site.target.url))
    site.adviser.answer("Billing", route("Billing", site.target.url))
    site.daemon.wait_for("dynamic.learned_routes", 2)
    wait_until(lambda: site.sender.send(Message("Billing")) or site.target.messages, "the route")
    assert site.adviser.asked == ["Later", "Billing", "Later"]


def test_messages_wait_while_the_configuration_service_starts(lab):
    target = lab.service()
    daemon = lab.shuntd(route(CONFIGURATION_SERVICE, lab.url(6001), mirror_address=lab.url(6002)),
                        learned_allow=lab.lan.subnet)
    lab.sender(daemon).send_all(MESSAGES)
    daemon.wait_for_log(f"{lab.url(6001)}: ")
    adviser(lab, lambda name: route(name, target.url), port=6002)
    assert_same(target.wait(200), MESSAGES)


def test_messages_wait_for_a_new_answer_once_a_learned_route_has_expired(lab):
    site = Site(lab)
    site.sender.send_all(MESSAGES[:100])
    site.asked()
    end = (datetime.now(timezone.utc) + timedelta(seconds=3)).replace(microsecond=0)
    site.adviser.answer("Billing", route("Billing", lab.url(1), lifetime=end.isoformat()))
    site.asked(2)
    site.sender.send_all(MESSAGES[100:])
    site.adviser.answer("Billing", route("Billing", site.target.url))
    assert_same(site.target.wait(200), MESSAGES)


def test_learned_routes_outlast_a_reload_that_still_allows_them(lab):
    site = Site(lab, answers=True)
    site.sender.send_all(MESSAGES[:100])
    site.target.wait(100)
    site.daemon.reload("<database", database("First") + "<database")
    site.sender.send_all(MESSAGES[100:])
    assert_same(site.target.wait(200), MESSAGES)
    assert site.adviser.asked == ["Billing"]
    site.daemon.reload(f"{lab.server.address}/32", "192.0.2.99")
    assert site.daemon.counter("dynamic.learned_routes") == 0
    site.sender.send(Message("Billing"))
    site.wildcard.wait(1)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_database_learns_for_its_own_table(lab, mirrored):
    target = partner(lab, True)
    addresses = {"address": lab.url(1), "mirror_address": target.url} if mirrored else {
        "address": target.url}
    asked = adviser(lab, lambda name: route(name, broker_instance=UUID(int=7), **addresses))
    daemon = lab.shuntd(learned_allow=lab.lan.subnet, databases=[
        database("App", route(CONFIGURATION_SERVICE, asked.url), allow=lab.lan.subnet)])
    lab.sender(daemon, greeting=hello("App")).send_all(MESSAGES)
    assert {each.to_instance for each in target.wait(200)} == {UUID(int=7)}
    assert_same([replace(each, to_instance=NO_GUID) for each in target.messages], MESSAGES)
    lab.sender(daemon).send(Message("Billing"))
    daemon.expect(forwarded=200, no_route=1)


def test_open_requests_are_bounded(lab):
    site = Site(lab)
    site.sender.send_all(Message(f"S{n}") for n in range(5000))
    site.asked(1024)
    site.daemon.wait_for("queues.not_asked", 5000 - 4096)
    assert site.daemon.counter("dynamic.requests") == 1024


def test_learned_routes_are_bounded(lab):
    site = Site(lab)
    site.adviser.routes_for = lambda name: "".join(
        route(name, site.target.url, broker_instance=UUID(int=n + 1)) for n in range(400))
    site.sender.send_all(Message(f"S{n}") for n in range(26))
    site.adviser.wait(2 * 26)
    assert site.daemon.counter("dynamic.learned_routes") == 10000
    site.daemon.expect(forwarded=26)
