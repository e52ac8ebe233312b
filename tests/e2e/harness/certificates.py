"""Certificates, made by the very commands that the manual gives."""

import re
import ssl
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

MANUAL = Path(__file__).parents[3] / "docs" / "tls.md"


@dataclass
class Identity:
    certificate: Path
    key: Path
    ca: Path

    def attributes(self) -> dict[str, Any]:
        """For <endpoint>."""
        return {"encryption": None, **asdict(self)}

    def options(self) -> list[str]:
        """For a command."""
        return [f"--{name}={path}" for name, path in asdict(self).items()]

    def context(self, server: bool = False) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self.ca)
        context.load_cert_chain(self.certificate, self.key)
        return context


class Authority:
    def __init__(self, directory: Path, name: str = "ca") -> None:
        self.directory = directory
        self.name = name
        self.certificate = directory / f"{name}.pem"
        self._run(f"make_ca {name}")

    def issue(self, name: str, *addresses: str, is_expired: bool = False) -> Identity:
        """`addresses` are IP addresses and host names."""
        names = ",".join(("IP:" if a[0].isdigit() or ":" in a else "DNS:") + a for a in addresses)
        self._run(f"make_certificate {self.name} {name} {names}")
        if is_expired:
            self._run(f"openssl x509 -x509toreq -in {name}.pem -key {name}.key -out old.csr "
                      f"-copy_extensions copy; openssl x509 -req -in old.csr -days -1 "
                      f"-copy_extensions copy -CA {self.name}.pem -CAkey {self.name}.key "
                      f"-out {name}.pem")
        return Identity(self.directory / f"{name}.pem", self.directory / f"{name}.key",
                        self.certificate)

    def _run(self, command: str) -> None:
        functions = re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)[0]
        subprocess.run(["sh", "-ec", functions + command], cwd=self.directory, check=True,
                       capture_output=True)
