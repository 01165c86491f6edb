"""A throwaway certificate authority for the origin."""

from __future__ import annotations

import ipaddress
import secrets
import ssl
import threading
from pathlib import Path

from .sandbox import run_tool


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def issue(certificate: Path, key: Path, subject: str, *extensions: str, issuer: Path | None = None,
          algorithm: str = "ec") -> None:
    """Make a key and its certificate. The key of `issuer` is the ca.key beside it.

    This takes two commands, because `openssl req` can sign with a CA only from OpenSSL 3 on.
    """
    config = Path(f"{certificate}.cnf")
    config.write_text("\n".join([
        "subjectKeyIdentifier=hash", "authorityKeyIdentifier=keyid" if issuer else "", *extensions,
        "[req]", "distinguished_name=req", ""]))
    curve = ["-pkeyopt", "ec_paramgen_curve:P-256"] if algorithm == "ec" else []
    request = run_tool("openssl", "req", "-new", "-config", config, "-nodes", "-subj", subject,
                       "-newkey", algorithm, *curve, "-keyout", key)
    signer = ["-CA", issuer, "-CAkey", issuer.with_name("ca.key")] if issuer else ["-signkey", key]
    run_tool("openssl", "x509", "-req", "-days", "30", "-set_serial", str(secrets.randbits(63)),
             "-extfile", config, *map(str, signer), "-out", certificate, stdin=request.encode())


class Authority:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.certificate = directory / "ca.pem"
        self._directory = directory
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._lock = threading.Lock()
        issue(self.certificate, directory / "ca.key", f"/CN=Test CA {directory.name}",
              "basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")

    def context(self, host: str) -> ssl.SSLContext:
        """A server's TLS settings, with a certificate for this host."""
        with self._lock:
            if host not in self._contexts:
                stem = f"host-{len(self._contexts)}"
                issue(self._directory / f"{stem}.pem", self._directory / f"{stem}.key",
                      "/CN=Test origin", "basicConstraints=CA:FALSE",
                      f"subjectAltName={'IP' if is_address(host) else 'DNS'}:{host}",
                      issuer=self.certificate)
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
