"""Starting shuntd, refusing to, and stopping it."""

import re
import signal

import pytest

from harness.daemon import SHUNTD, run
from harness.frames import Message, hello
from harness.lab import route
from harness.traffic import assert_same, series
from harness.waiting import wait_until


def refusal(daemon, status=1):
    daemon.launch()
    assert daemon.wait_for_exit() == status
    assert not list(daemon.directory.glob("control*"))
    return daemon.log


def edit(daemon, pattern, replacement):
    daemon.config.write_text(re.sub(pattern, replacement, daemon.config.read_text()))


def test_help_and_version():
    assert "--config FILE" in run(SHUNTD, "--help").stdout
    assert re.fullmatch(r"shuntd \d+\.\d+\.\d+\n", run(SHUNTD, "--version").stdout)


@pytest.mark.parametrize("arguments, complaint", [
    ("", "--config is required"),
    ("--config a.xml --", "--config is required, after --"),
    ("-- --config", "--config needs a value"),
    ("-- --config a.xml --config b.xml", "--config is given twice"),
    ("-- --config a.xml b.xml", 'unexpected argument "b.xml"'),
    ("-l 0-1 --config a.xml", "EAL options are followed by --"),
])
def test_wrong_usage(arguments, complaint):
    done = run(SHUNTD, *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


@pytest.mark.parametrize("extra", ["--no-such-option", "stray"])
def test_a_wrong_eal_argument_is_wrong_usage(lab, extra):
    daemon = lab.shuntd(start=False)
    daemon.eal.append(extra)
    assert extra in refusal(daemon, status=2)


@pytest.mark.parametrize("pattern, replacement, complaint", [
    ('address="LOCAL"', 'address="udp://x"', r"shunt\.xml:5: .*udp://x"),
    (' encryption="disabled"', "", r"shunt\.xml:3: .*encryption"),
    ("<port .*", "", r"shunt\.xml: there is no <port>"),
    ("<endpoint .*", "", r"shunt\.xml: there is no <endpoint>"),
])
def test_a_bad_configuration_is_refused_before_dpdk_starts(lab, pattern, replacement, complaint):
    daemon = lab.shuntd(route(None, "LOCAL"), start=False)
    edit(daemon, pattern, replacement)
    [line] = refusal(daemon).splitlines()
    assert re.search(complaint, line)


def test_a_missing_device_is_named(lab):
    daemon = lab.shuntd(start=False)
    edit(daemon, "net_af_packet0", "net_af_packet7")
    assert re.search(r"shunt\.xml:2: .*net_af_packet7", refusal(daemon))


def test_a_missing_interface_is_a_missing_device(lab):
    daemon = lab.shuntd(start=False)
    daemon.host.run("ip link delete eth0")
    assert re.search(r"shunt\.xml:2: .*net_af_packet0", refusal(daemon))


@pytest.mark.parametrize("megabytes, size", [(64, 256), (1024, 1200)])
def test_too_little_memory_says_how_much_is_enough(lab, megabytes, size):
    complaint = refusal(lab.shuntd(megabytes=megabytes, message_forward_size=size, start=False))
    needed = max(map(int, re.findall(r"(\d+) Mi?B", complaint.splitlines()[-1])))
    assert megabytes < needed < size + 1024
    lab.shuntd(megabytes=needed, message_forward_size=size)


def test_without_a_worker_lcore_it_says_what_to_pass(lab):
    assert "pass -l 0-1" in refusal(lab.shuntd(workers=0, start=False), status=2)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_an_idle_daemon_stops_at_once(lab, number):
    daemon = lab.shuntd(drain_seconds=3600)
    sender = lab.sender(daemon)
    sender.socket.recv(len(hello()))
    daemon.process.send_signal(number)
    assert sender.read_to_end() == b""
    sender.close()
    assert daemon.wait_for_exit() == 0
    assert "messages left unsent: 0" in daemon.log
    assert not list(daemon.directory.glob("control*"))


def test_a_drain_refuses_new_senders_and_sends_what_waits(lab):
    daemon = lab.shuntd(route("Orders", lab.url(6000)), drain_seconds=3600, workers=2)
    sender, sent = lab.sender(daemon), series("Orders", 1000, 1000)
    sender.send_all(sent)
    daemon.expect(waiting=1000)
    daemon.process.send_signal(signal.SIGTERM)
    sender.read_to_end()
    sender.close()
    with pytest.raises(ConnectionRefusedError):
        lab.sender(daemon)
    assert daemon.shunt("status").returncode == 1
    assert daemon.report("status")["state"] == "draining"
    assert_same(lab.service(port=6000).wait(1000), sent)
    assert daemon.wait_for_exit() == 0
    assert "messages left unsent: 0" in daemon.log


def test_a_drain_is_bounded_and_says_what_was_left(lab):
    daemon = lab.shuntd(route("Orders", lab.url(6000)), drain_seconds=1)
    lab.sender(daemon).send_all(series("Orders", 7))
    daemon.expect(waiting=7)
    daemon.process.send_signal(signal.SIGTERM)
    assert daemon.wait_for_exit() == 0
    assert "messages left unsent: 7" in daemon.log


def test_sighup_does_not_stop_it(lab):
    daemon = lab.shuntd()
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded")
    assert daemon.shunt("status").returncode == 0


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_it_restarts_after_being_killed(lab, driver):
    service = lab.service()
    daemon = lab.shuntd(route("Orders", service.url), driver=driver)
    old = lab.sender(daemon)
    old.send(Message("Orders", b"before"))
    daemon.expect(forwarded=1)
    daemon.kill()
    assert daemon.control.is_socket()
    assert "not running" in daemon.shunt("status").stderr

    daemon.start()
    with pytest.raises((BrokenPipeError, ConnectionResetError)):
        wait_until(lambda: old.send(Message("Orders", b"lost")), "a reset")
    lab.sender(daemon).send(Message("Orders", b"after"))
    assert [message.body for message in service.wait(2)] == [b"before", b"after"]
