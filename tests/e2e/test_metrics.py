"""Prometheus's metrics and alerts, and DPDK's telemetry."""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import closing
from http.client import HTTPConnection

import pytest

from harness.certificates import Authority
from harness.daemon import ROOT, SHUNTD, run
from harness.frames import Message
from harness.lab import route
from harness.partners import partner
from harness.waiting import PATIENCE, wait_until

ALERTS = ROOT / "config/monitoring/alerts.yml"
DEFAULT = ("127.0.0.1", 9422)


def get(daemon, path="/metrics", method="GET"):
    with daemon.host.entered(), closing(HTTPConnection(daemon.report("status")["metrics"],
                                                       timeout=PATIENCE)) as http:
        http.request(method, path)
        response = http.getresponse()
        return response.status, response.read().decode()


def scrape(daemon):
    status, text = get(daemon)
    samples = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert status == 200 and len(dict(samples)) == len(samples)
    return {series: int(value) for series, value in samples}


def assert_promtool_accepts(daemon):
    done = subprocess.run(["promtool", "check", "metrics"], input=get(daemon)[1], text=True,
                          capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def flatten(stats, prefix=""):
    for key, value in stats.items():
        yield from flatten(value, f"{prefix}{key}_") if isinstance(value, dict) else [
            (prefix + key, value)]


def with_option(daemon, *option):
    return [SHUNTD, *daemon.eal, "--", "--config", daemon.config, "--control", daemon.control,
            *option]


def test_metrics_and_telemetry_have_every_counter(lab):
    good, first, second = lab.service(), partner(lab, False), partner(lab, False)
    daemon = lab.shuntd(route("Good", good.url), route("Down", lab.url(9)),
                        route("Pair", first.url, mirror_address=second.url), workers=2,
                        drain_seconds=0)
    for _ in range(3):
        lab.sender(daemon).send(*map(Message, ["Good", "Down", "Down", "Pair", '"} 1\n']))
    daemon.expect(forwarded=3, waiting=9, no_route=3)
    wanted = {"shunt_messages_received_total": 15, "shunt_messages_waiting": 9,
              'shunt_messages_dropped_total{reason="no_route"}': 3,
              f'shunt_hop_down{{hop="{lab.url(9)}"}}': 1, f'shunt_hop_down{{hop="{good.url}"}}': 0,
              f'shunt_hop_waiting_messages{{hop="{lab.url(9)}"}}': 6,
              "shunt_mirrors_without_principal": 1, "shunt_routes": 3,
              'shunt_port_link_up{device="net_af_packet0"}': 1}
    wait_until(lambda: wanted.items() <= scrape(daemon).items(), lambda: str(scrape(daemon)))
    assert_promtool_accepts(daemon)
    counters = dict(flatten(daemon.report("stats")))
    assert counters.keys() <= {re.sub(r'^shunt_|_total|{reason|"}?', "", series).replace("=", "_")
                               for series in scrape(daemon)}

    told = json.loads(subprocess.check_output(
        ["dpdk-telemetry.py"], input="/shunt/stats\n", text=True, timeout=PATIENCE,
        env={**os.environ, "RUNTIME_DIRECTORY": str(daemon.directory)}))["/shunt/stats"]
    assert told.keys() == counters.keys()
    assert all(told[name] == counters[name] for name in told if name.startswith("messages"))


def test_hops_are_bounded_and_those_in_trouble_stay(lab):
    good = lab.service()
    daemon = lab.shuntd(route("Good", good.url),
                        *(route(f"S{n}", lab.url(n)) for n in range(1, 301)), drain_seconds=0)
    lab.sender(daemon).send(Message("Good"), *(Message(f"S{n}") for n in range(1, 301)))
    daemon.wait_for("hops.down", 300)
    samples = scrape(daemon)
    assert [samples[s] for s in samples if s.startswith("shunt_hop_down")] == [1] * 256
    assert samples["shunt_hops_unlisted"] == 45


def test_the_alerts_fire_and_name_only_metrics_that_exist(lab):
    hub = Authority(lab.directory).issue("hub", lab.lan.address(10))
    daemon = lab.shuntd(**hub.attributes())
    days = daemon.report("status")["certificate_days_left"]
    assert days <= scrape(daemon)["shunt_certificate_left_seconds"] / 86400 <= days + 1
    assert_promtool_accepts(daemon)
    assert set(re.findall(r"shunt_\w+", ALERTS.read_text())) <= set(
        re.findall(r"# TYPE (\w+)", get(daemon)[1]))

    cases = {  # an alert's series, its values when all is well, and when it must fire
        "Down": ('up{job="shunt"}', "1", "0"),
        "LinkDown": ("shunt_port_link_up", "1", "0"),
        "NoPrincipal": ("shunt_mirrors_without_principal", "0", "1"),
        "HopDown": ("shunt_hop_down", "0", "1"),
        "ProbeFailing": ("shunt_hop_probe_failing", "0", "1"),
        "DroppingMessages": ("shunt_messages_dropped_total", "5", "5+1"),
        "RefusingConnections": ('shunt_passthrough_refused_total{reason="max_flows"}', "5", "5+1"),
        "MissingPackets": ("shunt_port_missed_total", "5", "5+1"),
        "ReloadRefused": ("shunt_reloads_failed_total", "5", "5+1"),
        "CertificateExpiring": ("shunt_certificate_left_seconds", "2000000", "1000000")}
    assert re.findall(r"alert: Shunt(\w+)", ALERTS.read_text()) == list(cases)
    tests = lab.directory / "tests.yml"
    shutil.copy(ALERTS, lab.directory)
    tests.write_text(json.dumps({"rule_files": [ALERTS.name], "tests": [
        {"interval": "1m", "input_series": [{"series": series, "values": f"{values}x20"}],
         "promql_expr_test": [{
             "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m",
             "exp_samples": [{"labels": f'{{alertname="Shunt{name}"}}', "value": 1}] * fires}]}
        for name, (series, *both) in cases.items() for fires, values in enumerate(both)]}))
    done = run("promtool", "test", "rules", tests)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_default_is_loopback_and_makes_way_when_taken(lab):
    daemon = lab.shuntd()
    assert "http://127.0.0.1:9422/metrics" in daemon.shunt("status").stdout
    daemon.stop()
    with daemon.host.entered(), socket.create_server(DEFAULT):
        refused = run(*with_option(daemon, "--metrics", "127.0.0.1:9422"))
        assert refused.returncode == 1 and "Address already in use" in refused.stderr
        daemon.start()
        address = daemon.report("status")["metrics"]
        assert address.startswith("127.0.0.1:") and f"metrics are on {address}" in daemon.log
        assert scrape(daemon)["shunt_draining"] == 0


@pytest.mark.parametrize("given, shown", [("[::1]:9000", "[::1]:9000"), ("off", None)])
def test_metrics_can_be_moved_or_turned_off(lab, given, shown):
    daemon = lab.shuntd(start=False)
    with daemon.host.entered():
        for wrong in "9000", "localhost:9000", "127.0.0.1":
            assert "expected off, or" in run(*with_option(daemon, "--metrics", wrong)).stderr
        daemon.process = subprocess.Popen(
            with_option(daemon, "--metrics", given),
            env={**os.environ, "RUNTIME_DIRECTORY": str(daemon.directory)})
    daemon.was_launched = True
    wait_until(lambda: daemon.shunt("status").returncode == 0, "shuntd to start")
    assert daemon.report("status")["metrics"] == shown
    assert not shown or scrape(daemon)["shunt_routes"] == 0
    with daemon.host.entered(), pytest.raises(ConnectionRefusedError):
        socket.create_connection(DEFAULT)


def test_idle_rude_and_hasty_clients_disturb_nobody(lab):
    daemon = lab.shuntd()
    descriptors = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
    with daemon.host.entered():
        for request in [b"", b"GET /metrics HTTP/1.1\r\n\r\n", b"\xff\r\n", b"x" * 20000] * 25:
            lab.enter_context(socket.create_connection(DEFAULT, PATIENCE)).sendall(request)
            with socket.create_connection(DEFAULT, PATIENCE) as hasty:
                hasty.sendall(request)
    wait_until(lambda: get(daemon)[0] == 200, "an answer")
    assert get(daemon, "/")[0] == 404 and get(daemon, method="DELETE")[0] >= 400
    assert len(os.listdir(f"/proc/{daemon.process.pid}/fd")) < descriptors + 70
