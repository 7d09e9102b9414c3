"""A results file as Markdown: the speed targets, met or missed, and the tables for the docs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean, median

from ..cases import ALL_CASES, LARGE_BYTES, REAL_CASES, copies_needed
from ..tables import microseconds, table
from ..trials import Record
from . import switches
from .peers import INDUCTOR_OPTIONS, PEERS


@dataclass(frozen=True)
class Goal:
    wanted: str
    found: str
    met: bool | None  # None where the run has no figure for it


def limit_us(case: Record) -> float:
    return case["copy_us"] * copies_needed(case["workload"])


def ours_us(case: Record) -> float:
    """The default schedule stands in until the case is tuned."""
    return case["tuned_us"] or case["default_us"]


def fastest_peer_us(case: Record) -> float | None:
    return min(case["peers_us"].values(), default=None)


def _named(cases: Iterable[Record], figure: Callable[[Record], float]) -> str:
    return ", ".join(f"{case['case']} ({figure(case):.2f})" for case in cases)


def goals(measured: Sequence[Record]) -> list[Goal]:
    tuned, from_models = [case for case in measured if case["tuned_us"]], {case.name for case in REAL_CASES}
    cases = [case for case in tuned if case["case"] not in from_models]
    over_compiled = [
        min(times) / case["tuned_us"]
        for case in tuned
        if case["case"] in from_models
        if (times := [us for peer, us in case["peers_us"].items() if peer in INDUCTOR_OPTIONS])
    ]

    def speedup(case: Record) -> float:
        return min(case["peers_us"].values()) / case["tuned_us"]

    def share(case: Record) -> float:
        return limit_us(case) / case["tuned_us"]

    def every(
        wanted: str, among: Sequence[Record], holds: Callable[[Record], bool], by: Callable[[Record], float]
    ) -> Goal:
        misses = [case for case in among if not holds(case)]
        found = f"{len(among) - len(misses)} of {len(among)}" + (f"; not {_named(misses, by)}" if misses else "")
        return Goal(wanted, found, not misses) if among else Goal(wanted, "no figure", None)

    def figure(
        wanted: str, values: Sequence[float], mean: Callable[..., float], holds: Callable[[float], bool]
    ) -> Goal:
        if not values:
            return Goal(wanted, "no figure", None)
        return Goal(
            wanted, f"{mean(values):.2f}" + f" over {len(values)} cases" * (len(values) > 1), holds(mean(values))
        )

    def keeps_up(case: Record) -> bool:
        peer = min(case["peers_us"].values())
        return case["tuned_us"] <= peer + max(0.03 * peer, 0.3)

    def over_akg(mapping: str) -> list[float]:
        return [case["akg_us"][mapping] / case["tuned_us"] for case in cases if mapping in case.get("akg_us", {})]

    peered = [case for case in cases if case["peers_us"]]
    weak = [speedup(case) for case in peered if limit_us(case) / min(case["peers_us"].values()) < 0.8]
    large = [case for case in cases if case["bytes"] >= LARGE_BYTES]
    defaults = [case["tuned_us"] / case["default_us"] for case in cases if case["default_us"]]
    picks = [float(case["model_pick_ratio"] <= 1.1) for case in cases if case.get("model_pick_ratio")]
    mean = geometric_mean
    return [
        every("Within 3% or 0.3 µs of the fastest peer, in every case", peered, keeps_up, speedup),
        figure("1.3 times the fastest peer where that is under 0.8 of the copy limit", weak, mean, lambda x: x >= 1.3),
        figure(
            "0.92 of the copy limit from 64 MB up, in 0.9 of the cases",
            [float(share(case) >= 0.92) for case in large],
            fmean,
            lambda x: x >= 0.9,
        ),
        every("0.85 of the copy limit from 64 MB up, in every case", large, lambda case: share(case) >= 0.85, share),
        figure("1.3 times `torch.compile` on the ops from real models", over_compiled, mean, lambda x: x >= 1.3),
        figure("`small_row_sum` 20 times AKG's one-block mapping", over_akg("one_block"), mean, lambda x: x >= 20),
        figure("`small_row_sum` 3 times AKG's improved mapping", over_akg("outer_blocks"), mean, lambda x: x >= 3),
        figure(
            "A median of at most 10 s to tune one size", [c["tune_seconds"] for c in cases], median, lambda x: x <= 10
        ),
        figure("The default schedule at 0.92 of the tuned speed", defaults, mean, lambda x: x >= 0.92),
        figure(
            "The cost model, as it was before this run, picks a trial within 10% of the best in 0.8 of the cases",
            picks,
            fmean,
            lambda x: x >= 0.8,
        ),
    ]


def _time_row(case: Record) -> list[str]:
    peer, ours = fastest_peer_us(case), ours_us(case)
    times = [case[f"{name}_us"] for name in ("tuned", "default", "precise", "copy")]
    ratios = [f"{limit_us(case) / ours:.2f}", f"{peer / ours:.2f}" if peer else "-"]
    tuning = f"{case['tune_seconds']:.1f}" if case["tuned_us"] else "-"
    return [case["case"], *map(microseconds, [*times, *map(case["peers_us"].get, PEERS)]), *ratios, tuning]


def markdown(document: Record) -> str:
    cases = document["cases"]
    commits = ", ".join(sorted({case["commit"] for case in cases}))
    contenders = ["tuned", "default", "precise", *PEERS]
    errors = [
        [case["case"], *(f"{case['errors'][name]:.1e}" if name in case["errors"] else "-" for name in contenders)]
        for case in cases
    ]
    verdicts = {True: "met", False: "**missed**", None: "not measured"}
    notes = [
        f"- {case['case']}, {who}: {why.splitlines()[0][:200]}"
        for case in cases
        for who, why in case["failures"].items()
    ]
    if missing := [case.name for case in ALL_CASES if case.name not in {each["case"] for each in cases}]:
        notes.append(f"- Not measured: {', '.join(missing)}")
    heads = ["case", "tuned", "default", "precise", "copy", *PEERS, "of limit", "x best peer", "tuning s"]
    parts = [
        f"{len(cases)} of {len(ALL_CASES)} cases, measured on {document['device']}, driver {document['driver']}, "
        f"at commit {commits}.",
        table(["target", "found", ""], [[g.wanted, g.found, verdicts[g.met]] for g in goals(cases)], figures=False),
        "Median times in µs. Averages of ratios are geometric means. An untuned case has its default's ratios.",
        table(heads, map(_time_row, cases)),
        switches.summary(cases),
        "Each contender's largest error against the reference, as a share of the output's largest value.",
        table(["case", *contenders], errors),
        "\n".join(notes),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
