"""Scenes whose answers are known: at rest from linear finite elements, and in motion from tiny steps."""

import time
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from colorsweep.meshes import Mesh, beam, grid, load
from colorsweep.solver import Implicit, cloth, soft_body

from .measure import DATA
from .peers import driven

FABRIC = {"stretch": 1e3, "bend": 1e-4}
ARMADILLO = DATA / "volume" / "Armadillo13K.msh"


@dataclass
class Scene:
    """With a `start` it is in motion. Otherwise it comes to rest, since velocities halve at each frame."""

    name: str
    mesh: Mesh
    pins: np.ndarray
    material: dict = field(default_factory=FABRIC.copy)
    start: np.ndarray | None = None
    frames: int = 16

    def model(self):
        return (soft_body if len(self.mesh.cells) else cloth)(self.mesh, pins=self.pins, **self.material)

    def run(self, solver):
        """The mean time of a frame, and every frame's positions."""
        if self.start is not None:
            solver.place(self.start)
        seconds, shapes = 0, []
        for _ in range(self.frames):
            begin = time.perf_counter()
            solver.step()
            seconds += time.perf_counter() - begin
            shapes.append(solver.read())
            if self.start is None:
                solver.slow(0.5)
        return seconds / self.frames, np.array(shapes, float)

    def stiffness(self, has_springs=False):
        """The free particles' matrix, and which coordinates are its unknowns. Cloth stays in its plane."""
        import skfem
        from skfem.models.elasticity import lame_parameters, linear_elasticity

        mesh, axes = self.mesh, 3 if len(self.mesh.cells) else 2
        points = mesh.points[:, :axes]
        if axes == 3:
            basis = skfem.Basis(
                skfem.MeshTet(points.T, mesh.cells.T), skfem.ElementVector(skfem.ElementTetP1())
            )
            matrix = linear_elasticity(*lame_parameters(*self.material.values())).assemble(basis)
        elif has_springs:
            along = np.diff(points[mesh.edges], axis=1) * [[-1], [1]]
            along /= np.linalg.norm(along, axis=2, keepdims=True)
            columns = (2 * mesh.edges[..., None] + [0, 1]).ravel()
            strains = sp.csr_array((along.ravel(), columns, 4 * np.arange(len(mesh.edges) + 1)))
            matrix = self.material["stretch"] * strains.T @ strains
        else:
            basis = skfem.Basis(
                skfem.MeshTri(points.T, mesh.faces.T), skfem.ElementVector(skfem.ElementTriP1())
            )
            matrix = linear_elasticity(*[self.material["stretch"] * 3**0.5 / 4] * 2).assemble(basis)
        free = np.repeat(~self.pins, axes)
        return sp.csr_array(matrix)[free][:, free].tocsc(), np.outer(~self.pins, np.arange(3) < axes)

    def answer(self, has_springs=False):
        """For `error`. pypbd's cloth is a net of springs, whose sag differs from a membrane's."""
        model = self.model()
        if self.start is not None:
            return self.run(driven(Implicit(model, integrator="bdf2", substeps=32, tolerance=1e-3)))[1]
        (matrix, unknowns), shape = self.stiffness(has_springs), model.points.copy()
        shape[unknowns] += factored(matrix).solve(np.outer(model.masses, [0, -9.81, 0])[unknowns])
        return shape[None]

    def error(self, shapes, answer):
        """The root mean square distance from the answer, over that of the answer from the start."""
        start = self.mesh.points if self.start is None else self.start
        return float(np.linalg.norm(shapes[-len(answer) :] - answer) / np.linalg.norm(answer - start))


def factored(matrix):
    return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def sheet(side):
    mesh = grid(side)
    return Scene(f"Hanging sheet, {side}²", mesh, mesh.points[:, 1] == 1)


def cantilever(*counts, width=1 / 8):
    mesh, name = beam(*counts, size=(1, width, width)), " x ".join(map(str, counts))
    return Scene(f"Cantilever, {name}", mesh, mesh.points[:, 0] == 0, {"young": 1e8, "poisson": 0.45})


def armadillo():
    mesh = load(ARMADILLO)
    mesh = Mesh((mesh.points - mesh.points.min(axis=0)) / np.ptp(mesh.points, axis=0).max(), cells=mesh.cells)
    return Scene("Armadillo13K", mesh, mesh.points[:, 1] < 0.03, {"young": 1e9, "poisson": 0.3})


def swinging_cloth(side):
    mesh = grid(side, plane="xz")
    return Scene(f"Swinging cloth, {side}²", mesh, mesh.points[:, 0] == 0, start=mesh.points, frames=30)


def twisted_beam(*counts):
    """It is let go from half a turn."""
    mesh, name = beam(*counts, size=(1, 1 / 8, 1 / 8)), " x ".join(map(str, counts))
    x, y, z = mesh.points.T
    turned = (y + 1j * z - (1 + 1j) / 16) * np.exp(1j * np.pi * x) + (1 + 1j) / 16
    start = np.column_stack([x, turned.real, turned.imag])
    return Scene(f"Twisted beam, {name}", mesh, x == 0, {"young": 1e6, "poisson": 0.45}, start, 15)
