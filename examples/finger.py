"""A pneumatic finger: rubber with a row of air chambers, over a stiff sole, curls as the pressure rises."""

import numpy as np

from colorsweep.meshes import Mesh, beam
from colorsweep.plots import save_animation
from colorsweep.solver import Implicit, equilibrium, soft_body

side, highest = 0.0025, 60e3
block = beam(42, 7, 7, size=(41 * side, 6 * side, 6 * side))
i, j, k = (block.points[block.cells].mean(axis=1) // side).T
is_rubber = ~((i % 4 > 0) & (j > 1) & (j < 5) & (k > 0) & (k < 5))
used, cells = np.unique(block.cells[is_rubber], return_inverse=True)
mesh = Mesh(block.points[used], cells=cells.reshape(-1, 4))
base, tip = mesh.points[:, 0] == 0, mesh.points[:, 0] == mesh.points[:, 0].max()
is_stiff = (j == 0) | (i % 4 == 0)  # The sole, and the ribs that keep the chambers from ballooning.
model = soft_body(mesh, young=np.where(is_stiff[is_rubber], 5e6, 2e5), poisson=0.45, pins=base)


def bend(positions):
    """In degrees, from the way that the tip's face has turned."""
    x, y, _ = np.polyfit(mesh.points[tip, 1], positions[tip], 1)[0]
    return (np.degrees(np.arctan2(x, y)) + 45) % 360 - 45


def von_mises(stresses):
    low, middle, high = np.linalg.eigvalsh(stresses).T
    return np.sqrt(((high - low) ** 2 + (high - middle) ** 2 + (middle - low) ** 2) / 2)


# Euler damps the ringing that the rubber itself would, so the finger follows its pressure.
sim = Implicit(model.with_pressure(0), integrator="euler")
frames, stresses, angles = [], [], {}
for frame in range(1, 41):
    sim.pressure = pressure = highest * min(frame / 30, 1)
    sim.step(1 / 15)
    frames.append(sim.positions)
    stresses.append(von_mises(sim.stresses) / 1000)
    if frame % 5 == 0:
        angles[pressure] = bend(frames[-1])
for pressure, angle in angles.items():
    print(f"{pressure / 1000:3.0f} kPa: {angle:3.0f} degrees")

rest = equilibrium(model.with_pressure(highest))
apart = np.linalg.norm(rest.positions - frames[-1], axis=1).max()
print(
    f"equilibrium: {bend(rest.positions):.0f} degrees, and at most {1000 * apart:.2f} mm from the last frame"
)
save_animation(mesh, frames, "finger.gif", fps=15, field=stresses, label="Von Mises stress (kPa)")
