"""A stand-in for SQL Server's query port. SQLite runs each batch on imitations of the sys views.

    server = lab.enter_context(closing(SqlServer(lab.directory, host)))
    server.set(GUID, "principal", epoch=3)
    server.element("tcp://192.0.2.30:4022")    # its <sql_server>

shuntd asks through the kernel, not through its ports. Given `daemon.host`, the server listens on
that host's loopback, where the daemon can reach it.
"""

import socket
import sqlite3
import ssl
import subprocess
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Optional

from . import tds
from .lab import element
from .network import Host

USER = "shunt"
PASSWORD = "c0rrect hörse; #battery"
NO_GUID = "00000000-0000-0000-0000-000000000000"
DEFAULTS: dict[str, tds.Value] = {
    "state": 0, "is_broker_enabled": 1, "is_in_standby": 0, "source_database_id": None,
    "replica_id": None, "is_primary": None, "mirroring_role": None,
}
ROLES: dict[str, dict[str, tds.Value]] = {
    "standalone": {},
    "principal": {"mirroring_role": 1},
    "mirror": {"state": 1},  # as a login that is not sysadmin sees it
    "primary": {"replica_id": "replica", "is_primary": 1},
    "secondary": {"replica_id": "replica", "is_primary": 0},
}
VIEWS = f"""
    ATTACH ':memory:' AS sys;
    CREATE TABLE sys.facts (database_id INTEGER PRIMARY KEY, name, guid, epoch,
        {", ".join(DEFAULTS)});
    CREATE VIEW sys.databases AS SELECT database_id, name, upper(guid) AS service_broker_guid,
        state, is_broker_enabled, is_in_standby, source_database_id, replica_id FROM facts;
    CREATE VIEW sys.database_mirroring AS SELECT database_id, mirroring_role,
        iif(mirroring_role, 'partnership', NULL) AS mirroring_guid,
        iif(mirroring_role, epoch, NULL) AS mirroring_role_sequence FROM facts;
"""


def make_certificate(directory: Path, names: str) -> Path:
    """Self-signed, so it is its own CA. The key lies beside it."""
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", "/CN=test",
                    "-addext", f"subjectAltName={names}", "-keyout", "key.pem",
                    "-out", "certificate.pem"], cwd=directory, check=True, capture_output=True)
    return directory / "certificate.pem"


class SqlServer:
    """Tests may change `password`, `encryption`, `grants` and `query_error` while it runs."""

    def __init__(self, directory: Path, host: Optional[Host] = None, address: str = "127.0.0.1",
                 port: int = 0) -> None:
        directory = Path(tempfile.mkdtemp(prefix="sql", dir=directory))
        self.password = PASSWORD
        self.password_file = directory / "password"
        self.password_file.write_text(PASSWORD + "\n", encoding="utf-8")
        self.certificate = make_certificate(directory, f"IP:{address}")
        self.encryption = tds.ENCRYPT_ON
        self.grants = {"VIEW ANY DATABASE", "VIEW SERVER STATE"}
        self.query_error: Optional[str] = None
        self.connections = 0
        self.logins: list[tuple[str, str]] = []  # the user and database of every attempt
        self.queries = 0  # SELECTs received

        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.maximum_version = ssl.TLSVersion.TLSv1_2  # the last that TDS 7 carries
        self._tls.load_cert_chain(self.certificate, directory / "key.pem")
        self._databases: dict[str, dict[str, tds.Value]] = {}
        self.set(NO_GUID, "standalone", name="master", is_broker_enabled=0)
        self._is_awake = threading.Event()
        self._is_awake.set()
        self._clients: list[socket.socket] = []
        self._listener = host.socket() if host else socket.socket()
        self._listener.settimeout(None)
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._listener.bind((address, port))
        self._listener.listen()
        self.port: int = self._listener.getsockname()[1]
        self.tds = f"{address}:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def element(self, address: str, **attributes: object) -> str:
        return element("sql_server", address=address, **{
            "tds": self.tds, "user": USER, "password_file": self.password_file, **attributes})

    def set(self, guid: str, role: str, epoch: int = 1, name: str = "",
            **columns: tds.Value) -> None:
        """Adds or replaces a database. `role` is a key of ROLES, and `columns` override it."""
        name = name or f"db-{guid}"
        self._databases[name] = {"name": name, "guid": guid, "epoch": epoch,
                                 **DEFAULTS, **ROLES[role], **columns}

    def hang(self) -> None:
        """Accepts connections but answers nothing, until resume()."""
        self._is_awake.clear()

    def resume(self) -> None:
        self._is_awake.set()

    def drop_connections(self) -> None:
        while self._clients:
            with suppress(OSError):
                self._clients.pop().shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_connections()
        self.resume()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections += 1
                self._clients.append(client)
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError):
            channel = tds.Channel(client)
            if not self._log_in(channel):
                return
            while (message := channel.receive())[0] == tds.BATCH:
                batch = tds.read_batch(message[1])
                is_query = batch.upper().startswith("SELECT")
                self.queries += is_query
                self._is_awake.wait()
                channel.send(self._run(batch) if is_query else tds.done())

    def _log_in(self, channel: tds.Channel) -> bool:
        kind, message = channel.receive()
        self._is_awake.wait()
        if kind == tds.PRELOGIN:
            channel.send(tds.prelogin_reply(self.encryption))
            if self.encryption != tds.ENCRYPT_NOT_SUPPORTED:
                channel.start_tls(self._tls)
            message = channel.receive()[1]
            if self.encryption == tds.ENCRYPT_OFF:
                channel.tls = None
        user, password, database = tds.read_login(message)
        self.logins.append((user, database))
        is_known = (user, password) == (USER, self.password)
        channel.send(tds.login_accepted() if is_known
                     else tds.error(18456, f"Login failed for user '{user}'."))
        return is_known

    def _run(self, batch: str) -> bytes:
        if self.query_error:
            return tds.error(50000, self.query_error)
        grants = set(self.grants)
        visible = {name: row for name, row in self._databases.copy().items()
                   if name == "master" or "VIEW ANY DATABASE" in grants}
        with closing(sqlite3.connect(":memory:")) as engine:
            engine.executescript(VIEWS)
            engine.executemany(f"INSERT INTO facts VALUES (NULL, :name, :guid, :epoch, "
                               f":{', :'.join(DEFAULTS)})", visible.values())
            engine.create_function("HAS_PERMS_BY_NAME", 3, lambda _, __, name: name in grants)
            engine.create_function("fn_hadr_is_primary_replica", 1, lambda name: (
                visible[name]["is_primary"] if "VIEW SERVER STATE" in grants else None))
            try:
                # SQLite's functions have no schema.
                cursor = engine.execute(batch.replace("sys.fn_", "fn_"))
                return tds.result([column[0] for column in cursor.description], cursor.fetchall())
            except sqlite3.Error as fault:
                return tds.error(102, str(fault))
