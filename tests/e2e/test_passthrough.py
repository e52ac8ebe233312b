"""Connections that pass through, between kernel sockets."""

import json
import re
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.daemon import run
from harness.frames import Message
from harness.lab import Port, route
from harness.passthrough import (LISTENER, accept, begin_dial, connect, connections, edit, exchange,
                                 listen, listener, send_segment, settings, shuntd, stream,
                                 was_reset)
from harness.peers import reset_on_close
from harness.waiting import PATIENCE, wait_until

FIN, SYN, RST, ACK = 1, 2, 4, 16
INSTANCE = "0b9f4c1e-6a52-4d37-9c80-2f1d5e7a3b64"
either_way = pytest.mark.parametrize("workers", [1, 2])


def end_line(daemon, client_address):
    client = f"{client_address[0]}:{client_address[1]}"
    return wait_until(lambda: re.search(rf"flow .*client={client} .*",
                                        daemon.log), "the flow's line")[0]


@either_way
def test_streams_arrive_whole_whichever_side_speaks_first(lab, workers):
    daemon, server = shuntd(lab, workers=workers), listen(lab)
    for turn in range(12):
        client, accepted = connect(lab, server)
        assert accepted.getpeername()[0] == "192.0.2.10"
        exchange(*((client, accepted) if turn % 2 else (accepted, client)), 300_000)
    assert daemon.counter("passthrough.open") == 12
    assert daemon.counter("passthrough.bytes") >= 12 * 600_001


@either_way
def test_tls_and_iperf3_run_between_the_ends(lab, workers):
    key = lab.directory / "key.pem"
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=db",
        "-keyout", key, "-out", key).check_returncode()
    theirs = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    theirs.load_cert_chain(key)
    ours = ssl.create_default_context(cafile=key)
    shuntd(lab, workers=workers)
    server = listen(lab)
    client, accepted = connect(lab, server)
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(theirs.wrap_socket, accepted, server_side=True)
        with ours.wrap_socket(client, server_hostname="db") as near, serving.result() as far:
            exchange(near, far, 2_000_000)
    server.close()

    with lab.server.entered():
        iperf = lab.enter_context(subprocess.Popen(
            ["iperf3", "--server", "--one-off", "--port", "4022"], stdout=subprocess.DEVNULL))
    lab.callback(iperf.kill)
    # The SYN is held until the server listens.
    report = json.loads(lab.client.run(
        f"iperf3 --client {LISTENER[0]} --port 4022 --parallel 4 --bytes 16M --json"))
    assert report["end"]["sum_sent"]["bytes"] >= 16 << 20
    assert iperf.wait(PATIENCE) == 0


@either_way
def test_two_ports_with_unlike_mtus_clamp_the_mss(lab, workers):
    inner = lab.add_lan("198.51.100.0/24")
    host = lab.add_host(30, inner)
    daemon = shuntd(lab, routes=[route("Orders", "tcp://198.51.100.30")], workers=workers,
                    ports=[Port(lab.lan), Port(inner)], start=False)
    daemon.config.write_text(
        daemon.config.read_text().replace('"net_af_packet1"', '"net_af_packet1" mtu="1200"'))
    daemon.start()
    ends = connect(lab, listen(lab, host))
    assert ends[1].getpeername()[0] == "198.51.100.10"
    exchange(*ends, 200_000)
    assert [end.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) for end in ends] == [1148] * 2
    assert daemon.counter("packets.dropped.too_large") == 0


def test_listeners_share_a_port_number_beside_an_endpoint(lab):
    service, first, second = lab.service(), listen(lab), listen(lab, port=4023)
    daemon = shuntd(lab, listener(), listener("Billing", "192.0.2.12", source="192.0.2.14/31"),
                    routes=[route("Orders", lab.url(4022)), route("Billing", lab.url(4023)),
                            route("Web", service.url)],
                    has_endpoint=True, workers=2, megabytes=1024)
    exchange(*connect(lab, first))
    client, accepted = connect(lab, second, address=("192.0.2.12", 4022))
    assert accepted.getpeername()[0] == "192.0.2.14"
    exchange(client, accepted)
    lab.sender(daemon).send(Message("Web"))
    service.wait(1)


def test_without_an_endpoint_little_memory_will_do_and_closed_ports_refuse(lab):
    daemon = shuntd(lab, megabytes=192)
    assert daemon.report("status")["endpoint"] is None
    with pytest.raises(ConnectionRefusedError):
        connect(lab, None, address=("192.0.2.10", 4022))


@pytest.mark.parametrize("narrow", ["client", "server"])
def test_a_routers_icmp_reaches_the_sender(lab, narrow):
    """The link is narrow only as the router sees it, so the MSS cannot tell."""
    lan = lab.add_lan("198.51.100.0/24")
    router, far = lab.add_host(1), lab.add_host(30, lan)
    lan.join(router, 1)
    router.sysctl("net.ipv4.ip_forward", 1)
    router.run("ip route add 198.51.100.30 dev eth1 mtu 1000")
    far.run("ip route add default via 198.51.100.1")
    client, server = (far, lab.server) if narrow == "client" else (lab.client, far)
    daemon = shuntd(lab, listener(allow=client.address), workers=2,
                    routes=[route("Orders", f"tcp://{server.address}")],
                    ports=[Port(lab.lan, gateway="192.0.2.1")])
    exchange(*connect(lab, listen(lab, server), client), 100_000)
    sender, peer = (server, "192.0.2.10") if narrow == "client" else (client, LISTENER[0])
    assert "mtu 1000" in sender.run(f"ip route get {peer}")
    assert daemon.counter("passthrough.icmp_errors") > 0


@pytest.mark.parametrize("announced", [True, False], ids=["announced", "silently"])
def test_the_server_moves_to_another_mac_in_mid_flow(lab, announced):
    shuntd(lab, workers=2)
    ends = connect(lab, listen(lab))
    exchange(*ends)
    lab.server.sysctl("net.ipv4.conf.eth0.arp_notify", int(announced))
    lab.server.run("ip link set eth0 address 02:00:00:00:00:42")
    ends[0].settimeout(15)  # well before the address would be checked for its age
    ends[1].settimeout(15)
    exchange(*ends)


def test_a_syn_is_held_until_the_name_resolves_and_the_server_listens(lab):
    daemon = shuntd(lab, routes=[route("Orders", "tcp://DB1.test")], workers=2)
    client = begin_dial(lab)
    daemon.wait_for("passthrough.held")
    assert [row["state"] for row in connections(daemon)] == ["held"]
    daemon.hosts_file.write_text(f"{lab.server.address} db1.test\n")
    wait_until(lambda: connections(daemon)[0]["hop"] == "tcp://db1.test:4022", "a dial")
    exchange(client, accept(lab, listen(lab)))
    assert len(connections(daemon, "--hop", "db1.test")) == 1


def test_a_syn_is_refused_only_after_hold_seconds(lab):
    daemon = shuntd(lab, listener(), settings(hold_seconds=1))
    with pytest.raises(ConnectionRefusedError):
        connect(lab, None)
    assert daemon.counter("passthrough.refused.no_next_hop") == 1
    daemon.wait_for_log("the next hop refused the connection")


def test_a_dead_address_of_one_broker_instance_is_passed_over(lab):
    shuntd(lab, routes=[route("Orders", lab.url(port), broker_instance=INSTANCE)
                        for port in range(4020, 4025)])
    exchange(*connect(lab, listen(lab)))


def test_a_stranger_is_refused(lab):
    daemon = shuntd(lab, listener(allow="192.0.2.21"))
    with pytest.raises(ConnectionRefusedError):
        connect(lab, listen(lab))
    assert daemon.counter("passthrough.refused.not_allowed") == 1


def test_each_end_is_logged_with_who_caused_it(lab):
    daemon, server = shuntd(lab, workers=2), listen(lab)
    for closer, words in enumerate(["closed by the client", "closed by the server",
                                    "reset by the client", "reset by the server"]):
        ends = connect(lab, server)
        address, source = ends[0].getsockname(), ends[1].getpeername()
        exchange(*ends, 5000)
        if "reset" in words:
            reset_on_close(ends[closer % 2])
        ends[closer % 2].close()
        assert was_reset(ends[1 - closer % 2]) == ("reset" in words)
        ends[1 - closer % 2].close()
        assert re.fullmatch(
            rf"flow {words}; client=\S+ listener=192.0.2.11:4022 source=192.0.2.10:{source[1]} "
            r"server=192.0.2.30:4022 bytes_from_client=5000 bytes_from_server=5001 seconds=\d+ "
            'route="ToOrders"', end_line(daemon, address))
    assert daemon.counter("passthrough.resting") == 4


def test_no_line_is_lost_under_churn(lab):
    daemon, server = shuntd(lab, workers=2), listen(lab)
    for _ in range(1500):
        client, accepted = connect(lab, server)
        client.close()
        accepted.close()
    wait_until(lambda: daemon.log.count("flow closed by") == 1500, "a line for each flow")


def test_a_half_closed_flow_carries_on_and_forged_endings_do_nothing(lab):
    daemon = shuntd(lab)
    client, accepted = connect(lab, listen(lab))
    lab.server.filter(incoming="tcp window 1000 drop")  # or its answers would be counted too
    for quarter in range(4):
        for flags in RST, FIN | ACK:
            send_segment(lab.client, client.getsockname(), LISTENER, flags, quarter << 30)
    daemon.wait_for("passthrough.off_window", 8)
    exchange(client, accepted)
    client.shutdown(socket.SHUT_WR)
    assert accepted.recv(1) == b""
    stream(accepted, client, 100_000)
    assert [row["state"] for row in connections(daemon)] == ["closing"]


def test_an_idle_flow_ends_with_a_reset_to_both(lab):
    daemon = shuntd(lab, listener(), settings(idle_seconds=1))
    ends = connect(lab, listen(lab))
    assert all(map(was_reset, ends))
    assert daemon.counter("passthrough.ended.idle") == 1


def test_after_a_crash_each_end_is_reset_when_it_speaks(lab):
    daemon, server = shuntd(lab), listen(lab)
    ends = connect(lab, server)
    daemon.kill()
    daemon.start()
    for end in ends:
        end.send(b"?")
        assert was_reset(end)
    ends = connect(lab, server)
    assert daemon.stop() == 0
    assert all(map(was_reset, ends)) and "shuntd is stopping" in daemon.log


def test_a_syn_flood_evicts_no_open_flow(lab):
    daemon, server = shuntd(lab, listener(), settings(max_flows=16)), listen(lab)
    ends = connect(lab, server)
    lab.client.filter(incoming="tcp dport < 2000 drop")
    for port in range(1000, 1300):
        send_segment(lab.client, (lab.client.address, port), LISTENER, SYN, port)
    daemon.wait_for("passthrough.ended.evicted", 200)
    exchange(*ends)
    exchange(*connect(lab, server))


def test_a_reload_keeps_drains_or_resets_each_flow(lab):
    other, moved = lab.add_host(21), ("192.0.2.12", 4022)
    daemon = shuntd(lab, listener(), listener("Billing", moved[0]), settings(drain_seconds=3),
                    routes=[route("Orders", lab.url(4022)), route("Billing", lab.url(4023))],
                    workers=2)
    server = listen(lab)
    kept, banned = connect(lab, server), connect(lab, server, other)
    drained = connect(lab, listen(lab, port=4023), address=moved)
    edit(daemon, 'address="192.0.2.11" allow="192.0.2.0/24"',
         'address="192.0.2.11" allow="192.0.2.20"')
    assert all(map(was_reset, banned))
    edit(daemon, ":4023", ":4024")
    exchange(*drained)
    exchange(*connect(lab, listen(lab, port=4024), address=moved))
    assert all(map(was_reset, drained))
    exchange(*kept)
    ended = daemon.report("stats")["passthrough"]["ended"]
    assert (ended["not_allowed"], ended["drained"], sum(ended.values())) == (1, 1, 2)


def test_connections_lists_and_reset_ends_what_the_filter_picks(lab):
    daemon = shuntd(lab, listener(), listener("Billing", "192.0.2.12"), workers=2, routes=[
        route("Orders", lab.url(4022), name="ToOrders"),
        route("Billing", lab.url(4023), name="Bill\u00e9\u202e")])
    server = listen(lab)
    many = [connect(lab, server) for _ in range(150)]
    billing = connect(lab, listen(lab, port=4023), lab.add_host(21), ("192.0.2.12", 4022))
    exchange(*billing, 7)
    row, = connections(daemon, "--client", "192.0.2.21")
    assert row.pop("age_seconds") >= row.pop("idle_seconds") >= 0
    assert row == {
        "kind": "passthrough", "state": "open", "client": "%s:%d" % billing[0].getsockname(),
        "listener": "192.0.2.12:4022", "source": "%s:%d" % billing[1].getpeername(),
        "server": "192.0.2.30:4023", "hop": "tcp://192.0.2.30:4023", "route": "Bill\u00e9\u202e",
        "bytes_from_client": 7, "bytes_from_server": 8}
    for options, count in [("", 151), ("--route toorders", 150), ("--hop 192.0.2.30", 151),
                           ("--hop tcp://192.0.2.30:4023", 1), ("--listener 192.0.2.12", 1),
                           ("--client 192.0.2.0/24 --route none", 0),
                           (f"--client {row['client']}", 1)]:
        assert len(connections(daemon, *options.split())) == count, options
    lines = daemon.shunt("connections").stdout.splitlines()
    assert len(lines) == 152 and "\u202e" not in "".join(lines)
    assert {line.index("192.0.2.30:") for line in lines[1:]} == {lines[0].index("SERVER")}

    for wrong in "", "--all --route ToOrders", "--client db1", "--hop a/b":
        assert daemon.shunt("reset", *wrong.split()).returncode == 2
    assert "151 connections would be reset" in daemon.shunt("reset", "--all", "--dry-run").stdout
    assert len(connections(daemon, "--route", "ToOrders", command="reset")) == 150
    assert all(was_reset(end) for ends in many for end in ends)
    exchange(*billing)
    wait_until(lambda: daemon.log.count("an operator ran shunt reset") == 150, "the lines")
