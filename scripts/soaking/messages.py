"""The soak's endpoint load. Every message is remembered until it has arrived."""

import socket
import ssl
import threading
from contextlib import closing
from itertools import count
from random import Random
from uuid import UUID, uuid4

from harness.daemon import Daemon
from harness.frames import HEADER, ROLE_QUERY, Message, hello
from harness.network import Host
from harness.partners import Partner
from harness.peers import Sender

SERVICES = ["Fixed", "Moving", "Mirrored"]
SIZES = [0, 100, 100, 100, 100, 300, 300, 1500, 5000] * 10 + [60000]
BATCH, PAUSE = 25, 0.1


class Ledger:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.owed: dict[tuple[UUID, int], Message] = {}
        self.verified = 0
        self.repeated = 0
        self.overtaken = 0
        self.faults: list[str] = []

    def owe(self, messages: list[Message]) -> None:
        with self.lock:
            self.owed.update({(each.conversation, each.sequence): each for each in messages})

    def settle(self, message: Message, is_in_order: bool) -> None:
        """Only a failover may repeat a message, or put one behind a later one."""
        with self.lock:
            sent = self.owed.pop((message.conversation, message.sequence), None)
            self.verified += sent is not None
            self.repeated += sent is None
            self.overtaken += sent is not None and not is_in_order
            if sent and sent.fixed_part() != message.fixed_part():
                self.faults.append(f"altered: {message!r:.200}")
            elif not (sent and is_in_order) and message.to_service != "Mirrored":
                self.faults.append(f"repeated or out of order: {message!r:.200}")


class Hop(Partner):
    """Takes one service's messages to the ledger, and keeps none."""

    def __init__(self, host: Host, port: int, tls: ssl.SSLContext, ledger: Ledger,
                 service: str) -> None:
        self.ledger = ledger
        self.service = service
        self.last_sequence: dict[UUID, int] = {}
        super().__init__(host, port, False, 0, tls)

    def _take(self, connection: socket.socket, frames: list[bytes]) -> None:
        for frame in frames:
            if HEADER.unpack_from(frame)[1] == ROLE_QUERY:
                super()._take(connection, [frame])
                continue
            message = Message.decode(frame)
            if message.to_service != self.service:
                self.ledger.faults.append(f"misrouted to {self.url}: {message!r:.200}")
            self.ledger.settle(
                message, message.sequence > self.last_sequence.get(message.conversation, -1))
            self.last_sequence[message.conversation] = message.sequence


def send(daemon: Daemon, host: Host, tls: ssl.SSLContext, ledger: Ledger,
         stop: threading.Event, batches_per_connection: int) -> None:
    random = Random(batches_per_connection)
    while not stop.is_set():
        conversation, numbers = uuid4(), count()
        with closing(Sender(host, daemon.endpoint, tls=tls)) as sender:
            assert sender.socket.recv(len(hello())) == hello()
            for _ in range(batches_per_connection):
                if stop.wait(PAUSE):
                    break
                batch = [Message(random.choice(SERVICES), random.randbytes(random.choice(SIZES)),
                                 next(numbers), conversation) for _ in range(BATCH)]
                ledger.owe(batch)
                sender.send_all(batch)
            sender.socket.shutdown(socket.SHUT_WR)
            sender.read_to_end()
