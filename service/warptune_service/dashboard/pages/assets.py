"""The plotting script, from the plotly package, which is never imported."""

from __future__ import annotations

import functools
import gzip
import hashlib
import importlib.util
from pathlib import Path

from fastapi import APIRouter, Request, Response

router = APIRouter()


@functools.cache
def _plotly() -> tuple[bytes, str] | None:
    """The script, compressed, and its ETag."""
    found = importlib.util.find_spec("plotly")
    path = Path(found.origin).parent / "package_data" / "plotly.min.js" if found and found.origin else None
    if path is None or not path.is_file():
        return None
    packed = gzip.compress(path.read_bytes(), 3, mtime=0)
    return packed, f'W/"{hashlib.sha256(packed).hexdigest()[:16]}"'


@router.get("/assets/plotly.js")
def plotly_script(request: Request) -> Response:
    if not (script := _plotly()):
        return Response("/* plotly is not installed */", media_type="text/javascript")
    packed, etag = script
    headers = {"ETag": etag, "Cache-Control": "private, max-age=86400", "Vary": "Accept-Encoding"}
    if request.headers.get("if-none-match") == etag:
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(packed, headers={**headers, "Content-Encoding": "gzip"}, media_type="text/javascript")
    return Response(gzip.decompress(packed), headers=headers, media_type="text/javascript")
