"""The chart for the docs: each contender's speed as a share of the copy limit."""

from __future__ import annotations

from pathlib import Path

from ..trials import Record
from .peers import PEERS
from .report import limit_us, ours_us


def draw(document: Record, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    cases = document["cases"]
    figure = Figure(figsize=(8.5, 1.4 + 0.27 * len(cases)), layout="constrained")
    axes = figure.subplots()
    shares = [limit_us(case) / ours_us(case) for case in cases]
    axes.barh(range(len(cases)), shares, height=0.62, color="#9cc7ea", label="warptune")
    colours = ("#e69f00", "#c8460a", "#8a2be2", "#333333", "#00795a")
    for peer, marker, colour in zip(PEERS, "vD^os", colours, strict=True):
        timed = {row: case for row, case in enumerate(cases) if peer in case["peers_us"]}
        if timed:
            shares = [limit_us(case) / case["peers_us"][peer] for case in timed.values()]
            axes.scatter(shares, list(timed), marker=marker, color=colour, s=20, label=peer, zorder=3)
    axes.axvline(1, color="#555555", linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(cases)), [case["case"] for case in cases])
    axes.set_ylim(len(cases) - 0.4, -0.6)
    axes.set_xlabel(f"speed as a share of the copy limit, measured on {document['device']}", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "warptune"}):
        figure.savefig(path, metadata={"Date": None})
