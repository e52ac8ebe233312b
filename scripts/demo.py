"""What scripts/demo shows: `shunt send` and `shunt recv` in TLS, and shuntd between them."""

import signal
import sys
from textwrap import indent
from uuid import UUID

from harness.certificates import Authority
from harness.daemon import SHUNT, run
from harness.lab import Lab
from harness.parties import Party, Site

ORDERS = [b"order %d" % number for number in range(1, 90_001)]


def show(title: str, text: str) -> None:
    print(f"\n{title}\n{indent(text.rstrip(), '    ')}", flush=True)


def heading(text: str) -> None:
    print(f"\n\n== {text}", flush=True)


class Demo:
    """Orders is a mirrored pair, Billing is a plain service, and Payroll has no route yet."""

    def __init__(self, lab: Lab) -> None:
        ca = Authority(lab.directory)

        def site(service: str, number: int) -> Site:
            host = lab.add_host(number)
            return Site(lab, host, service, UUID(f"{number}" * 16),
                        identity=ca.issue(f"host{number}", host.address))

        self.shop, self.office = site("Shop", 21), site("Office", 22)
        self.billing, self.payroll = site("Billing", 32), site("Payroll", 33)
        self.orders = site("Orders", 31)
        partner = self.orders.beside()
        self.daemon = lab.shuntd(
            self.orders.route(name="Orders", mirror_address=partner.url),
            *(each.route(name=each.service) for each in (self.billing, self.shop, self.office)),
            **ca.issue("hub", lab.lan.address(10)).attributes())
        self.principal = self.orders.serve(self.daemon)
        self.mirror = partner.serve(self.daemon, "--role=mirror")
        self.payslips = self.payroll.serve(self.daemon)

    def explain(self, service: str) -> None:
        answer = run(SHUNT, "explain", "--config", self.daemon.config, "--service", service)
        answer.check_returncode()
        show(f"$ shunt explain --service {service}", answer.stdout)

    def show_routing(self) -> None:
        heading("Where messages go, and why")
        show("$ cat shunt.xml", self.daemon.config.read_text())
        show("$ shunt status", self.daemon.shunt("status").stdout)
        invoices = self.billing.serve(self.daemon, "--count=1")
        ping = self.office.start("ping", self.daemon, "--to=Billing", "--timeout=30")
        ping.finish()
        show("$ shunt ping --to Billing", ping.output.read_text())
        sender = self.office.start("send", self.daemon, "--to=Billing")
        sender.write([b"invoice 1007"])
        sender.finish()
        show("$ echo invoice 1007 | shunt send --to Billing",
             f"shunt recv at {self.billing.listen} printed: {invoices.wait(1)[0].decode()}")
        self.explain("Billing")

    def show_failover(self, stream: Party) -> None:
        heading(f"A failover while shunt send streams {len(ORDERS):,} orders")
        self.explain("Orders")
        stream.write(ORDERS[:10_000])
        self.principal.wait(1)
        stream.write(ORDERS[10_000:30_000])
        self.principal.process.send_signal(signal.SIGUSR2)
        self.principal.wait_for_log("now the mirror")
        stream.write(ORDERS[30_000:35_000])
        self.mirror.process.send_signal(signal.SIGUSR1)
        self.mirror.wait(1)
        show("$ kill -USR2 $principal; kill -USR1 $mirror", self.principal.log + self.mirror.log)

    def show_reload(self, stream: Party) -> None:
        heading("A reload while the stream goes on")
        sender = self.office.start("send", self.daemon, "--to=Payroll")
        sender.write([b"payslip 12"])
        self.daemon.wait_for("messages.dropped.no_route")
        show("$ echo payslip 12 | shunt send --to Payroll &",
             "shuntd drops it, and send keeps trying")
        self.explain("Payroll")
        added = self.payroll.route(name="Payroll")
        self.daemon.rewrite("</database>", f"  {added}\n  </database>")
        stream.write(ORDERS[35_000:65_000])
        reload = self.daemon.shunt("reload")
        reload.check_returncode()
        stream.write(ORDERS[65_000:])
        show("Added to shunt.xml:", added)
        show("$ shunt reload", reload.stdout)
        sender.finish()
        print(f"    shunt recv at {self.payroll.listen} printed: {self.payslips.lines[0].decode()}")

    def show_outcome(self) -> None:
        heading("What arrived")
        before, after = self.principal.lines, self.mirror.lines
        for name, lines in ("old", before), ("new", after):
            print(f"    The {name} principal took {lines[0].decode()} to {lines[-1].decode()}.")
        if before + after != ORDERS:
            sys.exit("Orders were lost, repeated or out of order.")
        print(f"    All {len(ORDERS):,} orders arrived, once each and in order.")
        show("$ shunt stats", self.daemon.shunt("stats").stdout.split("\nqueues")[0])


def main() -> None:
    # Exiting by an exception takes the lab down on the way out.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with Lab() as lab:
        demo = Demo(lab)
        demo.show_routing()
        stream = demo.shop.start("send", demo.daemon, "--to=Orders")
        demo.show_failover(stream)
        demo.show_reload(stream)
        stream.finish()
        demo.show_outcome()
        lab.audit()


if __name__ == "__main__":
    main()
