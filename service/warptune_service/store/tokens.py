"""Access tokens. A secret is 256 random bits, so one round of SHA-256 is all that its stored form needs."""

from __future__ import annotations

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from .database import now
from .tables import tokens

SCOPES = ("read", "write")
SECRET_PATTERN = r"wt_[0-9a-f]{64}"
CACHE_SECONDS = 0.25
"""How long a server goes on using the tokens that it has read."""


@dataclass(frozen=True)
class Token:
    id: str
    name: str
    scope: str
    created_at: datetime
    revoked_at: datetime | None


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(connection: sa.Connection, scope: str, name: str) -> tuple[Token, str]:
    secret = f"wt_{secrets.token_hex(32)}"
    values = {"id": secrets.token_hex(6), "digest": digest(secret), "name": name, "scope": scope}
    connection.execute(tokens.insert().values(**values, created_at=now(connection)))
    return by_digest(connection)[digest(secret)], secret


def revoke(connection: sa.Connection, token_id: str) -> Token | None:
    active = (tokens.c.id == token_id) & tokens.c.revoked_at.is_(None)
    connection.execute(tokens.update().where(active).values(revoked_at=now(connection)))
    return next((token for token in by_digest(connection).values() if token.id == token_id), None)


def by_digest(connection: sa.Connection) -> dict[str, Token]:
    """Every token, revoked ones too, oldest first."""
    return {
        row.digest: Token(
            row.id,
            row.name,
            row.scope,
            datetime.fromtimestamp(row.created_at, UTC),
            row.revoked_at and datetime.fromtimestamp(row.revoked_at, UTC),
        )
        for row in connection.execute(sa.select(tokens).order_by(tokens.c.created_at))
    }
