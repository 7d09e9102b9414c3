"""Show that a change to the compiler leaves every op key, sampled schedule and byte of CUDA as it was.

    python tools/same_code.py record /tmp/before.json     # before the change
    python tools/same_code.py check /tmp/before.json      # after it; exits with 1 and shows the first difference

It uses only the public API, so it runs on any commit.
"""

from __future__ import annotations

import argparse
import difflib
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import warptune

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("examples", "benchmarks/graphs")
VARIANTS = (("precise", "h100-sxm", 5), ("fast", "a100-80gb", 2))  # math, target, and how many schedules


def generated(names: list[str]) -> Iterator[tuple[str, str]]:
    paths = [path for folder in FOLDERS for path in sorted((ROOT / folder).glob("*.yaml"))]
    for path in (path for path in paths if not names or path.stem in names):
        for math, target, count in VARIANTS:
            spec = warptune.Spec({**warptune.Spec.load(path).document, "math": math})
            for number, schedule in enumerate(warptune.sample_schedules(spec, count, target=target)):
                source = warptune.compile(spec, schedule, target).source
                yield f"{path.stem}, {math}, {target}, {number}", f"{spec.key}\n{json.dumps(schedule)}\n{source}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["record", "check"])
    parser.add_argument("file", type=Path)
    parser.add_argument("names", nargs="*", help="only these specs")
    options = parser.parse_args()
    now = dict(generated(options.names))
    if options.action == "record":
        options.file.write_text(json.dumps(now))
        print(f"recorded {len(now)} kernels")
        return 0
    recorded = json.loads(options.file.read_text())
    before = {name: text for name, text in recorded.items() if not options.names or name.split(",")[0] in options.names}
    changed = [name for name, text in before.items() if now.get(name) != text]
    for name in changed[:1]:
        lines = difflib.unified_diff(before[name].splitlines(), now.get(name, "").splitlines(), name, name, lineterm="")
        print(*list(lines)[:60], sep="\n")
    print(f"{len(changed)} of {len(before)} kernels changed", *changed[:20], sep="\n")
    return int(bool(changed) or not before)


if __name__ == "__main__":
    sys.exit(main())
