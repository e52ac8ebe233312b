"""Workers go on reading the route table while reloads swap it under them."""

from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event
from uuid import UUID

from harness.frames import Message
from harness.lab import route
from harness.waiting import wait_until

SWAPS = 20
SERVICES = [f"S{number}" for number in range(50)]


def test_each_message_is_routed_by_a_whole_table_of_its_time(lab):
    """A route's broker instance is written into the message, and here it names the table."""
    random = Random(7)
    hops = [lab.service() for _ in range(4)]
    tables = [{name: random.choice(hops) for name in SERVICES} for _ in range(SWAPS + 1)]

    def routes(turn):
        return "".join(route(name, hop.url, broker_instance=UUID(int=turn + 1))
                       for name, hop in random.sample(list(tables[turn].items()), len(SERVICES)))

    daemon = lab.shuntd(routes(0), workers=2)
    senders = [lab.sender(daemon) for _ in range(8)]
    swapped = 0
    done = Event()

    def send():
        """Each body is the last table that was known to be in use."""
        sequence = 0
        while not done.is_set():
            for number, sender in enumerate(senders, 1):
                sender.send_all(Message(name, bytes([swapped]), sequence + i, UUID(int=number))
                                for i, name in enumerate(SERVICES))
            sequence += len(SERVICES)
            wait_until(lambda: arrived() >= (sequence - 4 * len(SERVICES)) * len(senders),
                       lambda: "the hops to keep up")
        return sequence * len(senders)

    def arrived():
        return sum(len(hop.messages) for hop in hops)

    def has_used(turn):
        return any(hop.messages and hop.messages[-1].to_instance.int == turn + 1 for hop in hops)

    template = daemon.config.read_text()
    before, after = template[:template.index("<route")], template[template.rindex("</database>"):]
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(send)
        try:
            for turn in range(1, SWAPS + 1):
                daemon.config.write_text(before + routes(turn) + after)
                daemon.reload()
                swapped = turn
                wait_until(lambda: has_used(turn), lambda: f"a message by table {turn}")
        finally:
            done.set()
    daemon.expect(forwarded=sent.result())
    wait_until(lambda: arrived() == sent.result(), lambda: "every message")

    seen = set()
    for hop in hops:
        for message in hop.messages:
            turn = message.to_instance.int - 1
            assert tables[turn][message.to_service] is hop and turn >= message.body[0]
            seen.add((message.conversation, message.sequence))
    assert len(seen) == sent.result()
