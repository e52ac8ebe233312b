"""What `meson install` leaves, used away from the checkout, and the Debian packaging's lists."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import daemon as daemons
from harness import parties
from harness.daemon import BUILD, ROOT, SHUNT, run
from harness.parties import numbered, shop_and_orders

NOBODY = 65534


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix():
    with tempfile.TemporaryDirectory(prefix="shunt-installed-") as directory:
        os.chmod(directory, 0o755)
        output("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", directory)
        yield Path(directory, "usr/local")


def settings(text, key):
    return " ".join(re.findall(rf"^{key}=(.*)", text, re.M)).split()


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_the_installed_daemon_forwards_with_only_the_units_privileges(lab, prefix, driver,
                                                                      monkeypatch):
    unit = (prefix / "lib/systemd/system/shuntd.service").read_text()
    assert settings(unit, "CapabilityBoundingSet") == []
    drop_in = (prefix / f"share/shunt/drivers/{driver}.conf").read_text()
    granted = settings(drop_in, "AmbientCapabilities")
    capabilities = ",".join(["-all", *(f"+{name[4:].lower()}" for name in granted)])

    # LeakSanitizer reads its suppressions as the daemon's user, who may not reach the checkout.
    lab.directory.chmod(0o755)
    monkeypatch.setenv("LSAN_OPTIONS", "print_suppressions=0:suppressions="
                       + shutil.copy(ROOT / "tests/leaks.supp", lab.directory))
    launcher = lab.directory / "shuntd"
    launcher.write_text("#!/bin/sh\ncd / && exec " + shlex.join([
        "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--no-new-privs",
        "--pdeathsig=keep", *(f"--{kind}={capabilities}"
                              for kind in ("bounding-set", "inh-caps", "ambient-caps")),
        str(prefix / "bin/shuntd")]) + ' "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setattr(daemons, "SHUNTD", launcher)
    for module in daemons, parties:
        monkeypatch.setattr(module, "SHUNT", prefix / "bin/shunt")

    shop, orders = shop_and_orders(lab)
    daemon = lab.shuntd(shop.route(), orders.route(), driver=driver, start=False)
    os.chown(daemon.directory, NOBODY, NOBODY)
    daemon.eal[-1] += "".join(re.findall(r',xdp_prog=[^"]+', drop_in))
    daemon.start()
    if cleaning := settings(drop_in, "ExecStartPre"):
        daemon.kill()
        daemon.host.run(" ".join(cleaning).replace("${INTERFACE}", "eth0"))
        daemon.start()
    assert f"Uid:\t{NOBODY}" in Path(f"/proc/{daemon.process.pid}/status").read_text()
    receiver = orders.start("recv", daemon, "--count", 100)
    sender = shop.start("send", daemon, "--to", "Orders")
    sender.write(numbered(0, 100))
    sender.finish()
    receiver.finish()
    assert receiver.lines == numbered(0, 100)
    assert daemon.reload()["routes"] == 2


def test_installed_examples_load_and_libshunt_links(prefix, tmp_path):
    examples = list(prefix.glob("share/shunt/example-*.xml"))
    assert len(examples) == 7 and (prefix / "share/shunt/shunt.xsd").exists()
    assert len(list(prefix.glob("share/shunt/monitoring/*"))) > 0
    for example in examples:
        output(prefix / "bin/shunt", "check", "--config", example, cwd="/")

    description, = prefix.rglob("shunt.pc")
    flags = output("pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs",
                   description).split()
    output("cc", "-x", "c", "-", "-o", tmp_path / "program", "-Wl,--allow-shlib-undefined", *flags,
           input="#include <shunt.h>\nint main(void) { shunt_close(0); }")


@pytest.mark.parametrize("unit", ["shuntd.service", "shunt-announce.service"])
def test_the_units_are_valid_and_confined(prefix, unit):
    with_prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/local && exec "$@"',
                   prefix, "systemd-analyze"]
    path = f"/usr/local/lib/systemd/system/{unit}"
    verified = run(*with_prefix, "verify", "--man=no", path)
    assert verified.returncode == 0 and "shunt" not in verified.stderr, verified.stderr
    output(*with_prefix, "security", "--offline=yes", "--threshold=20", path)


def complete(prefix, *words, cwd="/"):
    script = """
        source /usr/share/bash-completion/bash_completion; source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE=$*; COMP_POINT=${#COMP_LINE}
        _shunt "$1"; echo "${COMPREPLY[@]}"
    """
    return output("bash", "-c", script, prefix / "share/bash-completion/completions" / words[0],
                  prefix / "bin" / words[0], *words[1:], cwd=cwd).split()


def test_man_pages_and_completion_have_every_command_and_option(prefix, tmp_path):
    commands = re.findall(r"^  ([a-z]+)  ", output(SHUNT, "--help"), re.M)
    assert "doctor" in commands and complete(prefix, "shunt", "") == commands
    for program, *command in [["shuntd"], ["shunt-gen"], *(["shunt", name] for name in commands)]:
        text = output(prefix / "bin" / program, *command, "--help")
        options = set(re.findall(r"^  (--[a-z-]+)", text, re.M))
        page = next(prefix.glob(f"share/man/man?/{program}.?")).read_text().replace("\\-", "-")
        if command:
            page = page.split(f'.SS "shunt {command[0]}:"')[1].split("\n.S")[0]
        assert options and options == set(re.findall(r"^\.[TH]P\n\\fB(--[a-z-]+)", page, re.M))
        if command in ([], ["send"]):
            assert set(complete(prefix, program, *command, "--")) == options | {"--help"}

    (tmp_path / "routes.sql").touch()
    assert complete(prefix, "shunt", "check", "--config", "r", cwd=tmp_path) == ["routes.sql"]
    assert complete(prefix, "shunt", "import", "r", cwd=tmp_path) == ["routes.sql"]
    assert complete(prefix, "shunt", "send", "--to", "", cwd=tmp_path) == []


def test_the_debian_packaging_agrees_with_the_build():
    listed = (line.split() for line in (ROOT / "scripts/packages.txt").read_text().splitlines())
    needed = {name for name, *groups in listed if name != "#" and "build" in groups}
    declared = re.findall(r"^ ([a-z0-9.+-]+),", (ROOT / "debian/control").read_text()
                          .split("\n\n")[0], re.M)
    assert needed - set(declared) == {"gcc", "libc6-dev"}, "add it to debian/control too"
    version = output(SHUNT, "--version").split()[1]
    assert (ROOT / "debian/changelog").read_text().startswith(f"shunt ({version})")
