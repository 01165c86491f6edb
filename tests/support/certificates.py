"""A throwaway certificate authority for the origin."""

import ipaddress
import ssl
import threading
from pathlib import Path

from .process import Argument
from .sandbox import run_tool


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


class Authority:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.certificate = directory / "ca.pem"
        self._directory = directory
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._lock = threading.Lock()
        self._issue("ca", f"Test CA {directory.name}",
                    "-addext", "basicConstraints=critical,CA:TRUE",
                    "-addext", "keyUsage=critical,keyCertSign")

    def context(self, host: str) -> ssl.SSLContext:
        """A server's TLS settings, with a certificate for this host."""
        with self._lock:
            if host not in self._contexts:
                stem = f"host-{len(self._contexts)}"
                self._issue(stem, "Test origin",
                            "-CA", self.certificate, "-CAkey", self._directory / "ca.key",
                            "-addext", "basicConstraints=CA:FALSE", "-addext",
                            f"subjectAltName={'IP' if is_address(host) else 'DNS'}:{host}")
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(
                    self._directory / f"{stem}.pem", self._directory / f"{stem}.key")
                self._contexts[host] = context
            return self._contexts[host]

    def files(self, host: str) -> tuple[str, str]:
        """That certificate and its key, for another program."""
        self.context(host)
        stem = self._directory / f"host-{list(self._contexts).index(host)}"
        return f"{stem}.pem", f"{stem}.key"

    def _issue(self, stem: str, name: str, *options: Argument) -> None:
        run_tool("openssl", "req", "-x509", "-config", "/dev/null", "-days", "30", "-nodes",
                 "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}",
                 "-keyout", self._directory / f"{stem}.key",
                 "-out", self._directory / f"{stem}.pem", *options)
