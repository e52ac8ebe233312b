"""Reloads, and routes that come and go while messages wait."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from threading import Event
from uuid import UUID

import pytest

from harness.daemon import BUILD, SHUNT, run
from harness.frames import Message, hello
from harness.lab import database, element, route
from harness.passthrough import connect, exchange, listen, listener, settings, shuntd
from harness.traffic import assert_same, series
from harness.waiting import wait_until

SHUNT_GEN = BUILD / "app/shunt-gen/shunt-gen"
MESSAGES = series("Orders", 400)


def test_the_report_names_what_differs_and_connections_stay(lab):
    service, other = lab.service(), lab.service()
    going = route("Old", service.url, name="Going")
    daemon = lab.shuntd(route("Orders", service.url), going, route("A", other.url, name="Moving"))
    sender = lab.sender(daemon)
    sender.send_all(MESSAGES[:200])
    service.wait(200)
    daemon.rewrite(going, route("New", other.url, name="Coming"))
    daemon.rewrite('"A"', '"B"')
    assert daemon.shunt("reload").stdout.splitlines() == [
        "added    msdb: Coming", "changed  msdb: Moving", "removed  msdb: Going",
        "Reloaded: 1 added, 1 changed, 1 removed; 3 routes in all."]
    assert daemon.reload() == {"routes": 3, "added": 0, "changed": 0, "removed": 0, "changes": []}
    sender.send(*MESSAGES[200:], Message("Old"), Message("New"))
    daemon.expect(forwarded=401, no_route=1)
    assert_same(service.wait(400), MESSAGES)
    assert len(service.connections) == daemon.counter("connections.accepted") == 1


def test_a_bad_file_changes_nothing_and_sighup_reloads(lab):
    old, new = lab.service(), lab.service()
    daemon = lab.shuntd(route("Orders", old.url))
    sender = lab.sender(daemon)
    daemon.rewrite(old.url, "udp://nowhere")
    done = daemon.shunt("reload")
    assert (done.returncode, done.stdout) == (1, "") and f"{daemon.config}:5: " in done.stderr
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("reloads.failed", 2)
    assert 'address "udp://nowhere"' in done.stderr
    assert daemon.log.count(f"not reloaded: {daemon.config}:5: ") == 2
    sender.send(MESSAGES[0])
    old.wait(1)
    daemon.rewrite("udp://nowhere", new.url)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("reloads.done")
    sender.send(MESSAGES[1])
    assert_same(new.wait(1), MESSAGES[1:2])


def test_each_setting_that_needs_a_restart_is_refused_by_name(lab):
    daemon = lab.shuntd(route("Orders", lab.url(1)), elements=[settings()])
    good = daemon.config.read_text()
    [endpoint] = [line for line in good.splitlines() if "<endpoint" in line]
    second_port = element("port", device="net_null0", address="198.51.100.1/24")
    for old, new, name in [
        ("net_af_packet0", "net_af_packet1", "a port's device"),
        ("/24\"/>", "/25\"/>", "a port's address"),
        ("<port ", '<port gateway="192.0.2.1" ', "a port's gateway or static routes"),
        ("<port ", '<port mtu="1400" ', "a port's mtu"),
        ("<endpoint", second_port + "<endpoint", "the number of <port>s"),
        (endpoint, "", "whether there is an <endpoint>"),
        *(("<endpoint ", f'<endpoint {name}="77" ', name)
          for name in ["message_forward_size", "max_connections", "max_hops"]),
        *((settings(), settings(**{name: 77}), f"{name} in <passthrough_settings>")
          for name in ["max_flows", "max_hops"]),
    ]:
        daemon.config.write_text(good)
        daemon.rewrite(old, new)
        done = daemon.shunt("reload")
        assert done.returncode == 1 and f"a change of {name} needs a restart" in done.stderr


def test_a_first_listener_needs_memory_from_the_start(lab):
    daemon = lab.shuntd(route("Orders", lab.url(1)))
    daemon.rewrite("</shunt>", listener() + "</shunt>")
    assert "passthrough needs a restart" in daemon.shunt("reload").stderr


def test_the_last_listener_may_go_and_come_back(lab):
    daemon, server = shuntd(lab), listen(lab)
    flow = connect(lab, server)
    daemon.reload(listener(), "")
    exchange(*flow)
    daemon.reload("</shunt>", listener(address="192.0.2.12") + "</shunt>")
    exchange(*connect(lab, server, address=("192.0.2.12", 4022)))


def test_a_peer_that_is_no_longer_allowed_is_cut_off(lab):
    service, host = lab.service(), lab.add_host(21)
    daemon = lab.shuntd(route("Orders", service.url), allow="192.0.2.20 192.0.2.21", workers=2,
                        databases=[database("App", allow="192.0.2.20/32")])
    staying, going = lab.sender(daemon), lab.sender(daemon, host)
    as_app = lab.sender(daemon, greeting=hello("App"))
    as_app.send(Message("Orders"))
    daemon.expect(waiting=1)
    daemon.rewrite("192.0.2.20/32", "192.0.2.99")
    daemon.reload("192.0.2.20 192.0.2.21", "192.0.2.20")
    assert going.read_to_end() == as_app.read_to_end() == hello()
    with pytest.raises(ConnectionRefusedError):
        lab.sender(daemon, host)
    staying.send_all(MESSAGES)
    assert_same(service.wait(400), MESSAGES)


def test_a_moved_endpoint_closes_its_senders_and_keeps_their_messages(lab):
    daemon = lab.shuntd(route("Orders", lab.url(6001)), listen="192.0.2.11")
    sender = lab.sender(daemon)
    sender.send_all(MESSAGES[:200])
    daemon.expect(waiting=200)
    daemon.reload("192.0.2.11:4022", "192.0.2.12:4023")
    assert sender.read_to_end() == hello()
    daemon.endpoint = ("192.0.2.12", 4023)
    lab.sender(daemon).send_all(MESSAGES[200:])
    assert_same(lab.service(port=6001).wait(400), MESSAGES)


def test_waiting_messages_are_routed_again(lab):
    service = lab.service()
    gone = route("Gone", lab.url(1))
    daemon = lab.shuntd(route("Orders", lab.url(2)), gone, route("Stays", lab.url(1)))
    sender = lab.sender(daemon)
    sender.send(Message("Gone"), Message("Stays"), *MESSAGES[:200])
    daemon.expect(waiting=202)
    daemon.rewrite(gone, "")
    daemon.reload(lab.url(2), service.url)
    sender.send_all(MESSAGES[200:])
    assert_same(service.wait(400), MESSAGES)
    assert {message.hops for message in service.messages} == {31}
    daemon.expect(forwarded=400, waiting=1, no_route=1)


def test_a_long_backlog_moves_in_order_while_more_arrives(lab):
    service, other = lab.service(), lab.service()
    daemon = lab.shuntd(route("Orders", lab.url(1), name="Moves"), route("Stays", lab.url(1)),
                        route("Other", other.url), message_forward_size=16)
    orders, stays = series("Orders", 20000, size=10), series("Stays", 10000, 10, conversation=2)
    sender = lab.sender(daemon)
    sender.send_all(message for pair in zip(orders, stays) for message in pair)
    daemon.expect(waiting=20000)
    with ThreadPoolExecutor(1) as pool:
        reloads = pool.map(daemon.reload, *zip(*[
            (f'"Orders" address="{old}"', f'"Orders" address="{new}"') for old, new in
            [(lab.url(1), lab.url(2)), (lab.url(2), lab.url(1)), (lab.url(1), service.url)]]))
        for start in range(10000, 20000, 50):
            sender.send_all([*orders[start:start + 50], Message("Other")])
            other.wait(start // 50 - 199)
        assert [report["changed"] for report in reloads] == [1, 1, 1]
    assert_same(service.wait(20000), orders)
    assert_same(lab.service(port=1).wait(10000), stays)
    daemon.expect(forwarded=30200)


def test_delayed_messages_keep_their_database_as_others_come_and_go(lab):
    def table(name, *routes):
        return database(name, *routes, allow=lab.lan.subnet)

    services = {name: lab.service() for name in ["B", "C", "New"]}
    daemon = lab.shuntd(databases=[table(name) for name in "ABC"])
    senders = {name: lab.sender(daemon, greeting=hello(name)) for name in "ABC"}
    sent = {name: series("Orders", 200, conversation=ord(name)) for name in "ABC"}
    for name in "ABC":
        senders[name].send_all(sent[name][:100])
    senders["B"].send(Message("Orders", time_to_live=50))
    daemon.expect(waiting=300, expired=1)

    for name in "ABC":
        daemon.rewrite(table(name), "")
    daemon.reload("</shunt>", "".join(table(name, route("Orders", services[name].url))
                                      for name in ["New", "C", "B"]) + "</shunt>")
    for name in "BC":
        senders[name].send_all(sent[name][100:])
        assert_same(services[name].wait(200), sent[name])
    assert senders["A"].read_to_end() == hello()
    daemon.expect(forwarded=400, expired=1, no_route=100)


def test_delayed_messages_stay_within_the_forward_size(lab):
    service, messages = lab.service(), series("Orders", 2000, size=1000)
    app = database("App", allow=lab.lan.subnet)
    daemon = lab.shuntd(databases=[app], message_forward_size=1)
    lab.sender(daemon, greeting=hello("App")).send_all(messages)
    daemon.wait_for("messages.received", 2000)
    kept = daemon.counter("messages.waiting")
    assert 500 < kept < 1000
    daemon.reload(app, database("App", route(None, service.url), allow=lab.lan.subnet))
    daemon.expect(forwarded=kept, queue_full=2000 - kept)
    assert_same(service.wait(kept), messages[:kept])


def test_waiting_messages_leave_a_route_when_it_expires(lab):
    service = lab.service()
    daemon = lab.shuntd(route("Orders", lab.url(1), lifetime="2999-01-01T00:00:00"),
                        route(None, service.url))
    sender = lab.sender(daemon)
    sender.send_all(MESSAGES[:200])
    daemon.expect(waiting=200)
    end = (datetime.now(timezone.utc) + timedelta(seconds=2)).replace(microsecond=0)
    daemon.reload("2999-01-01T00:00:00", end.isoformat())
    service.wait(1)
    assert datetime.now(timezone.utc) >= end
    sender.send_all(MESSAGES[200:])
    assert_same(service.wait(400), MESSAGES)


def test_a_hundred_reloads_under_full_load(lab):
    """shunt-gen fails if a message is lost, repeated, misrouted or out of order."""
    load = ["--forwarder", lab.lan.address(10), "--local", f"{lab.client.address}/24",
            "--routes", "1000", "--connections", "8", "--per-write", "16", "--seconds", "1"]
    daemon = lab.shuntd(start=False, workers=2)
    plain = run(SHUNT_GEN, "config", "--device", "net_af_packet0", *load).stdout
    daemon.config.write_text(plain)
    daemon.start()
    done = Event()

    def generate():
        total = 0
        while not done.is_set():
            with lab.client.entered():
                result = run(SHUNT_GEN, "sockets", "--warm-up", "0", *load)
            assert result.returncode == 0, result.stderr
            total += int(result.stdout.split()[0])
        return total

    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(generate)
        try:
            daemon.wait_for("messages.forwarded")
            for turn in range(100):
                daemon.config.write_text(plain.replace(' name="r', f' name="{turn}-'))
                assert daemon.reload()["added"] >= 1000
        finally:
            done.set()
    daemon.expect(forwarded=sent.result())


def test_a_million_routes_reload_while_traffic_flows(lab):
    service = lab.service()
    daemon = lab.shuntd(route("Orders", service.url))
    sender = lab.sender(daemon)
    daemon.rewrite("</database>", "".join(
        f'<route name="{n}" remote_service_name="{n}" address="{service.url}"/>\n'
        for n in range(1_000_000)) + "</database>")
    with subprocess.Popen([SHUNT, "reload", "--control", daemon.control], text=True,
                          stdout=subprocess.PIPE) as reload:
        sender.send_all(MESSAGES)
        assert_same(service.wait(400), MESSAGES)
        assert reload.communicate()[0].splitlines()[-2:] == [
            "and 999900 more",
            "Reloaded: 1000000 added, 0 changed, 0 removed; 1000001 routes in all."]
    sender.send(Message("999999", conversation=UUID(int=2)))
    wait_until(lambda: service.messages[-1].to_service == "999999", "the last route to work")
