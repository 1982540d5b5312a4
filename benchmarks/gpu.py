"""Primitives and solvers on the GPU, beside the card's copy bandwidth and whichever peers are installed.

Times are wall-clock from the Python call until the GPU is idle, so they include launch overhead.
"""

import functools

import numpy as np

from colorsweep.arrays import array_scan, radix_sort_pairs, runlength_encode, synchronize, to_device
from colorsweep.arrays.devices import cuda_runtime
from colorsweep.coloring import Coloring
from colorsweep.solver import XPBD

from .cloth import MATERIAL, sheet
from .measure import describe_cpu, optional, seconds, table
from .peers import newton_xpbd_cloth

timed = functools.partial(seconds, repeats=15, wait=synchronize)


def primitives(count, torch, warp):
    rng = np.random.default_rng(0)
    random = to_device(rng.integers(-(2**31), 2**31, count, dtype=np.int32))
    runs = to_device(np.cumsum(rng.random(count) < 0.1, dtype=np.int32))
    colors = to_device(rng.integers(0, 8, count, dtype=np.int32))
    # Warp sorts in arrays of twice the length.
    long_keys, long_values = (to_device(np.zeros(2 * count, np.int32)) for _ in range(2))
    keys, values = long_keys[:count], long_values[:count]

    driver = cuda_runtime().cuda.cudadrv.driver

    def shuffle():
        driver.device_to_device(keys, random, 4 * count)

    ours = {
        "scan": lambda: array_scan(random, values),
        "sort pairs": lambda: radix_sort_pairs(keys, values),
        "run-length encode": lambda: runlength_encode(runs, keys, values),
        "group 8 colors": lambda: Coloring(colors),
    }
    by_torch, by_warp = {}, {}
    if torch:
        t = [torch.as_tensor(array, device="cuda") for array in (random, runs, colors, values)]
        by_torch = {
            "scan": lambda: torch.cumsum(t[0], 0, dtype=torch.int32, out=t[3]),
            "sort pairs": lambda: torch.sort(t[0], stable=True),
            "run-length encode": lambda: torch.unique_consecutive(t[1], return_counts=True),
            "group 8 colors": lambda: (torch.argsort(t[2], stable=True), torch.bincount(t[2]).cumsum(0)),
        }
    if warp:
        arrays = random, runs, keys, values, long_keys, long_values
        w = [warp.array(array, dtype=warp.int32, device="cuda", copy=False) for array in arrays]
        by_warp = {
            "scan": lambda: warp.utils.array_scan(w[0], w[3]),
            "sort pairs": lambda: warp.utils.radix_sort_pairs(w[4], w[5], count),
            "run-length encode": lambda: warp.utils.runlength_encode(w[1], w[2], w[3]),
        }
    copy = timed(lambda: [shuffle() for _ in range(10)]) / 10
    yield [
        f"{count:,}",
        f"copy ({8 * count / copy / 1e9:,.0f} GB/s)",
        copy * 1e3,
        1.0,
        None,
        None,
        None,
        None,
    ]
    for name, function in ours.items():
        time, *peers = (
            f and timed(f, before=shuffle) for f in (function, by_torch.get(name), by_warp.get(name))
        )
        ratios = [cell for peer in peers for cell in (peer and peer * 1e3, peer and peer / time)]
        yield [f"{count:,}", name, time * 1e3, time / copy, *ratios]


def cloth_row(side, newton):
    mesh, model = sheet(side)
    replayed = XPBD(model, device="cuda")
    graph = timed(replayed.step)
    launches = timed(XPBD(model, device="cuda", graph=False).step, repeats=3)
    cpu = seconds(XPBD(model).step, repeats=3)
    peer = None
    if newton and side <= 256:  # Its model is built in Python, a spring at a time.
        peer = timed(newton_xpbd_cloth(mesh, model, **MATERIAL, substeps=10, iterations=1, device="cuda")[0])
    rate = graph * 1e9 / (10 * mesh.num_nodes)
    colors = replayed.coloring.num_colors
    return [f"{side} x {side}", colors, graph * 1e3, rate, launches * 1e3, cpu * 1e3, peer and peer * 1e3]


def main():
    card = cuda_runtime().describe()
    torch, warp, newton = optional("torch"), optional("warp"), optional("newton")
    table(
        f"Primitives on int32; {card}",
        ["Items", "Operation", "ms", "Copies", "PyTorch, ms", "Speed-up", "Warp, ms", "Speed-up"],
        (row for count in (10**7, 10**8) for row in primitives(count, torch, warp)),
    )
    table(
        f"XPBD cloth, ms a frame of 10 substeps; {card}; CPU: {describe_cpu()}",
        ["Vertices", "Colors", "Graph", "ns a vertex-iteration", "Plain launches", "CPU", "Newton XPBD"],
        (cloth_row(side, newton) for side in (64, 256, 1024)),
    )


if __name__ == "__main__":
    main()
