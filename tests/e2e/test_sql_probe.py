"""The daemon's probes of SQL Servers, run alone by tests/unit/sql_probe_driver.c."""
import subprocess
from contextlib import closing

import pytest

from harness.daemon import BUILD
from harness.lab import element
from harness.sql_server import SqlServer
from harness.waiting import PATIENCE, wait_until

A = "aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51"


class Probes:
    def __init__(self, lab):
        self.servers = [lab.enter_context(closing(SqlServer(lab.directory))) for _ in range(2)]
        self.config = lab.directory / "shunt.xml"
        self.output = lab.directory / "reports"
        self.process = None

    def load(self, count=2, **attributes):
        elements = [server.element(f"tcp://db{i}", **attributes)
                    for i, server in enumerate(self.servers[:count])]
        self.config.write_text(element("shunt", *elements, version=1))
        loads = self.process and self.lines().count("loaded") or 0
        if self.process:
            self.process.stdin.write(b"r")
        else:
            with self.output.open("w") as output:
                self.process = subprocess.Popen(
                    [BUILD / "tests/unit/sql_probe_driver", self.config, A],
                    stdin=subprocess.PIPE, stdout=output, bufsize=0)
        wait_until(lambda: self.lines().count("loaded") > loads, "the load")

    def lines(self):
        return self.output.read_text().splitlines()

    def expect(self, start, times=1):
        """Waits for further reports that start so."""
        seen = len(self.lines())
        wait_until(lambda: sum(line.startswith(start) for line in self.lines()[seen:]) >= times,
                   lambda: f"{start!r}; the last are {self.lines()[-4:]}")

    def end(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0


@pytest.fixture
def probes(lab):
    probes = Probes(lab)
    yield probes
    probes.end()


def test_roles_follow_the_servers_over_one_connection_each(probes):
    first, second = probes.servers
    first.set(A, "principal", epoch=1)
    probes.load()
    probes.expect("0 yes 1")
    probes.expect("1 absent")
    first.set(A, "mirror")
    second.set(A, "principal", epoch=2)
    probes.expect("0 no 0")
    probes.expect("1 yes 2")
    assert (first.connections, second.connections) == (1, 1)


def test_a_hung_query_is_overdue_once_then_fails_and_delays_nobody(probes):
    first = probes.servers[0]
    probes.load()
    probes.expect("0 absent")
    first.hang()
    probes.expect("1 absent", times=10)
    probes.load()
    failed = "0 failed no answer for 5 s"
    assert failed not in probes.lines()
    wait_until(lambda: failed in probes.lines(), "the time-out")
    reports = [line for line in probes.lines() if line.startswith("0")]
    assert reports[:reports.index(failed)][-2:] == ["0 absent", "0 overdue"]
    first.resume()
    probes.expect("0 absent")


def test_exit_does_not_wait_for_a_hung_dial(probes):
    first = probes.servers[0]
    first.hang()
    probes.load()
    wait_until(lambda: "0 overdue" in probes.lines() and first.connections, "the dial")
    probes.end()
    assert not any(line.startswith("0 failed") for line in probes.lines())


def test_a_lost_connection_is_dialled_again_but_an_error_keeps_it(probes):
    first = probes.servers[0]
    probes.load()
    probes.expect("0 absent")
    first.query_error = "busy"
    probes.expect("0 failed error 50000: busy", times=3)
    first.query_error = None
    probes.expect("0 absent")
    assert first.connections == 1
    first.drop_connections()
    probes.expect("0 absent", times=3)
    assert first.connections == 2


def test_a_refused_password_rests_until_its_file_changes(probes):
    first = probes.servers[0]
    first.password = "rotated"
    probes.load()
    for _ in range(3):
        probes.expect("0 failed error 18456", times=5)
        probes.load()
    assert len(first.logins) == 1
    first.password_file.touch()
    probes.expect("0 failed error 18456", times=10)
    assert len(first.logins) == 2
    first.password_file.write_text("rotated")
    probes.expect("0 absent")
    assert len(first.logins) == 3


def test_a_reload_touches_only_the_servers_that_changed(probes):
    first, second = probes.servers
    probes.load()
    probes.expect("1 absent")
    probes.load(count=1)
    probes.expect("0 absent", times=5)
    assert not any(line.startswith("1") for line in probes.output.read_text()
                   .rpartition("loaded")[2].splitlines())
    probes.load()
    probes.expect("1 absent")
    assert (first.connections, second.connections) == (1, 2)
    probes.load(ca=first.certificate)
    probes.expect("0 absent")
    probes.expect("1 failed no encrypted session")
    assert first.connections == 2
