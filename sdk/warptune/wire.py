"""The bodies of the service's /v1 routes. Requests refuse unknown fields; replies ignore them."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

try:
    from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints
except ModuleNotFoundError as error:
    error.msg += "; warptune.wire needs the full install of warptune, or: pip install pydantic"
    raise

State = Literal["queued", "running", "done", "failed", "cancelled"]
Mode = Literal["measure", "estimate"]
Evidence = Literal["measured", "estimated"]
Outcome = Literal["ok", "wrong", "compile_error", "timeout", "fault"]
Sampler = Literal["gp", "tpe", "random"]

ENDED = ("done", "failed", "cancelled")
MAX_PAGE = 1000
MAX_NAME = 200  # characters
MAX_TAG = 100  # characters
MAX_TAGS = 20  # in one request
REMOVAL_SECONDS = 600  # the deadline of a delete or a prune
PROFILE_SECONDS = 60  # after this long, a profile starts on no further size combination
TARGET_PATTERN = r"^[a-z0-9][a-z0-9._-]{0,99}$"
_CONTROLS = r"\x00-\x1f\x7f-\x9f"
_TAG_TEXT = f"[^{_CONTROLS}]"

TargetName = Annotated[str, StringConstraints(pattern=TARGET_PATTERN)]
Tag = Annotated[
    str,
    StringConstraints(min_length=1, max_length=MAX_TAG, pattern=f"^{_TAG_TEXT}*[^ {_CONTROLS}]{_TAG_TEXT}*$"),
    AfterValidator(lambda text: text.strip(" ")),
]
Moment = Annotated[AwareDatetime, BeforeValidator(lambda v: datetime.fromisoformat(v) if isinstance(v, str) else v)]
Item = TypeVar("Item")


class StrictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class LookupRequest(StrictRequest):
    spec: dict[str, Any] | str = Field(
        description="The op spec, as an object or as YAML text.",
        examples=[{"inputs": {"x": "f32[T, 64]"}, "sizes": {"T": [8]}, "program": "y = sum(x, -1)", "outputs": ["y"]}],
    )
    sizes: dict[str, Any] | None = Field(None, description="Overrides: an integer, or a list for a dynamic size.")
    target: TargetName | None = Field(None, description="Default: the service's only GPU model, else h100-sxm.")


class JobRequest(LookupRequest):
    mode: Literal["auto", "measure", "estimate"] = "auto"
    trials: int | None = Field(None, ge=1, le=5000, description="Distinct candidates for each size combination.")
    seconds: float | None = Field(None, gt=0, le=86400, description="Time for each size combination.")
    priority: int = Field(100, ge=0, le=1_000_000, description="Lower runs first.")
    seed: int = Field(0, ge=0, le=2**32 - 1)
    sampler: Sampler = "gp"
    tags: list[Tag] = Field([], max_length=MAX_TAGS, description="Labels to add to the op, such as a model's name.")


class ProfileRequest(LookupRequest):
    tuned: bool = Field(False, description="Use the stored best schedules, at the sizes that have one.")


class UntagRequest(StrictRequest):
    tag: Tag
    ops: list[str] | None = Field(None, max_length=MAX_PAGE, description="Keys or unique prefixes. Default: every op.")


class DeleteRequest(StrictRequest):
    ops: list[str] = Field(min_length=1, max_length=MAX_PAGE, description="Keys or unique prefixes.")
    dry_run: bool = Field(False, description="Only say what would be removed.")


class PruneRequest(StrictRequest):
    older_than: str = Field(description="Time since the job ended, in s, m, h, d or w.", examples=["30d"])
    before: Moment | None = Field(None, description="A dry run's `before`, so that no more is removed than it said.")
    dry_run: bool = Field(False, description="Only say what would be removed.")


class KernelUseReply(BaseModel):
    """What one launch takes from the GPU."""

    blocks: int
    threads: int
    registers: int
    shared_bytes: int
    local_bytes: int
    occupancy: float


class KernelCounts(BaseModel):
    name: str
    blocks: int
    threads: int
    registers: int
    shared_bytes: int
    local_bytes: int
    moved_bytes: int
    instructions: float


class ProfileEntry(BaseModel):
    """Counts, not times, at one size combination."""

    sizes: dict[str, int]
    tuned: bool = Field(description="False for the default schedule.")
    schedule: dict[str, Any]
    launches: int
    least_bytes: int = Field(description="What is read of each input, once, and each output.")
    traffic: float = Field(description="The bytes moved, over the least.")
    coalesced: float = Field(description="The worst large tensor's share of the sectors that its warps request.")
    local_bytes: int
    instructions: float = Field(description="For each element of the largest tensor.")
    f64_instructions: float
    instruction_budget: float = Field(description="The instructions for each element that the traffic leaves time for.")
    elements: int
    bank_conflicts: int
    limit: str = Field(description="What most likely limits the kernels.")
    reason: str
    kernels: list[KernelCounts]


class ProfileReply(ProfileEntry):
    """The top level describes the largest size combination."""

    op: str
    name: str
    target: str
    note: str
    combinations: list[ProfileEntry]


class ResultReply(BaseModel):
    """The winner at one size combination. `default_us` and `copy_us` are estimates unless `evidence` is measured."""

    target: str
    sizes: dict[str, int] = Field(description="The dynamic sizes, by name.")
    size_values: list[int] = Field(description="The same by position, since names are no part of an op's key.")
    schedule: dict[str, Any]
    evidence: Evidence
    generator: str
    stale: bool = Field(description="This release generates other code from the schedule than was tuned.")
    time_us: float | None = Field(None, description="Null unless measured.")
    estimate_us: float | None = Field(None, description="Null unless estimated.")
    spread_us: float | None = None
    default_us: float | None = Field(None, description="The default schedule's figure.")
    copy_us: float | None = Field(None, description="The figure for a copy of `least_bytes`.")
    least_bytes: int = 0
    source_hash: str = ""
    device: str | None = None
    driver: str | None = None
    compiler: str | None = None
    checked: list[str] = Field([], description="How, and at which sizes, it was checked against the reference.")
    kernels: list[KernelUseReply] = []
    trials: int = 0
    seconds: float = 0.0
    stop: str = Field("", description="Why the search ended.")
    job: str = Field(description="The job that found it, which may have been pruned since.")
    created_at: datetime


class JobReply(BaseModel):
    id: str
    op: str = Field(description="The op's key.")
    name: str
    tags: list[str] = Field([], description="The op's.")
    state: State
    mode: Mode
    target: str
    sizes: list[dict[str, int]] = Field(description="The combinations of dynamic sizes to tune.")
    trials: int = Field(description="The most for each size combination.")
    seconds: float | None
    priority: int
    seed: int
    sampler: str
    worker: str | None = Field(description="The worker that has it, or that ended it.")
    waiting: str | None = Field(description="Why it is making no progress, if it is not.")
    attempts: int = Field(description="How many times a worker has taken it.")
    trials_done: int
    trials_total: int = Field(description="An upper bound: a search may stop early.")
    results: list[ResultReply]
    error: str | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class TrialReply(BaseModel):
    number: int
    sizes: dict[str, int]
    size_values: list[int]
    schedule: dict[str, Any]
    strategy: str
    outcome: Outcome
    time_us: float | None = None
    estimate_us: float | None = None
    error: str | None = None
    origin: str = Field("search", description="What proposed it: default, warm, start or search.")
    reused: bool = Field(False, description="The figure comes from an earlier job.")
    source_hash: str = ""
    worker: str
    created_at: datetime


class Lookup(BaseModel):
    op: str
    target: str
    profile: dict[str, Any] | None = Field(None, description="The target's limits; null if the service has none.")
    results: list[ResultReply]


class BundleEntry(Lookup):
    spec: dict[str, Any]


class OpReply(BaseModel):
    op: str = Field(description="The key.")
    name: str = Field(description="The first, unless a tag or a name was asked for.")
    names: list[str] = Field(description=f"Each under which it was submitted, cut to {MAX_NAME} characters.")
    tags: list[str]
    shape: str = Field(description="Of the largest input.")
    measured: int = Field(description="How many of its best results are.")
    estimated: int = Field(description="How many of its best results are.")
    tagged_sizes: list[dict[str, int]] | None = Field(
        description="If a tag was asked for, every combination of dynamic sizes that was submitted under it."
    )
    created_at: datetime


class OpDetail(OpReply):
    spec: dict[str, Any] = Field(description="As first submitted, or as last submitted under the name asked for.")
    results: list[ResultReply] = Field(description="The best for every target and size combination.")


class ComparedResult(BaseModel):
    op: str
    name: str
    target: str
    sizes: dict[str, int]
    schedule: dict[str, Any]
    evidence: Evidence
    time_us: float | None
    estimate_us: float | None
    stale: bool
    source_hash: str


class ResultChange(BaseModel):
    change: Literal["added", "removed", "changed"]
    before: ComparedResult | None
    after: ComparedResult | None
    knobs: dict[str, list[Any]] = Field(description="The old and the new value of each that differs.")


class TagReply(BaseModel):
    tag: str
    ops: int = Field(description="How many ops have it.")


class Removal(BaseModel):
    """What was removed, or in a dry run what would be."""

    dry_run: bool
    ops: list[OpReply] = []
    jobs: int
    active_jobs: int = Field(description="Those of the jobs that were queued or running.")
    trials: int
    results: int
    before: datetime | None = Field(None, description="Pruning takes the jobs that ended before this.")


class WorkerReply(BaseModel):
    id: str
    pid: int
    host: str
    target: str | None = Field(description="Null for an estimating worker, which serves every target.")
    mode: Mode
    gpu: str | None
    job: str | None
    started_at: datetime
    heartbeat_at: datetime


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


class Health(BaseModel):
    status: Literal["ok"]


class FieldError(BaseModel):
    field: str
    line: int | None = None
    column: int | None = None
    message: str


class ProblemReply(BaseModel):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str = Field(description="Stable; for programs to tell causes apart.")
    errors: list[FieldError] = []
