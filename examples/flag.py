"""A flag in gusting wind: external forces that follow the cloth's normals."""

import numpy as np

from colorsweep.meshes import grid
from colorsweep.plots import save_animation
from colorsweep.solver import XPBD, cloth

mesh = grid(45, 30, size=(1.5, 1.0))
model = cloth(mesh, density=0.12, bend=2e-5, pins=mesh.points[:, 0] == 0)
sim = XPBD(model, substeps=12, damping=0.5)


def wind_forces(wind):
    """Air pushes each triangle along its normal, and drags it a little along the flow."""
    corners, flow = sim.positions[mesh.faces], wind - sim.velocities[mesh.faces].mean(axis=1)
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2
    size = np.linalg.norm(areas, axis=1, keepdims=True)
    push = 2.5 * areas * (areas * flow).sum(axis=1, keepdims=True) / size + 0.4 * size * flow
    forces = np.zeros_like(mesh.points)
    np.add.at(forces, mesh.faces, push[:, None] / 3)
    return forces


frames = []
for _ in range(150):
    for _ in range(2):
        sim.forces = wind_forces(np.array([9, 0, 2.5 * np.sin(7 * sim.time)]))
        sim.step(1 / 100)
    frames.append(sim.positions)
save_animation(mesh, frames, "flag.gif", fps=50, pins=model.pins)
print("wrote flag.gif")
