"""The kinds of ServiceError that the client tells apart."""

from __future__ import annotations

from warptune_compiler.core.errors import ServiceError, SpecError


class Unreachable(ServiceError):
    """The service is down, slow or busy, and may be back soon."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refused(ServiceError):
    """The service answered, and will give the same answer again."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class SpecRefused(SpecError, ServiceError):
    """A 422: the service found fault with the spec or the rest of the request."""
