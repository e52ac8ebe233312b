"""The load generator, run briefly. No speed is asserted."""

import json

import pytest

from harness.certificates import Authority
from harness.daemon import BUILD, lcores, run

SHUNT_GEN = BUILD / "app/shunt-gen/shunt-gen"
BRIEFLY = ["--warm-up", "0", "--seconds", "0.2"]


@pytest.mark.parametrize("load", [
    "--per-write 1",
    "--per-write 64 --connections 16",
    "--body 4096 --per-write 16 --connections 16",
    "--body 16 --name 12 --routes 1 --hops 1 --connections 1",
    "--body 64944 --name 256 --routes 5000 --hops 100 --connections 300",
    "--connections 33000",
])
def test_ring_verifies_every_message(load):
    done = run(SHUNT_GEN, "ring", "--json", *BRIEFLY, *load.split())
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["verified"] >= result["measured"] > 0
    assert 0 < result["busy_seconds"] < result["seconds"]


def test_ring_runs_over_tls_and_refuses_a_certificate_for_another_address(tmp_path):
    (folder := tmp_path / 'a "<&" folder').mkdir()
    authority = Authority(folder)
    load = ["ring", *BRIEFLY, "--connections", "4", "--hops", "2", "--per-write", "64"]
    done = run(SHUNT_GEN, *load, *authority.issue("both", "198.18.0.1", "198.18.0.2").options())
    assert done.returncode == 0, done.stderr
    done = run(SHUNT_GEN, *load, *authority.issue("other", "198.18.0.2").options())
    assert done.returncode == 1 and "certificate is refused" in done.stderr


@pytest.mark.parametrize("load", ["--connections 10", "--flows 10"])
def test_a_rate_is_never_passed_and_gives_latencies(load):
    done = run(SHUNT_GEN, "ring", "--json", "--rate", "1000", *BRIEFLY, *load.split())
    result = json.loads(done.stdout)
    assert 0 < result["verified"] <= 1000 * result["seconds"] + 1
    assert 0 < result["latency"]["p50"] <= result["latency"]["p99"] <= result["latency"]["p99.9"]
    assert result["opening"]["measured"] == 9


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
    ("ring --certificate a.pem", "TLS needs all of"),
    ("ring --flows 1 --certificate a --key b --ca c", "TLS goes with neither"),
    ("ring --connections 40000 --forwarder 192.0.2.2 --local 192.0.2.1/24", "2 free addresses"),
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
