"""The pages without a browser."""

import contextlib
import json
import re
from html.parser import HTMLParser

from fastapi.testclient import TestClient

from warptune_service.api.app import create_app
from warptune_service.service import Service
from warptune_service.settings import load_settings


class Page(HTMLParser):
    """A page as a browser would read it."""

    def __init__(self, reply, status=200):
        super().__init__()
        assert reply.status_code == status, reply.text
        self.html, self.tags, self.text, self.links = reply.text, [], "", {}
        self.feed(reply.text)
        self.words = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data
        if self.lasttag == "a" and data.strip():
            self.links.setdefault(data.strip(), self.tags[-1][1].get("href"))

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]

    def data(self, name):
        return json.loads(re.search(f'id="{name}" type="application/json">(.*?)</script>', self.html)[1])

    @property
    def names(self):
        return re.findall(r'<td class="name[^>]*><a href="[^"]*">([^<]*)', self.html)

    @property
    def tiles(self):
        return {word: int(n) for word, n in re.findall(r'id="tile-(\w+)".*?<strong>(\d+)', self.html, re.DOTALL)}


@contextlib.contextmanager
def open_site(db):
    settings = load_settings(db=db, db_timeout_seconds=30, max_requests_per_second=0)
    with Service(settings) as service, TestClient(create_app(service), base_url="http://127.0.0.1") as http:
        http.service, http.headers["Accept"] = service, "text/html"
        yield http
