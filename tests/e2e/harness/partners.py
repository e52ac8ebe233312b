"""Peers that answer the control core: mirroring partners and configuration services."""

import socket
import ssl
import struct
import threading
from contextlib import closing, suppress
from dataclasses import replace
from typing import Callable, Optional
from uuid import UUID
from xml.etree import ElementTree

from .frames import (DATA, END, FROM_TARGET, HEADER, HELLO, MORE_FRAGMENTS, ROLE, ROLE_QUERY,
                     Message, frame, hello)
from .lab import Lab
from .network import Host
from .peers import Service

CONFIGURATION_SERVICE = "SQL/ServiceBroker/BrokerConfiguration"
CONTRACT = "http://schemas.microsoft.com/SQL/ServiceBroker/BrokerConfigurationNotice"
MISSING_ROUTE = f"{CONTRACT}/MissingRoute"


class Partner(Service):
    """A service that also answers ROLE_QUERY, for any database that it is asked about."""

    def __init__(self, host: Host, port: int, is_principal: bool, epoch: int,
                 tls: Optional[ssl.SSLContext] = None) -> None:
        self.queries = 0
        self.subjects: dict[socket.socket, set[tuple[bytes, bytes]]] = {}  # asked, by connection
        self._roles: dict[Optional[UUID], tuple[bool, int]] = {None: (is_principal, epoch)}
        self._lock = threading.Lock()
        super().__init__(host, port, tls=tls)

    def become(self, is_principal: bool, epoch: int, announce: bool = True,
               instance: Optional[UUID] = None) -> None:
        with self._lock:
            self._roles[instance] = is_principal, epoch
            for connection, subjects in self.subjects.items() if announce else ():
                with suppress(OSError):
                    connection.sendall(b"".join(self._role(*subject) for subject in subjects))

    def _role(self, instance: bytes, service: bytes) -> bytes:
        is_principal, epoch = self._roles.get(UUID(bytes=instance), self._roles[None])
        return frame(ROLE, instance + struct.pack("<Q", epoch) + service, is_principal)

    def _take(self, connection: socket.socket, frames: list[bytes]) -> None:
        super()._take(connection, [each for each in frames if each[4] != ROLE_QUERY])
        asked = [(each[8:24], each[32:]) for each in frames if each[4] == ROLE_QUERY]
        if asked:
            with self._lock:
                self.subjects.setdefault(connection, set()).update(asked)
                connection.sendall(b"".join(self._role(*subject) for subject in asked))
                self.queries += len(asked)


def partner(lab: Lab, is_principal: bool, epoch: int = 1, host: Optional[Host] = None,
            port: int = 0) -> Partner:
    return lab.enter_context(closing(
        Partner(host or lab.server, port or next(lab.service_ports), is_principal, epoch)))


class Adviser(Service):
    """A configuration service. `routes_for` gives the XML for a service, or None to say nothing."""

    expected_greeting = frame(HELLO, hello()[HEADER.size:], flags=1)

    def __init__(self, host: Host, port: int, routes_for: Callable[[str], Optional[str]]) -> None:
        self.routes_for = routes_for
        self.asked: list[str] = []
        self._requests: dict[str, tuple[socket.socket, Message]] = {}
        super().__init__(host, port)

    def answer(self, service: str, xml: str, ending: int = END, fragment_size: int = 60000) -> None:
        connection, request = self._requests[service]
        reply = Message(request.from_service, conversation=request.conversation, flags=FROM_TARGET,
                        from_service=CONFIGURATION_SERVICE, contract=CONTRACT,
                        message_type="urn:shunt:routes")
        body = xml.encode()
        replies = [replace(reply, body=body[at:at + fragment_size], fragment=at // fragment_size,
                           flags=FROM_TARGET | MORE_FRAGMENTS * (at + fragment_size < len(body)))
                   for at in range(0, len(body), fragment_size)]
        replies.append(replace(reply, kind=ending, sequence=bool(body), message_type=""))
        connection.sendall(b"".join(each.encode() for each in replies))

    def _take(self, connection: socket.socket, frames: list[bytes]) -> None:
        for message in map(Message.decode, frames):
            self.messages.append(message)
            if message.kind != DATA:
                continue
            name = ElementTree.fromstring(message.body).findtext(
                f"{{{MISSING_ROUTE}}}SERVICE_NAME", "")
            self._requests[name] = connection, message
            self.asked.append(name)
            if (xml := self.routes_for(name)) is not None:
                self.answer(name, xml)


def adviser(lab: Lab, routes_for: Callable[[str], Optional[str]] = lambda _: None,
            port: int = 0) -> Adviser:
    return lab.enter_context(closing(
        Adviser(lab.server, port or next(lab.service_ports), routes_for)))
