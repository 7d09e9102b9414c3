"""The real bindings against the stand-in driver. Functions that are not tests run in its child process."""

import dataclasses
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import standin
from harness.standin import RecordedLaunch, Recorder
from tests.runtime.kernels import call_with, two_kernel_plan
from warptune_compiler.core.errors import ArgumentError, DeviceError
from warptune_compiler.core.targets import TARGETS
from warptune_runtime import driver
from warptune_runtime.errors import DriverError
from warptune_runtime.launch import load

X, Y, WORKSPACE = 0x7F00_0000_1000, 0x7F00_0000_9000, 0x7F10_0000_0000


def packed(formats, *values):
    return [struct.pack(code, value) for code, value in zip(formats, values, strict=True)]


def prepare(size=1500, ordinal=0):
    return load(two_kernel_plan(), driver.get_device(ordinal)).prepare(call_with(size), scalars=2)


def launch_a_plan():
    recorder, prepared = Recorder(), prepare()
    assert prepared.workspace_bytes == 256 + 6144
    prepared.launch((X, Y, 0.5, 1e-300), 0x55, WORKSPACE)
    assert recorder.launches() == [
        RecordedLaunch(
            "first", 0, 32, 64, 16, 65792, 0x55, False, packed("QQQid", X, WORKSPACE, WORKSPACE + 256, 1500, 1e-300)
        ),
        RecordedLaunch("second", 0, 24, 64, 1, 0, 0x55, True, packed("fQIQq", 0.5, WORKSPACE + 256, 7, Y, 1500)),
    ]
    recorder.clear()
    prepared.launch((Y, X, 1e300, 2), 0, 512)
    first, second = recorder.launches()
    assert (first.stream, first.arguments) == (0, packed("QQQid", Y, 512, 768, 1500, 2))
    assert (second.stream, second.arguments) == (0, packed("fQIQq", float("inf"), 768, 7, X, 1500))

    recorder.clear()
    prepare(size=0).launch((0, 0, 0, 0), 0)
    assert recorder.launches() == recorder.calls("cuModuleLoadData") == []
    with pytest.raises(ArgumentError, match="2,147,483,648, too large"):
        prepare(size=2**31)
    recorder.set_launch_error(700)
    with pytest.raises(DriverError, match="ILLEGAL_ADDRESS") as caught:
        prepared.launch((X, Y, 0, 0), 0, WORKSPACE)
    assert caught.value.code == 700


def test_a_plan_reaches_the_driver_in_the_cubins_own_layout():
    standin.run(launch_a_plan)


def launch_from_threads():
    recorder, prepared = Recorder(), prepare(ordinal=len(driver.devices()) - 1)
    sys.setswitchinterval(1e-6)

    def work(thread):
        for call in range(300):
            tag = 1000 * thread + call
            prepared.launch((tag, tag, tag, tag), tag, tag)
        return driver.current_device()

    with ThreadPoolExecutor(6) as pool:
        left_current = set(pool.map(work, range(6)))
    launches = recorder.launches()
    assert len(launches) == 2 * 6 * 300
    for launch in launches:
        tag = launch.stream
        first, second = packed("QQQid", tag, tag, tag + 256, 1500, tag), packed("fQIQq", tag, tag + 256, 7, tag, 1500)
        assert launch.arguments == (first if launch.name == "first" else second)
    driver.call("cuCtxSetCurrent", driver.primary_context(0))
    prepared.launch((X, Y, 0, 0), 0, WORKSPACE)
    assert driver.current_device() == 0
    return {launch.device for launch in recorder.launches()}, left_current


@pytest.mark.parametrize(("devices", "expected"), [(1, ({0}, {0})), (2, ({1}, {None}))])
def test_threads_with_no_context_or_another_launch_their_own_arguments(devices, expected):
    assert standin.run(launch_from_threads, devices=devices) == expected


def use_services():
    recorder, device = Recorder(), driver.get_device(1)
    assert not recorder.calls("cuDevicePrimaryCtxRetain")
    assert device.target == dataclasses.replace(TARGETS["h100-sxm"], bandwidth_gbps=3352)
    with pytest.raises(DeviceError, match="numbered 0 to 1"):
        driver.get_device(2)
    with pytest.raises(DeviceError, match=r"built for sm_80.*use target='h100-sxm'"):
        load(two_kernel_plan(arch=80), device)

    recorder.set_capturing(5, True)
    assert [driver.is_capturing(device, stream) for stream in (5, 6)] == [True, False]
    recorder.set_owner(X, 1)
    recorder.set_owner(Y, None)
    assert [driver.device_of(X), driver.device_of(Y)] == [1, None]
    driver.wait_for_stream(device, waiter=8, producer=9)
    assert (recorder.calls("cuEventRecord"), recorder.calls("cuStreamWaitEvent")) == ([{"stream": 9}], [{"stream": 8}])
    address = driver.allocate(device, 100, 8)
    driver.release(device, address, 8)
    assert recorder.calls("cuMemFreeAsync") == [{"address": address, "stream": 8}]
    assert driver.free_memory(device) == 79 << 30

    one, other = load(two_kernel_plan(), device), load(two_kernel_plan(), device)
    one.unload()
    one.unload()
    assert (len(recorder.calls("cuModuleLoadData")), recorder.calls("cuModuleUnload")) == (1, [])
    other.unload()
    assert recorder.calls("cuModuleUnload") == [{"device": 1}]
    assert driver.current_device() is None
    assert not {"cupy", "torch"} & set(sys.modules)


def test_devices_streams_memory_and_modules():
    standin.run(use_services, devices=2)


def describe_devices():
    return [(device.target.name, device.target.max_cluster) for device in driver.devices()]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"devices": 0}, []),
        ({"name": "NVIDIA H100 PCIe", "max_cluster": 14}, [("h100-pcie", 8)]),
        ({"name": "NVIDIA A10", "arch": 86}, [("a10", 1)]),
    ],
)
def test_a_target_is_read_from_the_device(settings, expected):
    assert standin.run(describe_devices, **settings) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"init_error": 803}, "SYSTEM_DRIVER_MISMATCH.*reboot.*Install NVIDIA driver 580"),
        ({"version": 12040}, r"only CUDA 12\.4.*Install NVIDIA driver 580"),
        ({"arch": 75, "name": "Tesla T4"}, r"Tesla T4\) is sm_75"),
    ],
)
def test_a_gpu_that_is_present_but_unusable_is_an_error_with_its_cause(settings, message):
    with pytest.raises(DeviceError, match=message):
        standin.run(describe_devices, **settings)


@pytest.mark.parametrize(
    ("reason", "has_node", "is_error"),
    [
        ("cannot open shared object file", False, False),
        ("cannot open shared object file", True, True),
        ("file too short", False, True),
    ],
)
def test_no_driver_means_no_gpu_unless_one_is_visible(monkeypatch, tmp_path, reason, has_node, is_error):
    def refuse(name):
        raise OSError(f"{name}: {reason}")

    monkeypatch.setattr(driver.ctypes, "CDLL", refuse)
    monkeypatch.setattr(driver, "DEVICE_NODES", str(tmp_path if has_node else tmp_path / "none"))
    monkeypatch.setattr(driver, "_discover", driver._discover.__wrapped__)
    if is_error:
        with pytest.raises(DeviceError, match=f"{reason}.*Install NVIDIA driver"):
            driver.devices()
    else:
        assert (driver.devices(), driver.current_device()) == ((), None)
