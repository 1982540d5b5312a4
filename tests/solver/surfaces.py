"""Scenes for the tests of contact between surfaces."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from colorsweep.meshes import Mesh
from colorsweep.meshes.volumes import surface_of
from colorsweep.solver import (
    VBD,
    XPBD,
    Implicit,
    MeshCollider,
    cloth,
)

from ..samples import sheet

solvers = pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])


def moved(mesh, offset, turn=(0, 0, 0)):
    kind = {"cells": mesh.cells} if len(mesh.cells) else {"faces": mesh.faces}
    return Mesh(Rotation.from_rotvec(turn).apply(mesh.points) + offset, **kind)


def faces_of(meshes):
    firsts = np.cumsum([0, *(mesh.num_nodes for mesh in meshes)])
    outsides = [surface_of(mesh)[0] if len(mesh.cells) else mesh for mesh in meshes]
    return np.vstack([mesh.triangles + first for mesh, first in zip(outsides, firsts, strict=False)])


def layers_on_a_table(solver=XPBD, damping=0, **options):
    table = MeshCollider(sheet(2, 1, -0.003))
    model = cloth(sheet(3, 0.3, 0)).copies([[0, 0, 0], [0.02, 0.012, 0.01]])
    sim = solver(model, colliders=[table], self_collision=0.004, material_damping=damping, **options)
    sim.velocities = np.outer(np.arange(18) >= 9, [0.1, -3, 0])
    return sim, table
