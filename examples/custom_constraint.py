"""A new constraint type from its value and gradients alone: cloth whose triangles keep their area."""

import math

import numpy as np

from colorsweep.meshes import grid
from colorsweep.solver import Simulation, cloth
from colorsweep.solver.vectors import cross, dot, scale, subtract


def area(points, parameters):
    a, b, c = points
    normal = cross(subtract(b, a), subtract(c, a))
    doubled = math.sqrt(dot(normal, normal))
    half = scale(0.5 / doubled, normal)
    gradients = cross(half, subtract(c, b)), cross(half, subtract(a, c)), cross(half, subtract(b, a))
    return doubled / 2 - parameters[0], gradients


mesh = grid(16)
rubber = cloth(mesh, stretch=3, pins=mesh.points[:, 1] == 1)
models = {"plain": rubber, "constrained": rubber.with_constraints(area, mesh.faces, 1 / len(mesh.faces))}
areas = {}
for name, model in models.items():
    sim = Simulation(model, damping=5)
    for _ in range(120):
        sim.step(1 / 60)
    a, b, c = sim.positions[mesh.faces.T]
    areas[name] = np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2
    print(f"{name}: a square meter now covers {areas[name]:.3f}")
