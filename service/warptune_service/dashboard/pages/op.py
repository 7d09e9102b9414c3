"""One op: what it computes, what won at each size, and the code that gives."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response

from warptune import wire
from warptune._sources.bundle import dump_bundle
from warptune_compiler import backend
from warptune_compiler.errors import ScheduleError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.op import Op, Sizes, Tensor
from warptune_compiler.schedule import Schedule
from warptune_compiler.targets import Target, get_target

from ...errors import Refusal
from ...specs import type_text
from .. import formats
from ..code import highlight, sdk_snippet, spec_text
from ..rendering import attachment, one_of, page_router, render, service_of

HISTORY = 200
JOBS = 8

router = page_router()


@dataclass(frozen=True)
class _Winner:
    """A stored schedule that this release accepts."""

    op: Op
    sizes: Sizes
    schedule: Schedule
    target: Target


@router.get("/ops/{key}")
def op_page(request: Request, key: str, target: str = "", sizes: str = "", stage: str = "") -> Response:
    service = service_of(request)
    detail = service.op(key)
    op, chosen = _parsed(json.dumps(detail.spec)), _choose(detail.results, target, sizes)
    context: dict[str, Any] = {
        "words": [],
        "refused": None,
        "earlier": [],
        "stage": one_of(stage, backend.STAGES, "cuda"),
    }
    if chosen:
        history = service.history(key, target=chosen.target, limit=HISTORY).items
        context["earlier"] = [r for r in history if r.size_values == chosen.size_values and r.job != chosen.job]
        context["snippet"] = highlight(sdk_snippet(op, str(request.base_url).rstrip("/"), chosen.target), "python")
        try:
            winner = _winner(request, op, chosen)
            context["words"] = backend.describe(op, winner.schedule)
            language = "cuda" if context["stage"] == "cuda" else "python"
            context["code"] = [highlight(part, language) for part in _code(winner, context["stage"])]
        except ScheduleError as error:
            context["refused"] = str(error)
    symbols = op.symbols(tuple(chosen.size_values) if chosen else op.combinations[-1])
    return render(
        request,
        "op.html",
        detail=detail,
        op=op,
        chosen=chosen,
        program=highlight(detail.spec["program"], "python"),
        tensors=[_describe(op, position, tensor, symbols) for position, tensor in enumerate(op.tensors)],
        chart=_chart(op, detail.results),
        stages=backend.STAGES,
        jobs=service.jobs(op=key, limit=JOBS).items,
        **context,
    )


@router.get("/ops/{key}/source.cu")
def source(request: Request, key: str, target: str = "", sizes: str = "") -> Response:
    detail = service_of(request).op(key)
    if not (chosen := _choose(detail.results, target, sizes)):
        raise Refusal(404, "not_found", "this op has no result yet")
    text = "".join(_code(_winner(request, _parsed(json.dumps(detail.spec)), chosen), "cuda"))
    return Response(text, headers=attachment(detail.name, ".cu"), media_type="text/plain")


@router.get("/ops/{key}/spec.yaml")
def spec(request: Request, key: str) -> Response:
    detail = service_of(request).op(key)
    return Response(spec_text(detail.spec), headers=attachment(detail.name, ".yaml"), media_type="application/yaml")


@router.get("/ops/{key}/bundle.json")
def bundle(request: Request, key: str) -> Response:
    service = service_of(request)
    headers = attachment(service.op(key).name, ".bundle.json")
    return Response(dump_bundle(service.bundle_entries([key])), headers=headers, media_type="application/json")


def _choose(results: list[wire.ResultReply], target: str, sizes: str) -> wire.ResultReply | None:
    """The one asked for; failing that, the best attested at the largest size."""

    def fit(r: wire.ResultReply) -> tuple[bool, bool, bool, int]:
        return r.target == target, formats.sizes_key(r.size_values) == sizes, r.evidence == "measured", r.least_bytes

    return max(results, key=fit, default=None)


@functools.lru_cache(maxsize=64)
def _parsed(document: str) -> Op:
    return parse_spec(json.loads(document)).op


def _winner(request: Request, op: Op, result: wire.ResultReply) -> _Winner:
    target = service_of(request).targets().get(result.target) or get_target(result.target)
    schedule = Schedule.from_json(result.schedule)
    backend.check_schedule(op, schedule, target)
    return _Winner(op, tuple(result.size_values), schedule, target)


@functools.lru_cache(maxsize=64)
def _code(winner: _Winner, stage: str) -> tuple[str, str]:
    """The helpers that every kernel starts with, and the part worth reading."""
    if stage != "cuda":
        return "", backend.show(winner.op, winner.sizes, winner.schedule, winner.target, stage)
    program = backend.tuned_program(winner.op, winner.sizes, winner.schedule, winner.target)
    return program.prelude, program.kernels


def _describe(op: Op, position: int, tensor: Tensor, symbols: dict[str, int]) -> dict[str, Any]:
    return {
        "role": "in" if position < len(op.inputs) else "out",
        "name": tensor.name,
        "type": type_text(op, tensor),
        "extents": [extent.evaluate(symbols) for extent in tensor.shape],
    }


def _chart(op: Op, results: list[wire.ResultReply]) -> dict[str, Any]:
    """A series for each target and standing, so that no line joins an estimate to a measurement."""
    series: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for result in sorted(results, key=lambda result: result.least_bytes):
        times = {"default": result.default_us, "tuned": formats.figures(result).time_us, "copy": result.copy_us}
        point = {
            "x": result.size_values[0] if len(op.sizes) == 1 else result.least_bytes,
            "label": formats.sizes(result.sizes),
            "tick": f"{result.size_values[0]:,}" if len(op.sizes) == 1 else formats.size(result.least_bytes),
            "time": times,
            "bandwidth": {name: result.least_bytes / 1e3 / time if time else None for name, time in times.items()},
        }
        standing = f"stale {result.evidence}" if result.stale else result.evidence
        series.setdefault((result.target, standing), []).append(point)
    return {
        "one_size": len({tuple(result.size_values) for result in results}) == 1,
        "axis": op.sizes[0].name if len(op.sizes) == 1 else "bytes moved",
        "series": [{"target": key[0], "standing": key[1], "points": points} for key, points in sorted(series.items())],
    }
