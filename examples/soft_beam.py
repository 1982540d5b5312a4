"""One clamped beam in each solver and at rest, beside the deflection that beam theory gives."""

from colorsweep.meshes import beam
from colorsweep.plots import save_animation
from colorsweep.solver import VBD, XPBD, Implicit, equilibrium, soft_body

length, side, density, young = 1.0, 0.2, 1000, 2e6
mesh = beam(31, 7, 7, size=(length, side, side))
model = soft_body(mesh, density=density, young=young, poisson=0.3, pins=mesh.points[:, 0] == 0)
theory = 1.5 * density * 9.81 * length**4 / (young * side**2)

shapes = {"equilibrium": equilibrium(model).positions}
for solver in (XPBD, VBD, Implicit):
    sim, frames = solver(model, damping=8), []
    for _ in range(90):
        sim.step(1 / 60)
        frames.append(sim.positions)
    shapes[solver.__name__] = sim.positions
sags = {name: (mesh.points - x)[mesh.points[:, 0] == length, 1].mean() for name, x in shapes.items()}
for name, sag in sags.items():
    print(f"{name}: the tip sags {sag:.3f} m; theory gives {theory:.3f} m")
save_animation(mesh, frames, "beam.gif", pins=model.pins)
