"""`shunt ping` and `shunt resolve`, against the real daemon."""

import json
from dataclasses import replace
from uuid import UUID

from harness.certificates import Authority
from harness.daemon import SHUNT
from harness.frames import Message
from harness.lab import route
from harness.parties import Scene, shop_and_orders
from harness.partners import CONFIGURATION_SERVICE


def test_ping_times_a_service_and_gives_it_no_message(lab):
    scene = Scene(lab)
    receiver = scene.recv()
    text = scene.ping()
    text.finish()
    assert [line.split()[:4] for line in text.lines] == 3 * [
        [b"Orders", b"at", str(scene.orders.instance).encode(), b"answered"]]
    machine = scene.ping("--count=2", "--json")
    machine.finish()
    report = json.loads(machine.output.read_text())
    assert report["fault"] is None
    assert [answer["milliseconds"] > 0 for answer in report["answers"]] == [True, True]
    assert receiver.lines == []


def test_ping_tells_which_way_is_at_fault(lab):
    shop, orders = shop_and_orders(lab)
    sites = [replace(shop, port=4022 + n, instance=UUID(int=n + 1)) for n in range(4)]
    daemon = lab.shuntd(orders.route(), route("Misled", orders.url), sites[1].route(),
                        sites[2].route())
    orders.serve(daemon)
    cases = [(daemon, "Orders", "no_return_route", "the return route is missing"),
             (daemon, "Unrouted", "no_answer", 'no answer from "Unrouted"'),
             (daemon, "Misled", "refused", "does not offer the service"),
             (f"{lab.server.address}:1", "Orders", "no_forwarder", "Connection refused")]
    pings = [site.start("ping", via, "--to", service, "--json",
                        "--timeout", 30 if fault == "refused" else 2)
             for site, (via, service, fault, _) in zip(sites, cases)]
    for ping, (_, _, fault, words) in zip(pings, cases):
        assert words in ping.finish(1)
        assert json.loads(ping.output.read_text()) == {"answers": [], "fault": fault}


def resolver(lab, script, *options):
    """Runs the shell script as a site's own look-up, with a first argument of its own."""
    (lab.directory / "look up").write_text(f"#!/bin/sh\n{script}")
    (lab.directory / "look up").chmod(0o755)
    site = replace(shop_and_orders(lab)[1], port=4040)
    party = site.run([SHUNT, "resolve", "--listen", site.listen, "--allow", lab.lan.address(10),
                      "--exec", "'./look up' first", *options])
    site.wait_until_listening()
    return party, route(CONFIGURATION_SERVICE, site.url)


def test_a_dialog_finds_its_routes_both_ways_through_resolve_in_tls(lab):
    ca = Authority(lab.directory)
    shop, orders = (site.certified(ca) for site in shop_and_orders(lab))
    party, to_resolver = resolver(lab, f"""
        case $2 in
        Orders) printf '\\r\\n{orders.url} {orders.instance}\\r\\n' ;;
        Shop) echo '<route address="{shop.url}"/>' ;;
        esac""", *orders.identity.options())
    daemon = lab.shuntd(to_resolver, learned_allow=lab.lan.subnet,
                        **ca.issue("hub", lab.lan.address(10)).attributes())
    receiver = orders.serve(daemon)
    sender = shop.start("send", daemon, "--to=Orders")
    sender.write([b"found"])
    sender.finish()
    assert receiver.lines == [b"found"]
    assert daemon.counter("dynamic.learned_routes") == 2
    assert party.stop() == ""


def test_a_service_name_is_one_argument_and_each_failure_is_told(lab):
    target, wildcard = lab.service(), lab.service()
    party, to_resolver = resolver(lab, f"""
        case $2 in
        Fails) echo {target.url}; exit 3 ;;
        Empty) ;;
        Garbled) echo {target.url}; echo nonsense ;;
        Broken) echo '<route' ;;
        Long) yes {target.url} | head -n 3000 ;;
        Slow) exec sleep 60 ;;
        *) printf '%s\\n' $# "$@" >arguments; echo {target.url} ;;
        esac""", "--encryption=disabled")
    daemon = lab.shuntd(to_resolver, route(None, wildcard.url), learned_allow=lab.lan.subnet)
    awkward = "a b; $(touch hacked) <&'\"> * é"
    causes = {"Fails": "the command exited with status 3", "Empty": "the command printed none",
              "Garbled": "line 2 of", "Broken": "the answer is not well-formed",
              "Long": "the answer is longer", "--help": "the command would take this name"}
    lab.sender(daemon).send_all(map(Message, ["Slow", awkward, *causes]))
    assert [message.to_service for message in target.wait(1)] == [awkward]
    assert (lab.directory / "arguments").read_text() == f"2\nfirst\n{awkward}\n"
    wildcard.wait(len(causes))
    for service, cause in causes.items():
        party.wait_for_log(f'no route for "{service}": {cause}')
    assert daemon.counter("dynamic.learned_routes") == 1
    party.stop()
    assert wildcard.wait(len(causes) + 1)[-1].to_service == "Slow"
