"""`warptune profile`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import click

import warptune
from warptune_compiler.core.targets import Target, get_target

from . import options
from .connection import open_client, server_url
from .inputs import load_spec
from .output import line, print_error, print_json, print_table, sizes_text


@click.command()
@options.spec
@options.size
@options.target
@click.option("--tuned", is_flag=True, help="Use the stored best schedules.")
@options.server
@options.db
@options.as_json
def profile(
    spec: str, size: Sequence[str], target: str | None, tuned: bool, server: str | None, db: str | None, as_json: bool
) -> None:
    """Count what the kernels will do: launches, traffic, coalescing, local memory and instructions. Needs no GPU.

    The figures are counts from machine code and emulated blocks, not times. SPEC is a spec file, or a stored op's key.
    """
    loaded = load_spec(spec, size, server, db)
    if tuned or db or server_url(server, db):
        with open_client(server, db, target) as client:
            reply = client.profile(loaded, target, tuned=tuned)
    else:  # like `show`, this needs no database
        from warptune_runtime.profile_report import report

        reply = report(loaded.op, _local_target(warptune.compile(loaded, target=target).target))
    if tuned and (missing := sum(not entry["tuned"] for entry in reply["combinations"])):
        lacking = f"{missing} of its {len(reply['combinations'])} size combinations" if loaded.op.sizes else "it"
        print_error(f"{loaded.name} is not tuned for {reply['target']}: {lacking} got the default schedule", "warning")
    if as_json:
        print_json(reply)
    else:
        _print(reply)


def _local_target(name: str) -> Target:
    """A GPU of this machine, else a built-in model."""
    from warptune_runtime import driver

    return next((device.target for device in driver.devices() if device.target.name == name), None) or get_target(name)


def _print(reply: Mapping[str, Any]) -> None:
    print(f"{line(reply['name'], 80)} on {line(reply['target'])} (op {line(reply['op'])})")
    for entry in reply["combinations"]:
        heading = [sizes_text(entry["sizes"]), f"{'tuned' if entry['tuned'] else 'default'} schedule"]
        print("\n" + line(", ".join(filter(None, heading))))
        f64 = f", {entry['f64_instructions']:,.1f} of them f64" if entry["f64_instructions"] else ""
        figures = {
            "launches": entry["launches"],
            "least bytes": f"{entry['least_bytes']:,}",
            "traffic": f"{entry['traffic']:.2f} times the least",
            "coalesced": f"{entry['coalesced']:.0%} of the requested sectors are used, on the worst large tensor",
            "local bytes": entry["local_bytes"],
            "instructions": f"{entry['instructions']:,.1f} for each element{f64}",
            "likely limit": f"{entry['limit']}. {entry['reason']}",
        }
        for name, value in figures.items():
            print(line(f"  {name:14}{value}"))
        print_table(
            ("  kernel", "blocks", "threads", "registers", "shared bytes", "MB moved", "instructions"), _rows(entry)
        )
    print("\n" + line(reply["note"]))


def _rows(entry: Mapping[str, Any]) -> list[Sequence[object]]:
    return [
        (
            f"  {kernel['name']}",
            *(f"{kernel[field]:,}" for field in ("blocks", "threads", "registers", "shared_bytes")),
            f"{kernel['moved_bytes'] / 1e6:,.2f}",
            f"{kernel['instructions']:,.1f}",
        )
        for kernel in entry["kernels"]
    ]
