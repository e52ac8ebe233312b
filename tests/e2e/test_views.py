"""What an operator can see of a running daemon: routes, hops, connections and waiting messages."""

import json
import os
import socket
import subprocess
from contextlib import closing
from uuid import UUID

import pytest

from harness import passthrough
from harness.daemon import SHUNT, run
from harness.frames import Message, hello
from harness.lab import database, route
from harness.partners import CONFIGURATION_SERVICE, adviser, partner
from harness.sql_server import SqlServer
from harness.traffic import series
from harness.waiting import wait_until

ORDERS = "aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51"
APP = database("App", allow="192.0.2.20")


def show(daemon, command, *options):
    return passthrough.connections(daemon, *options, command=command)


def pick(rows, *keys):
    return sorted((tuple(row[key] for key in keys) for row in rows), key=str)


def expect(daemon, command, keys, wanted):
    def found():
        return pick(show(daemon, *command.split()), *keys.split())
    wait_until(lambda: found() == sorted(wanted, key=str), lambda: f"{wanted}; it is {found()}")


def request(daemon, **members):
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(str(daemon.control))
        control.sendall(json.dumps(members).encode() + b"\n")
        with control.makefile() as reply:
            return json.load(reply)


def test_routes_are_listed_counted_filtered_and_forgotten(lab):
    target = lab.service()
    advice = adviser(lab, lambda name: route(name, target.url, name=f"For{name}"))
    daemon = lab.shuntd(
        route("Orders", target.url, name="ToOrders", broker_instance=ORDERS),
        route("Old", lab.url(9), name="Gone", lifetime="2001-01-01T00:00:00"),
        route(CONFIGURATION_SERVICE, advice.url, name="Ask"), workers=2,
        databases=[database("App", route(None, "LOCAL", name="Here"))], learned_allow="192.0.2.30")
    for _ in range(4):
        lab.sender(daemon).send_all(series("Orders", 5) + series("A", 2) + series("B", 1))
    daemon.expect(forwarded=32)
    routes = show(daemon, "routes")
    assert routes[0] == {
        "database": "msdb", "name": "ToOrders", "remote_service_name": "Orders",
        "broker_instance": ORDERS, "lifetime": None, "address": target.url, "mirror_address": None,
        "learned": False, "expired": False, "taken": 20}
    assert pick(routes[1:], "name", "learned", "expired", "taken") == [
        ("Ask", False, False, 0), ("ForA", True, False, 8), ("ForB", True, False, 4),
        ("Gone", False, True, 0), ("Here", False, False, 0)]
    for options, names in [("--database app", "Here"), ("--route toorders", "ToOrders"),
                           ("--service Old", "Gone"), ("--service old", ""),
                           ("--database None", ""), ("--learned", "ForA ForB"),
                           (f"--hop {target.url}", "ForA ForB ToOrders")]:
        assert sorted(r["name"] for r in show(daemon, "routes", *options.split())) == names.split()
    title, *lines = daemon.shunt("routes").stdout.splitlines()
    assert len(lines) == 6 and {len(line) for line in lines} == {len(title)}

    assert '"ForA" (learned): "A"' in daemon.shunt("explain", "--service", "A").stdout
    assert daemon.shunt("forget", "--service", "A").stdout == "1 learned route was forgotten\n"
    expect(daemon, "routes --learned", "name", [("ForB",)])
    assert show(daemon, "explain", "--service", "A")["outcome"] == "ask"
    assert show(daemon, "explain", "--service", "B")["learned"]
    lab.sender(daemon).send(Message("A"))
    daemon.expect(forwarded=33)
    assert show(daemon, "forget") == {"forgotten": 2}


def test_a_list_of_routes_goes_on_where_it_stood_across_reloads(lab):
    routes = [route(f"S{n}", lab.url(9), name=f"R{n}") for n in range(8000)]
    daemon = lab.shuntd(*routes, megabytes=512, message_forward_size=1)
    original = daemon.config.read_text()

    def reload_without(names):
        daemon.config.write_text("\n".join(line for line in original.splitlines()
                                           if '<route' not in line
                                           or line.split('"')[1] not in names))
        assert daemon.shunt("reload").returncode == 0

    first = request(daemon, command="routes")["result"]
    listed = [row["name"] for row in first["rows"]]
    following = f"R{len(listed)}"
    for removed, wanted in [(listed[:10], following), (listed, following),
                            ([following], f"R{len(listed) + 1}"), ([listed[-1], following], "R0")]:
        reload_without(set(removed))
        page = request(daemon, command="routes", cursor=first["cursor"])["result"]
        assert page["rows"][0]["name"] == wanted
        assert ("warning" in page) == (wanted == "R0")
    reload_without(set())
    assert [row["name"] for row in show(daemon, "routes")] == [f"R{n}" for n in range(8000)]
    for command in "routes", "hops", "mirrors", "waiting", "connections":
        assert "result" in request(daemon, command=command, cursor={
            "source": 0, "worker": 0, "began": 0, "next": 2**63 - 1, "bookmark": 7})
        assert "cursor" in request(daemon, command=command, cursor={"source": 99})["error"]


def test_waiting_and_hops_name_each_cause(lab):
    good, stuck, advice = lab.service(), lab.service(receive_buffer=4096), adviser(lab)
    stuck.reading.clear()
    first, second = partner(lab, False), partner(lab, False)
    daemon = lab.shuntd(
        route("Good", good.url), route("Down", lab.url(9)), route("Also", lab.url(9)),
        route("Stuck", stuck.url), route("Pair", first.url, mirror_address=second.url),
        route(CONFIGURATION_SERVICE, advice.url), databases=[APP], workers=2)
    for _ in range(4):
        lab.sender(daemon).send_all(series("Good", 1) + series("Down", 3) + series("Also", 1)
                                    + series("Pair", 2) + series("Asked", 5))
    lab.sender(daemon, greeting=hello("App")).send_all(series("Lost", 7))
    held = [("Down", "hop_down", lab.url(9), 12), ("Also", "hop_down", lab.url(9), 4),
            ("Pair", "no_principal", None, 8), ("Asked", "asking", None, 20),
            ("Lost", "no_route", None, 7)]
    expect(daemon, "waiting", "service reason hop messages", held)
    assert pick(show(daemon, "waiting", "--service", "Down"), "bytes") == [
        (12 * len(series("Down", 1)[0].encode()),)]
    assert pick(show(daemon, "waiting", "--reason", "no_route"), "service") == [("Lost",)]
    assert len(show(daemon, "waiting", "--hop", "192.0.2.30:9")) == 2

    lab.sender(daemon).send_all(series("Stuck", 300, size=1000))
    expect(daemon, "waiting --service Stuck", "reason", [("hop_stalled",)])
    wait_until(lambda: sum(row["messages"] for row in show(daemon, "waiting"))
               == daemon.counter("messages.waiting"), "the two counts to agree")
    wait_until(lambda: show(daemon, "waiting")[0]["age_seconds"] > 0, "an age")
    expect(daemon, "hops", "hop state role", [
        (lab.url(9), "down", None), (stuck.url, "stalled", None), (good.url, "up", None),
        (first.url, "idle", "standby"), (second.url, "idle", "standby")])
    down, = show(daemon, "hops", "--state", "down")
    assert down["waiting_messages"] == 16 and "refused" in down["last_error"]
    assert show(daemon, "hops")[0] == down
    assert show(daemon, "hops", "--hop", good.url)[0]["connections"] == len(good.connections)

    assert "No partner is principal now" in daemon.shunt("explain", "--service", "Pair").stdout
    second.become(True, 2)
    expect(daemon, "hops --mirrors", "service hop principal claim epoch", [
        ("Pair", first.url, False, "mirror", "1"), ("Pair", second.url, True, "principal", "2")])
    expect(daemon, f"hops --hop {second.url}", "state role", [("up", "principal")])
    assert show(daemon, "explain", "--service", "Pair")["principal"] == second.url
    assert show(daemon, "explain", "--service", "Down")["hop_down"]


def test_long_queues_are_counted_exactly_and_names_stay_text(lab):
    daemon = lab.shuntd(databases=[APP])
    sender = lab.sender(daemon, greeting=hello("App"))
    odd = ["esc\x1b[2J", "csi\x9b2J", "é😀"]
    sender.send_all(Message(f"S{n % 700}") for n in range(21000))
    sender.send_all([Message(name) for name in odd] + [Message("nul\0")])
    sender.socket.sendall(Message("bad?").encode().replace(b"?", b"\xff"))
    daemon.expect(waiting=21005)
    assert {row["service"]: row["messages"] for row in show(daemon, "waiting")} == {
        **{f"S{n}": 30 for n in range(700)}, **dict.fromkeys([*odd, r"nul\x00", r"bad\xff"], 1)}
    for options in [], ["--json"]:
        assert daemon.shunt("waiting", *options).stdout.replace("\n", "").isprintable()


def test_a_slow_hop_parks_its_senders_messages(lab):
    slow = lab.service(bytes_per_second=1 << 20, receive_buffer=65536)
    daemon = lab.shuntd(route("Orders", slow.url))
    sender = lab.sender(daemon)
    messages = series("Orders", 400, size=1000)

    def reasons():
        sender.send_all(messages)
        return {"parked", "hop_slow"} <= {row["reason"] for row in show(daemon, "waiting")}
    wait_until(reasons, "parked messages")


def test_explain_follows_the_health_of_hops(lab):
    live = lab.service()
    daemon = lab.shuntd(route("Orders", lab.url(9), name="Dead", broker_instance=ORDERS),
                        route("Orders", live.url, name="Live", broker_instance=ORDERS))
    questions = [("--service", "Orders", "--conversation", str(UUID(int=n))) for n in range(1, 17)]

    def offline(question):
        return run(SHUNT, "explain", "--config", daemon.config, *question).stdout
    assert all(daemon.shunt("explain", *each).stdout == offline(each) for each in questions)
    assert any(f"Result: forward to {lab.url(9)}." in offline(each) for each in questions)
    lab.sender(daemon).send_all(Message("Orders", conversation=UUID(int=n)) for n in range(1, 17))
    live.wait(16)
    assert {show(daemon, "explain", *each)["route"] for each in questions} == {"Live"}
    assert "Lost, since the next hop is down" in daemon.shunt("explain", *questions[0]).stdout
    unknown = daemon.shunt("explain", "--service", "Orders", "--from-database", "None")
    assert unknown.returncode == 1 and "has no database" in unknown.stderr


def test_senders_and_flows_are_listed_with_their_routes_and_hops(lab):
    server = passthrough.listen(lab)
    daemon = passthrough.shuntd(
        lab, passthrough.listener(), passthrough.listener("Dead", "192.0.2.12"), has_endpoint=True,
        routes=[route("Orders", lab.url(4022), name="ToOrders"), route("Dead", lab.url(9))],
        databases=[APP], megabytes=1024, workers=2, start=False)
    sql = lab.enter_context(closing(SqlServer(lab.directory, daemon.host)))
    daemon.rewrite("</shunt>", sql.element(lab.url(4022), user="other") + "</shunt>")
    daemon.start()
    senders = [lab.sender(daemon, greeting=hello("" if n else "App")) for n in range(300)]
    flows = [passthrough.connect(lab, server) for _ in range(3)]
    for sender in senders[200:]:
        sender.close()
    clients = ["%s:%d" % sender.socket.getsockname() for sender in senders[:200]]
    expect(daemon, "connections --listener 192.0.2.10", "kind state client database",
           [("endpoint", "open", each, None if n else "App") for n, each in enumerate(clients)])
    assert len(show(daemon, "connections")) == 203
    assert len(show(daemon, "connections", "--client", clients[5])) == 1
    assert len(show(daemon, "connections", "--route", "ToOrders")) == 3

    daemon.reload('<route name="ToOrders"', route("New", "LOCAL") + '<route name="ToOrders"')
    flows.append(passthrough.connect(lab, server))
    expect(daemon, "routes --route ToOrders", "taken", [(4,)])
    passthrough.begin_dial(lab, address=("192.0.2.12", 4022))
    expect(daemon, "hops", "hop state flows", [(lab.url(9), "down", 0), (lab.url(4022), "up", 4)])
    wait_until(lambda: show(daemon, "hops", "--state", "up")[0]["probe_error"], "a failed probe")
    assert show(daemon, "explain", "--listener", "192.0.2.12", "--client", "192.0.2.20")["hop_down"]
    assert {row["kind"] for row in show(daemon, "reset", "--all")} == {"passthrough"}
    expect(daemon, f"hops --hop {lab.url(4022)}", "flows", [(0,)])
    assert daemon.counter("connections.open") == 200


def test_top_shows_drops_and_hops_and_quits(lab):
    daemon = lab.shuntd(route("Down", lab.url(9)))
    lab.sender(daemon).send(Message("Down"), Message("Nowhere"))
    daemon.expect(waiting=1, no_route=1)
    keyboard, terminal = os.openpty()
    with open(keyboard, "r+b", 0) as screen, subprocess.Popen(
            [SHUNT, "top", "--control", daemon.control], stdin=terminal, stdout=terminal,
            env={**os.environ, "TERM": "vt100"}) as top:
        os.close(terminal)
        screen.write(b"q\n")
        seen = b""
        with pytest.raises(OSError):  # how a terminal reports its end
            while True:
                seen += screen.read(4096)
    assert top.returncode == 0
    assert b"messages.dropped.no_route" in seen and lab.url(9).encode() in seen


@pytest.mark.parametrize("arguments, cause", [
    ("hops --state bad", "is none of down, "), ("waiting --reason bad", "is none of hop_down, "),
    ("routes --hop a/b", "expected a host"), ("top", "needs a terminal"),
    ("top --interval 0", "whole number"), ("explain --config a --control b", "not both")])
def test_wrong_usage_exits_2(arguments, cause):
    done = run(SHUNT, *arguments.split())
    assert done.returncode == 2 and cause in done.stderr
