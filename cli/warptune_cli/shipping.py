"""`warptune bundle`, `warm` and `export`."""

from __future__ import annotations

import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from warptune import ArgumentError, NotTunedError, Spec, SpecError, load_bundle
from warptune._sources.bundle import dump_bundle
from warptune_runtime.paths import cache_dir, write_atomically

from .options import Database, Server, Sizes, SpecPath, SpecPaths, Target, load_specs
from .output import line
from .results import stored_kernel
from .sources import check_target, open_source

OnlyTarget = Annotated[str | None, typer.Option("--target", metavar="T", help="Only this GPU model. Default: all.")]


class Evidence(StrEnum):
    measured = "measured"
    estimated = "estimated"


def bundle(
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The file to write; - to print.")],
    specs: SpecPaths = None,
    server: Server = None,
    db: Database = None,
    target: OnlyTarget = None,
    size: Sizes = None,
) -> None:
    """Write the stored results of each SPEC, or of every op, as one JSON file for load_bundle."""
    if _is_spec(Path(output)):
        raise ArgumentError(f"{output} is a spec, and was left as it is; -o names the bundle to write")
    wanted = {spec.key: spec for spec in load_specs(specs or (), size)}
    with open_source(server, db) as source:
        check_target(source, target)
        entries = source.entries(wanted or None, target)
    missing = [spec.name for key, spec in wanted.items() if all(entry["op"] != key for entry in entries)]
    if missing or not entries:
        what = f"{', '.join(missing)} has no results" if missing else "there are no results"
        raise NotTunedError(
            f"{what}{f' for {target}' if target else ''}, so no bundle was written; run `warptune tune`"
        )
    for entry in entries:
        if spec := wanted.get(entry["op"]):  # `warm` then compiles the very source that this spec gives
            entry["spec"] = spec.document
            entry["results"] = [r | {"sizes": spec.op.named(r["size_values"])} for r in entry["results"]]
    if stale := sum(bool(result.get("stale")) for entry in entries for result in entry["results"]):
        print(f"warning: {_count(stale, 'stale result')}; `warptune tune --stale` renews them", file=sys.stderr)
    if output == "-":
        sys.stdout.write(dump_bundle(entries))
    else:
        _write(Path(output), dump_bundle(entries))
        results = sum(len(entry["results"]) for entry in entries)
        print(f"wrote {output}: {_count(results, 'result')} of {_count(len({e['op'] for e in entries}), 'op')}")


def _is_spec(path: Path) -> bool:
    """`bundle -o *.yaml`, with the file's name forgotten, must not cost the first spec."""
    try:
        return path.is_file() and bool(path.suffix in (".yaml", ".yml") or Spec.load(path))
    except SpecError:
        return False


def warm(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="From `warptune bundle`.", show_default=False)],
    target: OnlyTarget = None,
) -> None:
    """Compile a bundle's kernels into the cache (WARPTUNE_CACHE_DIR). Needs no GPU."""
    total = 0
    for kernel, variants in load_bundle(bundle).warm(target):
        print(f"{line(kernel.spec.name, 80)} on {kernel.target}: {_count(variants, 'variant')}", flush=True)
        total += variants
    if not total:
        raise NotTunedError(f"{bundle} has no results{f' for {target}' if target else ''}")
    print(f"{cache_dir()} is warm")


def export(
    spec: SpecPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="A folder, or a .cu file.")] = Path(),
    name: Annotated[str | None, typer.Option(metavar="PREFIX", help="Of the C names. Default: the op's name.")] = None,
    bundle: Annotated[Path | None, typer.Option(metavar="FILE", help="Take the schedules from this bundle.")] = None,
    require: Annotated[Evidence | None, typer.Option(help="Fail unless every size has this evidence.")] = None,
    server: Server = None,
    db: Database = None,
    target: Target = None,
    size: Sizes = None,
) -> None:
    """Write a .cu file and a header with a C launcher that needs neither Python nor warptune."""
    from warptune._kernel.export import c_prefix, export

    if bundle and (server or db):
        raise ArgumentError("--bundle cannot go with --server or --db")
    (loaded,) = load_specs([spec], size)
    prefix, least = c_prefix(loaded, name), cast(Any, require and require.value)
    source_path, header_path = _export_paths(output, prefix)
    if bundle:
        kernel = load_bundle(bundle).lookup(loaded, target, require=least)
    else:
        kernel = stored_kernel(loaded, target, server, db, least)
    files = export(kernel, prefix, header_path.name)
    _write(header_path, files.header)
    _write(source_path, files.source)
    print(f"wrote {source_path} and {header_path} ({kernel.evidence} schedules for {kernel.target})")
    print(f"build with: nvcc {' '.join(files.flags)} -c {shlex.quote(str(source_path))}")


def _export_paths(output: Path, prefix: str) -> tuple[Path, Path]:
    """The source and the header. Their names are implied, so a file of the user's own is never replaced."""
    source = output.with_suffix(".cu") if output.suffix in (".cu", ".h") else output / f"{prefix}.cu"
    if str(output) == "-" or source.parent.is_file():
        raise ArgumentError(f"export writes two files, so -o takes a folder or a .cu file, not {output}")
    paths = source, source.with_suffix(".h")
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            if (start := file.read(64)) and b"Generated by warptune" not in start:
                raise ArgumentError(f"{path} is not an earlier export, and was left as it is; use -o or --name")
    return paths


def _write(path: Path, text: str) -> None:
    """A failure leaves any earlier file as it was."""
    try:
        if path.exists() and not path.is_file():  # a folder, or a pipe or device that must not be replaced
            path.write_text(text, encoding="utf-8")
        elif not write_atomically(path.resolve(), text.encode()):
            raise ArgumentError(f"cannot write {path}; check its folder's permissions and free space")
    except OSError as error:
        raise ArgumentError(f"cannot write {path}: {error.strerror}") from None


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
