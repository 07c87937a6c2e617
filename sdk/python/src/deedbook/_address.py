"""Where a server is, and how to trust it."""

import http.client
import os
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from ._errors import Invalid


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca`, the system's authorities are trusted."""

    ca: str | os.PathLike[str] | None = None
    client_cert: str | os.PathLike[str] | None = None
    client_key: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if (self.client_cert is None) != (self.client_key is None):
            raise Invalid("give both client_cert and client_key, or neither")


class Address:
    """`http://HOST:PORT`, `https://HOST:PORT`, or `unix:PATH` for a ledger folder's socket."""

    def __init__(self, url: str, tls: Tls | None) -> None:
        try:
            parts = urlsplit(url)
            usual_port = 443 if parts.scheme == "https" else 80
            self.port = usual_port if parts.port is None else parts.port
            self.host = (parts.hostname or "").encode("idna").decode()
        except ValueError:
            raise Invalid("the server's URL has a malformed host or port") from None
        path = url.removeprefix("unix:") if url.startswith("unix:") else ""
        self.socket = path and os.path.abspath(path)
        extra = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
        is_network = parts.scheme in ("http", "https") and self.host and self.port and not extra
        if not (self.socket or is_network):
            raise Invalid("a server is http://HOST:PORT, https://HOST:PORT or unix:PATH")
        if tls and parts.scheme != "https":
            raise Invalid(f"TLS files were given, but {url} is not an https:// URL")
        self.url = url
        self._tls = tls or Tls(ca=os.environ.get("DEEDBOOK_CA") or None)
        self.context = self._load_context() if parts.scheme == "https" else None

    def _load_context(self) -> ssl.SSLContext:
        tls = self._tls
        try:
            context = ssl.create_default_context(cafile=tls.ca and os.fspath(tls.ca))
            if tls.client_cert:
                context.load_cert_chain(tls.client_cert, tls.client_key)
        except OSError as error:
            raise Invalid(f"cannot load {tls}: {error}") from None
        return context

    def connect(self, timeout: float) -> http.client.HTTPConnection:
        """http.client follows no redirect, so a token goes to this server alone."""
        if self.context:
            return http.client.HTTPSConnection(
                self.host, self.port, timeout=timeout, context=self.context
            )
        connection = http.client.HTTPConnection(self.host or "localhost", self.port, timeout)
        if self.socket:
            with socket.socket(socket.AF_UNIX) as local:
                local.settimeout(timeout)
                local.connect(self.socket)
                connection.sock = local.dup()
        return connection

    def pem_files(self) -> list[bytes | None]:
        """The authorities, the client's key and its certificate, as gRPC takes them."""
        # gRPC would trust a bundle of its own, so that reads and writes could disagree.
        ca = self._tls.ca or ssl.get_default_verify_paths().cafile
        paths = ca, self._tls.client_key, self._tls.client_cert
        return [Path(path).read_bytes() if path else None for path in paths]
