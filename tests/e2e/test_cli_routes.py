"""`shunt check` and `shunt explain`, as an operator runs them. No root or network is needed."""
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHUNT = Path(os.environ.get("SHUNT_BUILD", ROOT / "build")).resolve() / "app/shunt/shunt"
FULL = ROOT / "config/shunt.xml"
APP = "7d3e8a90-41bc-4f26-a5d9-c08e6b2f1a77"
A = "aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51"
B = "bbbbbbbb-83f6-47a2-9d15-e07b4c3f6a28"
FIELDS = "outcome step route address mirror_address database broker_instance reason".split()


def shunt(*arguments, status=0):
    result = subprocess.run([SHUNT, *arguments], capture_output=True, text=True, timeout=60)
    assert result.returncode == status, result.stderr
    assert (result.stderr == "") == (status == 0)
    return result


def explain(config, service, *options):
    return shunt("explain", "--config", config, "--service", service, *options).stdout


def example(number):
    return next(ROOT.glob(f"config/example-{number}-*.xml"))


def msdb(routes):
    return f'<shunt version="1">\n<database name="msdb">\n{routes}\n</database>\n</shunt>\n'


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "shunt.xml"
        path.write_bytes(text.encode(encoding))
        return path
    return write


def refusal(path):
    result = shunt("check", "--config", path, status=1)
    assert result.stdout == "" and result.stderr.count("\n") == 1
    return result.stderr


def test_help_and_version():
    assert "explain" in shunt("--help").stdout
    assert "--from-database NAME" in shunt("explain", "--help").stdout
    assert shunt("--version").stdout.startswith("shunt 0.")


@pytest.mark.parametrize("arguments, cause", [
    ([], "Usage"),
    (["chek"], "not a command"),
    (["check"], "--config is required"),
    (["check", "--config"], "--config needs a value"),
    (["explain", "--config", FULL, "--config", FULL], "given twice"),
    (["check", "--config", FULL, "--loud"], "--loud is not an option"),
    (["check", FULL], "unexpected argument"),
    (["explain", "--config", FULL], "--service is required"),
    (["explain", "--config", FULL, "--service", ""], "empty"),
    (["explain", "--config", FULL, "--service", "x" * 257], "limit is 256"),
    (["explain", "--config", FULL, "--service", b"\xff"], "not UTF-8"),
    (["explain", "--config", FULL, "--service", "S", "--conversation", "1"], "not a GUID"),
])
def test_wrong_usage_exits_2(arguments, cause):
    result = shunt(*arguments, status=2)
    assert cause in result.stderr and result.stdout == ""


def test_check_sums_up(write):
    assert "8 routes" in shunt("check", "--config", FULL).stdout
    path = write(msdb('<route name="r" address="LOCAL" lifetime="2001-01-01T00:00:00"/>'))
    assert "shuntd also needs" in shunt("check", "--config", path).stdout
    report = json.loads(shunt("check", "--config", path, "--json").stdout)
    assert [finding["kind"] for finding in report.pop("findings")] == ["expired"]
    assert report == {
        "errors": 0, "warnings": 1,
        "valid": True, "routes": 1, "expired_routes": 1, "databases": 1, "ports": 0,
        "passthrough_listeners": 0, "endpoint": None}


def test_check_reports_failure_as_json_too(write):
    path = write(msdb("<rout/>"))
    report = json.loads(shunt("check", "--config", path, "--json", status=1).stdout)
    assert not report["valid"] and report["error"].startswith(f"{path}:3: unknown element <rout>")


def test_files_that_cannot_be_read(tmp_path, write):
    assert "No such file" in refusal(tmp_path / "missing.xml")
    assert "Is a directory" in refusal(tmp_path)
    assert ":1: not well-formed" in refusal(write(""))
    assert "not well-formed" in refusal(write(msdb("")[:-10]))
    assert "reads version 1" in refusal(write('<shunt version="2"/>'))
    assert ":3: " in refusal(write(msdb('<route name="ä" address="LOCAL"/>'), "cp1252"))


def test_lines_are_counted_past_65535(write):
    routes = "".join(f'<route name="r{n}" address="LOCAL"/>\n' for n in range(70000))
    path = write(msdb(routes + '<route name="R69999"\n address="LOCAL"\n/>'))
    message = refusal(path)
    assert f"{path}:70003: " in message and f"first at {path}:70002" in message


def test_entities_are_never_expanded(tmp_path, write):
    (tmp_path / "other").write_text('<route name="r" address="LOCAL"/>')
    doctype = f'<!DOCTYPE shunt [<!ENTITY other SYSTEM "{tmp_path}/other">]>'
    assert ":1: a DOCTYPE is not allowed" in refusal(write(doctype + msdb("&other;")))


def test_limits(write):
    attributes = " ".join(f'a{n}=""' for n in range(500000))
    assert "limit of 256 KiB" in refusal(write(msdb(f"<route {attributes}/>")))
    databases = "".join(f'<database name="d{n}"/>\n' for n in range(4095))
    assert ":4095: there are more than 4095 databases" in refusal(
        write(f'<shunt version="1">{databases}</shunt>'))
    path = write(msdb("<!--" + '<route name="old" address="LOCAL"/>\n' * 50000 + "-->"))
    shunt("check", "--config", path)
    os.truncate(path, 3 << 30)
    assert "limit of 2 GiB" in refusal(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("declaration", ["", '<?xml version="1.0" encoding="UTF-8"?>\n'])
def test_files_saved_on_windows(write, encoding, declaration):
    text = declaration + msdb('<route name="Ä" remote_service_name="Läger" address="tcp://a"/>')
    path = write(text.replace("\n", "\r\n"), encoding)
    assert json.loads(explain(path, "Läger", "--json"))["route"] == "Ä"


@pytest.mark.parametrize("config, arguments, expected", [
    (example(1), ["Here"],
     dict(outcome="deliver", step=5, route="AutoCreatedLocal", address="tcp://192.0.2.21:4022",
          database="App", broker_instance=APP)),
    (example(1), ["Here", "--from-target", "--broker-instance", APP.upper()],
     dict(outcome="deliver", step=0, address="tcp://192.0.2.21:4022", database="App",
          broker_instance=APP)),
    (example(1), ["Other"], dict(outcome="drop", step=5, reason="no_route")),
    (example(1), ["Other", "--from-database", "app"],
     dict(outcome="delay", step=5, reason="no_route")),
    (example(3), ["OrderParts", "--from-database", "App"],
     dict(outcome="forward", step=2, route="OrderPartsRoute", address="tcp://partner1:4022",
          mirror_address="tcp://partner2:4022")),
    (example(5), ["Balanced", "--from-database", "App", "--broker-instance", A],
     dict(outcome="forward", step=1, route="BalancedA", address="tcp://server1:4022",
          broker_instance=A)),
    (FULL, ["tcp://192.0.2.130:5000/S"],
     dict(outcome="forward", step=5, route="ByServiceName", address="tcp://192.0.2.130:5000")),
    (FULL, ["tcp://192.0.2.1/S"], dict(outcome="drop", step=5, reason="no_route")),
])
def test_explain_as_json(config, arguments, expected):
    assert json.loads(explain(config, *arguments, "--json")) == dict.fromkeys(FIELDS) | expected


def test_the_conversation_id_picks_the_instance():
    picks = {json.loads(explain(example(5), "Balanced", "--from-database", "App", "--json",
                                "--conversation", f"{A[:-2]}{n:02}"))["broker_instance"]
             for n in range(12)}
    assert picks == {A, B}


def test_explain_names_the_configuration_service(write):
    path = write(msdb('<route name="oracle" address="tcp://oracle" '
                      'remote_service_name="SQL/ServiceBroker/BrokerConfiguration"/>'))
    assert json.loads(explain(path, "S", "--json")) == dict.fromkeys(FIELDS) | dict(
        outcome="ask", step=4, route="oracle", address="tcp://oracle:4022")
    assert "the request goes to tcp://oracle:4022" in explain(path, "S")


def test_explain_refuses_an_unknown_database():
    result = shunt("explain", "--config", FULL, "--service", "S", "--from-database", "X", status=1)
    assert 'no database "X"' in result.stderr


def test_explain_says_why_each_route_lost(write):
    named = 'remote_service_name="S"'
    path = write(msdb(f"""<route name="winner" {named} address="tcp://a" mirror_address="tcp://b"/>
        <route name="winner2" {named} address="tcp://A" mirror_address="tcp://B"/>
        <route name="plain" {named} address="tcp://c"/>
        <route name="local" {named} address="LOCAL"/>
        <route name="old" {named} broker_instance="{A}" address="tcp://d"
               lifetime="2001-01-01T00:00:00"/>
        <route name="other" {named} broker_instance="{B}" address="tcp://e"/>
        <route name="any" address="tcp://f"/>
        <route name="unrelated" remote_service_name="T" address="tcp://g"/>"""))
    text = explain(path, "S", "--broker-instance", A)
    assert "step 2" in text and f'"winner" ({path}:3)' in text and "unrelated" not in text
    assert text.endswith("forward to tcp://a:4022 or tcp://b:4022, whichever is principal.\n")

    lines = text.splitlines()
    headings = {line.split('"')[1]: above for above, line in zip(lines, lines[1:])
                if line.startswith("    ")}
    reasons = dict(winner="Chosen", winner2="counted as one", plain="better kind", old="expired",
                   local="no database here", other="another broker instance", any="earlier step")
    assert headings.keys() == reasons.keys()
    assert all(reasons[name] in headings[name] for name in reasons), text


def test_explain_follows_a_message_through_the_own_endpoint(write):
    path = write("""<shunt version="1">
        <endpoint address="192.0.2.10" allow="192.0.2.1" encryption="disabled"/>
        <database name="App"><route name="out" address="tcp://192.0.2.10"/></database>
        <database name="msdb"><route name="on" address="tcp://gateway"/></database></shunt>""")
    text = explain(path, "S", "--from-database", "App")
    assert text.index('"out"') < text.index("routed again") < text.index('"on"')


def test_explain_keeps_long_lists_short(write):
    routes = "".join(f'<route name="r{n}" address="tcp://h{n}"/>' for n in range(1000))
    text = explain(write(msdb(routes)), "S")
    assert "and 989 more" in text and len(text.splitlines()) < 20


def test_names_cannot_steer_the_terminal(write):
    path = write(msdb('<route name="a&#10;b&#x9b;" address="tcp://a"/>'))
    text = explain(path, "\x1b[2J")
    assert r'"\x1b[2J"' in text and r'"a\x0ab\xc2\x9b"' in text


def test_a_files_name_is_escaped_once(write):
    path = write(msdb('<route name="r" address="tcp://a"/>'))
    assert r"/a\\b.xml:" in explain(path.rename(path.with_name(r"a\b.xml")), "S")


def test_explain_takes_a_listener_and_a_client():
    def ask(client, *more, listener="192.0.2.11", status=0):
        return shunt("explain", "--config", FULL, "--listener", listener, "--client", client, *more,
                     status=status)

    allowed = json.loads(ask("192.0.2.20", "--json").stdout)
    assert (allowed["outcome"], allowed["step"], allowed["route"], allowed["address"]) == (
        "forward", 1, "Ledger", "tcp://192.0.2.50:4022")
    refused = json.loads(ask("198.51.100.1", "--json").stdout)
    assert (refused["outcome"], refused["reason"], refused["address"]) == (
        "drop", "not_allowed", None)
    assert "Result: forward to tcp://192.0.2.50:4022." in ask("192.0.2.20").stdout
    assert "no <passthrough> has" in ask("192.0.2.20", listener="192.0.2.10", status=1).stderr
    ask("db1", status=2)
    ask("192.0.2.20", "--service", "S", status=2)
