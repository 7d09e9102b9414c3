"""The pages under `/`: rendered on the server, with a little script for charts and live updates."""

from pathlib import Path

from fastapi import APIRouter

from .pages import assets, fleet, job, language, op, removal, results, signin, submit, tag

STATIC = Path(__file__).with_name("static")

router = APIRouter(include_in_schema=False)
for _page in (results, op, tag, job, removal, submit, language, fleet, signin, assets):
    router.include_router(_page.router)
