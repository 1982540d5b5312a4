"""Flat panels and their stitches, for the tests of seams."""

from typing import NamedTuple

import numpy as np

from colorsweep.meshes import Mesh, grid

LENGTH, WIDTH = 0.06, 0.03  # Of one panel, along x and z.


class Pair(NamedTuple):
    """Two level panels, end to end along x, and a stitch from each vertex of either end to the other end."""

    mesh: Mesh
    rows: np.ndarray
    along: np.ndarray
    is_second: np.ndarray

    def sewn(self, model, duration, **options):
        return model.with_seams(self.rows, duration, along=self.along, **options)

    def gaps(self, positions):
        vertex, start, end = positions[self.rows.T]
        along = self.along[:, None]
        return np.linalg.norm((1 - along) * start + along * end - vertex, axis=1)


def stitches_onto(vertices, others):
    """Return rows and `along` that sew a line of evenly spaced vertices onto another."""
    places = np.linspace(0, len(others) - 1, len(vertices))
    edges = np.minimum(places.astype(int), len(others) - 2)
    return np.column_stack([vertices, others[edges], others[edges + 1]]), places - edges


def pair(across=(4, 4), apart=0.0, *, columns=7, is_flipped=False):
    """Return panels with those counts of vertices on the seam. `is_flipped` turns the second over."""
    first, second = (grid(columns, count, size=(LENGTH, WIDTH), plane="xz") for count in across)
    faces = second.faces[:, ::-1] if is_flipped else second.faces
    mesh = Mesh(
        np.vstack([first.points, second.points + np.array([LENGTH + apart, 0, 0])]),
        faces=np.vstack([first.faces, faces + first.num_nodes]),
    )
    left = np.arange(columns - 1, first.num_nodes, columns)
    right = np.arange(first.num_nodes, mesh.num_nodes, columns)
    rows, along = stitches_onto(left, right)
    more_rows, more_along = stitches_onto(right, left)
    is_new = np.abs(more_along - np.round(more_along)) > 1e-9
    rows, along = np.vstack([rows, more_rows[is_new]]), np.append(along, more_along[is_new])
    return Pair(mesh, rows, along, np.arange(mesh.num_nodes) >= first.num_nodes)


def normals(positions, triangles):
    a, b, c = positions[triangles.T]
    crosses = np.cross(b - a, c - a)
    return crosses / np.linalg.norm(crosses, axis=1, keepdims=True)
