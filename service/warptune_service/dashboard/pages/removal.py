"""Deleting an op and pruning jobs. A GET says what would go, and only its form's POST removes it."""

from __future__ import annotations

from typing import Annotated

from fastapi import Form, Request, Response

from warptune import wire

from ...errors import Refusal, checked
from ..rendering import page_router, render, service_of

USUAL_AGE = "30d"

router = page_router()


@router.get("/ops/{key}/delete")
def ask_delete(request: Request, key: str) -> Response:
    removal = service_of(request).delete(checked(wire.DeleteRequest, ops=[key], dry_run=True))
    return render(request, "delete.html", removal=removal)


@router.post("/ops/{key}/delete")
def delete(request: Request, key: str) -> Response:
    return render(request, "delete.html", removal=service_of(request).delete(checked(wire.DeleteRequest, ops=[key])))


@router.get("/prune")
def ask_prune(request: Request, older_than: str = USUAL_AGE) -> Response:
    try:
        removal = service_of(request).prune(checked(wire.PruneRequest, older_than=older_than, dry_run=True))
    except Refusal as error:
        return render(request, "prune.html", error.status, older_than=older_than, removal=None, error=error.public)
    return render(request, "prune.html", older_than=older_than, removal=removal, error="")


@router.post("/prune")
def prune(request: Request, older_than: Annotated[str, Form()] = "", before: Annotated[str, Form()] = "") -> Response:
    """`before` is the moment that the page showed, so a page left open overnight removes no more than it said."""
    removal = service_of(request).prune(checked(wire.PruneRequest, older_than=older_than, before=before))
    return render(request, "prune.html", older_than=older_than, removal=removal, error="")
