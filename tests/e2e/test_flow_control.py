"""Next hops that are slow, stuck or down."""

import socket
from dataclasses import replace

import pytest

from harness.frames import ACK, Message
from harness.lab import Port, route
from harness.traffic import assert_each_in_order, assert_same, send_together, series
from harness.waiting import wait_until

MB = 1 << 20


def interleave(*batches):
    return [message for group in zip(*batches) for message in group]


def size_of(messages):
    return sum(len(message.encode()) for message in messages)


def assert_some_in_order(arrived, sent):
    numbers = [message.sequence for message in arrived]
    assert numbers == sorted(set(numbers))
    assert_same(arrived, [sent[number] for number in numbers])


def stuck_service(lab, port=0):
    service = lab.service(port=port, receive_buffer=16384)
    service.reading.clear()
    return service


def wait_until_empty(daemon):
    wait_until(lambda: daemon.counter("messages.waiting") == 0, "the queues to empty")
    assert daemon.counter("queues.waiting_bytes") == 0
    return daemon.ledger()


@pytest.mark.parametrize("senders, workers", [(1, 1), (64, 1), (32, 2)])
def test_a_slow_hop_slows_its_senders_and_loses_nothing(lab, senders, workers):
    service = lab.service(bytes_per_second=4 * MB, receive_buffer=65536)
    daemon = lab.shuntd(route("Orders", service.url), message_forward_size=1, workers=workers)
    batches = [series("Orders", 3200 // senders, 2000, n + 1) for n in range(senders)]
    send_together([lab.sender(daemon) for _ in batches], batches)
    daemon.expect(forwarded=3200)
    assert_each_in_order(service.wait(3200), batches)
    assert daemon.counter("queues.sender_pauses") > 0


@pytest.mark.parametrize("trouble", ["refusing", "absent", "stuck"])
def test_a_stalled_hop_holds_up_no_other_on_the_same_connection(lab, trouble):
    healthy = lab.service()
    if trouble == "stuck":
        stuck_service(lab, 6000)
    stalled = "tcp://192.0.2.99" if trouble == "absent" else lab.url(6000)
    daemon = lab.shuntd(route("Stalled", stalled), route("Healthy", healthy.url),
                        message_forward_size=1)
    wanted = series("Healthy", 2000, 500)
    lab.sender(daemon).send_all(interleave(series("Stalled", 2000, 2000), wanted))
    assert_same(healthy.wait(2000), wanted)
    assert daemon.counter("messages.dropped.queue_full") > 1000
    assert MB / 4 < daemon.counter("queues.waiting_bytes") <= MB


def test_a_hop_that_is_down_is_redialled_with_back_off_and_gets_its_queue(lab):
    daemon = lab.shuntd(route("Orders", lab.url(6000)))
    sent = series("Orders", 3000, 1000)
    lab.sender(daemon).send_all(sent)
    daemon.expect(waiting=3000)
    daemon.wait_for("hops.failures", 3)
    assert daemon.counter("hops.down") == 1
    assert_same(lab.service(port=6000).wait(3000), sent)
    daemon.expect(forwarded=3000)
    assert daemon.counter("hops.dials") < 30
    assert (daemon.counter("hops.up"), daemon.counter("hops.down")) == (1, 0)


def test_a_stuck_hop_gets_what_was_kept_once_it_reads_again(lab):
    service = stuck_service(lab)
    daemon = lab.shuntd(route("Orders", service.url), message_forward_size=1)
    sent = series("Orders", 2000, 2000)
    lab.sender(daemon).send_all(sent)
    daemon.wait_for("messages.received", 2000)
    service.reading.set()
    ledger = wait_until_empty(daemon)
    assert ledger["forwarded"] + ledger["queue_full"] == 2000
    assert_some_in_order(service.wait(ledger["forwarded"]), sent)


def test_a_hop_that_goes_down_later_still_gets_a_fair_share(lab):
    daemon = lab.shuntd(route("First", lab.url(6001)), route("Second", lab.url(6002)),
                        message_forward_size=4)
    batches = [series(name, 3000, 2000) for name in ("First", "Second")]
    lab.sender(daemon).send_all(batches[0] + batches[1])
    daemon.wait_for("messages.received", 6000)
    assert daemon.counter("queues.waiting_bytes") <= 4 * MB
    services = [lab.service(port=port) for port in (6001, 6002)]
    forwarded = wait_until_empty(daemon)["forwarded"]
    wait_until(lambda: sum(len(s.messages) for s in services) == forwarded, "both to read")
    for service, sent in zip(services, batches):
        assert_some_in_order(service.messages, sent)
        assert size_of(service.messages) > MB


def test_acks_fit_into_a_queue_that_is_full(lab):
    daemon = lab.shuntd(route("Orders", lab.url(6000)), message_forward_size=1)
    acks = [replace(message, kind=ACK) for message in series("Orders", 50, 16)]
    lab.sender(daemon).send_all(series("Orders", 20_000, 16) + acks)
    daemon.wait_for("messages.received", 20_050)
    assert daemon.counter("messages.dropped.queue_full") > 0
    service = lab.service(port=6000)
    arrived = service.wait(wait_until_empty(daemon)["forwarded"])
    assert_same([message for message in arrived if message.kind == ACK], acks)


def test_a_stall_does_not_spread_up_a_chain(lab):
    stuck, healthy = stuck_service(lab), lab.service()
    second = lab.shuntd(route("Stuck", stuck.url), route("Healthy", healthy.url),
                        ports=[Port(lab.lan, 11)], message_forward_size=1)
    first = lab.shuntd(route(None, second.url), message_forward_size=1)
    wanted = series("Healthy", 2000, 500)
    lab.sender(first).send_all(interleave(series("Stuck", 2000, 2000), wanted))
    first.expect(forwarded=4000)
    assert_same(healthy.wait(2000), wanted)
    assert second.counter("messages.dropped.queue_full") > 0


def test_two_forwarders_that_flood_each_other_do_not_deadlock(lab):
    east, west = lab.service(), lab.service()
    first = lab.shuntd(route("West", west.url), route("East", "tcp://192.0.2.11"),
                       message_forward_size=1)
    second = lab.shuntd(route("East", east.url), route("West", first.url),
                        ports=[Port(lab.lan, 11)], message_forward_size=1)
    batches = [series(name, 2000, 2000) for name in ("East", "West")]
    send_together([lab.sender(first), lab.sender(second)], batches)
    assert_same(east.wait(2000), batches[0])
    assert_same(west.wait(2000), batches[1])


def test_unacknowledged_frames_go_again_on_the_next_connection(lab):
    old = lab.service(port=6000)
    daemon = lab.shuntd(route("Orders", old.url))
    sender, sent = lab.sender(daemon), series("Orders", 30)
    sender.send_all(sent[:10])
    daemon.expect(forwarded=10)
    lab.server.filter(incoming="drop")
    sender.send_all(sent[10:])
    daemon.expect(forwarded=10, waiting=20)
    old.close()
    new = lab.service(port=6000)
    lab.server.filter()
    assert_same(new.wait(20), sent[10:])
    daemon.expect(forwarded=30)
    assert daemon.counter("queues.requeued") == 20


def test_a_frame_that_was_half_acknowledged_goes_again_whole(lab):
    old = stuck_service(lab, 6000)
    daemon = lab.shuntd(route("Orders", old.url))
    sender, sent = lab.sender(daemon), series("Orders", 5, 60_000)
    sender.send(Message("Orders"), *sent)
    daemon.expect(forwarded=1, waiting=5)
    old.close()
    assert_same(lab.service(port=6000).wait(5), sent)
    daemon.expect(forwarded=6)


def test_a_hop_that_closes_in_order_is_redialled(lab):
    service = lab.service()
    daemon = lab.shuntd(route("Orders", service.url))
    sender, sent = lab.sender(daemon), series("Orders", 2)
    sender.send(sent[0])
    service.wait(1)
    service.connections[0].shutdown(socket.SHUT_RDWR)
    wait_until(lambda: daemon.counter("hops.up") == 0 or service.connections[1:], "the close")
    sender.send(sent[1])
    assert_same(service.wait(2), sent)


def test_next_hops_beyond_the_limit_are_dropped_by_name(lab):
    daemon = lab.shuntd(route(None, "TRANSPORT"), transport_allow=lab.server.address, max_hops=2)
    lab.sender(daemon).send_all(Message(f"{lab.url(port)}/Orders") for port in (1, 2, 3))
    daemon.expect(waiting=2, max_hops=1)
