"""Listeners that follow the roles of SQL Servers, in a daemon without an endpoint."""

import select
from contextlib import closing

import pytest

from harness.daemon import SHUNT, run
from harness.lab import element, route
from harness.passthrough import (accept, begin_dial, connect, exchange, listen, listener, shuntd,
                                 was_reset)
from harness.sql_server import SqlServer
from harness.waiting import wait_until

ORDERS, BILLING = "aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51", "bbbbbbbb-83f6-47a2-9d15-e07b4c3f6a28"
BILLING_LISTENER = ("192.0.2.12", 4022)


class Instance:
    """A SQL Server: its broker port on the data network, and its query port."""

    def __init__(self, lab, daemon, number, role):
        self.host = lab.add_host(number)
        self.url = f"tcp://{self.host.address}:4022"
        self.broker = listen(lab, self.host)
        self.sql = lab.enter_context(closing(SqlServer(lab.directory, daemon.host)))
        self.sql.set(ORDERS, role)

    def asked_again(self):
        count = self.sql.queries + 2
        wait_until(lambda: self.sql.queries >= count, "more probes")

    def was_dialled(self):
        return bool(select.select([self.broker], [], [], 0)[0])

    def accept_client(self, lab, client):
        """Passes over Shunt's own checks of the port, which carry no bytes."""
        client.sendall(b"!")
        while (accepted := accept(lab, self.broker)).recv(1) != b"!":
            pass
        return accepted


def mirrored(service, instance):
    return route(service, "tcp://192.0.2.31:4022", mirror_address="tcp://192.0.2.32:4022",
                 broker_instance=instance)


def replicas(count):
    return [route("Orders", f"tcp://192.0.2.{31 + n}:4022", broker_instance=ORDERS, name=f"R{n}")
            for n in range(count)]


def start(lab, *roles, routes=(), listeners=(), **options):
    daemon = shuntd(lab, listener(), *listeners, routes=routes or [mirrored("Orders", ORDERS)],
                    start=False, **options)
    instances = [Instance(lab, daemon, 31 + n, role) for n, role in enumerate(roles)]
    daemon.rewrite("</shunt>", "".join(each.sql.element(each.url) for each in instances)
                   + "</shunt>")
    daemon.start()
    daemon.wait_for_log("the principal is")
    return daemon, *instances


def test_a_planned_switch_resets_both_ends_and_holds_new_connections(lab):
    daemon, mirror, principal = start(lab, "mirror", "principal", workers=2)
    flows = [connect(lab, principal.broker) for _ in range(6)]
    exchange(*flows[0])
    principal.sql.set(ORDERS, "mirror")
    assert all(was_reset(end) for flow in flows for end in flow)

    client = begin_dial(lab)
    mirror.asked_again()
    assert daemon.counter("passthrough.connecting") == 1
    assert not mirror.was_dialled() and not principal.was_dialled()
    mirror.sql.set(ORDERS, "principal", epoch=2)
    exchange(client, accept(lab, mirror.broker))
    assert daemon.counter("mirrors.failovers") == 1
    assert daemon.counter("passthrough.ended.role_lost") == 6


def test_a_switch_resets_the_flows_that_the_old_principal_dialled(lab):
    other_address = lab.add_host(41)
    daemon, principal, mirror = start(
        lab, "principal", "mirror", workers=2, listeners=[listener("Billing", BILLING_LISTENER[0])],
        routes=[mirrored("Orders", ORDERS), route("Billing", lab.url(4022))])
    daemon.reload(f'<sql_server address="{principal.url}"',
                  f'<sql_server dials_from="{other_address.address}" address="{principal.url}"')
    server = listen(lab)
    *dialled, bystander = [connect(lab, server, host, BILLING_LISTENER)
                           for host in (principal.host, other_address, mirror.host)]
    principal.sql.set(ORDERS, "mirror")
    mirror.sql.set(ORDERS, "principal", epoch=2)
    assert all(was_reset(end) for flow in dialled for end in flow)
    exchange(*bystander)


def test_the_manuals_two_resets_cut_a_server_off_by_hand(lab):
    old = lab.add_host(31)
    daemon = shuntd(lab, listener(), listener("Billing", BILLING_LISTENER[0]), routes=[
        route("Orders", f"tcp://{old.address}"), route("Billing", lab.url(4022))])
    server = listen(lab)
    flows = {"--hop": connect(lab, listen(lab, old)),
             "--client": connect(lab, server, old, BILLING_LISTENER)}
    bystander = connect(lab, server, address=BILLING_LISTENER)
    for option, flow in flows.items():
        assert daemon.shunt("reset", option, old.address, "--dry-run").returncode == 0
        exchange(*flow)
        assert daemon.shunt("reset", option, old.address).returncode == 0
        assert all(map(was_reset, flow))
    exchange(*bystander)


def test_a_dead_principal_is_left_only_when_its_partner_claims_the_role(lab):
    daemon, principal, mirror = start(lab, "principal", "mirror")
    before, _ = connect(lab, principal.broker)
    principal.host.filter(incoming="drop")
    principal.sql.close()
    client = begin_dial(lab)
    daemon.wait_for_log("no partner claims the principal role")
    mirror.asked_again()
    assert not mirror.was_dialled() and daemon.counter("passthrough.open") == 1
    mirror.sql.set(ORDERS, "principal", epoch=2)
    exchange(client, accept(lab, mirror.broker))
    assert was_reset(before)


@pytest.mark.parametrize("trouble", ["login", "hang"])
def test_a_failed_probe_leaves_a_working_principal_in_place(lab, trouble):
    daemon, principal, mirror = start(lab, "principal", "mirror")
    flow = connect(lab, principal.broker)
    if trouble == "login":
        principal.sql.password = "changed"
        principal.sql.drop_connections()
        daemon.wait_for_log("Login failed")
        assert daemon.counter("mirrors.failed_probes") > 0
    else:
        principal.sql.hang()
    mirror.asked_again()
    exchange(*flow)
    client = begin_dial(lab)
    exchange(client, principal.accept_client(lab, client))

    mirror.sql.set(ORDERS, "principal", epoch=2)
    assert was_reset(flow[0])
    exchange(*connect(lab, mirror.broker))


def test_the_higher_epoch_wins_a_double_claim(lab):
    daemon, stale, other = start(lab, "principal", "mirror")
    flow = connect(lab, stale.broker)
    other.sql.set(ORDERS, "principal", epoch=1)
    daemon.wait_for_log("the same epoch")
    exchange(*flow)
    other.sql.set(ORDERS, "principal", epoch=2)
    assert was_reset(flow[0]) and was_reset(flow[1])
    exchange(*connect(lab, other.broker))


def test_an_availability_group_fails_over_to_a_third_replica_that_a_reload_added(lab):
    daemon, primary, second, third = start(lab, "primary", "secondary", "secondary",
                                           routes=replicas(2))
    flow = connect(lab, primary.broker)
    assert daemon.reload("</database>", replicas(3)[2] + "</database>")["added"] == 1
    wait_until(lambda: daemon.log.count("the principal is") == 2, "the larger set's election")
    exchange(*flow)
    primary.sql.hang()
    third.sql.set(ORDERS, "primary")
    assert was_reset(flow[0])
    exchange(*connect(lab, third.broker))
    assert not second.was_dialled()


def test_two_databases_have_their_principals_on_opposite_servers(lab):
    daemon, one, two = start(lab, "principal", "mirror",
                             routes=[mirrored("Orders", ORDERS), mirrored("Billing", BILLING)],
                             listeners=[listener("Billing", BILLING_LISTENER[0])])
    two.sql.set(BILLING, "principal")
    orders = connect(lab, one.broker)
    billing = connect(lab, two.broker, address=BILLING_LISTENER)
    two.sql.set(BILLING, "mirror")
    one.sql.set(BILLING, "principal", epoch=2)
    assert was_reset(billing[0])
    exchange(*connect(lab, one.broker, address=BILLING_LISTENER))
    exchange(*orders)
    assert one.sql.connections == two.sql.connections == 1


def asked(number):
    return element("sql_server", address=f"tcp://192.0.2.{number}:4022", tds="127.0.0.1:1",
                   user="shunt", password_file="secret")


UNASKED = element("sql_server", address="tcp://192.0.2.32:4022")


@pytest.mark.parametrize("routes, servers, lack", [
    ([mirrored("Orders", ORDERS)], [], "<sql_server> with tds for tcp://192.0.2.31:4022"),
    ([mirrored("Orders", ORDERS)], [asked(31)], "<sql_server> with tds for tcp://192.0.2.32:4022"),
    ([mirrored("Orders", ORDERS)], [asked(31), UNASKED], "with tds for tcp://192.0.2.32:4022"),
    (replicas(2), [asked(31), UNASKED], "with tds for tcp://192.0.2.32:4022"),
    ([mirrored("Orders", None)], [asked(31), asked(32)], "needs a broker_instance"),
])
def test_partners_that_cannot_be_asked_are_refused(tmp_path, routes, servers, lack):
    path = tmp_path / "shunt.xml"
    path.write_text(element("shunt", listener(), *servers,
                            element("database", *routes, name="msdb"), version=1))
    done = run(SHUNT, "check", "--config", path)
    assert done.returncode == 1 and "shunt.xml:2: listener" in done.stderr and lack in done.stderr
