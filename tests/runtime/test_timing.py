"""The timer's logic, on the stand-in driver and a CuPy whose clock advances by a set time for each launch."""

import sys
from types import SimpleNamespace

import pytest

from harness import standin
from warptune_runtime import driver
from warptune_runtime.timing import Timer, Timing

MIB = 2**20
MICROSECONDS = {"fill_with_noise": 1e6, "flush_cache": 1e3, "copy_1": 9, "copy_2": 7, "copy_4": 8}


class SimulatedGpu:
    """Stands in for `cupy.cuda`, and for its streams and devices."""

    ptr = 0x51

    def __init__(self):
        self.recorder, self.clock, self.captured, self.flushes = standin.Recorder(), 0, None, 0
        self.runtime = SimpleNamespace(streamCaptureModeRelaxed=2, memcpyDeviceToDevice=3)
        self.runtime.memcpyAsync = lambda *arguments: self.spend(10)
        self.Device = self.Stream = lambda *arguments, **options: self
        self.Memory = lambda nbytes: SimpleNamespace(ptr=2**40)
        self.get_elapsed_time = lambda start, stop: (stop.time - start.time) / 1000

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def use(self):
        self.current = self

    def get_current_stream(self):
        return self.current

    def spend(self, microseconds):
        launches = self.recorder.launches()
        self.recorder.clear()
        assert all(launch.stream == self.ptr for launch in launches)
        self.flushes += sum(launch.name == "flush_cache" for launch in launches)
        self.clock += microseconds + sum(MICROSECONDS[launch.name] for launch in launches)
        return self.clock

    def synchronize(self):
        self.spend(0)

    def Event(self):
        event = SimpleNamespace()
        event.record = lambda stream: setattr(event, "time", self.spend(0))
        return event

    def begin_capture(self, mode):
        self.captured = self.spend(0)

    def end_capture(self):
        duration = self.spend(0) - self.captured
        return SimpleNamespace(launch=lambda stream: self.spend(duration))


def time_work():
    gpu = SimulatedGpu()
    sys.modules["cupy"] = SimpleNamespace(cuda=gpu)
    timer = Timer(driver.get_device())
    assert [timer.copies(nbytes) for nbytes in (0, 4096, 10 * MIB, 150 * MIB, 3000 * MIB)] == [64, 64, 15, 2, 1]
    gpu.current = mine = SimpleNamespace(use=lambda: setattr(gpu, "current", mine))

    def record(microseconds, nbytes):
        used = []

        def work(copy):
            assert gpu.current is gpu
            used.append(copy)
            gpu.spend(microseconds)

        return timer.record(work, nbytes), used

    (tiny, tiny_copies), (large, large_copies) = record(2, 4096), record(30, 50 * MIB)
    assert tiny.flush and tiny_copies[1:] == list(range(64))
    assert not large.flush and large_copies[1:] == [0, 1, 2] * 11
    before = gpu.flushes
    timings = timer.compare([tiny, large], rounds=9)
    assert gpu.flushes - before >= 9
    assert [timing.samples_us for timing in timings] == [pytest.approx((2,) * 9), pytest.approx((30,) * 9)]
    assert timer.screen(tiny) == pytest.approx(2)
    assert timer.copy_limit(100 * MIB).median_us == pytest.approx(7)
    alone, _ = record(900, 3000 * MIB)
    assert (alone.flush, alone.calls) == (True, 1)
    assert gpu.current is mine


def test_copies_rotate_the_flush_stays_out_and_the_best_copy_sets_the_limit():
    """The caller's current stream also stays current."""
    standin.run(time_work)


def test_an_outlier_moves_neither_median_nor_spread():
    timing = Timing.of([10, 11, 12, 13, 500])
    assert (timing.median_us, timing.spread_us) == (12, 2)
    assert Timing.of([3]).spread_us == 0
