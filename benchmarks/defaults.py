"""Every solver at its defaults: its error, its time, and how well `Simulation` chooses among them."""

import numpy as np

from colorsweep.meshes import Mesh, load
from colorsweep.solver import VBD, XPBD, Implicit, Simulation, equilibrium

from . import scenes
from .accuracy import curve, time_to_goal
from .measure import DATA, describe_cpu, optional, table
from .peers import driven

SOLVERS = XPBD, VBD, Implicit


def real_scene(path, size, material, is_pinned):
    """A public mesh, scaled to `size` meters, and pinned where `is_pinned(share of its height)` says."""
    mesh = load(DATA / path)
    points = (mesh.points - mesh.points.min(axis=0)) * size / np.ptp(mesh.points, axis=0).max()
    mesh = Mesh(points, cells=mesh.cells) if len(mesh.cells) else Mesh(points, faces=mesh.faces)
    pins = is_pinned(points[:, 1] / points[:, 1].max())
    return scenes.Scene(f"{path.partition('/')[2]}, {size} m", mesh, pins, material)


def real_scenes():
    if not DATA.is_dir():
        return []
    rubber = {"young": 1e7, "poisson": 0.3}
    return [
        real_scene("volume/armadillo_4k.node", 0.1, rubber, lambda height: height < 0.04),
        real_scene("volume/bottle.vtk", 0.2, rubber, lambda height: height < 0.04),
        real_scene("surface/spot.obj", 0.3, {"stretch": 1e3, "bend": 1e-3}, lambda height: height > 0.5),
    ]


def measured(scene, solver, answer, damping=0):
    """The seconds a frame, the error and the last count of substeps; or None if the solver refuses."""
    model = scene.model()
    try:
        solver(model).step()  # Compiles.
    except ValueError:
        return None
    sim = solver(model, damping=damping)
    seconds, shapes = scene.run(driven(sim))
    return seconds, scene.error(shapes, answer), sim.substeps


def row(scene, answer, damping=0):
    runs = {solver.__name__: measured(scene, solver, answer, damping) for solver in SOLVERS}
    cells = [
        f"{1e3 * run[0]:,.1f} ms, {run[1]:.1%}, {run[2]:,}" if run else "refused" for run in runs.values()
    ]
    chosen = Simulation(scene.model()).method
    return [scene.name, *cells, chosen, runs[chosen][0] / min(run[0] for run in runs.values() if run)]


def beside_pypbd(scene):
    """pypbd gets the substeps that bring its net of springs to an error of 3%."""
    ours, error, _ = measured(scene, XPBD, scene.answer())
    theirs = time_to_goal(curve(scene, "pypbd", scene.answer(has_springs=True), limit=60))
    return [scene.name, 1e3 * ours, 100 * error, 1e3 * theirs, theirs / ours]


def main():
    generated = [
        scenes.sheet(32),
        scenes.sheet(64),
        scenes.sheet(128),
        scenes.cantilever(33, 5, 5),
        scenes.swinging_cloth(64),
        scenes.twisted_beam(49, 7, 7),
    ]

    def rows():
        for scene in generated:
            yield row(scene, scene.answer())
        for scene in real_scenes():
            # Halving the velocities once a frame would miss the shell's vibration near 60 Hz.
            damping = 0 if len(scene.mesh.cells) else 30
            yield row(scene, equilibrium(scene.model()).positions[None], damping)

    XPBD(generated[0].model()).step()  # Threads must have started to be described.
    title = f"Time a frame, error and substeps at the defaults; {describe_cpu()}"
    names = [solver.__name__ for solver in SOLVERS]
    table(title, ["Scene", *names, "Simulation takes", "Its time over the least"], rows())
    if optional("pypbd"):
        header = ["Scene", "XPBD, ms", "Its error, %", "pypbd at 3%, ms", "Speed-up"]
        table("Default XPBD beside pypbd", header, [beside_pypbd(scenes.sheet(64))])


if __name__ == "__main__":
    main()
