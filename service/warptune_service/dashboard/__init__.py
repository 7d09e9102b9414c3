"""The pages under `/`: rendered on the server, with a little script for charts and live updates."""

from pathlib import Path

from fastapi import APIRouter

from .pages import assets, fleet, job, op, results, signin, submit

STATIC = Path(__file__).with_name("static")

router = APIRouter(include_in_schema=False)
for _page in (results, op, job, submit, fleet, signin, assets):
    router.include_router(_page.router)
