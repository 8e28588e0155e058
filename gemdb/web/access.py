"""Who may use the server, and for what."""

import ipaddress
import re
import secrets
import socket
from dataclasses import dataclass

from fastapi import HTTPException, Request

from gemdb.errors import InputError

SHORTEST_TOKEN = 12  # Guesses are not limited, so a token needs this many characters to be safe.
ANY_ORIGIN = "*"
# These are sent by POST, though they change nothing.
_QUERIES = ("/api/search", "/api/knn", "/api/locate", "/api/read")
# Reading these takes the token too: people's voices, their music and their folder, and the one
# answer that can keep a core busy for minutes.
_PRIVATE = ("/api/labels", "/api/sound", "/api/sync", "/api/duplicates")
_ORIGIN = re.compile(r"([a-z][a-z\d+.-]*)://([a-z\d_.-]+|\[[\da-f:.]+\])(:\d+)?/?")
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


@dataclass(frozen=True)
class Access:
    """Who may use a server, and for what.

    The server answers to the host `names`, besides localhost and IP addresses.
    With a `token`, changes, kept hums and recordings need it. Without one, they are only for the
    server's own page and for programs on this machine. With `readonly`, nothing can be changed.
    The pages of the `origins`, such as "https://app.example", may search and browse, and do the
    rest with the token. The origin "*" is every website, and the server must then have a token.
    """

    names: frozenset[str] = frozenset()
    token: str | None = None
    readonly: bool = False
    origins: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        object.__setattr__(self, "origins", frozenset(map(_as_browsers_spell_it, self.origins)))
        if ANY_ORIGIN in self.origins and self.token is None:
            raise InputError("a server that every website may call needs a token")

    @classmethod
    def on(
        cls,
        host: str,
        *,
        names: tuple[str, ...] = (),
        token: str | None = None,
        readonly: bool = False,
        origins: tuple[str, ...] = (),
    ) -> "Access":
        """The rules for a server that listens on `host`; the other parameters are the fields.

        If strangers can reach the server and no `token` is given, a random one is made.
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
        # Even on a loopback address, a name means that a proxy lets others in.
        if names or ANY_ORIGIN in origins:
            token = token or secrets.token_urlsafe(18)
        return cls(
            frozenset(_host_name(name) for name in names), token, readonly, frozenset(origins)
        )

    def check(self, request: Request) -> None:
        """Raise an `HTTPException` unless the request is allowed. Any change needs the token."""
        path = path_of(request)
        self._check_host(request)
        self._check_origin(request, path)
        changes = request.method not in ("GET", "HEAD") and path.rstrip("/") not in _QUERIES
        if changes and self.readonly:
            raise HTTPException(403, "this server is read-only")
        if changes or path.startswith(_PRIVATE):
            self._check_owner(request)

    def _check_owner(self, request: Request) -> None:
        """The owner is whoever has the token or, if there is none, is on this machine."""
        if self.token is None and (_is_from_afar(request) or _has_other_origin(request)):
            raise HTTPException(
                403,
                "a server with no token allows this to no other machine, proxy or website; "
                "give it a token",
            )
        if not self._has_token(request):
            raise HTTPException(
                401,
                "this needs the token that the server printed when it started; "
                "send it as 'Authorization: Bearer TOKEN'",
                {"WWW-Authenticate": "Bearer"},
            )

    def _check_origin(self, request: Request, path: str) -> None:
        """Refuse what a browser says that another site sent, except a link to the front page."""
        headers = request.headers
        origin = headers.get("origin")
        if origin is not None and self.origins & {origin, ANY_ORIGIN}:
            return
        other_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if _has_other_origin(request) or (other_site and path != "/"):
            raise HTTPException(
                403, "requests from other websites are refused; --allow-origin lets one in"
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


def path_of(request: Request) -> str:
    """The request's path, without the prefix that the application is mounted under."""
    return request.scope["path"].removeprefix(request.scope.get("root_path", ""))


def _as_browsers_spell_it(origin: str) -> str:
    """`HTTPS://App.example:443/` is `https://app.example`."""
    if origin == ANY_ORIGIN:
        return origin
    parts = _ORIGIN.fullmatch(origin.strip().lower())
    if parts is None:
        raise InputError(
            f"{origin!r} is not an origin; give a scheme, a host and any port, "
            "as in https://app.example or http://localhost:3000"
        )
    scheme, host, port = parts.groups("")
    return f"{scheme}://{host}{'' if port == _DEFAULT_PORTS.get(scheme) else port}"


def _has_other_origin(request: Request) -> bool:
    """Whether a browser says that the page of another website sent the request."""
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers["host"].lower()


def _is_from_afar(request: Request) -> bool:
    """Whether the request comes from another machine, or through a proxy, which hides its sender.

    nginx adds no header unless it is told to, but then speaks HTTP/1.0, which no browser does.
    """
    has_proxy_header = any(name in request.headers for name in _PROXY_HEADERS)
    if has_proxy_header or request.scope.get("http_version") == "1.0":
        return True
    address = request.client and _address(request.client.host)
    return bool(address and not (getattr(address, "ipv4_mapped", None) or address).is_loopback)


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
