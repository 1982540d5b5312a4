"""Launches every CUDA kernel once or more: for the cubin tests, and for compute-sanitizer."""

import sys

import numpy as np

from colorsweep.arrays import array_scan, radix_sort_pairs, synchronize, to_device
from colorsweep.coloring import Coloring
from colorsweep.meshes import Mesh, grid
from colorsweep.solver import XPBD, cloth


def launch_everything(dtype):
    rng = np.random.default_rng(0)
    Coloring(to_device(rng.integers(0, 200, 5000, dtype=np.int32)))
    keys, values = (to_device(rng.normal(size=4100).astype(dtype)) for _ in range(2))
    radix_sort_pairs(keys, values, end_bit=16)
    radix_sort_pairs(keys, to_device(np.arange(4100, dtype=np.int32)), end_bit=8)
    array_scan(keys)
    sheet = grid(12)
    model = cloth(Mesh(sheet.points, faces=sheet.faces, lines=[[0, 50], [50, 99]]), pins=[0])
    sim = XPBD(model, substeps=2, iterations=2, device="cuda", dtype=dtype)
    sim.step()
    assert sim.positions.shape == (144, 3)
    synchronize()


def write_out_of_bounds():
    """A planted bug, to prove that the sanitizer is watching."""
    from colorsweep.arrays.cuda.launching import launch_blocks
    from colorsweep.arrays.cuda.runtime import cuda

    @cuda.jit
    def overrun(data):
        data[data.size] = 1

    launch_blocks(overrun, 1, to_device(np.zeros(3)))
    synchronize()


if __name__ == "__main__":
    if sys.argv[1:] == ["planted"]:
        write_out_of_bounds()
    else:
        launch_everything(np.float32)
        launch_everything(np.float64)
