from tests.service.conftest import postgres, sqlite_url, url

__all__ = ["postgres", "sqlite_url", "url"]
