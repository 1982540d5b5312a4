"""Linear and quadratic solids beside scikit-fem's, and what the cure for locking costs."""

import dataclasses
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.sparse.linalg import splu

from colorsweep.meshes import beam
from colorsweep.solver import VBD, XPBD, Implicit, equilibrium, soft_body

from .measure import describe_cpu, in_turns, optional, seconds, table

YOUNG = 1e10
PICTURE = Path(__file__).resolve().parent.parent / "docs" / "bending.png"


def cantilever(thick):
    return beam(10 * thick + 1, thick + 1, thick + 1, size=(1, 0.1, 0.1))


def ours(mesh, poisson, order):
    """The mean sag of the tip's vertices, and the number of unknowns."""
    model = soft_body(mesh, young=YOUNG, poisson=poisson, pins=mesh.points[:, 0] == 0, order=order)
    moves = (equilibrium(model).positions - model.points)[: mesh.num_nodes]
    return -moves[mesh.points[:, 0] == 1, 1].mean(), 3 * np.count_nonzero(model.inverse_masses)


def theirs(mesh, poisson):
    """The same from scikit-fem's quadratic elements, with SuperLU set up for a symmetric matrix."""
    import skfem
    from skfem.models.elasticity import lame_parameters, linear_elasticity

    tets = skfem.MeshTet(mesh.points.T.copy(), mesh.cells.T.copy())
    basis = skfem.Basis(tets, skfem.ElementVector(skfem.ElementTetP2()), intorder=2)
    stiffness = linear_elasticity(*lame_parameters(YOUNG, poisson)).assemble(basis)
    weight = skfem.LinearForm(lambda v, _: -9810 * v[1]).assemble(basis)
    matrix, load, moves, free = skfem.condense(stiffness, weight, D=basis.get_dofs(lambda x: x[0] == 0))
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    moves[free] = splu(matrix.tocsc(), **options).solve(load)
    return -moves[basis.nodal_dofs[1, mesh.points[:, 0] == 1]].mean(), len(free)


METHODS = {
    "Ours, linear": ((2, 4, 8, 14), lambda mesh, poisson: ours(mesh, poisson, 1)),
    "Ours, quadratic": ((1, 2, 4, 6), lambda mesh, poisson: ours(mesh, poisson, 2)),
    "scikit-fem and splu": ((1, 2, 4, 6), theirs),
}


def accuracy_rows():
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, poisson in zip(figure.subplots(1, 2, sharey=True), (0.3, 0.49), strict=True):
        reference, _ = ours(cantilever(10), poisson, 2)
        for name, (thicknesses, method) in METHODS.items():
            curve = []
            for thick in thicknesses:
                mesh, results = cantilever(thick), []
                time = seconds(lambda: results.append(method(mesh, poisson)), repeats=1)  # noqa: B023
                sag, unknowns = results[-1]
                curve.append((time, 100 * abs(sag / reference - 1)))
                yield [poisson, name, thick, f"{unknowns:,}", curve[-1][1], time]
            axes.loglog(*np.transpose(curve), "o-", label=name)
        axes.axhline(3, color="gray", linestyle=":")
        axes.set(title=f"Poisson's ratio {poisson}", xlabel="Seconds, with set-up")
    figure.axes[0].set_ylabel("Error in the tip's sag (%)")
    figure.axes[0].legend()
    figure.savefig(PICTURE, dpi=110)


def locked(model):
    """The same material with all of lam left in each tetrahedron."""
    tets, volumes = model.parts
    return dataclasses.replace(model, parts=[dataclasses.replace(tets, lam=tets.lam + volumes.lam)])


def cost_rows():
    mesh = beam(41, 9, 9, size=(0.4, 0.08, 0.08))
    for poisson in (0.4, 0.49, 0.499):
        model = soft_body(mesh, poisson=poisson, pins=mesh.points[:, 0] == 0)
        ratios = []
        for solver in (XPBD, VBD, Implicit):
            cured, plain = in_turns([solver(model).step, solver(locked(model)).step], rounds=3)
            ratios.append(cured / plain)
        yield [poisson, *ratios]


if __name__ == "__main__":
    if optional("skfem"):
        header = ["Poisson's ratio", "Method", "Cells thick", "Unknowns", "Error, %", "Seconds"]
        table(f"A cantilever of 10 : 1 under its weight; {describe_cpu()}", header, accuracy_rows())
    header = ["Poisson's ratio", "XPBD", "VBD", "Implicit"]
    table("A default step of 3,321 vertices, over that of tetrahedra that lock", header, cost_rows())
