"""Who may connect: addresses, the token and TLS."""

import base64
import hmac
import ipaddress
import os
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from streamfuse.errors import SettingsError
from streamfuse.service.refusals import ForbiddenError

TOKEN_VARIABLE = "STREAMFUSE_TOKEN"
ADMIN_VARIABLE = "STREAMFUSE_ADMIN_TOKEN"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """HOST:PORT, with an IPv6 host in brackets. Without a host it is loopback."""
        try:
            parts = urlsplit(f"//:{text}" if text.isdigit() else f"//{text}")
            if parts.port is None or parts.path or parts.username:
                raise ValueError(text)
        except ValueError as error:
            raise SettingsError(
                f"{text!r} is not an address. Give HOST:PORT, such as 127.0.0.1:8000."
            ) from error
        return cls(parts.hostname or "127.0.0.1", parts.port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server(self, family=family, backlog=2048)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise SettingsError(f"Cannot listen on {self}: {reason}.") from error


def is_loopback(host: str) -> bool:
    """By its spelling alone: a name that resolves to loopback now need not do so later."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_token(path: Path | None, variable: str = TOKEN_VARIABLE) -> str | None:
    """From the file if there is one, or else from the environment."""
    if path:
        return checked_token(path.read_text("utf-8-sig", "replace"), f"The token in {path}")
    text = os.environ.get(variable)
    return checked_token(text, variable) if text else None


def checked_token(text: str, subject: str) -> str:
    token = text.strip()
    if not token or not all("!" <= letter <= "~" for letter in token):
        raise SettingsError(f"{subject} must be one word of printable ASCII.")
    return token


class Tls(NamedTuple):
    certificate: Path
    key: Path


@dataclass(frozen=True)
class Access:
    http: Address
    flight: Address
    token: str | None = field(default=None, repr=False)
    tls: Tls | None = None
    admin_token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.token and self.token == self.admin_token:
            raise SettingsError("The admin token must differ from the producers' token.")
        for address in (self.http, self.flight):
            if self.token is None and not is_loopback(address.host):
                raise SettingsError(
                    f"{address} is not a loopback address, so it needs a token. "
                    f"Set {TOKEN_VARIABLE} or give --token-file."
                )

    def admits(self, authorization: str) -> bool:
        """Given the Authorization header: a bearer token, or for browsers the password of HTTP Basic."""
        return self.token is None or any(
            _offers(authorization, own) for own in (self.token, self.admin_token)
        )

    def check_admin(self, authorization: str) -> None:
        """Without an admin token, everyone who is admitted may change the stream."""
        if self.admin_token and not _offers(authorization, self.admin_token):
            raise ForbiddenError("To change the settings, accept a drift or erase takes the admin token.")


def _offers(authorization: str, token: str | None) -> bool:
    scheme, _, credentials = authorization.partition(" ")
    offered = credentials.strip().encode(errors="replace")
    if token is None or scheme.lower() not in ("bearer", "basic"):
        return False
    if scheme.lower() == "basic":
        try:
            offered = base64.b64decode(offered).partition(b":")[2]
        except ValueError:
            return False
    return hmac.compare_digest(offered, token.encode())
