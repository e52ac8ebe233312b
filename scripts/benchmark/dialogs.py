"""Times one dialog from `shunt send` to `shunt recv` (docs/libshunt.md)."""

import os
import statistics
import time
from dataclasses import replace
from pathlib import Path
from typing import Iterator

from harness.certificates import Authority
from harness.daemon import Daemon
from harness.lab import Lab
from harness.parties import Party, Site, shop_and_orders

from .measurement import Effort, Row, measurement

COLUMNS = "Messages/s", "MB/s", "`send`, MB per CPU-second", "`recv`"
COUNTS = {16: 8_000_000, 256: 2_000_000, 4096: 128_000, 1 << 20: 512, 64 << 20: 8}
WAYS = ["direct", "direct_tls", "shuntd", "shuntd_tls"]

Side = tuple[Site, Daemon | str]


def arrange(lab: Lab, way: str) -> tuple[Side, Side]:
    """Directly, the two ends share a loopback device and name each other as their forwarder."""
    shop, orders = shop_and_orders(lab)
    if way.startswith("direct"):
        orders = replace(orders, host=shop.host, port=shop.port + 1)
    endpoint = {}
    if way.endswith("tls"):
        ca = Authority(lab.directory)
        shop, orders = shop.certified(ca), orders.certified(ca)
        endpoint = ca.issue("hub", lab.lan.address(10)).attributes()
    if way.startswith("direct"):
        return (shop, orders.listen), (orders, shop.listen)
    daemon = lab.shuntd(shop.route(), orders.route(), **endpoint)
    return (shop, daemon), (orders, daemon)


def cpu_seconds(party: Party) -> float:
    """Waits for it to exit. Both exit with 0 only if every message was taken."""
    _, status, usage = os.wait4(party.process.pid, 0)
    party.process.returncode = os.waitstatus_to_exitcode(status)
    party.finish()
    return float(usage.ru_utime + usage.ru_stime)


def measure(shop: Side, orders: Side, source: Path, count: int) -> tuple[float, float, float]:
    """Seconds on the wall clock, of the sender's CPU and of the receiver's."""
    receiver = orders[0].serve(orders[1], "--count", count, sink=Path(os.devnull))
    start = time.monotonic()
    sender = shop[0].start("send", shop[1], "--to=Orders", "--timeout=30", source=source)
    sending = cpu_seconds(sender)
    return time.monotonic() - start, sending, cpu_seconds(receiver)


@measurement("dialogs")
def dialogs(effort: Effort) -> Iterator[Row]:
    """the throughput of one dialog, from shunt send to shunt recv"""
    for way in WAYS:
        with Lab() as lab:
            shop, orders = arrange(lab, way)
            source = lab.directory / "lines"
            for size, count in COUNTS.items():
                count //= 1 if way.startswith("direct") else 4
                source.write_bytes((b"x" * size + b"\n") * count)
                turns = [measure(shop, orders, source, count)
                         for _ in range(min(effort.repeats, 3))]
                seconds = [statistics.median(each) for each in zip(*turns)]
                rates = [count / seconds[0], *(count * size / 1e6 / each for each in seconds)]
                yield f"`{way}`, {size:,} B", dict(zip(COLUMNS, rates))
