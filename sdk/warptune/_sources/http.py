"""Requests to the service: deadlines, retries, and problem documents as exceptions."""

from __future__ import annotations

import email.utils
import itertools
import json
import numbers
import queue
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import httpx

from warptune_compiler.core.errors import ArgumentError, Problem, ServiceError

from .refusals import Refused, SpecRefused, Unreachable

ATTEMPTS = 4
FIRST_PAUSE = 0.05
MAX_REPLY_BYTES = 2**26
# The service asks for these to be sent again. After a 503 a submission may have made its job, which the repeat joins.
_TRY_AGAIN = (429, 503)
_SERVER_FAULTS = (500, 502, 504)
_MAY_EXIST = "; the request may still have taken effect, and repeating it is harmless"


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    body: Any  # None unless it is JSON


class Connection:
    def __init__(self, url: str, token: str | None, transport: httpx.BaseTransport | None, patience: float) -> None:
        self.patience = patience  # seconds, for requests that have no fallback
        try:
            base = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise ArgumentError(f"the service's URL cannot be read: {error}") from None
        if base.query or base.fragment:
            raise ArgumentError("the service's URL must be like http://HOST:8750, with no ? or # part")
        # For messages and cache keys, so without any password.
        self.url = str(base.copy_with(username=None, password=None)).rstrip("/")
        if base.scheme not in ("http", "https") or not base.host or not 0 <= (base.port or 0) < 2**16:
            raise ArgumentError(f"the service's URL must be like http://HOST:8750, but is {self.url}")
        if token and not (token.isascii() and token.isprintable()):
            raise ArgumentError("the token has characters that no token has")
        self._client = httpx.Client(
            base_url=base,
            headers={"User-Agent": "warptune-client"} | ({"Authorization": f"Bearer {token}"} if token else {}),
            transport=transport,
            verify=base.scheme == "https",  # loading certificates is slow, and redirects are not followed
            trust_env=base.host not in ("localhost", "127.0.0.1", "::1"),  # no proxy can reach our loopback
        )

    @property
    def is_closed(self) -> bool:
        return self._client.is_closed

    def close(self) -> None:
        self._client.close()

    def fetch(self, method: str, path: str, timeout: float | None = None, **options: Any) -> dict[str, Any]:
        """The reply's JSON object. `options` are those of `request`."""
        body = self.request(method, path, timeout or self.patience, **options).body
        if not isinstance(body, dict):
            raise ServiceError(f"the reply from {self.url} is not a JSON object; is that a warptune service?")
        return body

    def items(self, path: str, **params: Any) -> Iterator[dict[str, Any]]:
        """Every item of a list; pages are fetched as needed."""
        cursor = None
        while True:
            page = self.fetch("GET", path, params={**params, "cursor": cursor})
            if not isinstance(page.get("items"), list):
                raise ServiceError(f"the reply from {self.url} is not a list; is that a warptune service?")
            yield from page["items"]
            if not (cursor := page.get("next")):
                return

    def request(
        self,
        method: str,
        path: str,
        timeout: float,
        *,
        body: Any = None,
        params: Mapping[str, Any] | None = None,
        etag: str | None = None,
        safe: bool = True,
    ) -> Reply:
        """A 2xx or 304 reply within `timeout` seconds, retries included; else ServiceError."""
        if self._client.is_closed:
            raise ServiceError("this client has been closed")
        deadline = time.monotonic() + timeout
        headers = {"Content-Type": "application/json"} | ({"If-None-Match": etag} if etag else {})
        try:
            query = httpx.QueryParams({name: value for name, value in (params or {}).items() if value is not None})
            str(query)  # httpx would find half a surrogate pair only later
            content = None if body is None else json.dumps(body, allow_nan=False, default=_plain)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"the request cannot be written: {error}") from None
        doubt, note = "", "" if safe else _MAY_EXIST
        for attempt in itertools.count(1):
            pause, attempts = FIRST_PAUSE * 2 ** (attempt - 1), ATTEMPTS if safe else 1
            left = max(deadline - time.monotonic(), 0.001)
            request = self._client.build_request(
                method, path, content=content, params=query or None, headers=headers, timeout=left
            )
            try:
                reply = self._exchange(request, left)
            except (queue.Empty, httpx.TimeoutException):
                raise Unreachable(f"the service at {self.url} did not answer within {timeout:g} s{note}") from None
            except httpx.HTTPError as error:
                doubt = doubt if isinstance(error, httpx.ConnectError) else note
                failure = Unreachable(f"cannot reach the service at {self.url}: {error}{doubt}")
                attempts = 2 if isinstance(error, httpx.ConnectError) else attempts
            else:
                if 200 <= reply.status < 300 or reply.status == 304:
                    return reply
                if reply.status not in _TRY_AGAIN + _SERVER_FAULTS:
                    raise self._refusal(reply)
                asked = _retry_after(reply.headers.get("Retry-After", ""))
                doubt = doubt if reply.status == 429 else note
                failure = Unreachable(f"{self._refusal(reply)}{doubt}", asked)
                pause, attempts = max(pause, asked), ATTEMPTS if reply.status in _TRY_AGAIN else attempts
            if attempt >= attempts or time.monotonic() + pause >= deadline:
                break
            time.sleep(pause)
        raise failure

    def _exchange(self, request: httpx.Request, seconds: float) -> Reply:
        """In a thread, since httpx's timeouts bound neither a name lookup nor a reply that trickles."""
        outcome: queue.SimpleQueue[Reply | Exception] = queue.SimpleQueue()
        deadline = time.monotonic() + seconds

        def send() -> None:
            try:
                outcome.put(self._receive(request, deadline))
            except Exception as error:
                outcome.put(error)

        threading.Thread(target=send, name="warptune request", daemon=True).start()
        if isinstance(reply := outcome.get(timeout=seconds), Exception):
            raise reply
        return reply

    def _receive(self, request: httpx.Request, deadline: float) -> Reply:
        response, data = self._client.send(request, stream=True), bytearray()
        try:
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > MAX_REPLY_BYTES:
                    raise ServiceError(f"the reply from {self.url} has over {MAX_REPLY_BYTES:,} bytes")
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("the reply is too slow")
        finally:
            response.close()
        try:
            return Reply(response.status_code, response.headers, json.loads(data))
        except (ValueError, RecursionError):
            return Reply(response.status_code, response.headers, None)

    def _refusal(self, reply: Reply) -> ServiceError:
        problem = reply.body if isinstance(reply.body, dict) else {}
        detail = str(problem.get("detail") or httpx.codes.get_reason_phrase(reply.status))[:4000]
        if reply.status == 422:
            return SpecRefused(detail, _problems(problem.get("errors")))
        hint = " (pass token=, or set WARPTUNE_TOKEN)" if reply.status == 401 else ""
        return Refused(f"the service at {self.url} answered {reply.status}: {detail}{hint}", reply.status)


def _plain(value: Any) -> float:
    """NumPy's numbers, as a budget or a seed."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"it holds a {type(value).__name__}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _problems(errors: Any) -> tuple[Problem, ...]:
    items = [item for item in errors if isinstance(item, dict)] if isinstance(errors, list) else []
    return tuple(Problem(str(e.get("field")), str(e.get("message")), e.get("line"), e.get("column")) for e in items)


def _retry_after(header: str) -> float:
    """Seconds, from either a number or a date."""
    try:
        return max(0.0, float(header))
    except ValueError:
        date = email.utils.parsedate_tz(header)
        return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else 0.0
