"""XPBD cloth on the CPU, beside pypbd: time, and strain at equal substeps and iterations."""

import argparse

import numpy as np

from colorsweep.meshes import grid
from colorsweep.solver import XPBD, cloth

from .measure import describe_cpu, in_turns, optional, table
from .peers import driven, pypbd_xpbd

MATERIAL = {"stretch": 1e3, "bend": 1e-4}


def sheet(side):
    """A level square meter of cloth, pinned along one edge."""
    mesh = grid(side, plane="xz")
    return mesh, cloth(mesh, pins=np.arange(side), **MATERIAL)


def edge_strains(mesh, positions):
    now, rest = (
        np.linalg.norm(x[mesh.edges[:, 0]] - x[mesh.edges[:, 1]], axis=1) for x in (positions, mesh.points)
    )
    return now / rest - 1


def mean_strain(mesh, positions):
    return float(np.abs(edge_strains(mesh, positions)).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("side", 128), ("substeps", 200), ("iterations", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    work = vars(parser.parse_args())
    mesh, model = sheet(side := work.pop("side"))
    single, double = (XPBD(model, dtype=dtype, **work) for dtype in (np.float32, np.float64))
    solvers = {
        "colorsweep, float32": driven(single),
        "colorsweep, float64": driven(double),
    }
    if peer := optional("pypbd"):
        solvers["pypbd"] = pypbd_xpbd(mesh, model, **MATERIAL, **work)
    times = in_turns([each.step for each in solvers.values()], rounds=10, repeats=2)
    updates = mesh.num_nodes * work["substeps"] * work["iterations"]
    table(
        f"{side} x {side} cloth, {work}, 30 frames; {describe_cpu()}",
        ["Solver", "ms a frame", "ns a vertex-iteration", "Speed-up", "Mean strain"],
        [
            [name, time * 1e3, time * 1e9 / updates, peer and times[-1] / time, mean_strain(mesh, read())]
            for (name, (_, read, *_)), time in zip(solvers.items(), times, strict=True)
        ],
    )


if __name__ == "__main__":
    main()
