"""Replies like the service's, for a client with an injected transport."""

import hashlib
import json
from dataclasses import asdict

import httpx

import warptune
from warptune_compiler.backend import GENERATOR
from warptune_compiler.core.targets import TARGETS


def result(spec, sizes, **fields):
    """With a schedule that is not the default."""
    return {
        "sizes": dict(zip((size.name for size in warptune.Spec.load(spec).op.sizes), sizes, strict=True)),
        "size_values": list(sizes),
        "schedule": warptune.sample_schedules(spec, 3, target="h100-sxm")[2],
        "evidence": "estimated",
        "generator": GENERATOR,
        "stale": False,
        "time_us": None,
        "estimate_us": 3.5,
        **fields,
    }


def entry(spec, results=None, target="h100-sxm"):
    spec = warptune.Spec.load(spec)
    results = [result(spec, sizes) for sizes in spec.op.combinations] if results is None else results
    profile = asdict(TARGETS["h100-sxm"]) | {"name": target}
    return {"op": spec.key, "spec": spec.document, "target": target, "profile": profile, "results": results}


class FakeService:
    """Plays `script`, of responses and exceptions, repeating the last. With no script, it answers with `body`."""

    def __init__(self, body=None, *script):
        self.body, self.script, self.requests, self.statuses = body, list(script), [], []

    def client(self, **options):
        return warptune.Client("http://127.0.0.1:1", transport=httpx.MockTransport(self.handle), **options)

    def handle(self, request):
        self.requests.append(request)
        step = (self.script.pop(0) if len(self.script) > 1 else self.script[0]) if self.script else None
        if isinstance(step, Exception):
            raise step
        if step is None:
            etag = f'"{hashlib.sha256(json.dumps(self.body).encode()).hexdigest()}"'
            fresh = request.headers.get("If-None-Match") == etag
            step = httpx.Response(304) if fresh else httpx.Response(200, json=self.body, headers={"ETag": etag})
        self.statuses.append(step.status_code)
        return step
