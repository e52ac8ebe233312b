"""Times failovers, and the pause that a reload gives a worker (docs/mirrors.md, docs/reload.md)."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Callable, Iterator

from harness.frames import Message
from harness.lab import Lab, route
from harness.partners import partner
from harness.passthrough import accept, connect, listen, listener, shuntd, was_reset
from harness.sql_server import SqlServer

from .measurement import Effort, Row, measurement

INSTANCE = "aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51"
INTERVAL = 0.25
TURNS = 8
REROUTING_SECONDS = 2  # it goes on after `shunt reload` has returned


def settle() -> None:
    """Lets both partners be heard, and puts the next event anywhere in a probe interval."""
    time.sleep(INTERVAL * (1.5 + random.random()))


def peers(lab: Lab, is_silent: bool, announce: bool) -> list[float]:
    """From the change of roles to the successor's first message, with one sent each millisecond."""
    old, new = partner(lab, True), partner(lab, False)
    sender = lab.sender(lab.shuntd(route("Orders", old.url, mirror_address=new.url)))
    sender.send(Message("Orders"))
    times = []
    for epoch in range(2, 2 + TURNS):
        settle()
        if is_silent:
            lab.server.filter(incoming=f"tcp dport {old.url.rsplit(':', 1)[1]} drop")
        count, start = len(new.messages), time.monotonic()
        old.become(False, epoch - 1, announce and not is_silent)
        new.become(True, epoch, announce)
        while len(new.messages) == count:
            sender.send(Message("Orders"))
            time.sleep(0.001)
        times.append(time.monotonic() - start)
        if is_silent:
            lab.server.filter()
        old, new = new, old
    return times


def sql_servers(lab: Lab, is_silent: bool) -> list[float]:
    """From the change of roles until a client has been reset and has reached the successor."""
    urls = [lab.url(4022), lab.url(4023)]
    daemon = shuntd(lab, listener(), start=False, routes=[
        route("Orders", urls[0], mirror_address=urls[1], broker_instance=INSTANCE)])
    brokers = [listen(lab, port=port) for port in (4022, 4023)]
    servers = [lab.enter_context(closing(SqlServer(lab.directory, daemon.host))) for _ in urls]
    servers[0].set(INSTANCE, "principal")
    daemon.rewrite("</shunt>", "".join(map(SqlServer.element, servers, urls)) + "</shunt>")
    daemon.start()
    client, _ = connect(lab, brokers[0])
    times = []
    for turn in range(TURNS):
        old, new = servers[turn % 2], servers[1 - turn % 2]
        settle()
        start = time.monotonic()
        if is_silent:
            old.hang()
        old.set(INSTANCE, "mirror")
        new.set(INSTANCE, "principal", epoch=turn + 2)
        was_reset(client)
        client, _ = connect(lab, brokers[1 - turn % 2])
        times.append(time.monotonic() - start)
        old.resume()
    return times


def reload_pause(lab: Lab, size: int, moves: bool) -> list[float]:
    """The longest that other traffic waits while 180 MB for a dead hop are routed again."""
    daemon = lab.shuntd(route("Stuck", lab.url(1)), route("Other", lab.url(4022)))
    server, sender = listen(lab), lab.sender(daemon)
    stuck, other = Message("Stuck", bytes(size - 105)).encode(), Message("Other").encode()
    for _ in range(180):
        sender.socket.sendall(stuck * ((1 << 20) // len(stuck)))
    sender.socket.sendall(other)
    hop = accept(lab, server)
    times = []
    with ThreadPoolExecutor(1) as pool:
        for turn in range(TURNS):
            old, new = (f'{lab.url(1 + moves * (n % 2))}"' for n in (turn, turn + 1))
            reload, longest = pool.submit(daemon.reload, old, new), 0.0
            end = time.monotonic() + REROUTING_SECONDS
            while not reload.done() or time.monotonic() < end:
                start = time.monotonic()
                sender.socket.sendall(other)
                hop.recv(4096)
                longest = max(longest, time.monotonic() - start)
            times.append(longest)
    return times


def timed(label: str, experiment: Callable[[Lab], list[float]]) -> Row:
    with Lab() as lab:
        times = experiment(lab)
    return label, {"Median, ms": 1000 * statistics.median(times), "Worst, ms": 1000 * max(times)}


@measurement("failover")
def failover(_: Effort) -> Iterator[Row]:
    """the time until traffic reaches a new principal"""
    fates = {False: "steps down", True: "falls silent"}
    for announce, news in (True, "an unasked `ROLE`"), (False, "a probe"):
        for is_silent, fate in fates.items():
            yield timed(f"A peer {fate}; {news} tells", lambda lab: peers(lab, is_silent, announce))
    for is_silent, fate in fates.items():
        yield timed(f"A SQL Server {fate}; a probe tells", lambda lab: sql_servers(lab, is_silent))


@measurement("pause")
def pause(_: Effort) -> Iterator[Row]:
    """how long a reload holds up a worker that has a full backlog"""
    for size, moves in (128, False), (128, True), (4096, True):
        yield timed(f"180 MB in frames of {size:,} bytes {'move' if moves else 'stay'}",
                    lambda lab: reload_pause(lab, size, moves))
