"""How coloring time and peak memory grow, on ordinary and on awkward inputs."""

import math

import numpy as np

from colorsweep.coloring import color, color_constraints
from colorsweep.meshes import grid

from .measure import describe_cpu, peak_bytes, seconds, table


def irregular(count):
    """The edges of a grid whose diagonals are flipped at random."""
    side = math.isqrt(count)
    nodes = np.arange(side * side, dtype=np.int32).reshape(side, side)
    flip = np.random.default_rng(0).integers(0, 2, (side - 1, side - 1), dtype=np.int32)
    pairs = [
        (nodes[:, :-1], nodes[:, 1:]),
        (nodes[:-1], nodes[1:]),
        (nodes[:-1, :-1] + flip, nodes[1:, 1:] - flip),
    ]
    return np.concatenate([np.column_stack([a.ravel(), b.ravel()]) for a, b in pairs])


def pieces(count):
    return (grid(2).edges + 4 * np.arange(count // 4, dtype=np.int32)[:, None, None]).reshape(-1, 2)


def fan(count):
    rim = np.arange(1, count + 1, dtype=np.int32)
    return np.column_stack([0 * rim, rim, rim + 1])


# Each case: its sizes, its rows, the edges (or nodes, or entries) that memory is divided by, and the call.
CASES = {
    "irregular mesh": ((10**5, 10**6, 10**7), irregular, len, color),
    "isolated vertices": (
        (10**5, 10**6, 10**7),
        lambda n: np.array([[0, n - 1]]),
        lambda rows: rows.max(),
        color,
    ),
    "many small pieces": ((10**5, 10**6, 10**7), pieces, len, color),
    "fan, by vertices": ((5_000, 50_000, 500_000), fan, lambda rows: 2 * len(rows), color),
    "fan, by faces": ((5_000, 50_000, 500_000), fan, lambda rows: rows.size, color_constraints),
}


def measure():
    for name, (sizes, make, units, call) in CASES.items():
        for size in sizes:
            rows = make(size)
            fast, default = (
                lambda e=e, rows=rows, call=call: call(rows, effort=e) for e in ("fast", "default")
            )
            times = [
                seconds(function, repeats=1 if size > 10**6 else 3) * 1e9 / size
                for function in (fast, default)
            ]
            yield [name, f"{size:,}", *times, peak_bytes(default) / units(rows)]


if __name__ == "__main__":
    header = ["Input", "Items", "fast, ns an item", "default, ns an item", "Peak bytes an edge"]
    table(f"Growth; {describe_cpu()}", header, measure())
