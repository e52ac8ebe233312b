"""What is measured, on which rigs, and what each figure is held against."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Goal:
    """`rig` should reach `ratio` times the best of `rivals`: peers, or itself in another case."""
    rivals: tuple[str, ...]
    ratio: float
    rig: str = "shunt"


@dataclass(frozen=True)
class Footprint:
    """What `count` more of a thing add to shuntd's memory under the load of the case `base`."""
    thing: str
    count: int
    base: str
    goal: int  # bytes for each

    @property
    def key(self) -> str:
        return f"bytes_per_{self.thing}"


ALL_RIGS = "shunt", "shunt_memif", "shunt_af_xdp", "haproxy", "haproxy_in_turns", "nats"
OWN_RIGS = ALL_RIGS[:2]


@dataclass(frozen=True)
class Case:
    load: str  # options of shunt-gen
    goals: tuple[Goal, ...] = ()
    rigs: tuple[str, ...] = ALL_RIGS
    footprint: Footprint | None = None
    tls: bool = False
    splice: bool = False  # whichever makes HAProxy faster
    unit: str = "msg"


SINGLE = "--body 256 --per-write 1"
BATCHED = "--body 256 --per-write 64 --connections 16"

CASES = {
    "single": Case(f"{SINGLE} --connections 64",
                   (Goal(("haproxy", "nats"), 40), Goal(("haproxy", "nats"), 10, "shunt_memif"))),
    "batched": Case(BATCHED, (Goal(("haproxy",), 2), Goal(("nats",), 10)), splice=True),
    "large": Case("--body 4096 --per-write 16 --connections 16", (Goal(("haproxy",), 3),),
                  splice=True),
    "tls": Case(BATCHED, (Goal(("haproxy",), 1.5),), ALL_RIGS[:-1], tls=True),
    "routes-1m": Case(f"{BATCHED} --routes 1000000 --wildcard 0", (Goal(("batched",), 0.5),),
                      OWN_RIGS, Footprint("route", 999_000, "batched", 400)),
    "connections-100k": Case(f"{SINGLE} --connections 100000", (Goal(("single",), 0.5),), OWN_RIGS,
                             Footprint("connection", 99_936, "single", 2048)),
    "passthrough": Case("--flows 1000", (Goal(("nftables",), 40), Goal(("testpmd",), 0.5)),
                        (*ALL_RIGS[:3], "nftables", "testpmd"), unit="packets"),
    "passthrough-1m": Case("--flows 1000000", (Goal(("passthrough",), 0.5),), OWN_RIGS,
                           Footprint("flow", 999_000, "passthrough", 256), unit="packets"),
}
