"""`shunt check --probe` against the tests' TDS server, on loopback."""
import json
import os
import subprocess
import uuid
from contextlib import closing

import pytest

from harness import tds
from harness.daemon import SHUNT
from harness.lab import element
from harness.sql_server import PASSWORD, USER, SqlServer, make_certificate
from harness.waiting import PATIENCE

A = "aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51"


@pytest.fixture
def server(lab):
    return lab.enter_context(closing(SqlServer(lab.directory)))


def check(lab, *elements, options=(), status=0, **environment):
    config = lab.directory / "shunt.xml"
    config.write_text(element("shunt", *elements, version=1))
    done = subprocess.run([SHUNT, "check", "--config", config, *options], text=True,
                          capture_output=True, timeout=PATIENCE, env={**os.environ, **environment})
    assert done.returncode == status, done.stdout + done.stderr
    assert "c0rrect" not in done.stdout + done.stderr
    return done.stdout + done.stderr * (status != 0 and "--json" not in options)


def probe(lab, server, status=0, environment={}, **attributes):
    output = check(lab, server.element("tcp://db1", **attributes), options=["--probe", "--json"],
                   status=status, **environment)
    return json.loads(output)["sql_servers"][0]


def failure(lab, server, **attributes):
    answer = probe(lab, server, status=1, **attributes)
    assert not answer["answered"] and not answer["databases"]
    return answer["error"]


def test_tsql_can_use_the_test_server(lab, server):
    server.set(A, "principal", epoch=7, name="Bücher")
    settings = lab.directory / "freetds.conf"
    settings.write_text(f"[test]\nhost = 127.0.0.1\nport = {server.port}\nencryption = require\n"
                        f"tds version = 7.4\nca file = {server.certificate}\n")
    script = ("SELECT name, mirroring_role_sequence FROM sys.databases "
              "JOIN sys.database_mirroring USING (database_id)\ngo\nSELECT nothing\ngo\n")
    done = subprocess.run(["tsql", "-S", "test", "-U", USER, "-P", PASSWORD, "-J", "UTF-8"],
                          input=script, capture_output=True, text=True, timeout=PATIENCE,
                          env={**os.environ, "FREETDSCONF": str(settings)})
    assert "master\tNULL\nBücher\t7\n(2 rows affected)" in done.stdout
    assert "Msg 102" in done.stderr


def test_every_state_comes_from_one_query(lab, server):
    cases = [
        ("principal", {}, "principal", True, 4),
        ("primary", {}, "primary", True, 0),
        ("standalone", {}, "standalone", True, 0),
        ("mirror", {}, "restoring", False, 0),
        ("mirror", {"mirroring_role": 2}, "mirror", False, 4),
        ("secondary", {}, "secondary", False, 0),
        ("secondary", {"is_primary": None}, "secondary", False, 0),
        ("standalone", {"is_in_standby": 1}, "restoring", False, 0),
        ("standalone", {"state": 6}, "not_online", False, 0),
        ("principal", {"state": 2}, "not_online", False, 4),
        ("primary", {"state": 2}, "not_online", False, 0),
        ("principal", {"is_broker_enabled": 0}, "broker_disabled", False, 4),
        ("primary", {"is_broker_enabled": 0}, "broker_disabled", False, 0),
        ("standalone", {"is_broker_enabled": 0}, "broker_disabled", False, 0),
    ]
    for number, (role, columns, *_) in reversed(list(enumerate(cases, 1))):
        server.set(str(uuid.UUID(int=number)), role, epoch=4, **columns)
    found = [(d["state"], d["is_principal"], d["epoch"]) for d in probe(lab, server)["databases"]]
    assert found == [case[2:] for case in cases]
    assert (server.queries, server.logins) == (1, [(USER, "master")])


@pytest.mark.parametrize("role", ["principal", "mirror"])
def test_copies_that_share_the_broker_instance_change_nothing(lab, server, role):
    server.set(A, "standalone", name="A restored", is_broker_enabled=0)
    server.set(A, role, name="Orders")
    server.set(A, "standalone", name="Snapshot", source_database_id=3)
    server.set(A, "standalone", name="Z restored", is_broker_enabled=0)
    [found] = probe(lab, server)["databases"]
    assert found["is_principal"] == (role == "principal")


def test_thousands_of_databases(lab, server):
    guids = [str(uuid.uuid5(uuid.NAMESPACE_DNS, str(i))) for i in range(3000)]
    for guid in guids:
        server.set(guid, "primary")
    assert [d["broker_instance"] for d in probe(lab, server)["databases"]] == sorted(guids)


@pytest.mark.parametrize("grant", ["VIEW ANY DATABASE", "VIEW SERVER STATE"])
def test_a_missing_grant_is_a_failure_and_not_a_role(lab, server, grant):
    server.set(A, "primary")
    server.grants.remove(grant)
    assert failure(lab, server) == f"the login needs GRANT {grant}"


def test_mirroring_needs_no_view_server_state(lab, server):
    server.set(A, "principal")
    server.grants.remove("VIEW SERVER STATE")
    assert probe(lab, server)["databases"][0]["is_principal"]


def test_text_shows_every_server_and_escapes_names(lab, server):
    server.set(A, "principal", epoch=12, name="Bü\x1b[2J😀")
    output = check(lab, server.element("tcp://db1"), server.element("tcp://db2", user="other"),
                   '<sql_server address="tcp://db3"/>', options=["--probe"], status=1)
    assert f"tcp://db1:4022 at {server.tds} answered (encrypted, certificate not checked" in output
    assert f"  {A}  principal        yes        12  Bü\\x1b[2J😀\n" in output
    assert "failed: error 18456: Login failed for user 'other'." in output
    assert "tcp://db3:4022 is not asked" in output
    assert "1 of 3 servers failed" in output


def test_check_alone_asks_nobody(lab, server):
    assert "sql_servers" not in check(lab, server.element("tcp://db1"), options=["--json"])
    assert server.connections == 0


@pytest.mark.parametrize("lack", [{"user": None}, {"user": ""}, {"password_file": None}])
def test_tds_needs_a_login(lab, server, lack):
    assert "needs a user and a password_file" in check(lab, server.element("tcp://db1", **lack),
                                                       status=1)


def test_no_login_is_sent_to_a_server_without_encryption(lab, server):
    server.encryption = tds.ENCRYPT_NOT_SUPPORTED
    assert "offers no TLS" in failure(lab, server)
    assert (server.connections, server.logins) == (1, [])


def test_encrypting_only_the_login_is_not_enough(lab, server):
    server.encryption = tds.ENCRYPT_OFF
    assert failure(lab, server) == "the server encrypts only the login"
    assert server.queries == 0


def test_ca_checks_the_issuer_and_the_host_before_the_login(lab, server):
    stranger = make_certificate(lab.directory, "IP:127.0.0.1")
    assert "certificate" in failure(lab, server, ca=stranger)
    assert "certificate" in failure(lab, server, ca=server.password_file)
    assert "certificate" in failure(lab, server, ca=server.certificate,
                                    tds=f"localhost:{server.port}")
    assert "No such file" in failure(lab, server, ca="absent.pem")
    assert server.logins == []
    (lab.directory / "our  ca; #1.pem").write_bytes(server.certificate.read_bytes())
    assert probe(lab, server, ca="our  ca; #1.pem")["certificate_checked"]


def test_dials_at_the_same_time_keep_their_own_settings(lab):
    servers = [lab.enter_context(closing(SqlServer(lab.directory))) for _ in range(4)]
    for epoch, server in enumerate(servers):
        server.set(A, "principal", epoch=epoch)
    elements = [server.element(f"tcp://db{i}", ca=server.certificate)
                for i, server in enumerate(servers * 8)]
    answers = json.loads(check(lab, *elements, options=["--probe", "--json"]))["sql_servers"]
    assert [answer["databases"][0]["epoch"] for answer in answers] == [0, 1, 2, 3] * 8


def test_the_hosts_freetds_settings_are_ignored(lab, server):
    other = lab.enter_context(closing(SqlServer(lab.directory)))
    dump = lab.directory / "dump"
    settings = lab.directory / "freetds.conf"
    settings.write_text(f"[global]\nencryption = off\ndump file = {dump}\nport = {other.port}\n")
    assert probe(lab, server, environment={
        "FREETDSCONF": str(settings), "TDSVER": "7.0", "TDSPORT": str(other.port),
        "TDSHOST": "127.0.0.2", "TDSDUMP": str(dump), "TDSDUMPCONFIG": str(dump)})["answered"]
    assert other.connections == 0 and not dump.exists()


@pytest.mark.parametrize("form", ["{}", "{}\r\n", "{}\n\n", "\ufeff{}\r\n"])
def test_a_password_file_as_editors_save_it(lab, server, form):
    server.password_file.write_bytes(form.format(PASSWORD).encode())
    assert probe(lab, server)["answered"]


@pytest.mark.parametrize("content, cause", [
    (b"\n", "is empty"), (b"c0rrect\nmore\n", "more than one line"), (b"x" * 129, "128 bytes"),
    (PASSWORD.encode("utf-16"), "not UTF-8"), (PASSWORD.encode("latin-1"), "not UTF-8")])
def test_a_bad_password_file_costs_no_login(lab, server, content, cause):
    server.password_file.write_bytes(content)
    error = failure(lab, server)
    assert str(server.password_file) in error and cause in error
    assert server.connections == 0


def test_failures_name_their_cause(lab, server):
    server.query_error = "out of\nluck"
    assert failure(lab, server) == "error 50000: out of\\x0aluck"
    server.hang()
    assert failure(lab, server) == "no answer for 5 s"
    server.close()
    assert failure(lab, server) == "cannot connect: Connection refused"


def test_a_server_on_another_host(lab):
    server = lab.enter_context(closing(
        SqlServer(lab.directory, lab.server, lab.server.address, 1433)))
    with lab.client.entered():
        assert probe(lab, server, tds=lab.server.address, ca=server.certificate)["answered"]
