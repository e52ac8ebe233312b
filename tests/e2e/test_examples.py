"""The seven examples in config/, as they are shipped, on live traffic."""

from collections import Counter
from uuid import UUID

import pytest

from harness.daemon import ROOT
from harness.frames import NO_GUID, Message, hello
from harness.partners import partner
from harness.waiting import wait_until

APP = UUID("7d3e8a90-41bc-4f26-a5d9-c08e6b2f1a77")
BALANCED_A = UUID("aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51")

# A row is (origin, service, fate). The fate is a host, or else what `shunt stats` calls it.
DEFAULTS = [("App", "Here", "App"), ("outside", "Here", "App"), ("App", "Other", "waiting")]
UNROUTED = ("outside", "Other", "no_route")
EXAMPLES = {
    "1": [UNROUTED],
    "2": [UNROUTED, ("App", "OrderParts", "host2"), ("outside", "OrderParts", "no_route")],
    "3": [UNROUTED, ("App", "OrderParts", "partner2")],
    "4": [UNROUTED, ("App", "Other", "gateway")],
    "5": [UNROUTED, ("outside", "Balanced", "no_route")],
    "6": [UNROUTED, ("outside", "Elsewhere", "elsewhere"), ("App", "Elsewhere", "waiting")],
    "6 off": [UNROUTED, ("outside", "Elsewhere", "forwarding_disabled")],
    "7": [("outside", "Other", "gateway")],
    "7 off": [("outside", "Other", "forwarding_disabled")],
}
HOSTS = {"2": ["host2"], "3": ["partner1", "partner2"], "4": ["gateway"],
         "5": ["server1", "server2"], "6": ["elsewhere"], "7": ["gateway"]}


class Example:
    def __init__(self, lab, number, forwarding="enabled"):
        hosts = {name: lab.add_host(21 + index)
                 for index, name in enumerate(["App", *HOSTS.get(number, [])])}
        self.services = {name: partner(lab, name == "partner2", host=host, port=4022)
                         for name, host in hosts.items()}
        self.daemon = lab.shuntd(start=False)
        [path] = (ROOT / "config").glob(f"example-{number}-*.xml")
        self.daemon.config.write_text(path.read_text().replace('"enabled"', f'"{forwarding}"'))
        self.daemon.hosts_file.write_text(
            "".join(f"{host.address} {name}\n" for name, host in hosts.items()))
        self.daemon.start()
        self.senders = {"App": lab.sender(self.daemon, hosts["App"], hello("App")),
                        "outside": lab.sender(self.daemon)}

    def send(self, origin, service, **fields):
        own = APP if origin == "App" else NO_GUID
        self.senders[origin].send(Message(service, origin.encode(), from_instance=own, **fields))

    def arrivals(self, count):
        def found():
            return [(name, message) for name, service in self.services.items()
                    for message in service.messages]
        wait_until(lambda: len(found()) >= count, f"{count} messages")
        return found()


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(lab, name):
    example = Example(lab, name[0], "disabled" if "off" in name else "enabled")
    fates = {(origin, service): fate for origin, service, fate in DEFAULTS + EXAMPLES[name]}
    for origin, service in fates:
        example.send(origin, service)

    sent_on = {key: fate for key, fate in fates.items() if fate in example.services}
    counted_as = {**dict.fromkeys(example.services, "forwarded"), "App": "delivered"}
    example.daemon.expect(**Counter(counted_as.get(fate, fate) for fate in fates.values()))
    assert {(message.body.decode(), message.to_service): host
            for host, message in example.arrivals(len(sent_on))} == sent_on


def test_example_5_spreads_conversations_and_keeps_each_in_place(lab):
    example = Example(lab, "5")
    for number in list(range(1, 41)) * 3:
        example.send("App", "Balanced", conversation=UUID(int=number))
    places = {(message.conversation, host, message.to_instance == BALANCED_A)
              for host, message in example.arrivals(120)}
    assert len(places) == 40
    assert {place[1:] for place in places} == {("server1", True), ("server2", False)}


def test_example_5_obeys_a_named_instance(lab):
    example = Example(lab, "5")
    for number in range(1, 41):
        example.send("App", "Balanced", conversation=UUID(int=number), to_instance=BALANCED_A)
    assert {host for host, _ in example.arrivals(40)} == {"server1"}
