"""`shunt import`, `shunt export` and <include>. tests/unit/test_import.c has the grammar."""
import json
import random
import re
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest

from harness import tds
from harness.cli import imported, shunt
from harness.sql_server import USER, SqlServer

FILES = Path(__file__).parent / "route-files"
EXPECTED = json.loads((FILES / "expected.json").read_text(encoding="utf-8"))
GOOD = [name for name, rows in EXPECTED.items() if isinstance(rows, list)]
A = "aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51"


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path
    return write


def config(inside):
    return f'<shunt version="1">\n{inside}\n</shunt>\n'


def addresses(rows):
    return {f"{row['database']}.{row['name']}": row["address"] for row in rows}


def refusal(*arguments):
    result = shunt(*arguments, status=1)
    assert result.stdout == ""
    return result.stderr


@pytest.mark.parametrize("name", EXPECTED)
def test_examples(name):
    if name in GOOD:
        assert imported(FILES / name) == EXPECTED[name]
    else:
        assert f"{name}:{EXPECTED[name]['error_at_line']}: " in refusal("import", FILES / name)


@pytest.mark.parametrize("name", GOOD)
def test_encodings_and_line_ends_change_nothing(name, tmp_path):
    data = (FILES / name).read_bytes()
    text = data.decode("utf-16" if data[0] == 0xff else "utf-8-sig", "replace")
    for mark, encoding, end in [("", "utf-8", "\n"), ("\ufeff", "utf-8", "\r\n"),
                                ("\ufeff", "utf-16-le", "\r\n"), ("\ufeff", "utf-16-be", "\r")]:
        (tmp_path / "routes").write_bytes((mark + end.join(text.splitlines())).encode(encoding))
        assert imported(tmp_path / "routes") == EXPECTED[name]


@pytest.mark.parametrize("name", GOOD)
def test_what_is_printed_reads_back(name, write):
    xml = shunt("import", FILES / name).stdout
    assert imported(write("routes.xml", xml)) == EXPECTED[name]
    script = shunt("export", "--config", write("shunt.xml", config(xml))).stdout
    assert imported(write("routes.sql", script)) == EXPECTED[name]


def test_export_quotes_any_name(write):
    pieces = ["'", '"', "]", "[", "$(x)", "$", "(", "--", "/*", "*/", "\nGO\n", "\n:r x\n", "\\\n",
              "\\", "<a, b, c>", "{{x}}", "&", "ä", "😀", " ", "\t", "NULL", "'; DROP ROUTE r0 --"]
    pick = random.Random(5)
    rows = [{"database": "it's [a] $(db)", "name": f"r{i}{''.join(pick.choices(pieces, k=4))}.",
             "remote_service_name": "".join(pick.choices(pieces, k=5)), "broker_instance": A,
             "lifetime": pick.choice([None, "2001-02-03T04:05:06Z", "2131-01-01T00:00:00Z"]),
             "address": "TCP://A/", "mirror_address": None} for i in range(300)]
    routes = "".join("<route " + " ".join(f"{key}={quoteattr(value)}" for key, value in row.items()
                                          if value and key != "database") + "/>" for row in rows)
    path = write("shunt.xml", config(f'<database name="{rows[0]["database"]}">{routes}</database>'))
    script = write("routes.sql", shunt("export", "--config", path).stdout)
    assert imported(script) == sorted(rows, key=lambda row: row["name"])
    again = write("again.xml", config(shunt("import", script).stdout))
    assert imported(write("again.sql", shunt("export", "--config", again).stdout)) \
        == imported(script)


def test_export_marks_a_script_that_is_not_ascii():
    assert shunt("export", FILES / "grid-copy.txt").stdout.startswith("\ufeffUSE")
    assert shunt("export", FILES / "two-tables.sql").stdout.startswith("USE")


def test_xml_that_a_server_cut_into_rows_is_joined(write):
    names = [f"//{'ä' * 200}/{number}" for number in range(100, 200)]
    xml = "".join(f'<row name="{name[-3:]}" remote_service_name="{name}" address="LOCAL"/>'
                  for name in names)
    lines = [xml[start:start + 2033] for start in range(0, len(xml), 2033)]
    rows = imported(write("r.rpt", "\n".join(lines)))
    assert [row["remote_service_name"] for row in rows] == names
    assert f"r.rpt:{len(lines) + 1}: " in refusal(
        "import", write("r.rpt", "\n".join([*lines, '<row name="last"/>'])))


def test_a_header_alone_is_a_table_and_an_empty_file_an_error(write):
    header = write("r.csv", "name,remote_service_name,address\n")
    assert shunt("import", header).stdout == '<database name="msdb">\n</database>\n'
    assert "is empty" in refusal("import", write("r.sql", "\n"))


def test_a_procedure_of_an_earlier_file_is_known(write):
    assert "2.sql:1: this calls a procedure" in refusal(
        "import", FILES / "deployment.sql", write("2.sql", "EXEC dbo.Drain"))


def test_migrations_follow_their_base(write):
    change = write("2.sql", "\nALTER ROUTE ToBilling WITH ADDRESS = 'tcp://$(New)'")
    assert "2.sql:2: " in refusal("import", change, "--var", "new=c")
    assert "base script" in refusal("import", change, "--var", "new=c")
    row = imported(FILES / "grid-copy.txt", change, "--var", "new=c", "--database", "Shop")[1]
    assert row == {**EXPECTED["grid-copy.txt"][1], "database": "Shop", "address": "tcp://c"}


def test_origin_replaces_local_and_loopback(write):
    path = write("r.sql", """CREATE ROUTE a WITH ADDRESS = 'tcp://LocalHost:5022'
        CREATE ROUTE b WITH ADDRESS = 'tcp://127.0.0.1' CREATE ROUTE c WITH ADDRESS = 'tcp://c'""")
    assert [row["address"] for row in imported(path, "--origin", "tcp://db:7")] \
        == ["tcp://db:7"] * 3 + ["tcp://c"]
    assert [row["address"] for row in imported(path, "--origin", "tcp://db")] \
        == ["tcp://db", "tcp://db:5022", "tcp://db:4022", "tcp://c"]
    assert "tcp://" in shunt("import", path, "--origin", "db", status=2).stderr


def test_several_servers_need_a_choice(write):
    path = write("r.sql",
                 ":connect east -U sa -P hunter2\nCREATE ROUTE e WITH ADDRESS='LOCAL'\nGO\n"
                 ":CONNECT West\nUSE W\nCREATE ROUTE w WITH ADDRESS='LOCAL'\nGO\n")
    message = refusal("import", path)
    assert "r.sql:4: " in message and "--connect" in message and "hunter2" not in message
    assert list(addresses(imported(path, "--connect", "west"))) == ["W.AutoCreatedLocal", "W.w"]
    assert "north" in refusal("import", path, "--connect", "north")


def test_files_are_read_relative_to_the_one_that_names_them(write):
    write("parts/a b.sql", ":setvar Host inner\n:r ..\\last.sql\n")
    write("last.sql", "\nCREATE ROUTE r WITH ADDRESS = 'tcp://$(Host)$(Port)'")
    path = write("main.sql", 'USE Shop\n:r ".\\$(Folder)\\a b.sql"\n')
    assert addresses(imported(path, "--var", "Folder=parts", "--var", "Port=:1"))["Shop.r"] \
        == "tcp://inner:1"
    assert "last.sql:2: " in refusal("import", path, "--var", "Folder=parts")
    assert "main.sql:2: :r: " in refusal("import", path, "--var", "Folder=none")


def test_limits(write, tmp_path):
    assert "limit of 16" in refusal("import", write("self.sql", ":r self.sql"))
    for level in range(9):
        write(f"{level}.sql", f":r {level + 1}.sql\n" * 10 if level < 8 else "")
    assert "limit of 10000 files" in refusal("import", tmp_path / "0.sql")
    doubling = ":setvar a 12345678\n" + ":setvar a $(a)$(a)\n" * 13
    assert "limit of 64 KiB" in refusal("import", write("a.sql", doubling + ":setvar a $(a)$(a)"))
    assert "limit of 256 MiB" in refusal("import", write("b.sql", doubling + "-- $(a)\n" * 5000))
    with (tmp_path / "huge.sql").open("wb") as huge:
        huge.truncate((1 << 30) + 1)
    assert "limit of 1 GiB" in refusal("import", huge.name)


def test_lifetime_counts_from_the_load(write):
    before = int(time.time())
    row = imported(write("r.sql", "CREATE ROUTE r WITH LIFETIME = 600, ADDRESS = 'LOCAL'"))[1]
    assert before <= datetime.fromisoformat(row["lifetime"]).timestamp() - 600 <= time.time()


def test_include_edits_the_enclosing_table(write):
    write("sql/routes.sql", """ALTER ROUTE Old WITH ADDRESS = 'tcp://$(Hub)' DROP ROUTE Gone
        CREATE ROUTE Home WITH SERVICE_NAME = 'S', ADDRESS = 'LOCAL'
        USE msdb CREATE ROUTE Out WITH ADDRESS = 'tcp://out'""")
    path = write("shunt.xml", config("""<database name="App">
        <route name="Old" address="LOCAL"/><route name="Gone" address="LOCAL"/>
        <include file="sql/routes.sql" origin="tcp://db:1"><var name="Hub" value="hub"/></include>
        <route name="Gone" remote_service_name="G" address="tcp://back"/></database>"""))
    assert addresses(imported(write("all.sql", shunt("export", "--config", path).stdout))) == {
        "App.Old": "tcp://hub", "App.Home": "tcp://db:1", "App.Gone": "tcp://back",
        "msdb.Out": "tcp://out"}
    explained = shunt("explain", "--config", path, "--service", "S", "--from-database", "App")
    assert "routes.sql:2" in explained.stdout
    assert "App" not in shunt("export", "--config", path, "--database", "MSDB").stdout


def test_included_routes_meet_the_same_checks(write):
    path = write("shunt.xml", config(f'<include file="{FILES}/instance-without-service.sql"/>'))
    assert "service.sql:2: route \"Bad\": a broker_instance needs" in refusal(
        "check", "--config", path)
    path = write("shunt.xml", config('<include file="none.sql"/>'))
    assert re.search("shunt.xml:2: .*none.sql: cannot open", refusal("check", "--config", path))


class RouteServer(SqlServer):
    """Has the views that `import --server` reads. SQLite has no names of three parts."""
    denied = ""
    views = f"""
        ATTACH ':memory:' AS sys;
        CREATE TABLE sys.databases (database_id, name, service_broker_guid, is_broker_enabled,
            state, source_database_id);
        INSERT INTO databases VALUES (1, 'master', NULL, 0, 0, NULL), (4, 'msdb', NULL, 0, 0, NULL),
            (5, 'Sh]öp', upper('{A}'), 1, 0, NULL), (6, 'Mirror', NULL, 0, 1, NULL);
        CREATE TABLE sys.tcp_endpoints AS SELECT 3 AS type, 5022 AS port;
        CREATE TABLE sys.routes (db, route_id, name, remote_service_name, broker_instance,
            lifetime, address, mirror_address);
        INSERT INTO routes VALUES ('msdb', 1, 'AutoCreatedLocal', NULL, NULL, NULL, 'LOCAL', NULL),
            ('Sh]öp', 1, 'Out', 'Läger', upper('{A}'), '2031-05-06 08:30:00', 'TCP://a', 'TCP://b');
        CREATE TABLE sys.services (db, service_id, name);
        INSERT INTO services VALUES ('Sh]öp', 1, 'built in'), ('Sh]öp', 65536, 'Web');
    """

    def _run(self, batch):
        batch = re.sub(r"\[((?:[^]]|]])+)]\.(sys\.\w+)", lambda name: (
            f"(SELECT * FROM {name[2]} WHERE db = '{name[1].replace(']]', ']')}')"), batch)
        with closing(sqlite3.connect(":memory:")) as engine:
            engine.executescript(self.views)
            engine.create_function("HAS_PERMS_BY_NAME", 3, lambda on, _, __: on != self.denied)
            engine.create_function("QUOTENAME", 1, str)
            engine.create_function("varchar", 1, str)
            engine.create_function("CONVERT", 3, lambda _, at, __: at and at.replace(" ", "T"))
            cursor = engine.execute(batch)
            return tds.result([column[0] for column in cursor.description], cursor.fetchall())


def test_a_server_is_read(tmp_path, write):
    with closing(RouteServer(tmp_path)) as server:
        login = ["--server", server.tds, "--user", USER, "--password-file", server.password_file,
                 "--ca", server.certificate]
        assert imported(*login, "--database", "sh]öp") == [{
            "database": "Sh]öp", "name": "Out", "remote_service_name": "Läger",
            "broker_instance": A, "lifetime": "2031-05-06T08:30:00Z", "address": "TCP://a",
            "mirror_address": "TCP://b"}]
        assert "--ca or" in shunt("import", *login[:-2], status=2).stderr
        result = shunt("import", *login[:-2], "--no-certificate-check")
        assert '"Mirror" is not online' in result.stderr and "master" not in result.stdout
        assert f'broker_instance="{A}" address="tcp://127.0.0.1:5022">\n  <service name="Web"/>\n' \
            '  <route' in result.stdout
        assert shunt("import", write("all.xml", result.stdout)).stdout == result.stdout
        included = write("i.xml", config('<include file="all.xml"/>'))
        explained = shunt("explain", "--config", included, "--service", "Web", "--json")
        assert json.loads(explained.stdout)["outcome"] == "deliver"
        pasted = write("s.xml", config(result.stdout))
        assert "2 routes" in shunt("check", "--config", pasted).stdout

        server.denied = "Sh]öp"
        assert "lacks VIEW DEFINITION" in refusal("import", *login)
        server.password = "another"
        assert "Login failed" in refusal("import", *login)
