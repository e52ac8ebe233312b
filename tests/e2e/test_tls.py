"""Mutual TLS on the endpoint and towards next hops, against Python's ssl and openssl s_client."""

import json
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack
from dataclasses import replace

import pytest

from harness.certificates import Authority
from harness.daemon import SHUNT, run
from harness.frames import MAX_LENGTH, Message, hello
from harness.lab import database, route
from harness.traffic import assert_each_in_order, assert_same, send_together, series
from harness.waiting import wait_until

APP = "7d3e8a90-41bc-4f26-a5d9-c08e6b2f1a77"
GOOD = Message("Orders", b"good")


@pytest.fixture
def ca(lab):
    return Authority(lab.directory)


@pytest.fixture
def stranger(lab):
    return Authority(lab.directory, "other")


@pytest.fixture
def hub(lab, ca):
    return ca.issue("hub", lab.lan.address(10))


@pytest.fixture
def client(lab, ca):
    return ca.issue("client", lab.client.address)


@pytest.fixture
def server(lab, ca):
    return ca.issue("server", lab.server.address).context(server=True)


@pytest.fixture
def service(lab, server):
    return lab.service(tls=server)


@pytest.fixture
def daemon(lab, hub, service):
    return lab.shuntd(route(None, service.url), **hub.attributes())


@pytest.mark.parametrize("workers", [1, 2])
def test_messages_of_every_size_cross_in_order(lab, hub, client, service, workers):
    daemon = lab.shuntd(route(None, service.url), workers=workers, **hub.attributes())
    longest = MAX_LENGTH - len(Message("Orders").encode())
    batches = [series("Orders", 5000, 10, 1), series("Orders", 500, 9000, 2),
               series("Orders", 50, longest, 3)]
    senders = [lab.sender(daemon, tls=client.context()) for _ in batches]
    send_together(senders, batches)
    assert_each_in_order(service.wait(5550), batches)
    daemon.expect(forwarded=5550)


def test_messages_between_the_handshake_and_a_prompt_fin_arrive(lab, daemon, client, service):
    for number in range(10):
        sender = lab.sender(daemon, tls=client.context())
        sender.send(replace(GOOD, sequence=number))
        sender.socket.shutdown(socket.SHUT_WR)
    assert sorted(message.sequence for message in service.wait(10)) == list(range(10))


def test_a_slow_hop_loses_nothing(lab, hub, client, server):
    service = lab.service(tls=server, bytes_per_second=4_000_000, receive_buffer=32768)
    daemon = lab.shuntd(route(None, service.url), message_forward_size=1, **hub.attributes())
    sent = series("Orders", 4000, 1000)
    lab.sender(daemon, tls=client.context()).send_all(sent)
    assert_same(service.wait(len(sent)), sent)


def test_unacknowledged_messages_go_again(lab, daemon, client, server, service):
    sender = lab.sender(daemon, tls=client.context())
    sender.send(GOOD)
    daemon.expect(forwarded=1)
    lab.server.filter(incoming="meta l4proto tcp drop")
    sent = series("Orders", 20)
    sender.send_all(sent)
    daemon.wait_for("tcp.retransmitted")
    service.close()
    successor = lab.service(port=int(service.url.rsplit(":", 1)[1]), tls=server)
    lab.server.filter()
    assert_same(successor.wait(20), sent)
    assert daemon.counter("queues.requeued") > 0


def without_certificate(identity):
    return ssl.create_default_context(cafile=identity.ca)


def only_tls_1_2(identity):
    context = identity.context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    return context


BAD_CLIENTS = {
    "did not return a certificate": lambda ca, other, good: without_certificate(good),
    "unable to get local issuer": lambda ca, other, good: replace(
        other.issue("alien", "192.0.2.20"), ca=good.ca).context(),
    "certificate has expired": lambda ca, other, good: ca.issue(
        "old", "192.0.2.20", is_expired=True).context(),
    "unsupported protocol": lambda ca, other, good: only_tls_1_2(good),
    "sent plain text": lambda ca, other, good: None,
}


def test_bad_clients_are_refused_each_with_its_cause(lab, daemon, ca, stranger, client, service):
    for cause, make_context in BAD_CLIENTS.items():
        try:
            sender = lab.sender(daemon, tls=make_context(ca, stranger, client))
            sender.send(GOOD)
            assert b"SHNT" not in sender.read_to_end()
        except (ssl.SSLError, ConnectionError):
            pass
        daemon.wait_for_log(cause)
    assert daemon.counter("connections.closed.tls_failure") == len(BAD_CLIENTS)
    assert daemon.counter("messages.received") == 0


def test_bad_hops_get_nothing_and_nothing_is_lost(lab, ca, stranger, hub, client):
    address = lab.server.address
    hops = {
        "IP address mismatch": ca.issue("misnamed", "192.0.2.99").context(server=True),
        "certificate has expired": ca.issue("old", address, is_expired=True).context(server=True),
        "self-signed certificate in": stranger.issue("alien", address).context(server=True),
        "the peer refused": replace(ca.issue("picky", address),
                                    ca=stranger.certificate).context(server=True),
    }
    services = {cause: lab.service(tls=context) for cause, context in hops.items()}
    daemon = lab.shuntd(*(route(cause, service.url) for cause, service in services.items()),
                        drain_seconds=0, **hub.attributes())
    lab.sender(daemon, tls=client.context()).send_all(Message(cause) for cause in hops)
    for cause, service in services.items():
        wait_until(lambda: any(f"{service.url} is down" in line and cause in line
                               for line in daemon.log.splitlines()), f"{cause} in the log")
        assert service.messages == []
    daemon.expect(waiting=len(hops))


def test_a_hop_needs_its_host_name_and_gets_no_plain_text(lab, ca, hub, client):
    address = lab.server.address
    hops = {"right": lab.service(tls=ca.issue("x", "right").context(server=True)),
            "dotted.": lab.service(tls=ca.issue("z", "dotted").context(server=True)),
            "wrong": lab.service(tls=ca.issue("y", "right").context(server=True)),
            "common": lab.service(tls=ca.issue("common", address).context(server=True))}
    with lab.server.socket() as plain:
        plain.bind(("", 4022))
        plain.listen()
        daemon = lab.shuntd(*(route(name, hop.url.replace(address, name))
                              for name, hop in hops.items()),
                            route("plain", lab.url(4022)), **hub.attributes())
        daemon.hosts_file.write_text(f"{address} {' '.join(hops)}\n")
        lab.sender(daemon, tls=client.context()).send_all(map(Message, [*hops, "plain"]))
        for _ in range(2):
            with plain.accept()[0] as dialled:
                assert dialled.recv(65536).startswith(b"\x16\x03")
                dialled.sendall(hello())
    wait_until(lambda: daemon.log.count("hostname mismatch") >= 2, "both wrong names in the log")
    daemon.expect(forwarded=2, waiting=3)
    hops["right"].wait(1)
    hops["dotted."].wait(1)


def test_speaking_as_a_database_takes_its_certificate(lab, ca, hub, client, service):
    app = database("App", route(None, service.url), broker_instance=APP, allow=lab.client.address)
    daemon = lab.shuntd(databases=[app], **hub.attributes())
    lab.sender(daemon, greeting=hello("App") + GOOD.encode(), tls=client.context())
    daemon.wait_for_log("which its certificate does not name")
    own = ca.issue("app", lab.client.address)
    lab.sender(daemon, greeting=hello("App") + GOOD.encode(), tls=own.context())
    assert_same(service.wait(1), [GOOD])
    daemon.expect(forwarded=1)


def s_client(lab, daemon, identity, *options):
    with lab.client.entered():
        return subprocess.Popen(
            ["openssl", "s_client", "-connect", "%s:%d" % daemon.endpoint, "-quiet", "-CAfile",
             identity.ca, "-verify_return_error", "-verify_ip", daemon.endpoint[0], *options],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_openssl_s_client(lab, daemon, client, service):
    _, complaint = s_client(lab, daemon, client).communicate(hello(), timeout=30)
    assert b"certificate required" in complaint

    # The zeros are a malformed frame, on which Shunt closes and s_client ends.
    process = s_client(lab, daemon, client, "-cert", client.certificate, "-key", client.key)
    answer, _ = process.communicate(hello() + GOOD.encode() + bytes(8), timeout=30)
    assert (answer, process.returncode) == (hello(), 0)
    assert_same(service.wait(1), [GOOD])


def test_certificates_reload_and_connections_stay(lab, daemon, hub, client, service):
    old = lab.sender(daemon, tls=client.context())
    old.send(GOOD)
    service.wait(1)
    elsewhere = lab.directory / "renewed"
    elsewhere.mkdir()
    new_ca = Authority(elsewhere)
    renewed = new_ca.issue("hub", lab.lan.address(10))

    shutil.copy(renewed.key, hub.key)
    refused = daemon.shunt("reload")
    assert refused.returncode == 1 and "the certificate's own key" in refused.stderr
    shutil.copy(renewed.certificate, hub.certificate)
    shutil.copy(renewed.ca, hub.ca)
    assert daemon.shunt("reload").returncode == 0

    old.send(GOOD)
    lab.sender(daemon, tls=new_ca.issue("new", lab.client.address).context()).send(GOOD)
    service.wait(3)
    assert len(service.connections) == 1


def test_check_and_status_show_the_days_left(lab, ca, daemon, hub):
    assert daemon.report("status")["certificate_days_left"] == 364
    checked = run(SHUNT, "check", "--config", daemon.config, "--json")
    assert json.loads(checked.stdout)["certificate_days_left"] == 364
    run("openssl", "x509", "-in", hub.ca, "-key", hub.ca.with_suffix(".key"), "-days", "10",
        "-out", hub.ca).check_returncode()
    checked = run(SHUNT, "check", "--config", daemon.config, "--json")
    assert json.loads(checked.stdout)["certificate_days_left"] == 9
    ca.issue("hub", lab.lan.address(10), is_expired=True)
    assert "has expired" in run(SHUNT, "check", "--config", daemon.config).stderr
    hub.ca.unlink()
    missing = run(SHUNT, "check", "--config", daemon.config)
    assert missing.returncode == 1 and "No such file" in missing.stderr


def test_a_storm_of_handshakes_leaves_traffic_flowing(lab, daemon, client, service):
    sender = lab.sender(daemon, tls=client.context())
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        client.context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="x").do_handshake()
    client_hello = outgoing.read()
    sent = series("Orders", 5000)
    traffic = threading.Thread(target=sender.send_all, args=[sent])
    with ExitStack() as storm:
        sockets = [storm.enter_context(lab.client.socket()) for _ in range(400)]
        for each in sockets:
            each.connect(daemon.endpoint)
        traffic.start()
        for each in sockets:
            each.sendall(client_hello)
        assert all(each.recv(1) == b"\x16" for each in sockets[::2])
    traffic.join()
    assert_same(service.wait(len(sent)), sent)
    wait_until(lambda: daemon.counter("connections.open") == 1, "the storm's connections to end")
