"""A dress from two flat panels, sewn on a figure that then walks and turns. Only its shoulders hold it up."""

import numpy as np
from figure import faces, pose

from colorsweep.meshes import Mesh, grid
from colorsweep.plots import save_animation
from colorsweep.solver import Fabric, MeshCollider, Simulation, cloth

# The pattern: a grid, cut to a waist, a flared hem, sloping shoulders and a neckline.
columns, rows = 21, 38
panel = grid(columns, rows, size=(2, 1))
across, up = panel.points[:, 0] - 1, panel.points[:, 1]
top = np.interp(np.abs(across), [0, 0.25, 0.5, 1], [1.41, 1.44, 1.53, 1.47])
y = 0.5 + 0.97 * up + (top - 1.47) * up**4
x = across * np.interp(up, [0, 0.42, 0.57, 0.8, 0.88, 1], [0.46, 0.3, 0.205, 0.26, 0.255, 0.17])
sewn = np.flatnonzero(
    np.isclose(np.abs(across), 1) & (up < 0.85) | np.isclose(up, 1) & (np.abs(across) > 0.5)
)

count = len(x)
points = np.vstack([np.column_stack([x, y, np.full(count, z)]) for z in (0.19, -0.19)])
dress = Mesh(points, faces=np.vstack([panel.faces, panel.faces[:, ::-1] + count]))
stitches = np.column_stack([sewn, sewn + count])
model = cloth(
    dress,
    fabric=Fabric(warp=150, weft=80, shear=20, density=0.2, bend=3e-5),
    pattern=points[:, :2],
    grain=(0, 1),
)
figure = MeshCollider(Mesh(pose(0), faces=faces), thickness=0.005, friction=0.3)
sim = Simulation(
    model.with_seams(stitches, duration=0.5),
    damping=2,
    colliders=[figure],
    self_collision=0.003,
)

frames, poses, strains = [], [], []
for time in np.arange(120) / 60:
    # Until the shoulders are sewn, nothing would keep the panels from falling.
    sim.gravity = (0, -9.81 * (time > 0.5), 0)
    poses.append(pose(max(time - 1.1, 0)))
    sim.move_collider(figure, points=poses[-1])
    sim.step(1 / 60)
    frames.append(sim.positions)
    strains.append(100 * np.linalg.eigvalsh(sim.strains)[:, -1])

gaps = np.linalg.norm(frames[-1][sewn] - frames[-1][sewn + count], axis=1)
print(f"{sim.crossings()} crossings; the widest stitch is {1000 * gaps.max():.1f} mm, in cloth 3 mm thick")
print(f"strain: median {np.median(strains[-1]):.1f}%, largest {strains[-1].max():.1f}%")
save_animation(dress, frames, "garment.gif", colliders=[(figure, poses)], field=strains, label="Strain (%)")
