"""Who may use the server, and for what."""

import ipaddress
import secrets
import socket
from dataclasses import dataclass

from fastapi import HTTPException, Request

from gemdb.errors import InputError

SHORTEST_TOKEN = 12  # Characters. Tries are not limited, so a token must be too long to guess.
_QUERIES = ("/api/search", "/api/knn", "/api/locate")  # Sent by POST, though they change nothing.
_PRIVATE = "/api/labels"  # People's voices: reading them takes the token too.


@dataclass(frozen=True)
class Access:
    """The `names` that the server answers to, besides localhost and IP addresses.

    With a `token`, changes and kept hums need it. With `readonly`, nothing can be changed.
    """

    names: frozenset[str] = frozenset()
    token: str | None = None
    readonly: bool = False

    @classmethod
    def on(
        cls,
        host: str,
        *,
        names: tuple[str, ...] = (),
        token: str | None = None,
        readonly: bool = False,
    ) -> "Access":
        """The rules for a server that listens on `host`; the other parameters are the fields.

        If other machines can reach the server and no `token` is given, a random one is made.
        """
        if token is not None and not (
            len(token) >= SHORTEST_TOKEN and all("!" <= character <= "~" for character in token)
        ):
            raise InputError(
                f"a token needs {SHORTEST_TOKEN} or more ASCII characters, and no spaces"
            )
        if not _is_loopback(host):
            machine = socket.gethostname()
            names = (*names, host, machine, f"{machine}.local")
        if names:  # Even on a loopback address: a name there means that a proxy lets others in.
            token = token or secrets.token_urlsafe(18)
        return cls(frozenset(_host_name(name) for name in names), token, readonly)

    def check(self, request: Request) -> None:
        """Raise an `HTTPException` unless the request is allowed. Any change needs the token."""
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        self._check_host(request)
        _check_origin(request, path)
        changes = request.method not in ("GET", "HEAD") and path.rstrip("/") not in _QUERIES
        if changes and self.readonly:
            raise HTTPException(403, "this server is read-only")
        if (changes or path.startswith(_PRIVATE)) and not self._has_token(request):
            raise HTTPException(
                401,
                "this needs the token that the server printed when it started; "
                "send it as 'Authorization: Bearer TOKEN'",
                {"WWW-Authenticate": "Bearer"},
            )

    def _check_host(self, request: Request) -> None:
        """Refuse unknown names, which a website could point at this machine (DNS rebinding)."""
        name = _host_name(request.headers.get("host", ""))
        if name != "localhost" and name not in self.names and _address(name) is None:
            raise HTTPException(
                403, f"this server does not answer to {name!r}; start it with --allow-host NAME"
            )

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return self.token is None or (
            scheme.lower() == "bearer"
            and secrets.compare_digest(given.strip().encode(), self.token.encode())
        )


def _check_origin(request: Request, path: str) -> None:
    """Refuse what a browser says that another site sent, except a link to the front page."""
    headers = request.headers
    origin = headers.get("origin")
    other_origin = origin is not None and origin.partition("://")[2] != headers["host"].lower()
    other_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if other_origin or (other_site and path != "/"):
        raise HTTPException(403, "requests from other websites are refused")


def _host_name(host: str) -> str:
    """`Example.org:80` is `example.org`, and `[::1]:80` is `::1`."""
    name, _, port = host.lower().rpartition(":")
    return (name if name and port.isdecimal() else host.lower()).strip("[]")


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return host.lower() == "localhost" if address is None else address.is_loopback
