"""`warptune bundle`, `warm` and `export`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

import warptune
from warptune import ArgumentError, Bundle, NotTunedError, Spec, SpecError, load_bundle
from warptune_runtime.paths import cache_dir, write_atomically

from . import options
from .connection import check_tag, open_client
from .inputs import load_spec, load_specs
from .options import Evidence
from .output import count, line, print_error
from .requirement import refuse, shortfalls
from .results import stored_kernel

_only_target = click.option("--target", metavar="T", help="Only this GPU model. Default: all.")


@click.command()
@click.option("--output", "-o", required=True, metavar="FILE", help="The file to write; - to print.")
@options.specs
@options.server
@options.db
@_only_target
@options.size
@options.tag
@options.require
def bundle(
    output: str,
    specs: Sequence[str],
    server: str | None,
    db: str | None,
    target: str | None,
    size: Sequence[str],
    tag: str | None,
    require: Evidence | None,
) -> None:
    """Write the stored results of each SPEC and of a tag's ops, or of every op, as one JSON file for load_bundle.

    Each SPEC is a spec file, a folder, a Python file or a stored op's key.
    """
    if _is_spec(Path(output)):
        raise ArgumentError(f"{output} is a spec, and was left as it is; -o names the bundle to write")
    loaded = load_specs(specs, size, server, db)
    names = {spec.key: spec.name for spec in loaded}
    wanted: dict[str, list[Sequence[int]]] = {spec.key: [] for spec in loaded}
    for spec in loaded:
        wanted[spec.key] += spec.op.combinations
    with open_client(server, db, target) as client:
        if tag is not None:
            check_tag(client, tag)
            for op in client.ops(tag):
                names.setdefault(op["op"], op["name"])
                wanted.setdefault(op["op"], []).extend(list(sizes.values()) for sizes in op["tagged_sizes"])
        made = client.bundle(*loaded, tag=tag, target=target)
    keys, results = {entry["op"] for entry in made.entries}, [r for entry in made.entries for r in entry["results"]]
    if (missing := [line(name, 80) for key, name in names.items() if key not in keys]) or not keys:
        what = (
            f"{', '.join(missing)} {'have' if missing[1:] else 'has'} no results" if missing else "there are no results"
        )
        raise NotTunedError(
            f"{what}{f' for {target}' if target else ''}, so no bundle was written; run `warptune tune`"
        )
    if require and (lacking := _shortfalls(made, wanted, require)):
        refuse(lacking, require, ", so no bundle was written")
    if stale := sum(bool(result.get("stale")) for result in results):
        print_error(f"{count(stale, 'stale result')}; `warptune tune --stale` renews them", "warning")
    if output == "-":
        sys.stdout.write(made.dumps())
    else:
        _write(Path(output), made.dumps())
        print(f"wrote {output}: {count(len(results), 'result')} of {count(len(keys), 'op')}")


def _shortfalls(made: Bundle, wanted: Mapping[str, Sequence[Sequence[int]]], require: Evidence) -> list[str]:
    """Of every result in the bundle, and of the wanted sizes of each op on each of the bundle's targets."""
    documents = {entry["op"]: entry["spec"] for entry in made.entries}
    sizes = {(key, entry["target"]): list(wanted[key]) for entry in made.entries for key in wanted}
    for entry in made.entries:
        sizes.setdefault((entry["op"], entry["target"]), []).extend(r["size_values"] for r in entry["results"])
    return [
        text
        for (key, target), values in sorted(sizes.items())
        for text in shortfalls(made, Spec(documents[key]), target, require, values)
    ]


def _is_spec(path: Path) -> bool:
    """`bundle -o *.yaml`, with the file's name forgotten, must not cost the first spec."""
    try:
        return path.is_file() and bool(path.suffix in (".yaml", ".yml") or Spec.load(path))
    except SpecError:
        return False


@click.command()
@click.argument("bundle", type=click.Path(path_type=Path), metavar="BUNDLE")
@_only_target
def warm(bundle: Path, target: str | None) -> None:
    """Compile a bundle's kernels into the cache (WARPTUNE_CACHE_DIR). Needs no GPU.

    BUNDLE is from `warptune bundle`.
    """
    total = 0
    for kernel, variants in load_bundle(bundle).warm(target):
        print(f"{line(kernel.spec.name, 80)} on {kernel.target}: {count(variants, 'variant')}", flush=True)
        total += variants
    if not total:
        raise NotTunedError(f"{bundle} has no results{f' for {target}' if target else ''}")
    print(f"{cache_dir()} is warm")


@click.command()
@options.spec
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    default=".",
    show_default=True,
    metavar="PATH",
    help="A folder, or a .cu file.",
)
@click.option("--name", metavar="PREFIX", help="Of the C names. Default: the op's name.")
@click.option("--bundle", type=click.Path(path_type=Path), metavar="FILE", help="Take the schedules from this bundle.")
@click.option("--require", type=options.EVIDENCE, help="Fail unless every size has this evidence.")
@options.server
@options.db
@options.target
@options.size
def export(
    spec: str,
    output: Path,
    name: str | None,
    bundle: Path | None,
    require: Evidence | None,
    server: str | None,
    db: str | None,
    target: str | None,
    size: Sequence[str],
) -> None:
    """Write a .cu file and a header with a C launcher that needs neither Python nor warptune.

    SPEC is a spec file, or a stored op's key.
    """
    if bundle and (server or db):
        raise ArgumentError("--bundle cannot go with --server or --db")
    loaded = load_spec(spec, size, server, db)
    prefix = name or warptune.compile(loaded).export().prefix
    source_path, header_path = _export_paths(output, prefix)
    if bundle:
        kernel = load_bundle(bundle).lookup(loaded, target, require=require)
    else:
        kernel = stored_kernel(loaded, target, server, db, require)
    files = kernel.export(prefix, header_path.name)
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
