"""One op under one of its names: what it computes, what won at each size, and the code that gives."""

from __future__ import annotations

from typing import Any

from fastapi import Request, Response

from warptune import wire
from warptune._sources.bundle import dump_bundle
from warptune_compiler import backend
from warptune_compiler.core.errors import ScheduleError, WarptuneError
from warptune_compiler.core.targets import Target, get_target
from warptune_compiler.graph.op import Op, Tensor
from warptune_compiler.language.spec_text import spec_text

from ... import profiles
from ...errors import Refusal
from ...figures import figures
from ...service import Service
from ...specs import type_text
from ...store import browse, jobs
from ...store.tables import sizes_key
from .. import formats
from ..code import highlight, sdk_snippet, source_file
from ..compiled import Explained, explain_result, parsed, with_sizes
from ..rendering import attachment, explain, one_of, origin_of, page_router, render, service_of

HISTORY = 200
JOBS = 8
NAMESAKES = 10
RUNNERS_UP = 3

router = page_router()


@router.get("/ops/{key}")
def op_page(
    request: Request,
    key: str,
    name: str | None = None,
    target: str = "",
    sizes: str = "",
    stage: str = "",
    counts: str = "",
) -> Response:
    service = service_of(request)
    detail = service.op(key, name)
    op, chosen = parsed(detail.spec), _choose(detail.results, target, sizes)
    stage = one_of(stage, backend.STAGES, "cuda")
    context: dict[str, Any] = {
        "explained": None,
        "refused": None,
        "earlier": [],
        "profile": None,
        "profile_refused": None,
    }
    if chosen:
        history = service.history(detail.op, target=chosen.target, limit=HISTORY).items
        context["earlier"] = [r for r in history if r.size_values == chosen.size_values and r.job != chosen.job]
        context["default_won"], context["runners_up"] = _rivals(service, chosen)
        document = with_sizes(detail.spec, sizes_key(chosen.size_values))
        snippet = sdk_snippet(op, document, origin_of(request), chosen.target, request.state.access != "open")
        context["snippet"] = highlight(snippet, "python")
        try:
            explained = context["explained"] = _explain(service, detail, chosen, stage)
            language = "cuda" if stage == "cuda" else "python"
            context["code"] = [highlight(part, language) for part in (explained.prelude, explained.code)]
        except ScheduleError as error:
            context["refused"] = f"This release cannot use the schedule: {error}"
        except WarptuneError as error:
            context["refused"] = f"The code cannot be shown: {explain(error)[1]}"
        if context["explained"]:
            context |= _profile(service, detail, chosen, bool(counts))
    with service.db.read() as connection:
        kept_jobs = jobs.existing(connection, {result.job for result in (*detail.results, *context["earlier"])})
        namesakes = browse.namesakes(connection, detail.op, detail.name, NAMESAKES)
    symbols = op.symbols(tuple(chosen.size_values) if chosen else op.combinations[-1])
    return render(
        request,
        "op.html",
        detail=detail,
        name=name,
        op=op,
        chosen=chosen,
        as_asked=chosen is not None and _fits(chosen, target, sizes),
        program=highlight(detail.spec["program"], "python"),
        tensors=[_describe(op, position, tensor, symbols) for position, tensor in enumerate(op.tensors)],
        chart=_chart(op, detail.results),
        stage=stage,
        stages=backend.STAGES,
        jobs=service.jobs(op=detail.op, limit=JOBS).items,
        kept_jobs=kept_jobs,
        namesakes=namesakes,
        **context,
    )


@router.get("/ops/{key}/source.cu")
def source(request: Request, key: str, name: str | None = None, target: str = "", sizes: str = "") -> Response:
    service = service_of(request)
    detail = service.op(key, name)
    if not (chosen := _choose(detail.results, target, sizes)):
        raise Refusal(404, "not_found", "this op has no result yet")
    if not _fits(chosen, target, sizes):
        asked = " ".join(filter(None, [target and f"for {target[:100]}", sizes and f"at the sizes {sizes[:100]}"]))
        stored = "; ".join(f"{result.target} {formats.sizes(result.sizes)}" for result in detail.results[:20])
        raise Refusal(404, "not_found", f"this op has no result {asked}; it has {stored}")
    text = source_file(detail, chosen, _explain(service, detail, chosen, "cuda"))
    return Response(text, headers=attachment(detail.name, ".cu"), media_type="text/plain")


@router.get("/ops/{key}/spec.yaml")
def spec(request: Request, key: str, name: str | None = None, sizes: str = "") -> Response:
    detail = service_of(request).op(key, name)
    text = spec_text(with_sizes(detail.spec, sizes))
    return Response(text, headers=attachment(detail.name, ".yaml"), media_type="application/yaml")


@router.get("/ops/{key}/bundle.json")
def bundle(request: Request, key: str, name: str | None = None) -> Response:
    service = service_of(request)
    detail = service.op(key, name)
    entries = service.bundle_entries([detail.op])
    for entry in entries:  # the spec and the sizes' names are those of the name on show
        found = [result.model_dump(mode="json") for result in detail.results if result.target == entry["target"]]
        entry.update(spec=detail.spec, results=found)
    headers = attachment(detail.name, ".bundle.json")
    return Response(dump_bundle(entries), headers=headers, media_type="application/json")


def _fits(result: wire.ResultReply, target: str, sizes: str) -> bool:
    return target in ("", result.target) and sizes in ("", sizes_key(result.size_values))


def _choose(results: list[wire.ResultReply], target: str, sizes: str) -> wire.ResultReply | None:
    """The one asked for; failing that, a measured one before an estimate, at the largest size."""

    def fit(r: wire.ResultReply) -> tuple[bool, bool, bool, int]:
        return r.target == target, sizes_key(r.size_values) == sizes, r.evidence == "measured", r.least_bytes

    return max(results, key=fit, default=None)


def _explain(service: Service, detail: wire.OpDetail, result: wire.ResultReply, stage: str) -> Explained:
    return explain_result(detail.spec, result, _target(service, result), stage)


def _target(service: Service, result: wire.ResultReply) -> Target:
    return service.targets().get(result.target) or get_target(result.target)


def _profile(service: Service, detail: wire.OpDetail, result: wire.ResultReply, count: bool) -> dict[str, Any]:
    """Counting takes seconds, so unless `count` asks for it, the page shows only what was counted before."""
    question = detail.spec, _target(service, result), [result], result.size_values
    try:
        return {"profile": profiles.figures(*question) if count else profiles.kept_figures(*question)}
    except WarptuneError as error:
        return {"profile_refused": f"Not known: {explain(error)[1]}"}


def _rivals(service: Service, result: wire.ResultReply) -> tuple[bool, list[dict[str, Any]]]:
    """Whether the winner is the default schedule, and its job's fastest other trials."""
    with service.db.read() as connection:
        points = browse.trial_points(connection, result.job, sizes_key(result.size_values))
        fastest = sorted((point for point in points if point.cost), key=lambda point: point.cost)[: RUNNERS_UP + 1]
        records = browse.trial_records(connection, result.job, [point.number for point in (*points[:1], *fastest)])
    defaults = [record["source_hash"] for record in records.values() if record["origin"] == "default"]
    # Once the trials are pruned, equal figures are the only sign.
    won = result.source_hash in defaults if defaults else figures(result, result.size_values).gain == 1
    ranked = [records[point.number] for point in fastest if point.number in records]
    return won, [record for record in ranked if record["source_hash"] != result.source_hash][:RUNNERS_UP]


def _describe(op: Op, position: int, tensor: Tensor, symbols: dict[str, int]) -> dict[str, Any]:
    return {
        "role": "updated" if position in op.updates else "in" if position < len(op.inputs) else "out",
        "name": tensor.name,
        "type": type_text(op, tensor),
        "extents": [extent.evaluate(symbols) for extent in tensor.shape],
    }


def _chart(op: Op, results: list[wire.ResultReply]) -> dict[str, Any]:
    """A series for each target and trust, so that no line joins an estimate to a measurement."""
    series: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for result in sorted(results, key=lambda result: result.least_bytes):
        shown = figures(result, result.size_values)
        times = {"default": result.default_us, "tuned": shown.time_us, "copy": shown.share and result.copy_us}
        point = {
            "x": result.size_values[0] if len(op.sizes) == 1 else result.least_bytes,
            "label": formats.sizes(result.sizes),
            "tick": f"{result.size_values[0]:,}" if len(op.sizes) == 1 else formats.size(result.least_bytes),
            "time": times,
            "bandwidth": {k: result.least_bytes / 1e3 / t if t and shown.gbps else None for k, t in times.items()},
        }
        standing = f"stale {result.evidence}" if result.stale else result.evidence
        series.setdefault((result.target, standing), []).append(point)
    return {
        "one_size": len({tuple(result.size_values) for result in results}) == 1,
        "axis": op.sizes[0].name if len(op.sizes) == 1 else "bytes moved",
        "series": [{"target": key[0], "standing": key[1], "points": points} for key, points in sorted(series.items())],
    }
