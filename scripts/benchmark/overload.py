"""How much of its rate a well-behaved sender keeps under each overload (docs/limits.md)."""

import multiprocessing
import select
import socket
import statistics
import threading
import time
from itertools import count
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Callable, Iterator

from harness import crowd as many
from harness.frames import Message, hello
from harness.lab import Lab, route
from harness.partners import CONFIGURATION_SERVICE
from harness.passthrough import LISTENER, accept, listen, listener
from harness.peers import Sender

from .measurement import Effort, Row, measurement

GOOD_PORT, SLOW_PORT, ADVISER_PORT = 5001, 5002, 5003
SLOW_BYTES_PER_SECOND = 10_000_000
# Frames of each class of buffers.
GOOD_FRAMES = b"".join(Message("Good", bytes(size)).encode() * times
                       for size, times in [(150, 1000), (4000, 32), (30000, 4)])


class Scene:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.crowd = lab, many.Crowd(lab)
        self.stranger = lab.add_host(21)
        self.good, self.slow, self.adviser = (
            listen(lab, port=port) for port in (GOOD_PORT, SLOW_PORT, ADVISER_PORT))
        anyone = f"{lab.lan.subnet} {many.SUBNET}"
        self.daemon = lab.shuntd(
            route("Good", lab.url(GOOD_PORT)), route("Slow", lab.url(SLOW_PORT)),
            route(CONFIGURATION_SERVICE, lab.url(ADVISER_PORT)), route("Crowd", many.SERVER),
            elements=[listener("Crowd", allow=anyone, source="192.0.2.14/31")],
            ports=[self.crowd.port], allow=anyone)
        tasks = Path(f"/proc/{self.daemon.process.pid}/task").iterdir()
        self._schedule, = (task / "schedstat" for task in tasks
                           if "worker" in (task / "comm").read_text())

    def worker_seconds(self) -> float:
        return int(self._schedule.read_text().split()[0]) / 1e9


def pace(clock: Callable[[], float], per_second: float, step: Callable[[int], object]) -> None:
    """By the worker's CPU time, a load is what it would be if the worker had a core to itself."""
    start = clock()
    for number in count():
        step(number)
        while clock() < start + number / per_second:
            time.sleep(0.001)


# Each of these runs in a process of its own, calls `begun` at full force, and is then killed.
Begun = Callable[[], None]


def syn_flood(scene: Scene, begun: Begun) -> None:
    """20,000 SYNs a second, half of them to a listener."""
    def knock(number: int) -> None:
        for target in scene.daemon.endpoint, LISTENER:
            scene.crowd.knock(target, range(10 * number, 10 * number + 10))

    begun()
    pace(scene.worker_seconds, 1000, knock)


def idle(scene: Scene, begun: Begun) -> None:
    """100,000 connections, and as many passthrough flows."""
    daemon, crowd = scene.daemon, scene.crowd
    crowd.connect(LISTENER, 100_000, lambda: daemon.counter("passthrough.open") > 99_000)
    crowd.greeting = hello()
    crowd.connect(daemon.endpoint, 100_000, lambda: daemon.counter("connections.open") > 99_000)
    begun()


def drip(scene: Scene, begun: Begun) -> None:
    """500 new senders a second, each with the start of a frame of 60 KB; the last 2,000 stay."""
    start, senders = hello() + Message("Good", bytes(60000)).encode()[:1000], {}

    def join(number: int) -> None:
        senders[number] = Sender(scene.stranger, scene.daemon.endpoint, start)
        if number >= 2000:
            senders.pop(number - 2000).close()
        if number == 500:
            begun()

    pace(time.monotonic, 500, join)


def names(scene: Scene, begun: Begun) -> None:
    """200,000 new names a second, with a configuration service that never answers."""
    sender = Sender(scene.stranger, scene.daemon.endpoint)
    begun()
    pace(scene.worker_seconds, 200, lambda number: sender.socket.sendall(
        many.distinct_names(range(1000 * number, 1000 * number + 1000), time_to_live=1000)))


def slow_hop(scene: Scene, begun: Begun) -> None:
    """Another sender offers its hop twice the 10 MB/s that it takes."""
    sender = Sender(scene.stranger, scene.daemon.endpoint)
    frames = Message("Slow", bytes(1000)).encode() * 100
    steps = SLOW_BYTES_PER_SECOND / len(frames)
    threading.Thread(target=pace, daemon=True, args=[
        scene.worker_seconds, 2 * steps, lambda _: sender.socket.sendall(frames)]).start()
    hop = accept(scene.lab, scene.slow).makefile("rb")
    begun()
    pace(scene.worker_seconds, steps, lambda _: hop.read(len(frames)))


CASES = {"SYN flood": syn_flood, "Idle connections": idle, "Half frames": drip,
         "New service names": names, "An overrun hop": slow_hop}


def rates(scene: Scene, hop: socket.socket, seconds: float) -> tuple[float, float]:
    """The good bytes for each second of the wall clock, and of all the worker's CPU time."""
    room, size = bytearray(1 << 20), 0
    start, busy = time.monotonic(), scene.worker_seconds()
    while (taken := time.monotonic() - start) < seconds:
        size += hop.recv_into(room)
    return size / taken, size / (scene.worker_seconds() - busy)


def keep_sending(sender: Sender, may_send: Event) -> None:
    while may_send.wait():
        sender.socket.sendall(GOOD_FRAMES)


def measure(case: Callable[[Scene, Begun], None], seconds: float) -> list[float]:
    """The two rates under the overload as parts of those before it, and the heap's growth."""
    with Lab() as lab:
        def fork(work: Callable[..., None], *arguments: object) -> None:
            process = multiprocessing.Process(target=work, args=arguments, daemon=True)
            process.start()
            lab.callback(process.kill)

        def run_good_sender() -> tuple[float, float]:
            may_send.set()
            rates(scene, hop, 0.5)
            measured = rates(scene, hop, seconds)
            may_send.clear()
            while select.select([hop], [], [], 0.3)[0]:
                hop.recv(1 << 20)
            return measured

        scene, may_send, has_begun = Scene(lab), multiprocessing.Event(), multiprocessing.Event()
        daemon, sender = scene.daemon, lab.sender(scene.daemon)
        sender.send(Message("Good"))
        hop = accept(lab, scene.good)
        fork(keep_sending, sender, may_send)
        calm, heap = run_good_sender(), daemon.heap_bytes()
        fork(case, scene, has_begun.set)
        if not has_begun.wait(300):
            raise TimeoutError(f"{case.__name__} did not begin")
        loaded = run_good_sender()
        growth = daemon.heap_bytes() - heap
    return [loaded[0] / calm[0], loaded[1] / calm[1], growth / 2**20]


@measurement("overload")
def overload(effort: Effort) -> Iterator[Row]:
    """the part of its rate that a well-behaved sender keeps under each overload"""
    for label, case in CASES.items():
        runs = [measure(case, max(effort.seconds, 4)) for _ in range(min(effort.repeats, 3))]
        wall, busy, heap = (statistics.median(column) for column in zip(*runs))
        yield label, {"Rate kept by the clock, %": 100 * wall,
                      "By the worker's CPU time, %": 100 * busy, "Heap grew, MB": heap}
