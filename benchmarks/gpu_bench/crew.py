"""The contest processes. They warm the peers in parallel; later each times the cases that it warmed, alone."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from warptune_compiler.core.errors import WarptuneError
from warptune_tuner.evaluation import Build, Task
from warptune_tuner.evaluators.child import Child, ChildFailure
from warptune_tuner.gate.gate import memory_needed

from ..cases import Case
from . import akg
from .peers import EAGER, peers_of
from .results import NOT_WARMED

CALL_SECONDS = 60.0
Entry = tuple[str, tuple[object, ...]]  # a method of `Contest`, and its arguments


class Crew:
    def __init__(self, contest: Callable[[], object], size: int, peers: Sequence[str]) -> None:
        self._children, self._peers = [Child(contest) for _ in range(size)], peers
        self._homes: dict[str, Child] = {}
        self._failures: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for child in self._children:
            child.start()

    def warm(self, jobs: Sequence[tuple[Case, Task]], memory_bytes: int, deadline: float) -> None:
        """A peer that is not ready at the deadline is left out of its case, which a later run then takes up again."""
        slow = [peer for peer in self._peers if peer != EAGER]
        # CuPy's optimiser copies the inputs. The biggest go first, so that small ones fill the gaps at the end.
        waiting = sorted(
            ((1.6 * memory_needed(task.op, task.sizes)[0], case, task) for case, task in jobs), key=lambda job: -job[0]
        )
        self._failures.update({case.name: dict.fromkeys(peers_of(case, slow), NOT_WARMED) for case, _ in jobs})
        changed, taken = threading.Condition(), dict.fromkeys(self._children, 0.0)

        def next_job() -> Any:
            used = sum(taken.values())
            return next((job for job in waiting if not used or used + job[0] <= memory_bytes), None)

        def work(child: Child) -> None:
            while time.monotonic() < deadline:
                with changed:
                    changed.wait_for(lambda: not waiting or next_job())
                    if not waiting:
                        return
                    waiting.remove(job := next_job())
                    taken[child], case, task = job
                try:
                    self._warm_case(child, case, task, peers_of(case, slow), deadline)
                finally:
                    with changed:
                        taken[child] = 0.0
                        changed.notify_all()

        with ThreadPoolExecutor(len(self._children)) as threads:
            list(threads.map(work, self._children))

    def _warm_case(self, child: Child, case: Case, task: Task, peers: Sequence[str], deadline: float) -> None:
        self._homes[case.name], failures, notes = child, self._failures[case.name], []
        for peer in peers:
            if (start := time.monotonic()) >= deadline:
                break
            try:
                answer = child.call("warm", peer, case.workload, task.document, task.sizes, timeout=deadline - start)
            except (ChildFailure, WarptuneError) as failure:
                answer = {"failure": NOT_WARMED if time.monotonic() >= deadline else f"while warming: {failure}"}
            if "failure" in answer:
                failures[peer] = answer["failure"]
            else:
                del failures[peer]
            notes.append(f"{peer} {time.monotonic() - start:.0f} s {failures.get(peer, '')}".strip())
        print(f"warmed {case.name}: {'; '.join(notes)}", flush=True)

    def contest(
        self, case: Case, task: Task, builds: Mapping[str, Build], copy_bytes: int
    ) -> tuple[dict[str, tuple[float, float]], dict[str, float], dict[str, str]]:
        """Times, errors and failures by contender.

        One that takes the process down is left out of a second try, unless it is the first of `builds`.
        """
        child, failures = self._homes.get(case.name, self._children[0]), dict(self._failures[case.name])
        failures.update({name: build.detail for name, build in builds.items() if build.outcome != "ok"})
        entries: dict[str, Entry] = {name: ("enter_build", (name, build)) for name, build in builds.items()}
        if case.workload == akg.WORKLOAD:
            entries |= {name: ("enter_akg", (name, name, builds["default"])) for name in akg.mappings(task, 0)}
        entries |= {peer: ("enter_peer", (peer, case.workload)) for peer in peers_of(case, self._peers)}
        while True:
            errors, culprit = {}, None
            child.call("begin", task.document, task.sizes, timeout=CALL_SECONDS)
            try:
                for culprit in [name for name in entries if name not in failures]:
                    method, arguments = entries[culprit]
                    answer = child.call(method, *arguments, timeout=CALL_SECONDS)
                    if "failure" in answer:
                        failures[culprit] = answer["failure"]
                    else:
                        errors[culprit] = answer["error"]
                culprit = next(reversed(errors), None)  # if the race fails, the last to enter is dropped first
                times = child.call("race", copy_bytes, timeout=CALL_SECONDS)
                child.call("end", timeout=CALL_SECONDS)
                return times, errors, failures
            except (ChildFailure, WarptuneError) as failure:
                child.stop()
                if culprit in (None, next(iter(builds))):
                    raise
                failures[str(culprit)] = str(failure)

    def close(self) -> None:
        for child in self._children:
            child.stop()
