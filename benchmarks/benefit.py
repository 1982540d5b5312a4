"""What coloring buys: error against time, step time by coloring, and whether clusters pay."""

import argparse
import time

import numpy as np

from colorsweep.arrays import synchronize, to_device
from colorsweep.coloring import Coloring, color_constraints
from colorsweep.solver import VBD, GaussSeidel, cloth, soft_body, sweep
from colorsweep.solver.elements.tetrahedron import project_neo_hookean
from tests.matrices import poisson

from .cloth import MATERIAL
from .graphs import conflict_edges, delaunay, warp_coloring
from .measure import describe_cpu, in_turns, optional, seconds, table


@sweep
def jacobi(i, old, new, starts, columns, values):
    total = 0.0
    for at in range(starts[i], starts[i + 1]):
        total += values[at] * old[columns[at]]
    new[i] = old[i] - total / 6


def error_curves():
    """Seconds and error after each few sweeps of A x = 0."""
    from pyamg.relaxation.relaxation import gauss_seidel

    matrix = poisson(48, 48, 48)
    start, zero, spare = np.random.default_rng(0).random(48**3), np.zeros(48**3), np.empty(48**3)
    solver, everything = GaussSeidel(matrix), Coloring(np.zeros(48**3, int))
    csr = matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32), matrix.data
    methods = {
        "colored, all threads": lambda x: solver.sweep(x, zero, 20),
        "serial (PyAMG)": lambda x: gauss_seidel(matrix, x, zero, 20),
        "Jacobi, all threads": lambda x: [
            jacobi(everything, *pair, *csr) for pair in [(x, spare), (spare, x)] * 10
        ],
    }
    for name, twenty_sweeps in methods.items():
        twenty_sweeps(start.copy())
        x, times, errors = start.copy(), [0.0], [1.0]
        while errors[-1] > 1e-3:
            begin = time.perf_counter()
            twenty_sweeps(x)
            times.append(times[-1] + time.perf_counter() - begin)
            errors.append(np.sqrt((x * x).sum() / (start * start).sum()))  # No BLAS: its threads spin.
        yield name, times, errors


def plot(curves, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6.5, 3.8), layout="constrained").subplots()
    for name, times, errors in curves:
        axes.semilogy(times, errors, label=name)
    axes.set(xlabel="seconds", ylabel="relative error", title="Poisson's equation on a 48 x 48 x 48 grid")
    axes.legend()
    axes.figure.savefig(path, dpi=110)


def coloring_rows():
    for mesh in (delaunay(20_000), delaunay(10_000, 3)):
        model = soft_body(mesh) if len(mesh.cells) else cloth(mesh, bending="hinges", **MATERIAL)
        groups = warp_coloring(conflict_edges(mesh, bending=True), mesh.num_nodes)()
        sims = VBD(model, substeps=2), VBD(model, substeps=2, coloring=Coloring.from_groups(mesh, groups))
        ours, theirs = in_turns([sim.step for sim in sims], rounds=15)
        yield [repr(mesh)[7:-1], *(sim.coloring.num_colors for sim in sims), ours * 1e3, theirs * 1e3]


@sweep
def project_tet(i, x, cells, values):
    a, b, c, d = cells[i, 0], cells[i, 1], cells[i, 2], cells[i, 3]
    points = (
        (x[a, 0], x[a, 1], x[a, 2]),
        (x[b, 0], x[b, 1], x[b, 2]),
        (x[c, 0], x[c, 1], x[c, 2]),
        (x[d, 0], x[d, 1], x[d, 2]),
    )
    v, one, zero = values[i], np.float32(1), np.float32(0)
    material, applied = (v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8]), (zero, zero, zero)
    moves = project_neo_hookean(
        points, (one, one, one, one), material, applied + applied + applied + applied[:1], np.float32(4e5)
    )[0]
    for k in range(4):
        for axis in range(3):
            x[cells[i, k], axis] += moves[k][axis]


def cluster_rows(device):
    """XPBD's tetrahedron as a plain sweep, with and without clusters."""
    for count in (2_000, 30_000):
        mesh = delaunay(count, 3)
        tets, row = soft_body(mesh).structure.constraints[0], []
        for cluster in (None, 2, 4, 8):
            found = color_constraints(tets.indices, cluster=cluster)
            in_order = Coloring(found.colors[found.order], clusters=cluster and found.clusters[found.order])
            arrays = np.float32(mesh.points), tets.indices[found.order], np.float32(tets.values[found.order])
            replay = project_tet.prepare(
                in_order, *(to_device(array, device) for array in arrays), iterations=10
            )
            row.append(f"{seconds(replay, wait=lambda: synchronize(device)) * 1e5:,.0f} ({found.num_colors})")
        yield [f"{len(tets.indices):,}", *row]


def cluster_table(device):
    header = ["Tetrahedra", "No clusters", "cluster=2", "cluster=4", "cluster=8"]
    table(f"Microseconds a sweep on {device}, with the colors in parentheses", header, cluster_rows(device))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", help="draw error against time to this file")
    path = parser.parse_args().plot
    if optional("pyamg"):
        curves = list(error_curves())
        rows = [[name, 20 * (len(times) - 1), times[-1]] for name, times, _ in curves]
        table(
            f"To cut the error of 48^3 Poisson 1,000-fold; {describe_cpu()}",
            ["Method", "Sweeps", "Seconds"],
            rows,
        )
        if path:
            plot(curves, path)
    if optional("warp"):
        table(
            "A VBD step by coloring",
            ["Mesh", "Our colors", "Warp's", "Ours, ms", "Warp's, ms"],
            coloring_rows(),
        )
    cluster_table("cpu")
