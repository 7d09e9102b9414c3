"""An evaluator whose candidates do what a test says. The spaces are the real compiler's, but nothing is compiled."""

import hashlib
import zlib
from concurrent.futures import Future

from warptune_compiler.core.targets import get_target
from warptune_compiler.frontend import parse_spec
from warptune_runtime.nvrtc import Resources
from warptune_tuner.evaluation import Build, Environment, Task, Verdict

TARGET = get_target("h100-sxm")

NORM = {
    "inputs": {"x": "bf16[T, H]"},
    "sizes": {"T": [512, 8192], "H": 1024},
    "program": "v = f32(x)\ny = bf16(v * rsqrt(mean(v * v, -1, keepdims=True)))",
    "outputs": ["y"],
}
TWO_KERNELS = {"inputs": {"x": "f32[4096, 2048]"}, "program": "y = max(x - sum(x, 0), 1)", "outputs": ["y"]}


def task_of(document=NORM, combination=-1, **sizes):
    parsed = parse_spec(document, sizes or None)
    return Task(parsed.document, parsed.op, parsed.op.combinations[combination])


def rough(schedule):
    """From 10 to 20 a kernel, with no pattern to learn."""
    return sum(10 + zlib.crc32(str(kernel).encode()) % 1000 / 100 for kernel in schedule.kernels)


class Scripted:
    target = TARGET
    parallelism = 3

    def __init__(self, time=rough, evidence="measured", code=str, copy_us=1.0, spread_us=0.01, **failing):
        """`build`, `screen` and `confirm` may each be a function from a schedule to its outcome there."""
        self.time, self.evidence, self.code, self.copy, self.spread_us = time, evidence, code, copy_us, spread_us
        self.failing = failing
        self.environment = Environment(*(("Test GPU", "580.1") if evidence == "measured" else (None, None)), "13.0")
        self.built, self.screened, self.rounds, self.most_ahead, self.closed = [], [], [], 0, False

    def check_fits(self, task):
        pass

    def open(self, task, check):
        return self

    def prepare(self):
        pass

    def drop_builds(self):
        pass

    def close(self):
        self.closed = True

    def copy_us(self, least_bytes):
        return self.copy if self.evidence == "measured" else None

    def build(self, schedule):
        self.built.append(schedule)
        outcome, future = self._outcome("build", schedule), Future()
        digest = hashlib.sha256(self.code(schedule).encode()).hexdigest()
        resources = (Resources(32, 0, 0),) * 8
        future.set_result(Build(schedule, outcome, f"scripted {outcome}", digest, resources))
        return future

    def screen(self, build):
        self.most_ahead = max(self.most_ahead, len(self.built) - len(self.screened))
        self.screened.append(build.schedule)
        return self._verdict("screen", build)

    def confirm(self, builds):
        self.rounds.append([build.schedule for build in builds])
        return [self._verdict("confirm", build) for build in builds]

    def _outcome(self, step, schedule):
        return self.failing.get(step, lambda schedule: None)(schedule) or "ok"

    def _verdict(self, step, build):
        outcome = build.outcome if build.outcome != "ok" else self._outcome(step, build.schedule)
        if outcome != "ok":
            return Verdict(outcome, f"scripted {outcome}")
        if self.evidence == "estimated":
            return Verdict("ok", checked=("T=3",))
        return Verdict("ok", "", self.time(build.schedule), self.spread_us, 9, ("T=8192",))
