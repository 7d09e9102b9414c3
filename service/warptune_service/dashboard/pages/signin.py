"""Trades a token for a cookie."""

from __future__ import annotations

from typing import Annotated

from fastapi import Form, Request, Response
from fastapi.responses import RedirectResponse

from ...access import safe_next, sign_in, sign_out
from ..rendering import page_router, render

router = page_router()


@router.get("/signin")
def form(request: Request, next: str = "/") -> Response:
    if getattr(request.state, "access", None) == "open":
        return RedirectResponse(safe_next(next), 303)
    return render(request, "signin.html", next=safe_next(next), refused=False)


@router.post("/signin")
def enter(request: Request, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/") -> Response:
    response = RedirectResponse(safe_next(next), 303)
    if sign_in(request, response, token.strip()):
        return response
    return render(request, "signin.html", 401, next=safe_next(next), refused=True)


@router.post("/signout")
def leave() -> Response:
    response = RedirectResponse("/signin", 303)
    sign_out(response)
    return response
