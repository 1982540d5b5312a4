"""Seeded meshes for tests, and a way to step them."""

import copy
import pickle

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.spatial import Delaunay

from colorsweep.arrays import to_host
from colorsweep.meshes import Mesh, grid

G = 9.81

# For a test that takes too few substeps on purpose. Anywhere else, that warning is an error.
few_substeps = pytest.mark.filterwarnings("ignore:(XPBD|VBD) leaves the material")


def delaunay(count, seed=0):
    points = np.random.default_rng(seed).random((count, 2))
    return Mesh(points, faces=Delaunay(points).simplices)


def tetrahedra(count):
    points = np.random.default_rng(0).random((count, 3))
    return Mesh(points, cells=Delaunay(points).simplices)


def crumpled(side, seed=0):
    """A sheet with no two hinges alike, in random vertex order."""
    rng, flat = np.random.default_rng(seed), grid(side, plane="xz")
    order = rng.permutation(flat.num_nodes)
    points = flat.points + rng.normal(0, 0.12 / side, flat.points.shape)
    return Mesh(points[order], faces=np.argsort(order)[flat.faces])


def fan(count):
    """`count` triangles around vertex 0."""
    rim = np.arange(1, count + 1)
    return np.column_stack([np.zeros(count, int), rim, np.roll(rim, -1)])


def bricks(side):
    """The hexahedra of a cube of side**3 vertices, with corners in no particular order."""
    nodes = np.arange(side**3).reshape(side, side, side)
    return np.lib.stride_tricks.sliding_window_view(nodes, (2, 2, 2)).reshape(-1, 8)


def stepped(sim, frames, dt=1 / 60):
    for _ in range(frames):
        sim.step(dt)
    return to_host(sim.positions)


COPIERS = [copy.copy, copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))]


def sheet(side, size, height):
    mesh = grid(side, size=(size, size), plane="xz")
    mesh.points += [0, height, 0] - mesh.points.mean(axis=0)
    return mesh


def hull_distance(first, second):
    """By non-negative least squares on the differences of their corners, with weights that add up to 1."""
    corners = (np.asarray(first)[:, None] - second).reshape(-1, 3)
    weights = nnls(np.vstack([corners.T, np.ones(len(corners))]), [0, 0, 0, 1])[0]
    return np.linalg.norm(weights @ corners / weights.sum())
