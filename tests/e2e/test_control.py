"""The control socket, and `shunt status` and `shunt stats` over it."""

import json
import re
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.daemon import ROOT, SHUNT, run
from harness.frames import Message
from harness.lab import Port, route
from harness.waiting import PATIENCE


def unix_socket(lab):
    made = lab.enter_context(socket.socket(socket.AF_UNIX))
    made.settimeout(PATIENCE)
    return made


def connect(lab, daemon):
    client = unix_socket(lab)
    client.connect(str(daemon.control))
    return client


def listen(lab, path):
    listener = unix_socket(lab)
    listener.bind(str(path))
    listener.listen()
    return listener


def names_in(tree, prefix=""):
    for key, value in tree.items():
        yield from names_in(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


def test_status(lab):
    daemon = lab.shuntd(route("A", "LOCAL"), route("B", "LOCAL"), workers=2)
    status = daemon.report("status")
    assert 0 <= status.pop("uptime_seconds") < PATIENCE
    assert status == {
        "state": "forwarding", "version": run(SHUNT, "--version").stdout.split()[1],
        "pid": daemon.process.pid, "workers": 2, "routes": 2, "endpoint": "192.0.2.10:4022",
        "passthrough_listeners": 0, "message_forwarding": True, "metrics": "127.0.0.1:9422",
        "ports": [{"device": "net_af_packet0", "address": "192.0.2.10/24",
                   "mac": daemon.host.mac(), "link": "up", "queues": 1, "missed": 0}]}
    text = daemon.shunt("status").stdout
    assert re.search(r"^state +forwarding$", text, re.M)
    assert re.search(rf"^port +net_af_packet0 +192.0.2.10/24 +{daemon.host.mac()}", text, re.M)


def test_stats_show_every_counter_and_only_the_reasons_that_occurred(lab):
    daemon = lab.shuntd(route("Orders", lab.service().url))
    lab.sender(daemon).send(Message("Orders"), Message("A"), Message("B"),
                            Message("Orders", hops=0))
    daemon.expect(forwarded=1, no_route=2, hop_limit=1)
    declared = re.findall(r'X\(\w+, \w+, "(.*?)"\)', (ROOT / "lib/base/counters.h").read_text())
    assert sorted(names_in(daemon.report("stats"))) == sorted(declared)
    assert daemon.shunt("stats").stdout.split("queues")[0].split() == (
        "messages received 4 forwarded 1 delivered 0 waiting 0 "
        "dropped 3 no_route 2 hop_limit 1").split()


def test_the_socket_is_closed_to_other_users(lab):
    assert stat.S_IMODE(lab.shuntd().control.stat().st_mode) == 0o600


def test_bad_requests_get_an_error(lab):
    daemon = lab.shuntd()
    for request, complaint in [
        (b"stats\n", "JSON object"), (b'{"command": 1}\n', "JSON object"),
        (b"\xff\0\n", "JSON object"), (b'{"command": "dance"}\n', "no such command"),
        (b" " * 65536, "at most 65536 bytes"),
    ]:
        client = connect(lab, daemon)
        client.sendall(request)
        assert complaint in json.loads(client.recv(1000))["error"]


def test_clients_that_say_nothing_or_leave_early_disturb_nobody(lab):
    daemon = lab.shuntd()
    silent = connect(lab, daemon)
    for _ in range(100):  # more than it serves at once
        with connect(lab, daemon) as client:
            client.sendall(b'{"command": "stats"}\n')
    assert daemon.shunt("status").returncode == 0
    assert silent.recv(1) == b""


def test_a_running_daemons_socket_is_not_taken(lab):
    first = lab.shuntd()
    second = lab.shuntd(ports=[Port(lab.lan, 11)], start=False)
    second.control = first.control
    for _ in range(2):  # nor does a refused start release the lock
        second.launch()
        assert second.wait_for_exit() == 1
    assert second.log.count("another shuntd is using it") == 2 and "EAL" not in second.log
    assert first.report("status")["pid"] == first.process.pid


@pytest.mark.parametrize("occupant, complaint", [("file", "not a socket"),
                                                 ("socket", "another process")])
def test_whatever_else_is_at_the_path_is_left_alone(lab, occupant, complaint):
    daemon = lab.shuntd(start=False)
    if occupant == "file":
        daemon.control.touch()
    else:
        listen(lab, daemon.control)
    inode = daemon.control.stat().st_ino
    daemon.launch()
    assert daemon.wait_for_exit() == 1
    assert complaint in daemon.log
    assert daemon.control.stat().st_ino == inode


@pytest.mark.parametrize("command", ["status", "stats"])
@pytest.mark.parametrize("name, complaint", [("none", "not running"), ("x" * 200, "107 bytes")])
def test_without_a_daemon_it_fails_and_says_why(tmp_path, command, name, complaint):
    done = run(SHUNT, command, "--json", "--control", tmp_path / name)
    assert (done.returncode, done.stdout) == (1, "")
    assert complaint in done.stderr


@pytest.mark.parametrize("reply, complaint", [
    (None, "did not answer within 5 s"),
    (b'{"result": {"state"', "cut short"),
    (b'{"error": "no\\u001b[2J"}\n', r"no\x1b[2J"),
])
def test_a_daemon_that_misbehaves_is_a_failure(lab, reply, complaint):
    listener = listen(lab, lab.directory / "mock")
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(run, SHUNT, "status", "--control", lab.directory / "mock")
        if reply:
            with listener.accept()[0] as connection:
                assert json.loads(connection.recv(100)) == {"command": "status"}
                connection.sendall(reply)
    assert (asked.result().returncode, asked.result().stdout) == (1, "")
    assert complaint in asked.result().stderr


def test_shunt_does_not_need_dpdk():
    libraries = run("ldd", SHUNT).stdout
    assert "libjansson" in libraries and "librte" not in libraries
