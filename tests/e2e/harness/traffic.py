"""Messages in bulk, with bodies that show any byte out of place."""

from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import Iterable, Sequence
from uuid import UUID

from .daemon import Daemon
from .frames import Message
from .lab import Lab
from .network import Host
from .peers import Sender, Service


def series(service: str, count: int, size: int = 100, conversation: int = 1) -> list[Message]:
    """One conversation's messages, numbered from 0."""
    random = Random(conversation)
    return [Message(service, random.randbytes(size), sequence, UUID(int=conversation))
            for sequence in range(count)]


def send_together(senders: Sequence[Sender], batches: Sequence[Sequence[Message]]) -> None:
    with ThreadPoolExecutor(len(senders)) as pool:
        list(pool.map(Sender.send_all, senders, batches))


def assert_same(arrived: Sequence[Message], sent: Sequence[Message]) -> None:
    """The same messages in the same order. Says where they part, as a diff would be huge."""
    for index, (got, wanted) in enumerate(zip(arrived, sent)):
        if got.fixed_part() != wanted.fixed_part():
            raise AssertionError(f"message {index} is {got!r:.300}\nnot {wanted!r:.300}")
    if len(arrived) != len(sent):
        raise AssertionError(f"{len(arrived)} messages arrived, not {len(sent)}")


def assert_each_in_order(arrived: Iterable[Message], batches: Sequence[Sequence[Message]]) -> None:
    """Each batch is one conversation, and they may interleave."""
    conversations: dict[UUID, list[Message]] = {batch[0].conversation: [] for batch in batches}
    for message in arrived:
        conversations[message.conversation].append(message)
    for batch in batches:
        assert_same(conversations[batch[0].conversation], batch)


def assert_carries(lab: Lab, daemon: Daemon, service: Service, hosts: Sequence[Host],
                   count: int = 200, size: int = 3000) -> None:
    """Sends a conversation from each of `hosts` at once."""
    batches = [series("Orders", count, size, n + 1) for n in range(len(hosts))]
    send_together([lab.sender(daemon, host) for host in hosts], batches)
    assert_each_in_order(service.wait(count * len(hosts)), batches)
    daemon.expect(forwarded=count * len(hosts))
