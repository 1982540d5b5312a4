"""A skirt on a figure that walks on the spot and turns."""

import numpy as np
from figure import faces, heading, lathe, pose

from colorsweep.meshes import Mesh
from colorsweep.plots import save_animation
from colorsweep.solver import MeshCollider, Simulation, cloth

points, triangles = lathe([1.05, 0.92, 0.42], [0.12, 0.2, 0.42], 56, 26)
skirt, waist = Mesh(points, faces=triangles), np.arange(56)
figure = MeshCollider(Mesh(pose(0), faces=faces), thickness=0.005, friction=0.3)
sim = Simulation(
    cloth(skirt, stretch=200, bend=2e-4, pins=waist),
    damping=1,
    colliders=[figure],
    self_collision=0.003,
)

frames, poses = [sim.positions], [pose(0)]
for time in np.arange(1, 91) / 60:
    poses.append(pose(time))
    sim.move_collider(figure, points=poses[-1])
    sim.move_pins(heading(time).apply(points[waist]))
    sim.step(1 / 60)
    frames.append(sim.positions)
print(f"{sim.crossings()} crossings; the skirt pushes with {sim.contact_force(figure).round(2)} N")
save_animation(skirt, frames, "skirt.gif", colliders=[(figure, poses)])
