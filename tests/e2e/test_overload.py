"""Floods and hoarders: memory holds, others get through, and it all recovers."""

import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from harness import crowd as many
from harness.certificates import Authority
from harness.crowd import Crowd, distinct_names
from harness.frames import MAX_LENGTH, Message, hello
from harness.lab import Port, route
from harness.partners import CONFIGURATION_SERVICE, adviser
from harness.passthrough import SERVER_PORT, connect, exchange, listen, listener
from harness.peers import Sender, reset_on_close
from harness.traffic import assert_each_in_order, assert_same, send_together, series
from harness.waiting import wait_until

MB = 1 << 20
ANYONE = f"192.0.2.0/24 {many.SUBNET}"
CROWDED_LISTENER = ("192.0.2.12", 4022)


class Scene:
    """A daemon, and a well-behaved sender that has been served before the trouble starts."""

    def __init__(self, lab, *routes, tls=False, **options):
        self.lab, self.tls, service_tls = lab, None, None
        if tls:
            authority = Authority(lab.directory)
            peer = authority.issue("peer", lab.client.address, lab.server.address)
            self.tls, service_tls = peer.context(), peer.context(server=True)
            options.update(authority.issue("hub", "192.0.2.10").attributes())
        self.service = lab.service(tls=service_tls)
        self.daemon = lab.shuntd(route("Good", self.service.url), *routes, allow=ANYONE, **options)
        self.sender = self.newcomer()
        self.assert_served()
        wait_until(lambda: self.daemon.counter("messages.waiting") == 0, "acknowledgements")
        self.heap = self.daemon.heap_bytes()
        self.in_use = self.daemon.counter("memory.in_use_bytes")

    def newcomer(self):
        return self.lab.sender(self.daemon, tls=self.tls)

    def assert_served(self, sender=None):
        self.service.messages.clear()
        sent = series("Good", 5, 60000) + series("Good", 100)
        (sender or self.sender).send_all(sent)
        assert_same(self.service.wait(len(sent)), sent)

    def assert_heap_holds(self, megabytes=4):
        # ASan's quarantine grows by itself.
        if "libasan" not in Path(f"/proc/{self.daemon.process.pid}/maps").read_text():
            assert self.daemon.heap_bytes() - self.heap < megabytes * MB

    def assert_recovers(self, kept=64 << 10):
        self.assert_served(self.newcomer())
        wait_until(lambda: self.daemon.counter("memory.in_use_bytes") <= self.in_use + kept,
                   lambda: f"memory to come back; {self.daemon.report('stats')['memory']}")
        self.assert_heap_holds()


def with_crowd(lab, **options):
    crowd = Crowd(lab)
    return crowd, Scene(
        lab, route("Orders", lab.url(SERVER_PORT)), route("Crowd", many.SERVER), ports=[crowd.port],
        elements=[listener(), listener("Crowd", CROWDED_LISTENER[0], ANYONE,
                                       source="192.0.2.14/31")], **options)


def test_a_syn_flood_on_both_paths(lab):
    (crowd, scene), server = with_crowd(lab), listen(lab)
    daemon, flow, is_over = scene.daemon, connect(lab, server), threading.Event()

    def flood():
        for start in range(0, 2_000_000, 50):
            for target in daemon.endpoint, CROWDED_LISTENER:
                crowd.knock(target, range(start, start + 50))
            if is_over.wait(0.001):
                return

    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        stack.callback(is_over.set)
        pool.submit(flood)
        daemon.wait_for("tcp.syn_cookies", 5000)
        daemon.wait_for("passthrough.ended.evicted", 1000)
        scene.assert_served()
        scene.assert_served(scene.newcomer())
        exchange(*flow)
        exchange(*connect(lab, server))
    assert daemon.counter("passthrough.connecting") <= 8192
    assert daemon.counter("memory.in_use_bytes") < scene.in_use + 4 * MB
    daemon.wait_for("tcp.abandoned_handshakes", 1024)
    scene.assert_recovers(kept=2 * MB)  # passthrough's handshakes have longer


def test_a_flood_from_a_wide_subnet_pushes_out_no_known_neighbour(lab):
    crowd = Crowd(lab)
    scene = Scene(lab, ports=[Port(lab.lan), Port(lab.add_lan(many.SUBNET), number=120_000)])
    lab.server.sysctl("net.ipv4.conf.all.arp_ignore", 8)  # so it cannot be learned again
    for start in range(0, 100_000, 2000):
        crowd.knock(scene.daemon.endpoint, range(start, start + 2000))
        if scene.daemon.counter("tcp.syn_cookies") > 5000:
            break
    scene.daemon.wait_for("packets.dropped.no_neighbour", 4096)
    lab.server.run(f"ip neighbour replace 192.0.2.10 lladdr {scene.daemon.host.mac()} dev eth0")
    scene.assert_served()


def test_a_hundred_thousand_idle_connections(lab):
    crowd, scene = with_crowd(lab)
    daemon, crowd.greeting = scene.daemon, hello()
    crowd.connect(daemon.endpoint, 100_000, lambda: daemon.counter("connections.open") == 100_001)
    assert daemon.counter("memory.in_use_bytes") < scene.in_use + 100_000 * 1024
    scene.assert_heap_holds()
    scene.assert_served()
    scene.assert_served(scene.newcomer())
    crowd.reset(daemon.endpoint, 100_000, lambda: daemon.counter("connections.open") == 2)
    scene.assert_recovers()


def test_a_crowd_of_idle_flows(lab):
    (crowd, scene), server = with_crowd(lab), listen(lab)
    daemon, flow = scene.daemon, connect(lab, server)
    crowd.connect(CROWDED_LISTENER, 5000, lambda: daemon.counter("passthrough.open") == 5001)
    exchange(*flow)
    exchange(*connect(lab, server))
    crowd.reset(CROWDED_LISTENER, 5000, lambda: daemon.counter("passthrough.open") == 2)
    scene.assert_recovers()


def test_peers_that_never_read_leave_room_for_messages(lab):
    crowd, scene = with_crowd(lab, message_forward_size=1, max_hops=16)
    daemon, crowd.greeting, crowd.window = scene.daemon, hello(), 0
    crowd.connect(daemon.endpoint, 1500, lambda: daemon.counter("connections.refused.no_memory"))
    scene.assert_served()
    crowd.reset(daemon.endpoint, 1500, lambda: daemon.counter("connections.open") == 1)
    scene.assert_recovers()


def test_senders_that_drip_half_a_frame(lab):
    scene, frame = Scene(lab), Message("Good", bytes(MAX_LENGTH - 200)).encode()
    daemon = scene.daemon
    drippers = [lab.sender(daemon, greeting=hello() + frame[:1000]) for _ in range(300)]
    daemon.wait_for("packets.dropped.no_memory")
    scene.assert_served()

    def drip():
        for dripper in drippers:
            with suppress(OSError):
                dripper.socket.send(b"\0")
        return daemon.counter("connections.closed.frame_evicted") >= 64

    wait_until(drip, "evictions")
    assert "others need its room" in daemon.log
    scene.assert_served(scene.newcomer())
    for dripper in drippers:
        reset_on_close(dripper.socket)
        dripper.close()
    scene.assert_recovers()


def test_a_million_distinct_service_names(lab):
    silent = adviser(lab)
    scene = Scene(lab, route(CONFIGURATION_SERVICE, silent.url))
    daemon, sender = scene.daemon, scene.newcomer()
    for start in range(0, 1_000_000, 250_000):
        sender.socket.sendall(distinct_names(range(start, start + 250_000), time_to_live=500))
        scene.assert_served()
    daemon.wait_for("queues.not_asked", 500_000)
    wait_until(lambda: sum(daemon.report("stats")["messages"]["dropped"].values()) == 1_000_000,
               daemon.ledger)
    assert 0 < daemon.counter("dynamic.requests") < 20_000
    assert len(daemon.log) < MB
    scene.assert_recovers(kept=8 * MB)  # the table of services asked about stays full


def test_many_senders_outrun_a_hop_with_large_frames_and_none_is_evicted(lab):
    slow = lab.service(bytes_per_second=8 * MB, receive_buffer=65536)
    scene = Scene(lab, route("Slow", slow.url))
    batches = [series("Slow", 4, 10000, n + 1) for n in range(300)]
    with ExitStack() as stack:
        send_together([stack.enter_context(closing(Sender(lab.client, scene.daemon.endpoint)))
                       for _ in batches], batches)
        scene.daemon.wait_for("queues.sender_pauses")
        scene.assert_served()
        assert_each_in_order(slow.wait(1200), batches)
    assert not any(scene.daemon.report("stats")["connections"]["closed"].values())
    scene.assert_recovers()


def test_silent_handshakes_give_way_and_time_out(lab):
    crowd, scene = with_crowd(lab, tls=True, handshake_seconds=3600)
    daemon = scene.daemon
    crowd.connect(daemon.endpoint, 2100,
                  lambda: daemon.counter("connections.refused.max_handshakes") == 2100 - 2048)

    def is_let_in():
        with suppress(OSError):
            return scene.newcomer()

    scene.assert_served(wait_until(is_let_in, "a place among the handshakes"))
    daemon.reload('handshake_seconds="3600"', 'handshake_seconds="1"')
    daemon.wait_for("connections.closed.no_hello", 2047)
    scene.assert_served()


@pytest.mark.parametrize("hoarders", ["connections", "handshakes"])
def test_tls_memory_bounds_the_heap(lab, hoarders):
    scene = Scene(lab, tls=True, tls_memory=1)
    daemon, before = scene.daemon, scene.daemon.counter("memory.tls_bytes")
    # The start of a ClientHello of 128 KB, for which OpenSSL makes room at once.
    greedy = bytes.fromhex("1603010006" "01020000" "0303")
    with ExitStack() as stack:
        for _ in range(100):
            with suppress(ConnectionError, ssl.SSLError):
                stack.enter_context(closing(
                    Sender(lab.client, daemon.endpoint, greedy) if hoarders == "handshakes"
                    else Sender(lab.client, daemon.endpoint, tls=scene.tls)))
        daemon.wait_for("connections.refused.tls_memory", 60)
        assert MB / 2 < daemon.counter("memory.tls_bytes") <= MB
        scene.assert_heap_holds(megabytes=3)
        scene.assert_served()
    wait_until(lambda: daemon.counter("memory.tls_bytes") == before, "the heap to come back")
    scene.assert_recovers()
