"""Who may do what: tokens, the sign-in cookie, and the checks that keep other web sites out."""

from __future__ import annotations

import functools
import ipaddress
import re
import time
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

import sqlalchemy as sa
from fastapi import Request, Response

from .blocking import Batcher
from .errors import Refusal
from .settings import Settings
from .store import tokens
from .store.tokens import Token

COOKIE = "warptune_token"
_COOKIE_SECONDS = 30 * 86_400
_SAFE_METHODS = ("GET", "HEAD")
_PUBLIC_PATHS = ("/healthz", "/signin", "/signout")


@functools.lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class AccessControl:
    def __init__(self, settings: Settings) -> None:
        self._exposed = not is_loopback(settings.host)
        self._allowed = {name.strip().lower() for name in settings.allowed_hosts.split(",") if name.strip()}
        self._tokens: Mapping[str, Token] = {}
        self._read_at = float("-inf")
        self.reader = Batcher(self._read, settings)

    def _read(self, connection: sa.Connection, _: Sequence[None]) -> None:
        began = time.monotonic()
        found = tokens.by_digest(connection)
        if began > self._read_at:  # a query that was given up may still end, after a later one
            self._tokens, self._read_at = found, began

    async def identify(self, request: Request) -> Token | None:
        """Set `request.state.access`, and return the caller's token if it has a valid one."""
        if time.monotonic() - self._read_at >= tokens.CACHE_SECONDS:
            await self.reader.get(None)
        known = request.state.tokens = self._tokens
        # Revoked tokens count: revoking the last one must not open the service to all.
        if not known and not self._exposed:
            request.state.access = "open"
            return None
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        token = _valid(known, secret if scheme.lower() == "bearer" else request.cookies.get(COOKIE, ""))
        request.state.access = token.scope if token else None
        return token

    def check(self, request: Request) -> None:
        """Raise unless the request, once identified, may go on."""
        access, path, headers = request.state.access, request.scope["path"], request.headers
        host = headers.get("host", "").lower()
        # With no token to ask for, a name that an attacker points at 127.0.0.1 is all that it takes.
        if access == "open" and not is_loopback(name := _hostname(f"//{host}")) and name not in self._allowed:
            raise Refusal(403, "foreign_host", "this service answers only to localhost; see WARPTUNE_ALLOWED_HOSTS")
        origin = headers.get("origin")
        if origin is not None and origin.lower().partition("://")[2] != host and _hostname(origin) not in self._allowed:
            raise Refusal(403, "foreign_origin", "requests from other web sites are refused")
        if request.method not in _SAFE_METHODS and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise Refusal(403, "foreign_origin", "requests from other web sites are refused")
        if path in _PUBLIC_PATHS or path.startswith("/static/"):
            return
        if access is None:
            given = "authorization" in headers
            detail = "the token is unknown or revoked" if given else "send a token as `Authorization: Bearer TOKEN`"
            raise Refusal(401, "unauthorized", detail)
        if access == "read" and request.method not in _SAFE_METHODS and path not in ("/v1/lookup", "/v1/profile"):
            raise Refusal(403, "read_only_token", "this needs a write token")


def _hostname(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else parts.hostname or ""


def _valid(known: Mapping[str, Token], secret: str) -> Token | None:
    token = known.get(tokens.digest(secret.strip()))
    return token if token and token.revoked_at is None else None


def sign_in(request: Request, response: Response, secret: str) -> bool:
    """Set the cookie if the secret is that of a valid token."""
    if _valid(request.state.tokens, secret) is None:
        return False
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
    response.set_cookie(COOKIE, secret.strip(), _COOKIE_SECONDS, secure=secure, httponly=True, samesite="lax")
    return True


def sign_out(response: Response) -> None:
    response.delete_cookie(COOKIE, httponly=True, samesite="lax")


def safe_next(path: str | None) -> str:
    """Where to go after signing in: a path on this site, never another site."""
    return path if path and re.fullmatch(r"/(?!/)[!-\[\]-~]*", path) else "/"
