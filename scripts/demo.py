"""What scripts/demo shows: a sender and two services on kernel sockets, and shuntd between."""

import signal
import sys
from textwrap import indent
from uuid import UUID

from harness.daemon import SHUNT, Daemon, run
from harness.frames import NO_GUID, Message
from harness.lab import Lab, route
from harness.peers import Service
from harness.waiting import wait_until

EUROPE = UUID("e0e0e0e0-0000-4000-8000-000000000001")
MESSAGES = [
    Message("Orders", b"3 crates of apples", 0),
    Message("Orders", b"2 crates of pears", 1, to_instance=EUROPE),
    Message("Billing", b"invoice 1007", 2),
    Message("Payroll", b"nobody routes this", 3),
]


def show(title: str, text: str) -> None:
    print(f"\n{title}\n{indent(text.rstrip(), '    ')}")


def explain(daemon: Daemon, message: Message) -> None:
    question = ["--service", message.to_service]
    if message.to_instance != NO_GUID:
        question += ["--broker-instance", str(message.to_instance)]
    answer = run(SHUNT, "explain", "--config", daemon.config, *question)
    answer.check_returncode()
    print(indent(f"$ shunt explain {' '.join(question)}\n{answer.stdout.rstrip()}", "    "))


def fate(message: Message, services: dict[str, Service]) -> str:
    for name, service in services.items():
        if any(got.fixed_part() == message.fixed_part() for got in service.messages):
            return f"arrived at {name}, {service.url}"
    return "arrived nowhere"


def demonstrate(lab: Lab) -> None:
    north = lab.service(lab.add_host(31), 4022)
    south = lab.service(lab.add_host(32), 4022)
    daemon = lab.shuntd(route("Orders", north.url, name="Orders"),
                        route("Orders", south.url, name="OrdersEurope", broker_instance=EUROPE),
                        route("Billing", south.url, name="Billing"))
    show("$ cat shunt.xml", daemon.config.read_text())
    show("$ shunt status", daemon.shunt("status").stdout)

    lab.sender(daemon).send_all(MESSAGES)
    daemon.expect(forwarded=3, no_route=1)
    wait_until(lambda: len(north.messages + south.messages) == 3, "the services to read")
    print(f"\nA sender at {lab.client.address} sent {len(MESSAGES)} messages on one connection.")
    for message in MESSAGES:
        where = fate(message, {"north": north, "south": south})
        print(f'\n"{message.body.decode()}" for {message.to_service} {where}')
        explain(daemon, message)

    show("$ shunt stats", daemon.shunt("stats").stdout)
    lab.audit()


def main() -> None:
    # Exiting by an exception takes the lab down on the way out.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with Lab() as lab:
        demonstrate(lab)


if __name__ == "__main__":
    main()
