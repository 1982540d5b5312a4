"""Error against time for our solvers, Newton's VBD and Style3D, and pypbd, and the time to 3%."""

import argparse
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from colorsweep.solver import VBD, XPBD, Implicit, SimulationError, cloth, equilibrium

from . import scenes
from .measure import describe_cpu, optional, table
from .peers import as_woven, driven, newton_style3d, newton_vbd, pypbd_xpbd

GOAL = 0.03
OURS, PEERS = ("Implicit", "XPBD", "VBD"), ("Newton", "Style3D", "pypbd")


def run(scene, name, substeps):
    warnings.filterwarnings("ignore", "(XPBD|VBD) leaves")  # The curves start from too few substeps.
    model = scene.model()
    if name in ("Newton", "Style3D"):
        work = {"substeps": substeps, "iterations": 10, "device": "cpu"}
        peer = newton_vbd if name == "Newton" else newton_style3d
        return scene.run(peer(scene.mesh, model, **scene.material, **work))
    if name == "pypbd":
        return scene.run(pypbd_xpbd(scene.mesh, model, **scene.material, substeps=substeps, iterations=1))
    integrator = "euler" if scene.start is None else "bdf2"
    solver = {"Implicit": partial(Implicit, integrator=integrator), "XPBD": XPBD, "VBD": VBD}[name]
    solver(model, substeps=substeps).step()  # Compiles.
    return scene.run(driven(solver(model, substeps=substeps)))


def in_new_process(*args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(run, *args).result()


def curve(scene, name, answer, limit):
    """Seconds a frame and error, with ever more substeps, up to the goal or a run of `limit` seconds."""
    substeps, points = {"Implicit": 1, "VBD": 2, "Newton": 2, "Style3D": 1}.get(name, 16), []
    while not points or (not points[-1][1] < GOAL and 2 * points[-1][0] * scene.frames < limit):
        try:
            seconds, shapes = (in_new_process if name == "pypbd" else run)(scene, name, substeps)
            points.append((seconds, scene.error(shapes, answer)))
        except SimulationError:
            pass
        substeps *= 2
    return np.array(points)


def answers(scene, solvers):
    """Each solver is held to its own material, where that differs from ours."""
    own = dict.fromkeys(solvers, scene.answer())
    if scene.start is None and not len(scene.mesh.cells):
        own["pypbd"] = scene.answer(has_springs=True)
        woven = cloth(scene.mesh, fabric=as_woven(scene.material["stretch"]), pins=scene.pins)
        own["Style3D"] = equilibrium(woven).positions[None]
    elif scene.start is not None and len(scene.mesh.cells) and "pypbd" in solvers:
        own["pypbd"] = in_new_process(scene, "pypbd", 2048)[1]
    return [(name, own[name]) for name in solvers if name != "Style3D" or not len(scene.mesh.cells)]


def time_to_goal(points):
    """Interpolated between the last two runs. None if it was not reached."""
    if not points[-1, 1] < GOAL:
        return None
    times, errors = np.log(points[:-3:-1]).T
    return float(np.exp(np.interp(np.log(GOAL), errors, times)))


def row(name, solvers, curves):
    times = {solver: time_to_goal(points) for solver, points in curves.items()}
    # A solver that fell short needs more than its longest run.
    least = {solver: time or curves[solver][-1, 0] for solver, time in times.items()}
    cells = [
        1e3 * time if time else f"over {1e3 * least[solver]:,.0f} ({np.nanmin(curves[solver][:, 1]):,.0%})"
        for solver, time in times.items()
    ]
    cells = [
        dict(zip(times, cells, strict=True)).get(solver) for solver in solvers
    ]  # Style3D takes no solid.
    ours, peers = [times[solver] for solver in OURS if times[solver]], [p for p in PEERS if p in curves]
    if not ours or not peers:
        return [name, *cells, None]
    best = min([peer for peer in peers if times[peer]] or peers, key=least.get)
    return [name, *cells, f"{'' if times[best] else 'over '}{least[best] / min(ours):,.0f}"]


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6.4), layout="constrained")
    *panels, spare = figure.subplots(2, 3).flat
    for axes, (name, curves) in zip(panels, results.items(), strict=False):
        for solver, points in curves.items():
            style = "o-" if solver in OURS else "s--"
            color = f"C{(OURS + PEERS).index(solver)}"  # Not every solver is in every panel.
            axes.loglog(1e3 * points[:, 0], 100 * points[:, 1], color + style, markersize=4, label=solver)
        axes.axhline(100 * GOAL, color="gray", linewidth=0.8, label=f"{GOAL:.0%} error")
        axes.set(title=name, xlabel="ms a frame", ylabel="error, %")
    for axes in (*panels[len(results) :], spare):
        axes.set_axis_off()
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False, fontsize=12)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", help="a picture to write")
    parser.add_argument("--limit", type=float, default=60, help="about the most seconds that a run may take")
    options, results = parser.parse_args(), {}
    solvers = [*OURS, *(name for name in PEERS if optional("pypbd" if name == "pypbd" else "newton"))]
    chosen = [scenes.sheet(64), scenes.cantilever(33, 5, 5)]
    chosen += [scenes.armadillo()] if scenes.ARMADILLO.exists() else []

    def rows():
        for scene in (*chosen, scenes.swinging_cloth(64), scenes.twisted_beam(49, 7, 7)):
            results[scene.name] = curves = {
                name: curve(scene, name, answer, options.limit) for name, answer in answers(scene, solvers)
            }
            yield row(scene.name, solvers, curves)

    title = f"Milliseconds a frame for an error of {GOAL:.0%}; {describe_cpu()}"
    table(title, ["Scene", *solvers, "Speed-up"], rows())
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
