"""What shuntd tells its service manager, and what becomes of a stuck worker."""

import signal
from contextlib import closing

import pytest

from harness.frames import Message
from harness.lab import route
from harness.supervision import NotifySocket, stuck_worker


@pytest.fixture
def manager(lab, monkeypatch):
    with closing(NotifySocket(lab.directory / "notify")) as manager:
        monkeypatch.setenv("NOTIFY_SOCKET", str(manager.path))
        yield manager


def phases(manager):
    return [line for line in manager.read() if line in ("READY=1", "RELOADING=1", "STOPPING=1")]


def test_the_manager_hears_of_readiness_reloads_and_the_stop(lab, manager):
    daemon = lab.shuntd(start=False, drain_seconds=100)
    daemon.launch()
    manager.wait_for("READY=1")
    assert daemon.shunt("status").returncode == 0

    daemon.process.send_signal(signal.SIGHUP)
    manager.wait_for("READY=1", 2)
    daemon.rewrite("<database", "<databse")
    assert daemon.shunt("reload").returncode == 1
    manager.wait_for("READY=1", 3)

    daemon.process.terminate()
    manager.wait_for("STOPPING=1")
    assert daemon.wait_for_exit() == 0
    assert phases(manager) == ["READY=1", "RELOADING=1"] * 2 + ["READY=1", "STOPPING=1"]
    assert "EXTEND_TIMEOUT_USEC=130000000" in manager.lines


def test_a_daemon_that_cannot_start_is_never_ready(lab, manager):
    daemon = lab.shuntd(start=False)
    daemon.rewrite("net_af_packet0", "net_af_packet7")
    daemon.launch()
    assert daemon.wait_for_exit() == 1
    assert manager.read() == []


def test_a_stuck_worker_is_shown_and_starves_the_watchdog_until_it_runs_again(lab, manager):
    service = lab.service()
    daemon = lab.shuntd(route("Orders", service.url), workers=2)
    manager.wait_for("WATCHDOG=1", 2)
    assert "stuck_worker" not in daemon.report("status")

    with stuck_worker(daemon, 1):
        fed = manager.read().count("WATCHDOG=1")
        manager.wait_for("STATUS=worker 1 is stuck")
        assert "error: worker 1 is stuck" in daemon.log
        status = daemon.shunt("status")
        assert status.returncode == 1
        assert "stuck: worker 1 makes no progress" in status.stdout
        assert daemon.report("status").items() >= {"state": "stuck", "stuck_worker": 1}.items()
        stats = daemon.shunt("stats")
        assert stats.returncode == 1 and "worker 1 is stuck" in stats.stderr
        # One roll call may have ended just as the worker was stopped.
        assert manager.read().count("WATCHDOG=1") <= fed + 1

    manager.wait_for("WATCHDOG=1", fed + 2)
    assert "worker 1 runs again" in daemon.log
    assert [line for line in manager.lines if "STATUS" in line][-1] == "STATUS=forwarding"
    assert daemon.shunt("status").returncode == 0
    lab.sender(daemon).send(Message("Orders", b"hello"))
    assert service.wait(1)[0].body == b"hello"


def test_a_stuck_worker_does_not_keep_the_daemon_from_stopping(lab):
    daemon = lab.shuntd(drain_seconds=0)
    with stuck_worker(daemon, 0):
        daemon.process.terminate()
        daemon.wait_for_log("stopping without a drain, as worker 0 is stuck")
    assert daemon.wait_for_exit() == 1
    daemon.start()
