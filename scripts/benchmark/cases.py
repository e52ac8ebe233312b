"""What is measured, on which rigs, and what each figure is held against."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Goal:
    """`rig` should reach `ratio` times the best of `peers`."""
    rig: str
    peers: tuple[str, ...]
    ratio: float


@dataclass(frozen=True)
class Case:
    load: str  # options of shunt-gen
    goals: tuple[Goal, ...]
    rigs: tuple[str, ...] = ("shunt", "shunt_memif", "shunt_af_xdp", "haproxy",
                             "haproxy_in_turns", "nats")
    splice: bool = True  # whichever makes HAProxy faster
    unit: str = "msg"


CASES = {
    "single": Case("--body 256 --per-write 1 --connections 64", splice=False,
                   goals=(Goal("shunt", ("haproxy", "nats"), 40),
                          Goal("shunt_memif", ("haproxy", "nats"), 10))),
    "batched": Case("--body 256 --per-write 64 --connections 16",
                    goals=(Goal("shunt", ("haproxy",), 2), Goal("shunt", ("nats",), 10))),
    "large": Case("--body 4096 --per-write 16 --connections 16",
                  goals=(Goal("shunt", ("haproxy",), 3),)),
    "passthrough": Case("--flows 1000", unit="packets",
                        rigs=("shunt", "shunt_memif", "nftables", "testpmd"),
                        goals=(Goal("shunt", ("nftables",), 40), Goal("shunt", ("testpmd",), 0.5))),
    "passthrough-1m": Case("--flows 1000000", unit="packets", rigs=("shunt", "shunt_memif"),
                           goals=()),
}
