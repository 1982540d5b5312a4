"""A flag in a wind that veers from side to side."""

import numpy as np

from colorsweep.meshes import grid
from colorsweep.plots import save_animation
from colorsweep.solver import Simulation, cloth

mesh = grid(45, 30, size=(1.5, 1.0))
model = cloth(mesh, density=0.12, stretch=200, bend=2e-5, pins=mesh.points[:, 0] == 0).with_wind()
sim = Simulation(model, damping=0.5)

frames = []
for _ in range(150):
    sim.wind = (9, 0, 2.5 * np.sin(7 * sim.time))
    sim.step(1 / 50)
    frames.append(sim.positions)
print(f"the flag pulls on its pole with {-sim.reactions.sum(axis=0).round(1)} N")
save_animation(mesh, frames, "flag.gif", fps=50, pins=model.pins)
