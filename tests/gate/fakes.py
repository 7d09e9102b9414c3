"""Builders and a device that misbehave on request. They run in child processes."""

import os
import time
from dataclasses import replace

from harness.host_device import HostDevice, HostLauncher, HostTimer, bytes_at, tensors_at
from tests.gate.support import run_plainly
from warptune_compiler.planning.choice import PlanChoice
from warptune_compiler.scheduling.schedule import KernelSchedule, Schedule
from warptune_runtime.errors import DriverError
from warptune_runtime.timing import Timing
from warptune_tuner.evaluators.bench import Bench
from warptune_tuner.evaluators.building import CandidateBuilder


def scripted(behaviour, us=10):
    return Schedule(PlanChoice(), (KernelSchedule.of(behaviour, {"us": us}),))


class TroubledBuilder(CandidateBuilder):
    """Generates a legal schedule as it is."""

    def generate(self, op, sizes, schedule, target):
        behaviour = schedule.kernels[0].strategy
        if behaviour == "hang":
            time.sleep(60)
        if behaviour == "crash":
            os.abort()
        if behaviour != "syntax error":
            return super().generate(op, sizes, schedule, target)
        from warptune_compiler.backend import Space

        return replace(super().generate(op, sizes, Space(op, sizes, target).default, target), source="nonsense")


class ScriptedTimer(HostTimer):
    def __init__(self, device):
        self.device = device

    def screen(self, recording):
        self.device.timing = True
        recording.replay()
        self.device.timing = False
        return self.device.last_us

    def compare(self, recordings, rounds=1):
        return [Timing.of([self.screen(recording) + n / rounds for n in range(rounds)]) for recording in recordings]


class ScriptedDevice(HostDevice):
    """A candidate's machine code is the words `behaviour:microseconds`, and it computes with NumPy."""

    def __init__(self):
        super().__init__()
        self.timer, self.ruined, self.timing, self.last_us = ScriptedTimer(self), False, False, 0.0

    def synchronize(self):
        if self.ruined:
            raise DriverError("an illegal memory access was encountered", 700)

    def load(self, program, code, call, op):
        if op is None:
            return super().load(program, code, call, op)
        behaviour, us = code.decode().split(":")

        def run(values, workspace):
            self.last_us = float(us)
            *inputs, y = tensors_at(op, call, values)
            if behaviour == "refused":
                raise DriverError("too many resources requested for launch", 701)
            if behaviour == "fault" or (behaviour == "fault when timed" and self.timing):
                self.ruined = True
                self.synchronize()
            time.sleep({"hang": 60, "slow": 0.2}.get(behaviour, 0))
            y[...] = run_plainly(op, call.sizes, inputs)[0]
            if behaviour == "pads":
                y[y < 0] = 0
            if behaviour == "wrong":
                y[-1] += 1
            if behaviour == "overruns workspace":
                bytes_at(workspace + 256, 1)[0] = 0

        return HostLauncher(run, 256)


def scripted_bench():
    return Bench(ScriptedDevice())


def host_bench():
    return Bench(HostDevice())
