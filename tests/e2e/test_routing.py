"""The routing decision, on live traffic."""

import json
import time
from dataclasses import replace
from datetime import datetime, timezone
from uuid import UUID

import pytest

from harness.daemon import SHUNT, run
from harness.frames import ACK, DATA, END, ERROR, FROM_TARGET, Message, hello
from harness.lab import Port, database, route
from harness.traffic import assert_same, series
from harness.waiting import wait_until

A, B = UUID(int=0xA), UUID(int=0xB)
LOCAL = route(None, "LOCAL")


def app(lab, application, *routes):
    return database("App", *routes, services=["Here"], broker_instance=A,
                    address=application.url, allow=lab.client.address)


def conversations(service, count, **fields):
    return [Message(service, conversation=UUID(int=n + 1), **fields) for n in range(count)]


def wait_for_total(services, count):
    wait_until(lambda: sum(len(service.messages) for service in services) == count,
               f"{count} messages in all")


def test_only_hops_and_time_to_live_change(lab):
    service = lab.service()
    daemon = lab.shuntd(route("Bestellung/größe", service.url))
    sent = [Message("Bestellung/größe", b"\0\xff body", 2**63 + kind, UUID(int=7), A, B, "From",
                    "Contract", "Type", kind, flags=0xFE, hops=9, fragment=2**31)
            for kind in (DATA, ACK, END, ERROR)]
    lab.sender(daemon).send_all(sent)
    assert_same(service.wait(4), sent)
    assert {message.hops for message in service.messages} == {8}
    assert all(0 < message.time_to_live <= 600_000 for message in service.messages)
    daemon.expect(forwarded=4)


def test_the_most_specific_route_wins(lab):
    exact, by_name, by_instance, wildcard = services = [lab.service() for _ in range(4)]
    daemon = lab.shuntd(route(None, wildcard.url), route("Orders", by_name.url),
                        route("Orders", exact.url, broker_instance=A),
                        route("Billing", by_instance.url, broker_instance=B))
    lab.sender(daemon).send(
        Message("Orders", b"1", to_instance=A), Message("Orders", b"2", to_instance=B),
        Message("Orders", b"3"), Message("Billing", b"4"), Message("Billing", b"5", to_instance=A),
        Message("orders", b"6"), Message("Orders ", b"7"))
    wait_for_total(services, 7)
    assert [b"".join(m.body for m in s.messages) for s in services] == [
        b"1", b"23", b"4", b"567"]
    assert by_instance.messages[0].to_instance == B


def test_local_delivery_names_the_database_and_needs_no_hops(lab):
    application = lab.service()
    daemon = lab.shuntd(LOCAL, databases=[app(lab, application)])
    lab.sender(daemon).send(Message("Here", to_instance=B), Message("There"),
                            Message("Here", b"last", hops=0))
    [message] = application.wait(1)
    assert (message.body, message.to_instance, message.hops) == (b"last", A, 0)
    daemon.expect(delivered=1, no_route=2)


def test_a_reply_needs_no_route(lab):
    application = lab.service()
    daemon = lab.shuntd(databases=[app(lab, application)])
    lab.sender(daemon).send(Message("Here", b"request", to_instance=A),
                            Message("Here", b"reply", to_instance=A, flags=FROM_TARGET))
    assert application.wait(1)[0].body == b"reply"
    daemon.expect(delivered=1, no_route=1)


def test_a_database_uses_its_own_table(lab):
    inside, outside = lab.service(), lab.service()
    daemon = lab.shuntd(route("Orders", outside.url),
                        databases=[app(lab, lab.service(), route("Orders", inside.url))])
    lab.sender(daemon, greeting=hello("aPP")).send(Message("Orders", b"in", from_instance=A))
    lab.sender(daemon).send(Message("Orders", b"out"))
    assert (inside.wait(1)[0].body, outside.wait(1)[0].body) == (b"in", b"out")


def test_a_database_reaches_a_named_instance_without_a_route(lab):
    application = lab.service()
    daemon = lab.shuntd(databases=[app(lab, application)])
    lab.sender(daemon, greeting=hello("App")).send(Message("Here", to_instance=A, from_instance=A))
    daemon.expect(delivered=1)


def test_a_database_cannot_send_as_another_instance(lab):
    service = lab.service()
    daemon = lab.shuntd(databases=[app(lab, lab.service(), route("Orders", service.url))])
    lab.sender(daemon, greeting=hello("App")).send(Message("Orders", b"forged", from_instance=B),
                                                   Message("Orders", b"own", from_instance=A))
    assert service.wait(1)[0].body == b"own"
    daemon.expect(forwarded=1, wrong_sender=1)


@pytest.mark.parametrize("name, number", [("App", 21), ("Unknown", 20), ("msdb", 20)])
def test_only_allowed_hosts_speak_as_a_database(lab, name, number):
    service = lab.service()
    daemon = lab.shuntd(route(None, service.url),
                        databases=[app(lab, service, route(None, service.url))])
    host = lab.client if number == 20 else lab.add_host(number)
    sender = lab.sender(daemon, host, hello(name) + Message("Orders", from_instance=A).encode())
    sender.read_to_end()
    assert daemon.counter("connections.closed.wrong_database") == 1
    assert daemon.ledger() == {}


def test_transport_goes_only_where_permitted(lab):
    permitted, forbidden = lab.service(), lab.service(lab.add_host(31))
    daemon = lab.shuntd(route(None, "TRANSPORT"), transport_allow=lab.server.address)
    lab.sender(daemon).send(Message(f"{forbidden.url}/Orders"), Message("Orders"),
                            Message(f"{permitted.url}/Orders"))
    assert permitted.wait(1)[0].to_service == f"{permitted.url}/Orders"
    daemon.expect(forwarded=1, no_route=2)
    assert not forbidden.connections


def test_transport_permits_nothing_by_default(lab):
    daemon = lab.shuntd(route(None, "TRANSPORT"))
    lab.sender(daemon).send(Message(f"{lab.service().url}/Orders"))
    daemon.expect(no_route=1)


def test_a_route_expires_while_the_daemon_runs(lab):
    early, late = lab.service(), lab.service()
    daemon = lab.shuntd(route("Orders", early.url, lifetime="EXPIRY"), route(None, late.url),
                        route("Orders", lab.url(1), lifetime="2001-01-01T00:00:00"),
                        route("Lasting", early.url, lifetime="2999-01-01T00:00:00"), start=False)
    expiry = int(time.time()) + 4
    written = datetime.fromtimestamp(expiry, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S")
    daemon.config.write_text(daemon.config.read_text().replace("EXPIRY", written))
    daemon.start()
    sender = lab.sender(daemon)
    sender.send(Message("Orders", b"before"))
    daemon.expect(forwarded=1)
    if time.time() < expiry:  # a very busy machine may have taken longer to start
        assert early.wait(1)[0].body == b"before"
    time.sleep(max(0, expiry + 1.1 - time.time()))
    sender.send(Message("Orders", b"after"), Message("Lasting", b"lasting"))
    wait_for_total([early, late], 3)
    assert (late.messages[-1].body, early.messages[-1].body) == (b"after", b"lasting")


def test_a_message_with_no_hops_left_is_dropped(lab):
    service = lab.service()
    daemon = lab.shuntd(route("Orders", service.url))
    lab.sender(daemon).send(Message("Orders", hops=0), Message("Orders", hops=1))
    assert service.wait(1)[0].hops == 0
    daemon.expect(forwarded=1, hop_limit=1)


def test_a_cycle_of_forwarders_ends_at_the_hop_limit(lab):
    first = lab.shuntd(route(None, "tcp://192.0.2.11"))
    second = lab.shuntd(route(None, first.url), ports=[Port(lab.lan, 11)])
    lab.sender(first).send(Message("Orders", hops=32))
    first.expect(forwarded=16, hop_limit=1)
    second.expect(forwarded=16)


def test_a_route_to_the_own_endpoint_loops_only_from_outside(lab):
    own, service = "tcp://192.0.2.10:4022", lab.service()
    daemon = lab.shuntd(route("Loop", own), route("Orders", service.url),
                        databases=[app(lab, lab.service(), route(None, own))])
    lab.sender(daemon).send(Message("Loop"))
    lab.sender(daemon, greeting=hello("App")).send(Message("Orders", from_instance=A))
    daemon.expect(forwarded=1, loop=1)
    assert daemon.counter("connections.accepted") == 2


def test_a_sql_server_is_never_sent_a_frame(lab):
    server = lab.service()
    daemon = lab.shuntd(route("Orders", server.url),
                        databases=[f'<sql_server address="{server.url}"/>'])
    lab.sender(daemon).send(Message("Orders"))
    daemon.expect(wrong_protocol=1)
    assert not server.connections


def test_forwarding_off_still_delivers_and_serves_databases(lab):
    application, service = lab.service(), lab.service()
    daemon = lab.shuntd(LOCAL, route("Orders", service.url), message_forwarding="disabled",
                        databases=[app(lab, application, route("Orders", service.url))])
    lab.sender(daemon).send(Message("Orders"), Message("Here"))
    lab.sender(daemon, greeting=hello("App")).send(Message("Orders", from_instance=A))
    daemon.expect(forwarding_disabled=1, delivered=1, forwarded=1)


def test_waiting_is_charged_to_the_time_to_live(lab):
    daemon = lab.shuntd(route("Orders", lab.url(6000)))
    started = time.monotonic()
    lab.sender(daemon).send(Message("Orders", time_to_live=60_000))
    daemon.expect(waiting=1)
    time.sleep(0.5)
    [message] = lab.service(port=6000).wait(1)
    assert 490 <= 60_000 - message.time_to_live <= (time.monotonic() - started) * 1000 + 10


def test_messages_expire_on_arrival_and_while_waiting(lab):
    healthy = lab.service()
    daemon = lab.shuntd(route("Down", lab.url(6000)), route("Up", healthy.url))
    lab.sender(daemon).send(Message("Up", time_to_live=0), Message("Down", time_to_live=200),
                            Message("Down", b"patient"), Message("Down", time_to_live=200))
    daemon.wait_for("messages.dropped.expired", 2)
    time.sleep(0.3)
    assert lab.service(port=6000).wait(1)[0].body == b"patient"
    daemon.expect(expired=3, forwarded=1)


def test_a_delayed_message_waits_for_its_time_to_live(lab):
    daemon = lab.shuntd(databases=[app(lab, lab.service())])
    lab.sender(daemon, greeting=hello("App")).send(
        Message("Nowhere", from_instance=A, time_to_live=300), Message("Nowhere", from_instance=A))
    daemon.expect(expired=1, waiting=1)


def test_picks_agree_across_workers_restarts_and_file_order(lab):
    services = {UUID(int=n + 1): lab.service() for n in range(3)}
    routes = [route("Balanced", service.url, broker_instance=instance)
              for instance, service in services.items()]
    messages, total = conversations("Balanced", 60), 0
    for order, workers in (routes, 1), (routes[::-1], 3):
        daemon = lab.shuntd(*order, workers=workers)
        for _ in range(6):
            lab.sender(daemon).send_all(messages)
            total += len(messages)
        wait_for_total(services.values(), total)
        daemon.stop()

    picks = {(message.conversation, instance)
             for instance, service in services.items() for message in service.messages}
    assert len(picks) == len(messages)
    for instance, service in services.items():
        assert {message.to_instance for message in service.messages} == {instance}
    for conversation, instance in sorted(picks)[:5]:
        explained = run(SHUNT, "explain", "--json", "--config", daemon.config,
                        "--service", "Balanced", "--conversation", str(conversation))
        assert json.loads(explained.stdout)["broker_instance"] == str(instance)


def test_a_hop_that_is_down_is_skipped_for_a_named_instance(lab):
    up = lab.service()
    daemon = lab.shuntd(route("Orders", up.url, broker_instance=A),
                        route("Orders", lab.url(6000), broker_instance=A))
    sender = lab.sender(daemon)
    messages = conversations("Orders", 40, to_instance=A)
    sender.send_all(messages)
    daemon.wait_for("hops.failures")
    sender.send_all(replace(message, body=b"later") for message in messages)
    wait_until(lambda: sum(message.body == b"later" for message in up.messages) == 40,
               "every conversation to reach the hop that is up")


def test_a_hop_that_is_being_skipped_is_not_forgotten_to_make_room(lab):
    stand_in, others = lab.service(), [lab.service() for _ in range(3)]
    daemon = lab.shuntd(route("Orders", stand_in.url, broker_instance=A),
                        route("Orders", lab.url(6000), broker_instance=A),
                        *(route(f"Other{n}", other.url) for n, other in enumerate(others)),
                        max_hops=2)
    sender = lab.sender(daemon)
    sender.send_all(conversations("Orders", 40, to_instance=A))
    for n in range(len(others)):
        daemon.expect(forwarded=40 + n)
        sender.send_all(conversations(f"Other{n}", 1))
    daemon.expect(forwarded=43)
    assert lab.url(6000) in daemon.shunt("hops").stdout


@pytest.mark.parametrize("instances", [(None, None), (A, B)], ids=["no instance", "step 3"])
def test_a_hop_that_is_down_is_waited_for_if_it_may_be_another_database(lab, instances):
    up = lab.service()
    daemon = lab.shuntd(route("Orders", up.url, broker_instance=instances[0]),
                        route("Orders", lab.url(6000), broker_instance=instances[1]))
    sender = lab.sender(daemon)
    sender.send_all(conversations("Orders", 40))
    daemon.wait_for("hops.failures")
    sender.send_all(conversations("Orders", 40))
    daemon.wait_for("messages.received", 80)
    late = lab.service(port=6000)
    wait_for_total([up, late], 80)
    assert late.messages and up.messages
    assert not {m.conversation for m in up.messages} & {m.conversation for m in late.messages}


def test_many_routes_keep_their_services_apart(lab):
    services = [lab.service() for _ in range(7)]
    names = [f"//example.com/Service/{n:05}" for n in range(5000)]
    daemon = lab.shuntd(*(route(name, services[n % 7].url) for n, name in enumerate(names)))
    sent = [series(name, 1)[0] for name in names]
    lab.sender(daemon).send_all(sent)
    for index, service in enumerate(services):
        assert_same(service.wait(len(sent[index::7])), sent[index::7])
