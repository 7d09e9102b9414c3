"""Settings, from arguments and `WARPTUNE_*` variables."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from warptune_runtime.paths import home_dir

from .errors import Refusal, invalid

_EXAMPLES = "use sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WARPTUNE_", env_ignore_empty=True, frozen=True, allow_inf_nan=False)

    db: str | None = Field(None, repr=False)
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8750, ge=0, le=65535)
    allowed_hosts: str = ""
    max_body_bytes: int = Field(2**20, ge=1024)
    max_queued_jobs: int = Field(1000, ge=1)
    max_requests_per_second: float = Field(1000, ge=0)
    db_timeout_seconds: float = Field(4, gt=0)
    heartbeat_seconds: float = Field(2, gt=0)
    expiry_seconds: float = Field(15, gt=0)
    lock_dir: Path = Path("/tmp")  # not $TMPDIR, which differs between the users of one GPU
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    @field_validator("log_level", "log_format", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @property
    def url(self) -> sa.URL:
        """The database's URL with our driver and an absolute path. Messages never repeat it: it may hold a password."""
        if self.db is None:
            return sa.URL.create("sqlite", database=str(home_dir().absolute() / "warptune.db"))
        try:
            url = sa.make_url(self.db)
        except (sa.exc.ArgumentError, ValueError):
            raise _bad(f"the database URL cannot be read; {_EXAMPLES}") from None
        if url.get_backend_name() in ("postgresql", "postgres"):
            if "@" in (url.host or ""):
                raise _bad("the database URL has a second @; write %40 for an @ in the password")
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() != "sqlite":
            raise _bad(f"{url.get_backend_name()} databases are not supported; {_EXAMPLES}")
        if url.host or url.database in (None, "", ":memory:"):
            raise _bad("an SQLite database must be a file: sqlite:///relative.db or sqlite:////absolute/path.db")
        return sa.URL.create("sqlite", database=str(Path(str(url.database)).expanduser().absolute()))

    def as_environment(self) -> dict[str, str]:
        """For a child process. The URL stays out of its command line, which other users can read."""
        values = self.model_dump(exclude_none=True)
        return {f"WARPTUNE_{name.upper()}": str(value) for name, value in values.items()}


def load_settings(**overrides: Any) -> Settings:
    """An override of None leaves the setting to the environment."""
    try:
        settings = Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        faults = [{**fault, "loc": [_spelling(str(fault["loc"][0]), overrides)]} for fault in error.errors()]
        raise _bad(str(invalid(faults))) from None
    if settings.expiry_seconds < 3 * settings.heartbeat_seconds:
        raise _bad("WARPTUNE_EXPIRY_SECONDS must be at least three times WARPTUNE_HEARTBEAT_SECONDS")
    return settings


def _spelling(name: str, overrides: dict[str, Any]) -> str:
    return name if overrides.get(name) is not None else f"WARPTUNE_{name.upper()}"


def _bad(detail: str) -> Refusal:
    return Refusal(422, "invalid_setting", detail)
