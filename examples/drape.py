"""A cloth falls on a ball and the ground, and folds onto itself."""

from scipy.spatial.transform import Rotation

from colorsweep.meshes import grid
from colorsweep.plots import save_animation
from colorsweep.solver import Plane, Simulation, Sphere, cloth

mesh, thickness = grid(48, size=(1.4, 1.4), plane="xz"), 0.008
mesh.points += [0, 0.7, 0] - mesh.points.mean(axis=0)
colliders = [Sphere((0, 0.25, 0), 0.25, friction=0.6, thickness=thickness), Plane(thickness=thickness)]
sim = Simulation(cloth(mesh, bend=1e-5), damping=1.5, colliders=colliders, self_collision=thickness)

frames = [sim.positions]
for frame in range(100):
    if frame > 50:  # The ball turns, and twists the cloth with it.
        sim.move_collider(colliders[0], rotation=Rotation.from_rotvec([0, (frame - 50) / 25, 0]))
    sim.step(1 / 60)
    frames.append(sim.positions)
save_animation(mesh, frames, "drape.gif", colliders=colliders)
