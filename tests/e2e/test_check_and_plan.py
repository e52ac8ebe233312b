"""What `shunt check` finds in whole tables and across forwarders, and what `shunt plan` writes."""
import json

import pytest

from harness.cli import imported, shunt
from harness.lab import element

A = "aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51"
B = "bbbbbbbb-83f6-47a2-9d15-e07b4c3f6a28"


def route(name, service, address, **rest):
    address = f"tcp://192.0.2.{address}" if isinstance(address, int) else address
    return element("route", name=name, remote_service_name=service, address=address, **rest)


def msdb(*routes):
    return element("database", route("AutoCreatedLocal", "", "LOCAL"), *routes, name="msdb")


def app(service, guid, *routes):
    return element("database", element("service", name=service), *routes, name=service,
                   broker_instance=guid, address="tcp://192.0.2.99", allow="192.0.2.99")


def configs(folder, forwarders):
    """The first has the endpoint 192.0.2.1, and so on."""
    for number, inside in enumerate(forwarders, 1):
        endpoint = element("endpoint", address=f"192.0.2.{number}", allow="192.0.2.0/24",
                           encryption="disabled")
        (folder / f"{number}.xml").write_text(element("shunt", endpoint, inside, version=1))
        yield from ["--config", folder / f"{number}.xml"]


@pytest.mark.parametrize("kinds, forwarders", [
    ([], [msdb(route("r", "S", 2)), msdb(route("r", "S", 9), route("s", "T", 8))]),
    (["loop"], [msdb(route("r", "S", 2)), msdb(route("r", "", 3)), msdb(route("r", "S", 1))]),
    (["loop"], [msdb(route("r", "", 2)), msdb(route("r", "", 9), route("s", "", 1))]),
    (["loop"], [msdb(route("r", "S", 1))]),
    (["loop"], [msdb(route("r", "S", "tcp://Hub")), msdb(route("r", "S", 1))]),
    (["dead_end"], [msdb(route("r", "S", 2)), msdb()]),
    ([], [msdb() + app("S", A, route("r", "T", 2)), msdb() + app("T", B, route("r", "S", 1))]),
    (["no_return_route"],
     [msdb() + app("S", A, route("r", "T", 2)), msdb() + app("T", B, route("r", "U", 9))]),
    (["no_return_route"], [msdb() + app("S", A)]),
    (["expired"], [msdb(route("r", "S", 1, lifetime="2001-01-01T00:00:00"))]),
    (["never_matches"], [msdb(route("r", "S", 9), route("s", "S", 9))]),
    (["never_matches"], [msdb(route("r", "S", 9), route("s", "S", 8, mirror_address="tcp://m"))]),
    (["never_matches"], [msdb(route("r", "S", "LOCAL"))]),
    (["never_matches"], [msdb(route("r", "", "TRANSPORT"))]),
    (["unused_table"], [element("database", route("r", "S", 9), name="App")]),
    (["loopback"], [msdb(route("r", "S", "tcp://localhost"))]),
    (["case"], [msdb(route("r", "Läger", 9)), msdb(route("r", "LÄGER", 9))]),
    (["scattered_instance"],
     [msdb(route("r", "S", 8, broker_instance=A)), msdb(route("r", "T", 9, broker_instance=A))]),
    ([], [msdb(route("r", "S", "tcp://m", broker_instance=A), route("s", "T", 9, broker_instance=A),
               route("t", "U", 9, broker_instance=A, mirror_address="tcp://m"))]),
])
def test_findings(tmp_path, kinds, forwarders):
    command = ["check", *configs(tmp_path, forwarders), "--host", "hub=192.0.2.2"]
    report = json.loads(shunt(*command, "--json", status=int("loop" in kinds)).stdout)
    assert [finding["kind"] for finding in report["findings"]] == kinds
    text = shunt(*command, "--strict", status=int(bool(kinds))).stdout
    assert all(f"[{kind}]" in text for kind in kinds)


def test_dot_marks_a_loop(tmp_path):
    files = configs(tmp_path, [msdb(route("r", 'S"', 2)), msdb(route("r", "", 1))])
    dot = shunt("check", *files, "--dot", status=1).stdout
    assert dot.startswith("digraph") and 't0_1 -> t1_1 [label="S\\"", color=red];' in dot


def test_a_plan_moves_routes_and_rolls_back(tmp_path):
    east, west, out = tmp_path / "east.sql", tmp_path / "west.csv", tmp_path / "plan"
    east.write_text("""USE Shop CREATE ROUTE [a]]] WITH SERVICE_NAME = 'S',
        ADDRESS = 'TCP://West:4022/', MIRROR_ADDRESS = 'tcp://spare'
        CREATE ROUTE b WITH ADDRESS = 'tcp://west'""")
    west.write_text("name,remote_service_name,address\nback,T,tcp://east:5022\n")
    command = ["plan", f"east:5022={east}", f"west/Stock={west}", "--output", out]
    assert "--allow" in shunt(*command, "--range", "192.0.2.64/29", status=1).stderr
    command += ["--allow", "10.0.0.0/8", "--device", "p0", "--address", "192.0.2.65/24"]
    assert "3 listeners" in shunt(*command, "--range", "192.0.2.64/30", status=1).stderr

    report = json.loads(shunt(*command, "--range", "192.0.2.64/29", "--json").stdout)
    assert [(warning["from"], warning["to"]) for warning in report["warnings"]] \
        == [("tcp://east:5022", "tcp://spare:4022")]
    assert "3 passthrough" in shunt("check", "--config", out / "shunt.xml", "--strict").stdout
    moved = imported(east, out / "east_5022.sql")
    assert [(row["address"], row["mirror_address"]) for row in moved] == [
        ("LOCAL", None), ("tcp://192.0.2.66:4022", "tcp://192.0.2.67:4022"),
        ("tcp://192.0.2.66:4022", None)]
    assert {"address": "192.0.2.66:4022", "destination": "tcp://west:4022"} in report["listeners"]
    assert imported(east, out / "east_5022.sql", out / "east_5022.rollback.sql") == imported(east)
    assert imported(west, out / "west_4022.sql", "--database", "Stock")[0]["address"] \
        == "tcp://192.0.2.68:4022"
    (out / "shunt.xml").unlink()
    assert "exists" in shunt(*command, "--range", "192.0.2.64/29", status=1).stderr
    assert not (out / "shunt.xml").exists()
