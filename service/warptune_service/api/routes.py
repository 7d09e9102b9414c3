"""The routes. Each hands its work to `Service`."""

from __future__ import annotations

from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Any, TypeVar

import anyio
from fastapi import APIRouter, FastAPI, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel

from warptune import wire

from ..blocking import blocking
from ..errors import PROBLEM_TYPE, checked
from ..service import Service
from ..specs import Submitted
from ..store.ops import KEY_LENGTH
from ..store.paging import CURSOR_PATTERN
from .bodies import body_schema, check_media_type, read_body
from .events import job_events
from .first_client import json_for
from .lookups import Lookups

Body = TypeVar("Body", bound=wire.LookupRequest)
Limit = Annotated[int, Query(ge=1, le=wire.MAX_PAGE)]
Cursor = Annotated[str | None, Query(pattern=CURSOR_PATTERN, description="The `next` of the page before.")]
TargetName = Annotated[str | None, Query(pattern=wire.TARGET_PATTERN)]
TagName = Annotated[wire.Tag | None, Query(description="Only ops with this tag.")]


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """OpenAPI entries for these errors."""
    content = {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


BEST_PATH = "/v1/ops/{op}/best"
_SLOW_SECONDS = 30  # for calls that may have to generate code, to see whether results are stale
_MISSING = documented(404)
_AMBIGUOUS = documented(409)
_BY_KEY = _MISSING | _AMBIGUOUS
_BAD_BODY = documented(408, 415)
_UNCHANGED: dict[int | str, dict[str, Any]] = {304: {"description": "If-None-Match holds the current ETag."}}

router = APIRouter(responses=documented(401, 403, 413, 422, 429, 503))


def add_routes(app: FastAPI, service: Service, least_deadline: float) -> None:
    """With the state that they need. A call to the database is given up after `least_deadline` seconds, or later."""
    state = app.state
    state.service, state.lookups, state.least_deadline = service, Lookups(service), least_deadline
    state.spec_threads = anyio.CapacityLimiter(32)  # their own, so that waiting specs leave threads for other routes
    app.include_router(router)


class _TargetQuery(BaseModel):
    target: wire.TargetName | None


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _json(
    request: Request, reply: BaseModel, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(await json_for(request, reply), status, headers, "application/json")


async def _call(request: Request, method: Callable[..., BaseModel], *arguments: Any, seconds: float = 0) -> Response:
    """`seconds` lengthens the usual deadline."""
    service = _service(request)
    deadline = max(seconds, request.app.state.least_deadline)
    return await _json(request, await blocking(deadline, method, service, *arguments))


async def _change(request: Request, method: Callable[[Service, Any], BaseModel], model: type[BaseModel]) -> Response:
    check_media_type(request)
    return await _call(request, method, read_body(await request.body(), model), seconds=wire.REMOVAL_SECONDS)


async def _read(request: Request, model: type[Body]) -> tuple[Body, Submitted]:
    check_media_type(request)
    data = await request.body()

    def read() -> tuple[Body, Submitted]:
        body = read_body(data, model)
        return body, _service(request).read_spec(body)

    return await anyio.to_thread.run_sync(read, limiter=request.app.state.spec_threads)


@router.get(
    BEST_PATH,
    response_model=wire.Lookup,
    responses=_BY_KEY | _UNCHANGED,
    openapi_extra={
        "parameters": [
            {"name": "op", "in": "path", "required": True, "schema": {"type": "string"}},
            {"name": "target", "in": "query", "schema": {"type": "string", "pattern": wire.TARGET_PATTERN}},
        ]
    },
    tags=["results"],
)
async def best(request: Request) -> Any:
    """The lookup by key, with an ETag."""
    target = checked(_TargetQuery, target=request.query_params.get("target")).target
    key, service = request.path_params["op"], _service(request)
    if len(key) != KEY_LENGTH or key != key.lower():
        key = await blocking(request.app.state.least_deadline, service.full_key, key)
    return await request.app.state.lookups.reply(request, key, target, None)


@router.post(
    "/v1/lookup",
    response_model=wire.Lookup,
    responses=_BAD_BODY | _UNCHANGED,
    openapi_extra=body_schema(wire.LookupRequest),
    tags=["results"],
)
async def lookup(request: Request) -> Any:
    """The best result at every tuned size of a spec's op, with an ETag. `results` is empty on a miss."""
    body, spec = await _read(request, wire.LookupRequest)
    return await request.app.state.lookups.reply(request, spec.key, body.target, spec.size_names)


@router.post(
    "/v1/profile",
    response_model=wire.ProfileReply,
    responses=_BAD_BODY,
    openapi_extra=body_schema(wire.ProfileRequest),
    tags=["results"],
)
async def profile(request: Request) -> Response:
    """What a spec's kernels will do, from their machine code and emulated blocks. These are counts, not times."""
    body, spec = await _read(request, wire.ProfileRequest)
    return await _call(request, Service.profile, body, spec, seconds=wire.PROFILE_SECONDS + _SLOW_SECONDS)


@router.post(
    "/v1/jobs",
    status_code=202,
    response_model=wire.JobReply,
    responses=_BAD_BODY | {200: {"model": wire.JobReply, "description": "An equal job is already queued or running."}},
    openapi_extra=body_schema(wire.JobRequest),
    tags=["jobs"],
)
async def submit(request: Request) -> Response:
    """Queue a tuning job."""
    service = _service(request)
    body, spec = await _read(request, wire.JobRequest)
    job, created = await blocking(request.app.state.least_deadline, service.submit, body, spec)
    return await _json(request, job, 202 if created else 200, {"Location": f"/v1/jobs/{job.id}"})


@router.get("/v1/jobs", response_model=wire.Page[wire.JobReply], responses=_AMBIGUOUS, tags=["jobs"])
async def list_jobs(
    request: Request,
    limit: Limit = 100,
    cursor: Cursor = None,
    state: wire.State | None = None,
    op: str | None = None,
    tag: TagName = None,
) -> Response:
    """Jobs, newest first."""
    return await _call(request, Service.jobs, limit, cursor, state, op, tag)


@router.get("/v1/jobs/{id}", response_model=wire.JobReply, responses=_MISSING, tags=["jobs"])
async def get_job(request: Request, id: str) -> Response:
    return await _call(request, Service.job, id)


@router.get("/v1/jobs/{id}/trials", response_model=wire.Page[wire.TrialReply], responses=_MISSING, tags=["jobs"])
async def list_trials(request: Request, id: str, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """A job's trials, in order."""
    return await _call(request, Service.trials, id, limit, cursor)


@router.get(
    "/v1/jobs/{id}/events",
    response_class=StreamingResponse,
    responses=_MISSING | {200: {"description": "Server-sent events.", "content": {"text/event-stream": {}}}},
    tags=["jobs"],
)
async def follow_job(
    request: Request, id: str, last_event_id: Annotated[str | None, Header(pattern=CURSOR_PATTERN)] = None
) -> Response:
    """A `trial` event for each trial and a `job` event for each change. The stream closes when the job has ended."""
    await _call(request, Service.job, id)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(job_events(request, id, last_event_id), headers=headers, media_type="text/event-stream")


@router.post("/v1/jobs/{id}/cancel", response_model=wire.JobReply, responses=_MISSING, tags=["jobs"])
async def cancel_job(request: Request, id: str) -> Response:
    """Stop a job. One that has ended is returned unchanged."""
    return await _call(request, Service.cancel, id)


@router.get("/v1/diff", response_model=wire.Page[wire.ResultChange], responses=_MISSING, tags=["jobs"])
async def diff_jobs(request: Request, old: str, new: str) -> Response:
    """Each size at which two jobs' results differ."""
    return await _call(request, Service.diff, old, new, seconds=_SLOW_SECONDS)


@router.get("/v1/ops", response_model=wire.Page[wire.OpReply], tags=["results"])
async def list_ops(request: Request, limit: Limit = 100, cursor: Cursor = None, tag: TagName = None) -> Response:
    """The stored ops, newest first."""
    return await _call(request, Service.ops, limit, cursor, tag)


@router.get("/v1/ops/{op}", response_model=wire.OpDetail, responses=_BY_KEY, tags=["results"])
async def get_op(request: Request, op: str, name: str | None = None) -> Response:
    """By key or unique prefix. `name` chooses among the names under which it was submitted."""
    return await _call(request, Service.op, op, name, seconds=_SLOW_SECONDS)


@router.get("/v1/ops/{op}/history", response_model=wire.Page[wire.ResultReply], responses=_BY_KEY, tags=["results"])
async def list_history(
    request: Request, op: str, target: TargetName = None, limit: Limit = 100, cursor: Cursor = None
) -> Response:
    """The best results and those that they replaced, newest first."""
    return await _call(request, Service.history, op, target, limit, cursor, seconds=_SLOW_SECONDS)


@router.get("/v1/bundle", response_model=wire.Page[wire.BundleEntry], responses=_AMBIGUOUS, tags=["results"])
async def list_bundle(
    request: Request,
    op: Annotated[list[str] | None, Query(description="Only these, by key or unique prefix.")] = None,
    target: TargetName = None,
    tag: TagName = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """A bundle's entry for each op and target that has results. `limit` counts ops."""
    return await _call(request, Service.bundle, op, target, tag, limit, cursor, seconds=_SLOW_SECONDS)


@router.get("/v1/stale", response_model=wire.Page[wire.JobRequest], tags=["results"])
async def list_stale(
    request: Request, target: TargetName = None, tag: TagName = None, limit: Limit = 100, cursor: Cursor = None
) -> Response:
    """For each stale best, the body that would tune it again. A page may be short and still have a `next`."""
    return await _call(request, Service.stale, target, limit, cursor, tag, seconds=_SLOW_SECONDS)


@router.get("/v1/tags", response_model=wire.Page[wire.TagReply], tags=["upkeep"])
async def list_tags(request: Request, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """The tags in use."""
    return await _call(request, Service.tags, limit, cursor)


@router.post(
    "/v1/untag",
    response_model=wire.TagReply,
    responses=_BY_KEY | _BAD_BODY,
    openapi_extra=body_schema(wire.UntagRequest),
    tags=["upkeep"],
)
async def untag(request: Request) -> Response:
    """Take a tag off some ops, or off all. The reply's `ops` is how many lost it."""
    return await _change(request, Service.untag, wire.UntagRequest)


@router.post(
    "/v1/delete",
    response_model=wire.Removal,
    responses=_BY_KEY | _BAD_BODY,
    openapi_extra=body_schema(wire.DeleteRequest),
    tags=["upkeep"],
)
async def delete(request: Request) -> Response:
    """Remove ops with their names, tags, jobs, trials and results: all of them, or none."""
    return await _change(request, Service.delete, wire.DeleteRequest)


@router.post(
    "/v1/prune",
    response_model=wire.Removal,
    responses=_BAD_BODY,
    openapi_extra=body_schema(wire.PruneRequest),
    tags=["upkeep"],
)
async def prune(request: Request) -> Response:
    """Remove ended jobs and their trials. Best results and their history stay."""
    return await _change(request, Service.prune, wire.PruneRequest)


@router.get("/v1/workers", response_model=wire.Page[wire.WorkerReply], tags=["fleet"])
async def list_workers(request: Request, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """The live workers."""
    return await _call(request, Service.workers, limit, cursor)


@router.head("/healthz", include_in_schema=False)  # as some load balancers ask
@router.get("/healthz", tags=["fleet"], openapi_extra={"security": []})
async def health(request: Request) -> wire.Health:
    """200 if the database answers a query, else 503. Needs no token."""
    await request.app.state.access.reader.get(None)
    return wire.Health(status="ok")


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}, tags=["fleet"])
async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    text = await blocking(_service(request).settings.db_timeout_seconds, request.app.state.metrics.render)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
