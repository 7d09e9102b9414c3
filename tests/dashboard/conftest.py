from tests.service.conftest import postgres, postgres_server, sqlite_url, url

__all__ = ["postgres", "postgres_server", "sqlite_url", "url"]
