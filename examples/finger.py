"""A soft finger: air chambers over a stiff sole curl it down, and then a tendon along its back lifts it."""

import numpy as np

from colorsweep.meshes import Mesh, beam, grid
from colorsweep.plots import save_animation
from colorsweep.solver import Implicit, equilibrium, soft_body

side, highest = 0.0025, 60e3
length, width = 41 * side, 6 * side
block = beam(42, 7, 7, size=(length, width, width))
i, j, k = (block.points[block.cells].mean(axis=1) // side).T
is_rubber = ~((i % 4 > 0) & (j > 1) & (j < 5) & (k > 0) & (k < 5))
used, cells = np.unique(block.cells[is_rubber], return_inverse=True)
mesh = Mesh(block.points[used], cells=cells.reshape(-1, 4))
base, tip = mesh.points[:, 0] == 0, mesh.points[:, 0] == mesh.points[:, 0].max()
is_stiff = (j == 0) | (i % 4 == 0)  # The sole, and the ribs that keep the chambers from ballooning.
body = soft_body(mesh, young=np.where(is_stiff[is_rubber], 5e6, 2e5), poisson=0.45, pins=base)

# The tendon starts in the pinned base and runs through every rib. At first it is slack.
path = [[x, 5.5 * side, width / 2] for x in (0, *side * np.arange(4.5, 41, 4))]
model = body.with_tendon(path, stiffness=2e4, length=2 * length).with_pressure(0)


def rounded_skin():
    """A smooth tube with a round tip. It is only drawn, so it may be as fine as you like."""
    sheet = grid(120, 48)
    along, around = sheet.points[:, 0], 2 * np.pi * sheet.points[:, 1]
    cap = np.pi / 2 * np.clip(10 * along - 9, 0, 1)
    x = np.minimum(along / 0.9, 1) * (length - 2 * side) + 2.5 * side * np.sin(cap)
    radius = 0.52 * width * np.cos(cap) / (np.cos(around) ** 4 + np.sin(around) ** 4) ** 0.25
    y, z = width / 2 + radius * np.cos(around), width / 2 + radius * np.sin(around)
    return Mesh(np.column_stack([x, y, z]), faces=sheet.faces)


def bend(positions):
    """In degrees, from the way that the tip's face has turned."""
    x, y, _ = np.polyfit(mesh.points[tip, 1], positions[tip], 1)[0]
    return (np.degrees(np.arctan2(x, y)) + 135) % 360 - 135


# Euler damps the ringing that the rubber itself would, so the finger follows its pressure.
sim = Implicit(model, integrator="euler")
frames = []
for frame in range(1, 41):
    sim.pressure = highest * min(frame / 30, 1)
    sim.step(1 / 15)
    frames.append(sim.positions)
    if frame % 10 == 0:
        print(f"{sim.pressure[0] / 1000:3.0f} kPa: {bend(frames[-1]):4.0f} degrees")

rest = equilibrium(sim.model)
apart = np.linalg.norm(rest.positions - frames[-1], axis=1).max()
print(f"equilibrium: {bend(rest.positions):.0f} degrees, within {1000 * apart:.2f} mm of the last frame")

for frame in range(1, 31):
    sim.pressure = highest * max(1 - frame / 15, 0)
    if frame > 15:
        sim.tendon_lengths = length * (0.99 - 0.15 * (frame - 15) / 15)
    sim.step(1 / 15)
    frames.append(sim.positions)
    if frame > 15 and frame % 5 == 0:
        print(f"{sim.tendon_tensions[0]:5.1f} N: {bend(frames[-1]):4.0f} degrees")

skin = rounded_skin()
weights = model.embedding(skin.points)
skin_frames = np.array([weights @ positions for positions in frames])
travel = 1000 * np.linalg.norm(skin_frames - skin.points, axis=2)
save_animation(skin, skin_frames, "finger.gif", fps=15, field=travel, label="Distance from rest (mm)")
