"""The host's time for a call on device arrays, kernels aside, beside numba-cuda's own launcher.

It runs on the driver double, whose calls cost next to nothing, so it needs no GPU. A real driver adds a
few microseconds a launch.
"""

import sys

import numpy as np

from colorsweep import arrays
from colorsweep.arrays import array_scan, radix_sort_pairs, runlength_encode, to_device
from colorsweep.meshes import grid
from colorsweep.runtime.devices import cuda_runtime
from colorsweep.solver import XPBD, cloth
from tests import driver

from .measure import describe_cpu, in_turns, table

COUNT, CALLS = 100_000, 200


class Borrowed:
    """Another library's array, less the time that the library takes to describe it."""

    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def rows(double):
    cuda = cuda_runtime().cuda
    x, y, z, one = (to_device(np.zeros(size, np.int32)) for size in (COUNT, COUNT, COUNT, 1))
    numbas, borrowed = (
        [cuda.to_device(np.zeros(COUNT, np.int32)) for _ in range(2)],
        [Borrowed(x), Borrowed(y)],
    )
    sim, nothing = XPBD(cloth(grid(16)), substeps=10, device="cuda"), cuda.jit(lambda a, b: None)[256, 256]
    arrays.synchronize()
    double.settings.skip_kernels = True  # Only now, since set-up reads what its kernels find.
    calls = {
        "scan": lambda: array_scan(x, y),
        "scan, of Numba's own arrays": lambda: array_scan(*numbas),
        "scan, of another library's": lambda: array_scan(*borrowed),
        "scan, into a new array": lambda: array_scan(x),
        "sort pairs": lambda: radix_sort_pairs(x, y),
        "run-length encode": lambda: runlength_encode(x, y, z, one),
        "sum": lambda: arrays.array_sum(x, one),
        "map": lambda: arrays.map(lambda value: value + 1, x, out=y),
        "XPBD step": sim.step,
    }
    for name, call in calls.items():
        call()
        with double.counting() as counts:
            call()
        many = [lambda f=f: [f() is None for _ in range(CALLS)] for f in (call, lambda: nothing(*numbas))]
        ours, numbas_launch = (time / CALLS * 1e6 for time in in_turns(many))
        arrays.synchronize()
        launches = counts["launches"] + counts["graph_launches"]
        yield [name, launches, counts["allocations"], counts["waits"], ours, launches * numbas_launch / ours]


if __name__ == "__main__":
    if reason := driver.why_unavailable():
        print(f"({reason}, so the host's time is left out)")
        sys.exit()
    header = ["Call", "Launches", "Allocations", "Waits", "Microseconds", "x as many launches by Numba"]
    table(f"Host time on {COUNT:,} int32; {describe_cpu()}", header, rows(driver.install()))
