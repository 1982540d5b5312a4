"""Our groups driving Newton's VBD solver, in place of `builder.color()`."""

import newton
import warp as wp

from colorsweep.compat import color_builder
from colorsweep.meshes import grid

mesh = grid(12, plane="xz")
builder = newton.ModelBuilder(up_axis="Y")
builder.add_cloth_mesh(
    pos=wp.vec3(0.0),
    rot=wp.quat_identity(),
    scale=1.0,
    vel=wp.vec3(0.0),
    vertices=mesh.points.tolist(),
    indices=mesh.faces.ravel().tolist(),
    density=0.2,
    tri_ke=400.0,
    tri_ka=400.0,
    tri_kd=0.0,
    edge_ke=1e-3,
    edge_kd=0.0,
)
builder.particle_mass[:12] = [0.0] * 12
color_builder(builder)  # It colors the particles, and any rigid bodies and cables too.

model = builder.finalize()
solver, state, spare = newton.solvers.SolverVBD(model, iterations=10), model.state(), model.state()
for _ in range(120):
    solver.step(state, spare, model.control(), None, 1 / 240)
    state, spare = spare, state
positions = state.particle_q.numpy()
print(f"{len(model.particle_color_groups)} colors; the free edge has fallen {-positions[:, 1].min():.2f} m")
