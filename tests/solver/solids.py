"""Solids whose answers are known, for the tests and the benchmarks."""

import numpy as np

from colorsweep.meshes import Mesh, beam
from colorsweep.solver import equilibrium, soft_body

NO_GRAVITY = (0, 0, 0)
_HEXAHEDRON = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]


def bricks(counts, size):
    """A box of hexahedra, with so many vertices along each axis."""
    axes = [np.linspace(0, length, count) for length, count in zip(size, counts, strict=True)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
    index = np.arange(len(points)).reshape(counts)
    a, b, c = (count - 1 for count in counts)
    corners = [index[i : i + a, j : j + b, k : k + c].ravel() for i, j, k in _HEXAHEDRON]
    return Mesh(points, cells=np.column_stack(corners))


def is_at(model, axis, value):
    return np.isclose(model.points[:, axis], value)


def sag_over_theory(thick, poisson, order=1, slenderness=10):
    """A square cantilever's sag under its weight, over that of Timoshenko's beam."""
    side, young = 1 / slenderness, 1e10
    mesh = beam(slenderness * thick + 1, thick + 1, thick + 1, size=(1, side, side))
    model = soft_body(mesh, young=young, poisson=poisson, pins=mesh.points[:, 0] == 0, order=order)
    rest = equilibrium(model)
    assert rest.converged
    sag = (model.points - rest.positions)[is_at(model, 0, 1), 1].mean()
    return sag / theory_of_sag(side, young, poisson)


def theory_of_sag(side, young, poisson):
    weight = 1000 * 9.81
    return 1.5 * weight / (young * side**2) + 1.2 * weight * (1 + poisson) / young


def tube(inner, outer, length, across, around, along):
    """A ring of tetrahedra about z."""
    block = beam(across + 1, around + 1, along + 1, size=(outer - inner, 2 * np.pi, length))
    radius, angle, z = block.points.T + np.array([[inner], [0], [0]])
    points = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), z])
    _, first, merged = np.unique(points.round(9) + 0.0, axis=0, return_index=True, return_inverse=True)
    return Mesh(points[first], cells=merged.ravel()[block.cells])


def hollow(counts, size):
    """A box of hexahedra that are one thick around a cavity."""
    box = bricks(counts, size)
    is_wall = ((box.points == 0) | (box.points == size)).any(axis=1)[box.cells].any(axis=1)
    used, cells = np.unique(box.cells[is_wall], return_inverse=True)
    return Mesh(box.points[used], cells=cells.reshape(-1, 8))


def stay_in_plane(points, parameters):
    return points[0][2] - parameters[0], ((0, 0, 1),)


def in_plane_strain(model, stiffness):
    """The model with every particle held at its own z."""
    particles = np.arange(len(model.points))[:, None]
    return model.with_constraints(stay_in_plane, particles, model.points[:, 2], compliance=1 / stiffness)
