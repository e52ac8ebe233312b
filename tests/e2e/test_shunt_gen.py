"""The load generator and the benchmark's rigs, run briefly. No speed is asserted."""

import json
import os
import subprocess
import sys

import pytest

from harness.daemon import BUILD, ROOT, lcores, run

SHUNT_GEN = BUILD / "app/shunt-gen/shunt-gen"
BRIEFLY = ["--warm-up", "0", "--seconds", "0.2"]


@pytest.mark.parametrize("load", [
    "--per-write 1",
    "--per-write 64 --connections 16",
    "--body 4096 --per-write 16 --connections 16",
    "--body 16 --name 12 --routes 1 --hops 1 --connections 1",
    "--body 64944 --name 256 --routes 5000 --hops 100 --connections 300",
])
def test_ring_verifies_every_message(load):
    done = run(SHUNT_GEN, "ring", "--json", *BRIEFLY, *load.split())
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["verified"] >= result["measured"] > 0
    assert 0 < result["busy_seconds"] < result["seconds"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="the load needs a core of its own")
def test_bench_reports_each_of_shunts_rigs():
    rigs = ["shunt", "shunt_memif", "shunt_af_xdp"]
    done = subprocess.run(
        [sys.executable, "-m", "benchmark", "batched", "--json", "--repeats", "1",
         "--seconds", "0.2", "--rigs", ",".join(rigs)],
        env={**os.environ, "PYTHONPATH": f"{ROOT}/scripts:{ROOT}/tests/e2e"},
        capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    rates = json.loads(done.stdout)["batched"]
    assert list(rates) == rigs and min(rates.values()) > 0


@pytest.mark.parametrize("mistake, complaint", [
    (lambda config: config, None),
    (lambda config: config.replace(':5001"', ':5002"'), "misrouted"),
    (lambda config: config.replace('name="r9" ', 'name="r9" remote_service_name="Other" '), "lost"),
], ids=["right", "wrong hop", "no wildcard"])
def test_sockets_judge_a_daemon(lab, mistake, complaint):
    load = ["--forwarder", lab.lan.address(10), "--local", f"{lab.client.address}/24",
            "--routes", "10", "--connections", "4", "--window", "64", *BRIEFLY]
    daemon = lab.shuntd(start=False)
    daemon.config.write_text(
        mistake(run(SHUNT_GEN, "config", "--device", "net_af_packet0", *load).stdout))
    daemon.start()
    with lab.client.entered():
        done = run(SHUNT_GEN, "sockets", *load, "--patience", "1" if complaint == "lost" else "10")
    if complaint:
        assert done.returncode == 1 and complaint in done.stderr and not done.stdout
    else:
        assert done.returncode == 0, done.stderr
        daemon.expect(forwarded=int(done.stdout.split()[0]))


@pytest.mark.parametrize("arguments, complaint", [
    ("", "first argument"),
    ("ring --body 15", "--body takes a whole number from 16"),
    ("ring --body 65536", "room for 65376 bytes"),
    ("ring --hops 1.5", "--hops takes a whole number"),
    ("ring --seconds nan", "--seconds takes a number"),
    ("ring --hop-port 65530", "no room for 16 hops"),
    ("ring --protocol nats", "only with sockets"),
    ("ring --fast", "--fast is not an option"),
    ("ring extra", "unexpected argument"),
    ("sockets", "--forwarder must give an address"),
    ("config --forwarder 192.0.2.10 --local 192.0.2.1/24", "--device is required"),
    ('config --forwarder 192.0.2.10 --local 192.0.2.1/24 --device "/>', "no PCI address"),
])
def test_wrong_usage_is_explained(arguments, complaint):
    done = run(SHUNT_GEN, *arguments.split())
    assert done.returncode == 2 and complaint in done.stderr


@pytest.mark.parametrize("load", ["--flows 1 --hops 1", "--flows 140000 --turn 1000"])
def test_ring_verifies_every_packet(load):
    done = run(SHUNT_GEN, "ring", "--json", *BRIEFLY, *load.split())
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["measured"] > 0


@pytest.mark.parametrize("hop, complaint", [(5001, None), (5002, "misrouted")])
def test_flows_judge_a_daemon(lab, hop, complaint):
    load = ["--forwarder", lab.lan.address(10), "--local", lab.lan.prefix(40), "--flows", "100",
            "--turn", "16", "--device", "net_af_packet0", *BRIEFLY]
    daemon = lab.shuntd(start=False, workers=2)
    daemon.config.write_text(run(SHUNT_GEN, "config", *load).stdout.replace(':5001"', f':{hop}"'))
    daemon.start()
    with lab.client.entered():
        done = run(SHUNT_GEN, "device", *load, "--", "--no-huge", "--no-pci", "-m", "256",
                   "--no-shconf", "--no-telemetry", "--lcores", lcores(0),
                   "--vdev", "net_af_packet0,iface=eth0")
    assert done.returncode == bool(complaint) and (complaint or "") in done.stderr, done.stderr
