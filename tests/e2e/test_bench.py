"""scripts/bench: its rigs, run briefly, and what it makes of results. No speed is asserted."""

import json
import os
import sys
from xml.etree import ElementTree

import pytest

from harness.daemon import BUILD, ROOT

sys.path.insert(0, str(ROOT / "scripts"))
from benchmark.__main__ import main  # noqa: E402
from benchmark.cases import CASES  # noqa: E402
from benchmark.publish import publish  # noqa: E402
from benchmark.sharing import watch  # noqa: E402


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="the load needs a core of its own")
def test_bench_reports_each_of_shunts_rigs(capsys):
    rigs = ["shunt", "shunt_memif", "shunt_af_xdp"]
    main(["tls", "--json", "--repeats", "1", "--seconds", "0.2", "--rigs", ",".join(rigs)])
    rates = json.loads(capsys.readouterr().out)["tls"]
    assert list(rates) == rigs and min(rates.values()) > 0


def test_results_go_into_their_blocks_and_are_judged(tmp_path):
    results = {name: {"shunt": 8e6, "shunt_memif": 2e6} for name in CASES}
    for name in "single", "batched", "large", "tls", "passthrough":
        results[name] |= {"haproxy": 1e5, "nats": 2e5}
    results["passthrough"]["nftables"] = 1e5
    results["routes-1m"] = {"shunt": 3e6, "shunt_memif": 1e6, "bytes_per_route": 399}
    results["pause"] = {"small": {"Median, ms": 1234.5}}
    (tmp_path / "docs").mkdir()
    (page := tmp_path / "README.md").write_text("".join(
        f"before {name}\n<!-- scripts/bench {name} -->\nold {name}\n<!-- end -->\n"
        for name in ("goals", "failover", "rates", "pause", "headline", "sizing")))
    publish(results, tmp_path)
    assert {"| single | 40x nats | 40x | 10x | met |",
            "| routes-1m | 0.5x batched | 0.375x | 0.5x | missed |",
            "| routes-1m | under 400 bytes per route | 399 | | met |",
            "| `single` | 8 | 2 | 0.1 | 0.2 | |", "| small | 1,234 |",
            "| `single` | 0.2 (`nats`) | 8 (40x) | 2 (10x) |",
            "| Passthrough, 64-byte packets | 125 ns | 37.2 M/s | 14 | 148.8 M/s | 56 |",
            "before rates", "old failover"} <= set(page.read_text().splitlines())
    assert "old goals" not in page.read_text()
    assert "connections-100k" in "".join(
        ElementTree.parse(tmp_path / "docs/performance.svg").getroot().itertext())


@pytest.mark.skipif(not (BUILD / "app/shunt-gen/shunt-sharing").exists(),
                    reason="it is built only on x86-64, without sanitizers")
@pytest.mark.parametrize("case, has_rss",
                         [("single", True), ("passthrough", True), ("passthrough", False)])
def test_workers_share_cache_lines_only_without_rss(case, has_rss):
    assert (watch(CASES[case], has_rss, turn=8)["shared"] == 0) == has_rss
