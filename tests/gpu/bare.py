"""Running a program on NumPy arrays with the driver alone, each array in an allocation of exactly its span."""

import contextlib

from warptune_runtime import driver
from warptune_runtime.launch import load
from warptune_runtime.views import call_of, view_of


@contextlib.contextmanager
def mirrored(device, inputs, outputs):
    """The arrays' views on the device, at the same phases. All are copied back at the end."""
    hosts = [view_of(array) for array in (*inputs, *outputs)]
    with driver.in_context(device.ordinal), contextlib.ExitStack() as stack:
        views = []
        for host in hosts:
            low, high = host.bounds
            start = allocate(stack, low % 16 + high - low) + low % 16
            if high > low:
                driver.call("cuMemcpyHtoD", start, low, high - low)
            views.append(host._replace(address=start + host.address - low))
        driver.synchronize(device)
        yield views
        driver.synchronize(device)
        for host, view in zip(hosts, views, strict=True):
            low, high = host.bounds
            if high > low:
                driver.call("cuMemcpyDtoH", low, view.bounds[0], high - low)


def allocate(stack, nbytes):
    address = driver.call("cuMemAlloc", max(nbytes, 1))
    stack.callback(driver.api().cuMemFree, address)
    return int(address)


def run_on_gpu(device, program, inputs, outputs, sizes=(), scalars=()):
    with mirrored(device, inputs, outputs) as views, contextlib.ExitStack() as stack:
        prepared = load(program, device).prepare(call_of(sizes, views), len(scalars))
        prepared.launch((*(view.address for view in views), *scalars), 0, allocate(stack, prepared.workspace_bytes))
        driver.synchronize(device)
    return outputs[0] if outputs else None
