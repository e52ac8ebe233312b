"""libshunt as it is shipped, and its own sockets: TLS, IPv6, and peers that break the rules."""

import json
import os
import re
import shutil
import ssl
import subprocess
from contextlib import closing, suppress
from dataclasses import replace
from uuid import UUID

import pytest

from harness.certificates import Authority
from harness.cli import shunt
from harness.daemon import BUILD, ROOT
from harness.frames import ACK, PINNED, ROLE, Message, frame, hello
from harness.parties import numbered, shop_and_orders
from harness.peers import Sender

LIBRARY = BUILD / "lib/client/libshunt.so"


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def test_the_library_exports_just_its_header_and_needs_no_dpdk():
    declared = re.findall(r"^\w.*\b(shunt_\w+)\(", (ROOT / "lib/client/shunt.h").read_text(), re.M)
    exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", LIBRARY).split()
    assert sorted(name for name in exported if not name.startswith("__")) == sorted(declared)
    assert "librte" not in output_of("ldd", LIBRARY)


def compile_example(directory, name, source):
    flags = output_of("pkg-config", "--cflags", "--libs", "shunt",
                      env={**os.environ, "PKG_CONFIG_PATH": BUILD / "meson-uninstalled"}).split()
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    flags += [f"-fsanitize={option['value']}" for option in options
              if option["name"] == "b_sanitize" and option["value"] != "none"]
    output_of("cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-xc", "-", "-o",
              directory / name, *flags, f"-Wl,-rpath,{LIBRARY.parent}", input=source)
    return [directory / name]


def test_the_manuals_examples_compile_and_talk(lab):
    sources = re.findall(r"```c\n(.*?)```", (ROOT / "docs/libshunt.md").read_text(), re.DOTALL)
    initiator, target = (compile_example(lab.directory, f"example{number}", source)
                         for number, source in enumerate(sources))
    ca = Authority(lab.directory)
    shop, orders = (site.certified(ca) for site in shop_and_orders(lab))
    daemon = lab.shuntd(shop.route(), orders.route(),
                        **ca.issue("hub", lab.lan.address(10)).attributes())
    service = orders.run(target)
    orders.wait_until_listening()
    asking = shop.run(initiator)
    asking.finish()
    assert asking.lines == [b"reply: booked", b"1 of 1 acknowledged"]
    assert service.lines == [b"order: 3 crates of apples"]

    sender = shop.start("send", daemon, "--to=Orders")
    sender.write([b"pears", b""])
    assert "error 400: an empty order" in sender.finish(1)
    assert sender.lines == [b"booked"]


def neighbours(lab, address):
    """Two ends on one loopback device. Each can stand in for the other's forwarder."""
    shop, orders = shop_and_orders(lab)
    return (replace(shop, address=address),
            replace(orders, host=shop.host, address=address, port=4023))


def test_a_dialog_runs_over_ipv6_in_tls(lab):
    ca = Authority(lab.directory)
    shop, orders = (site.certified(ca) for site in neighbours(lab, "::1"))
    receiver = orders.serve(shop.listen)
    sender = shop.start("send", orders.listen, "--to=Orders", "--allow=2001:db8::/32 ::1")
    sender.write(numbered(0, 1000))
    sender.finish()
    assert receiver.lines == numbered(0, 1000)


def intrude(lab, site, greeting, tls=None, host=None):
    """Returns what the site sent before it closed the connection."""
    with suppress(ssl.SSLError, ConnectionError), closing(
            Sender(host or lab.client, (site.host.address, site.port), greeting, tls)) as sender:
        return sender.read_to_end()
    return b""


def test_callers_need_a_good_certificate(lab):
    ca, other = Authority(lab.directory), Authority(lab.directory, "other")
    orders = shop_and_orders(lab)[1].certified(ca)
    receiver = orders.serve(f"{lab.client.address}:1")
    callers = {
        "did not return a certificate": ssl.create_default_context(cafile=ca.certificate),
        "unable to get local issuer": replace(other.issue("alien", lab.client.address),
                                              ca=ca.certificate).context(),
        "has expired": ca.issue("old", lab.client.address, is_expired=True).context(),
        "sent plain text": None,
    }
    greeting = hello() + Message("Orders", flags=PINNED).encode()
    for cause, context in callers.items():
        assert b"SHNT" not in intrude(lab, orders, greeting, context)
        receiver.wait_for_log(cause)
    assert receiver.lines == []


def test_a_forwarder_needs_a_good_certificate(lab):
    ca, other = Authority(lab.directory), Authority(lab.directory, "other")
    shop, address = shop_and_orders(lab)[0].certified(ca), lab.server.address
    forwarders = {
        "IP address mismatch": ca.issue("misnamed", "192.0.2.99").context(server=True),
        "has expired": ca.issue("old", address, is_expired=True).context(server=True),
        "self-signed certificate in": other.issue("alien", address).context(server=True),
    }
    for cause, context in forwarders.items():
        forwarder = lab.service(tls=context)
        sender = shop.start("send", forwarder.url.removeprefix("tcp://"), "--to=Orders")
        sender.write([b"secret"])
        sender.wait_for_log(cause)
        assert "line 1 and all after it" in sender.stop(1) and forwarder.messages == []


def test_new_connections_use_renewed_certificates_and_open_ones_stay(lab):
    ca, new_ca = Authority(lab.directory), Authority(lab.directory, "new")
    orders = shop_and_orders(lab)[1].certified(ca)
    receiver = orders.serve(f"{lab.client.address}:1")
    old_caller = ca.issue("caller", lab.client.address).context()
    renewed = new_ca.issue("renewed", orders.host.address)

    def call(context):
        return lab.enter_context(closing(
            Sender(lab.client, (orders.host.address, orders.port), tls=context)))

    callers = [call(old_caller)]
    shutil.copy(renewed.key, orders.identity.key)
    callers.append(call(old_caller))
    receiver.wait_for_log("going on with the files as they were")
    shutil.copy(renewed.certificate, orders.identity.certificate)
    shutil.copy(renewed.ca, orders.identity.ca)
    callers.append(call(new_ca.issue("newcomer", lab.client.address).context()))
    for number, caller in enumerate(callers):
        caller.send(Message("Orders", b"hi", conversation=UUID(int=number + 1), flags=PINNED))
    receiver.wait(3)


def test_strangers_and_bad_frames_cost_only_their_connection(lab):
    orders = shop_and_orders(lab)[1]
    forwarder = lab.service(lab.client)
    receiver = orders.serve(forwarder.url.removeprefix("tcp://"))
    pinned = Message("Orders", b"two\nlines", flags=PINNED, from_instance=UUID(int=5))
    assert intrude(lab, orders, hello() + pinned.encode(), host=lab.server) == b""
    receiver.wait_for_log("its address is not allowed")
    for bad in [b"GET / HTTP/1.0\r\n\r\n", hello() + bytes(8), hello() * 2,
                hello() + frame(ROLE, bytes(30))]:
        intrude(lab, orders, bad)

    with closing(Sender(lab.client, (orders.host.address, orders.port))) as sender:
        sender.send(replace(pinned, body=b"not pinned", flags=0),
                    replace(pinned, body=b"elsewhere", to_instance=UUID(int=6)), pinned, pinned,
                    replace(pinned, body=b"last", sequence=1))
        assert receiver.wait(2) == [b"two\\nlines", b"last"]
    offer = forwarder.wait(1)[0]
    assert (offer.kind, offer.from_instance, offer.to_instance, offer.flags & PINNED) == (
        ACK, orders.instance, pinned.from_instance, 0)


COMMON = ["--via=127.0.0.1:1", "--service=A", f"--broker-instance={UUID(int=1)}"]
PLAIN = [*COMMON, "--encryption=disabled"]


@pytest.mark.parametrize("arguments, status, words", [
    (["recv", *COMMON, "--listen=127.0.0.1:2"], 2, "or else --encryption disabled"),
    (["recv", *PLAIN, "--listen=127.0.0.1:2", "--ca=ca.pem"], 2, "or else --encryption disabled"),
    (["recv", *PLAIN, "--listen=127.0.0.1:2", "--count=-1"], 2, '--count "-1" is not a number'),
    (["send", *PLAIN, "--listen=127.0.0.1:2"], 2, "--to is required"),
    (["ping", *PLAIN, "--listen=127.0.0.1:2", "--to=B", "--to-broker-instance=x"], 2, "not a GUID"),
    (["resolve", *PLAIN, "--listen=127.0.0.1:2", "--exec=a | b"], 2, "without a shell"),
    (["recv", *PLAIN, "--listen=127.0.0.1:99999"], 1, 'listen "127.0.0.1:99999"'),
    (["recv", *PLAIN, "--listen=127.0.0.1:2", "--allow=10.0.0.0/33"], 1, "not an IP address or"),
    (["recv", *COMMON, "--listen=127.0.0.1:2", "--certificate=absent", "--key=k", "--ca=c"], 1,
     'certificate "absent": No such file'),
])
def test_wrong_options_are_named(arguments, status, words):
    assert words in shunt(*arguments, status=status).stderr
