"""Soft bars fall crosswise into a pile."""

import numpy as np

from colorsweep.meshes import Mesh, beam
from colorsweep.plots import save_animation
from colorsweep.solver import Plane, Simulation, soft_body

bar, count = beam(11, 3, 3, size=(0.6, 0.1, 0.1)), 8
centered, places = bar.points - bar.points.mean(axis=0), []
for k in range(count):
    cos, sin = np.cos(1.1 * k), np.sin(1.1 * k)
    places.append(
        (centered + np.array([0, 0, 0.13 * (-1) ** k])) @ [[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]
    )
    places[-1][:, 1] += 0.08 + 0.13 * k
mesh = Mesh(np.vstack(places), cells=np.vstack([bar.cells + k * bar.num_nodes for k in range(count)]))

ground = Plane(friction=0.6)
model = soft_body(mesh, density=300, young=2e4)
sim = Simulation(model, damping=1.0, colliders=[ground], self_collision=0.006, self_friction=0.6)
frames = [sim.positions]
for _ in range(150):
    sim.step(1 / 60)
    frames.append(sim.positions)
save_animation(mesh, frames, "pile.gif", colliders=[ground])
