"""Beside an engine's own loops: coloring against loops.cpp, and a colored sweep against the serial one."""

import copy
import ctypes
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np

from colorsweep.coloring import IncrementalConstraintColoring, color, color_constraints, renumber
from colorsweep.meshes import beam, grid

from .graphs import delaunay, public
from .measure import DATA, describe_cpu, in_turns, table

EFFORTS = "fast", "default", "best"


def compiled_loops(folder):
    source, library = Path(__file__).with_name("loops.cpp"), Path(folder) / "loops.so"
    subprocess.run(["c++", "-O3", "-march=native", "-shared", "-fPIC", source, "-o", library], check=True)
    return ctypes.CDLL(library)


def in_cpp(loop, rows, nodes, items):
    colors, order = np.empty(items, np.int32), np.empty(items, np.int32)
    return loop(rows.ctypes, *rows.shape, nodes, colors.ctypes, order.ctypes)


def cases():
    yield "700 x 700 grid, edges", grid(700).edges
    if DATA.is_dir():
        yield "Bunny, edges", (bunny := public("surface/stanford-bunny.obj")).edges
        yield "Bunny, hinges", bunny.hinges
        yield "Armadillo13K, tetrahedra", public("volume/Armadillo13K.msh").cells
    yield "Beam, 790,000 tetrahedra", beam(55, 55, 55).cells
    yield "Delaunay, 270,000 tetrahedra", delaunay(40_000, 3).cells


def coloring_rows(loops):
    bare = {"algorithm": "natural", "effort": "fast", "balance": None}
    for name, rows in cases():
        nodes = int(rows.max()) + 1
        calls = [
            partial(in_cpp, loops.constraints, rows, nodes, len(rows)),
            partial(color_constraints, rows, **bare),
            partial(color_constraints, rows, effort="fast"),
            partial(in_cpp, loops.vertices, rows, nodes, nodes),
            partial(color, rows, **bare),
        ]
        (loop, natural, fast, vertex_loop, vertex), even = in_turns(calls, rounds=7), calls[2]()
        colors = f"{even.num_colors} ({calls[0]()})"
        yield [
            name,
            1e3 * loop,
            natural / loop,
            fast / loop,
            colors,
            even.ratio,
            1e3 * vertex_loop,
            vertex / vertex_loop,
        ]


def power_law(count):
    """Each node links to three earlier ones, chosen in proportion to their degrees."""
    rng, ends = np.random.default_rng(0), np.zeros(6 * count, np.int32)
    ends[::2], picks = (
        np.arange(3 * count) // 3,
        (rng.random(3 * count) * 2 * np.arange(3 * count)).astype(int),
    )
    for edge, pick in enumerate(picks.tolist()):
        ends[2 * edge + 1] = ends[pick]
    return ends.reshape(-1, 2)


def heavy_tailed(count):
    """Each end of each edge is a node of rank r with a chance in proportion to r ** -0.9 (Chung and Lu)."""
    chances = np.arange(1, count + 1) ** -0.9
    return np.random.default_rng(0).choice(count, (3 * count, 2), p=chances / chances.sum()).astype(np.int32)


def growth_rows():
    for name, make in (("Preferential attachment", power_law), ("Heavier hubs", heavy_tailed)):
        graphs = [make(count) for count in (13_334, 133_334, 1_333_334)]
        small, medium, large = in_turns([partial(color_constraints, rows) for rows in graphs], rounds=3)
        found = color_constraints(graphs[-1])
        yield [name, 1e3 * small, medium / small, large / medium, found.num_colors, found.ratio]


def contact_rows(loops):
    """20,000 contacts of a vertex and a triangle, on a sheet of 150,000 edges."""
    mesh, random = grid(224), np.random.default_rng(0)
    picked = random.integers(0, [mesh.num_nodes, len(mesh.faces)], (20_000, 2))
    contacts = np.column_stack([picked[:, 0], mesh.faces[picked[:, 1]]]).astype(np.int32)
    standing = color_constraints(mesh.edges)
    words, scratch = np.zeros((2, mesh.num_nodes), np.uint64)
    np.bitwise_or.at(words, mesh.edges, np.uint64(1) << standing.colors.astype(np.uint64)[:, None])
    both = np.vstack([np.pad(mesh.edges, ((0, 0), (0, 2)), constant_values=-1), contacts])
    fixed = np.append(standing.colors, np.full(len(contacts), -1, np.int32))
    live = IncrementalConstraintColoring(mesh.edges, standing)

    def loop():
        colors, order = np.empty((2, len(contacts)), np.int32)
        arrays = (array.ctypes for array in (words, scratch, colors, order))
        loops.overlay(contacts.ctypes, *contacts.shape, mesh.num_nodes, *arrays)

    def add():
        fresh = copy.deepcopy(live)
        start = time.perf_counter()
        return fresh.add_constraints(contacts), time.perf_counter() - start

    calls = [
        loop,
        partial(live.overlay, contacts),
        partial(color_constraints, both, fixed=fixed, effort="fast"),
    ]
    plain, overlay, with_fixed = in_turns(calls, rounds=9, repeats=9)
    update, adding = min((add() for _ in range(3)), key=lambda result: result[1])
    yield ["The C++ loop", 1e3 * plain, 1.0, 0]
    yield ["`overlay`", 1e3 * overlay, overlay / plain, 0]
    yield ['`fixed=`, `effort="fast"`', 1e3 * with_fixed, with_fixed / plain, 0]
    yield ["`add_constraints`", 1e3 * adding, adding / plain, len(update.changed)]


def overflow_rows():
    meshes = {name: public(f"surface/{name}.obj") for name in ("stanford-bunny", "spot", "dress-v7k-f14k")}
    for name, mesh in meshes.items():
        excess = np.maximum(np.bincount(mesh.edges.ravel()) - 6, 0).sum()
        sizes = [len(color_constraints(mesh.edges, max_colors=6, effort=each).overflow) for each in EFFORTS]
        yield [name, len(mesh.edges), (int(excess) + 1) // 2, *sizes]


def parallel_rows():
    mesh = grid(1000)
    for name, call in (("vertices", partial(color, mesh)), ("edges", partial(color_constraints, mesh.edges))):
        calls = [partial(call, algorithm="parallel", effort=effort) for effort in ("fast", "default")]
        fast, default = in_turns(calls, rounds=3)
        yield [name, 1e3 * fast, calls[0]().num_colors, 1e3 * default, calls[1]().num_colors, fast / default]


@numba.njit(fastmath=True, forceinline=True)
def project(x, a, b, c, d, rest):
    """One volume constraint of position-based dynamics."""

    def arm(i):
        return x[i, 0] - x[a, 0], x[i, 1] - x[a, 1], x[i, 2] - x[a, 2]

    def cross(p, q):
        return p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]

    p, q, r = arm(b), arm(c), arm(d)
    u, v, w = cross(q, r), cross(r, p), cross(p, q)
    volume, slope = np.float32(0), np.float32(1e-30)
    for k in range(3):
        volume += p[k] * u[k]
        slope += u[k] ** 2 + v[k] ** 2 + w[k] ** 2 + (u[k] + v[k] + w[k]) ** 2
    step = (rest - volume) / slope
    for k in range(3):
        x[a, k] -= step * (u[k] + v[k] + w[k])
        x[b, k] += step * u[k]
        x[c, k] += step * v[k]
        x[d, k] += step * w[k]


@numba.njit(fastmath=True)
def serial(x, rows, rest):
    for i in range(len(rows)):
        project(x, rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3], rest[i])


@numba.njit(fastmath=True, parallel=True)
def colored(x, rows, rest, order, offsets):
    """An empty `order` is the rows' own."""
    for k in range(len(offsets) - 1):
        for at in numba.prange(offsets[k], offsets[k + 1]):
            i = order[at] if len(order) else np.int32(at)
            project(x, rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3], rest[i])


@numba.njit(fastmath=True, parallel=True)
def in_blocks(x, rows, rest, offsets, starts):
    for k in range(len(offsets) - 1):
        for block in numba.prange(offsets[k], offsets[k + 1]):
            for i in range(starts[block], starts[block + 1]):
                project(x, rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3], rest[i])


def sweep_cases():
    for name, mesh in (("Beam", beam(55, 55, 56)), ("Delaunay", delaunay(120_000, 3))):
        yield name, mesh.points, mesh.cells
    if DATA.is_dir():
        for name, copies in (("Armadillo13K.msh", 16), ("Armadillo13K.msh", 1), ("armadillo_4k.node", 200)):
            mesh = public(f"volume/{name}")
            cells = np.vstack([mesh.cells + k * mesh.num_nodes for k in range(copies)])
            yield f"{copies} x {Path(name).stem}", np.tile(mesh.points, (copies, 1)), cells


def sweep_rows(most_threads):
    for name, points, cells in sweep_cases():
        x, rows = points.astype(np.float32), cells.astype(np.int32)
        rest, groups = np.linalg.det(x[rows[:, 1:]] - x[rows[:, :1]]), color_constraints(rows, effort="fast")
        blocks = color_constraints(rows, cluster="auto")
        new, blocked = renumber(rows, groups), renumber(rows, blocks)
        schedule = blocks.cluster_offsets, blocks.cluster_starts
        calls = [
            partial(serial, x.copy(), rows, rest),
            partial(colored, x.copy(), rows, rest, groups.order, groups.offsets),
            partial(colored, x[new.nodes], new.rows, rest[new.items], groups.order[:0], groups.offsets),
            partial(in_blocks, x[blocked.nodes], blocked.rows, rest[blocked.items], *schedule),
        ]
        for threads in sorted({1, most_threads}):
            numba.set_num_threads(threads)
            plain, *others = in_turns(calls, rounds=7)
            colors = f"{groups.num_colors}, {blocks.num_colors}"
            yield [f"{name}, {len(rows):,}", colors, threads, 1e3 * plain, *(each / plain for each in others)]


if __name__ == "__main__":
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    header = ["Rows", "Loop, ms", "natural", "fast", "Its colors (the loop's)", "Its ratio"]
    with tempfile.TemporaryDirectory() as folder:
        loops = compiled_loops(folder)
        header += ["Vertex loop, ms", "natural"]
        table(f"Time over the C++ loop's; {describe_cpu()}", header, coloring_rows(loops))
        header = ["Way", "ms", "Over the loop", "Edges recolored"]
        table("20,000 new contacts on a cloth of 150,000 edges", header, contact_rows(loops))
    header = ["Graph", "40,000 edges, ms", "Growth to 400,000", "To 4 million", "Its colors", "Its ratio"]
    table("Constraints on a power-law graph", header, growth_rows())
    if DATA.is_dir():
        header = ["Mesh", "Edges", "Forced, at least", *EFFORTS]
        table("The overflow of `max_colors=6`, by effort", header, overflow_rows())
    header = ["Items", "fast, ms", "Colors", "default, ms", "Colors", "fast / default"]
    table('`algorithm="parallel"` on a 1000 x 1000 grid', header, parallel_rows())
    header = ["Tetrahedra", "Colors: plain, blocks", "Threads", "Serial, ms", "Through `order`"]
    header += ["Renumbered", "Blocks, renumbered"]
    table("A colored sweep's time over the serial one's", header, sweep_rows(threads))
