"""Keeps one shuntd under load on both paths, disturbs it, and looks for loss and growth."""

import argparse
import json
import signal
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from harness.certificates import Authority
from harness.daemon import Daemon
from harness.lab import Lab, route
from harness.passthrough import listen, listener, settings
from harness.sql_server import SqlServer
from harness.waiting import wait_until

from . import flows, messages

INSTANCE = "aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51"
PLAIN, MIRRORED = ("192.0.2.11", 4022), ("192.0.2.12", 4022)
PLAIN_PORT, SQL_PORTS = 4021, (4022, 4023)
TURN_SECONDS = 3
FOREVER = sys.maxsize
# By how much the last quarter's lowest sample may exceed the second quarter's.
SLACK = {"heap KB": 1024, "pools KB": 128, "packets": 64, "flows": 16, "files": 2, "threads": 2}


def stats_of(daemon: Daemon) -> Any:
    """Asks again if the daemon is slow to answer, as on a machine that is short of CPU."""
    def ask() -> str:
        answer = daemon.shunt("stats", "--json")
        print(answer.stderr, end="", file=sys.stderr)
        return answer.stdout

    return json.loads(wait_until(ask, "shuntd to answer"))


def sample(daemon: Daemon) -> dict[str, int]:
    stats, process = stats_of(daemon), Path(f"/proc/{daemon.process.pid}")
    return {"heap KB": daemon.heap_bytes() >> 10,
            "pools KB": stats["memory"]["in_use_bytes"] >> 10,
            "packets": stats["memory"]["packets"],
            "flows": sum(stats["passthrough"][each] for each in ("open", "connecting", "resting")),
            "files": len(list((process / "fd").iterdir())),
            "threads": len(list((process / "task").iterdir()))}


class Soak:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.ledger, self.turns = lab, messages.Ledger(), 0
        authority = Authority(lab.directory)
        self.sender_tls = authority.issue("sender", lab.client.address).context()
        tls = authority.issue("hops", lab.server.address).context(server=True)
        fixed, *hops = [
            lab.enter_context(closing(messages.Hop(lab.server, port, tls, self.ledger, service)))
            for port, service in enumerate(["Fixed"] + ["Moving"] * 2 + ["Mirrored"] * 2, 5001)]
        self.moving, self.partners = hops[:2], hops[2:]
        sql_urls = [lab.url(port) for port in SQL_PORTS]
        self.daemon = lab.shuntd(
            route("Fixed", fixed.url), route("Moving", self.moving[0].url),
            route("Mirrored", self.partners[0].url, mirror_address=self.partners[1].url),
            route("Plain", lab.url(PLAIN_PORT)),
            route("Sql", sql_urls[0], mirror_address=sql_urls[1], broker_instance=INSTANCE),
            elements=[listener("Plain", PLAIN[0]), listener("Sql", MIRRORED[0]),
                      settings(rest_seconds=5)],
            workers=2, megabytes=1536, start=False,
            **authority.issue("hub", "192.0.2.10").attributes())
        self.servers = [lab.enter_context(closing(SqlServer(lab.directory, self.daemon.host)))
                        for _ in sql_urls]
        self.daemon.rewrite("</shunt>",
                            "".join(map(SqlServer.element, self.servers, sql_urls)) + "</shunt>")
        for port in PLAIN_PORT, *SQL_PORTS:
            flows.serve(listen(lab, port=port))
        self.crown(0)
        self.daemon.start()

    def crown(self, index: int) -> None:
        epoch = self.turns + 1
        # Unannounced, because only one thread may use a TLS socket.
        self.partners[1 - index].become(False, epoch, announce=False)
        self.partners[index].become(True, epoch, announce=False)
        self.servers[1 - index].set(INSTANCE, "mirror")
        self.servers[index].set(INSTANCE, "principal", epoch)

    def disturb(self) -> None:
        """Two failovers, and amid them a reload that moves a route."""
        old, new = self.turns % 2, 1 - self.turns % 2
        self.turns += 1
        self.crown(new)
        time.sleep(self.turns % 7 / 20)
        self.daemon.rewrite(self.moving[old].url, self.moving[new].url)
        self.daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: int(stats_of(self.daemon)["reloads"]["done"]) == self.turns, "a reload")

    def run(self, seconds: float) -> list[dict[str, int]]:
        client, stop, samples = self.lab.client, threading.Event(), []
        end = time.monotonic() + seconds
        with ThreadPoolExecutor(16) as pool:
            senders = [pool.submit(messages.send, self.daemon, client, self.sender_tls,
                                   self.ledger, stop, batches) for batches in (5, 100, FOREVER)]
            clients = [pool.submit(flows.converse, client, address, ports, stop, exchanges)
                       for address, ports in [(PLAIN, [PLAIN_PORT]), (MIRRORED, SQL_PORTS)]
                       for exchanges in (3, FOREVER)]
            loads: list[Future[Any]] = [*senders, *clients]
            try:
                while time.monotonic() < end and not self.ledger.faults and not any(
                        load.done() for load in loads):
                    time.sleep(TURN_SECONDS)
                    samples.append(sample(self.daemon))
                    if self.turns % 20 == 0:
                        print(f"{self.ledger.verified} messages; {samples[-1]}", flush=True)
                    self.disturb()
            finally:
                stop.set()
        for sender in senders:
            sender.result()
        tallies = [each.result() for each in clients]
        print(f"passthrough: {sum(each.bytes for each in tallies) >> 20} MB verified in "
              f"{sum(each.flows for each in tallies)} flows, "
              f"{sum(each.resets for each in tallies)} of them reset by failovers")
        return samples

    def losses(self) -> list[str]:
        ledger = self.ledger
        if ledger.faults:
            return ledger.faults
        wait_until(lambda: not ledger.owed, lambda: f"{len(ledger.owed)} missing messages")
        self.daemon.expect(forwarded=ledger.verified)
        stats = stats_of(self.daemon)
        print(f"endpoint: {ledger.verified} messages verified on "
              f"{stats['connections']['accepted']} connections; failovers repeated "
              f"{ledger.repeated} and let {ledger.overtaken} be overtaken\n"
              f"{stats['reloads']['done']} reloads, {stats['mirrors']['failovers']} failovers")
        faults = []
        if ledger.repeated + ledger.overtaken > stats["queues"]["requeued"]:
            faults.append(f"only {stats['queues']['requeued']} messages count as requeued")
        if stats["mirrors"]["failovers"] < self.turns:
            faults.append(f"too few failovers for {self.turns} turns")
        return faults


def growth(samples: list[dict[str, int]]) -> list[str]:
    """Compares floors, since a leak raises the floor and a burst of traffic does not."""
    quarter, faults = max(len(samples) // 4, 1), []
    for name, slack in SLACK.items():
        early, late = (min(each[name] for each in part)
                       for part in (samples[quarter:2 * quarter], samples[-quarter:]))
        print(f"{name:12} {early:8} in the second quarter, {late:8} in the last")
        if late > early + slack:
            faults.append(f"{name} grew")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="at least 1; by default 30")
    minutes = parser.parse_args().minutes
    if not minutes >= 1:
        parser.error("growth cannot be judged in less than a minute")
    with Lab() as lab:
        soak = Soak(lab)
        try:
            samples = soak.run(60 * minutes)
            faults = soak.losses() or growth(samples)
            lab.audit()
        except Exception:
            print(soak.daemon.log[-2000:], file=sys.stderr)
            raise
    if faults:
        sys.exit("\n".join(faults[:20]))
    print("no loss, no growth")


main()
