"""The one middleware: admits or refuses each request, then counts and logs it."""

from __future__ import annotations

import asyncio
import logging
import math
import time

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..access import AccessControl
from ..errors import Refusal, Unavailable
from ..settings import Settings
from .metrics import Metrics
from .problems import refuse

log = logging.getLogger(__name__)

POLICY = "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
_HEADERS = (
    (b"content-security-policy", POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
)
_BODY_SECONDS = 30
_BURST_SECONDS = 2
_CLIENTS = 10_000


class RateLimit:
    """A token bucket for each client."""

    def __init__(self, per_second: float) -> None:
        self._rate, self._burst = per_second, max(1.0, per_second * _BURST_SECONDS)
        self._buckets: dict[str, tuple[float, float]] = {}  # in order of last use

    def spend(self, client: str, now: float) -> None:
        if not self._rate:
            return
        left, then = self._buckets.pop(client, (self._burst, now))
        left = min(self._burst, left + (now - then) * self._rate)
        self._buckets[client] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _CLIENTS:
            del self._buckets[next(iter(self._buckets))]
        if left < 1:
            detail = f"too many requests: the limit is {self._rate:g} a second"
            raise Refusal(429, "rate_limited", detail, retry_after=math.ceil((1 - left) / self._rate))


class RequestGuard:
    def __init__(self, app: ASGIApp, settings: Settings, access: AccessControl, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics
        self._rate = RateLimit(settings.max_requests_per_second)
        self._max_body = settings.max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if (b"x-forwarded-proto", b"https") in scope["headers"]:  # a false claim changes only the caller's own reply
            scope["scheme"] = "https"
        began, status, request = time.perf_counter(), 0, Request(scope, receive)

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], message.get("headers", [])
                present = {name for name, _ in headers}
                message["headers"] = [*headers, *(header for header in _HEADERS if header[0] not in present)]
                self._note(scope, status, time.perf_counter() - began)
            await send(message)

        try:
            await self._app(scope, await self._admit(request), reply)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(error, Refusal):
                log.exception("request hit a bug", extra={"method": scope["method"], "path": scope["path"]})
                error = Refusal(500, "internal_error", "the service hit a bug; its log has the details")
            if not status:
                await refuse(request, error)(scope, receive, reply)

    async def _admit(self, request: Request) -> Receive:
        try:
            token = await self._access.identify(request)
        except Unavailable:
            if request.method == "GET" and request.scope["path"].startswith("/static/"):
                return request.receive  # public files, which the page that reports the outage needs
            raise
        if request.scope["path"] != "/healthz":
            client = token.id if token else request.client.host if request.client else ""
            self._rate.spend(client, time.monotonic())
        self._access.check(request)
        length = request.headers.get("content-length")
        if length is None and "transfer-encoding" not in request.headers:
            return request.receive
        if length and length.isdecimal() and (len(length) > 20 or int(length) > self._max_body):
            raise self._too_large()
        messages = [{"type": "http.request", "body": await self._read_body(request)}]

        async def replay() -> Message:
            return messages.pop() if messages else await request.receive()

        return replay

    async def _read_body(self, request: Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > self._max_body:
                        raise self._too_large()
        except TimeoutError:
            raise Refusal(408, "slow_body", f"the body did not arrive within {_BODY_SECONDS} seconds") from None
        return bytes(body)

    def _too_large(self) -> Refusal:
        return Refusal(413, "body_too_large", f"the body is over the limit of {self._max_body:,} bytes")

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        self._metrics.observe(scope["method"], getattr(scope.get("route"), "path", "other"), status, seconds)
        routine = status < 400 and (scope["method"] == "GET" or scope["path"] == "/v1/lookup")
        level = logging.DEBUG if routine or status == 429 else logging.INFO
        if log.isEnabledFor(level):  # never the query or a header: either may hold a secret
            fields = {"method": scope["method"], "path": scope["path"][:200], "status": status}
            log.log(level, "request", extra={**fields, "ms": round(seconds * 1000, 1)})
