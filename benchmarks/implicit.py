"""Implicit and equilibrium at their defaults: accuracy, growth with size, and time beside splu."""

import time
import tracemalloc
from unittest import mock

import numpy as np

from colorsweep.meshes import grid
from colorsweep.solver import VBD, XPBD, Implicit, cloth, equilibrium
from colorsweep.solver.implicit.hessian import Hessian

from . import scenes
from .measure import describe_cpu, in_turns, seconds, table
from .peers import driven


def size_rows():
    chosen = [scenes.sheet(side) for side in (32, 64, 128, 256)]
    chosen += [scenes.cantilever(8 * n + 1, n + 1, n + 1) for n in (2, 4, 8, 13)]
    for scene in chosen + ([scenes.armadillo()] if scenes.ARMADILLO.exists() else []):
        model, answer = scene.model(), scene.answer()
        static = scene.error(equilibrium(model).positions[None], answer)
        tracemalloc.start()
        Implicit(model).step()
        peak = tracemalloc.get_traced_memory()[1] / len(model.points)
        tracemalloc.stop()
        runs = [scene.run(driven(Implicit(model))) for _ in range(3)]
        errors = 100 * scene.error(runs[0][1], answer), 100 * static
        yield [scene.name, f"{len(model.points):,}", *errors, 1e3 * np.median([run[0] for run in runs]), peak]


def swung_curtain(side):
    """It hangs from its top edge, and gravity swings it out of its plane."""
    mesh = grid(side)
    return Implicit(cloth(mesh, pins=mesh.points[:, 1] == 1), gravity=(0, -9.81, 1))


def buckling_curtain(side):
    """It hangs from its top corners, and starts 0.1 mm off its plane at random, so that it wrinkles."""
    mesh = grid(side)
    sim = Implicit(cloth(mesh, pins=[side * side - side, side * side - 1]))
    sim.positions = mesh.points + np.random.default_rng(0).normal(0, 1e-4, mesh.points.shape) * (0, 0, 1)
    return sim


def work_of(sim, frames):
    """The CPU milliseconds, the substeps, and the iterations of Newton and of CG, in a mean frame."""
    solve = Hessian.solve
    counts = {"substeps": 0, "Newton": 0, "CG": 0}

    def counting_solve(hessian, x, b, is_enough):
        def counting_is_enough(gains):
            counts["CG"] += 1
            return is_enough(gains)

        counts["Newton"] += 1
        return solve(hessian, x, b, counting_is_enough)

    start = time.process_time()
    with mock.patch.object(Hessian, "solve", counting_solve):
        for _ in range(frames):
            sim.step()
            counts["substeps"] += sim.substeps
    return [total / frames for total in (1e3 * (time.process_time() - start), *counts.values())]


def curtain_rows(sides=(64, 128)):
    for name, curtain in (("Swung", swung_curtain), ("Buckling", buckling_curtain)):
        last_time = None
        for side in sides:
            sim = curtain(side)
            work_of(sim, 30)
            milliseconds, *counts = work_of(sim, 30)
            yield [f"{name}, {side}²", milliseconds, last_time and milliseconds / last_time, *counts]
            last_time = milliseconds


def static_rows():
    for scene in (
        scenes.cantilever(49, 15, 15, width=14 / 48),
        scenes.cantilever(33, 5, 5),
        scenes.sheet(128),
    ):
        matrix, _ = scene.stiffness()
        calls = [lambda s=scene: equilibrium(s.model()), lambda a=matrix: scenes.factored(a)]
        ours, theirs = in_turns(calls, rounds=3)
        yield [scene.name, 1e3 * ours, 1e3 * theirs, theirs / ours]


def check_rows():
    for scene in (scenes.sheet(32), scenes.sheet(128), scenes.cantilever(65, 9, 9)):
        for solver in (XPBD, VBD):
            sim = solver(scene.model(), substeps=10)
            step, check = seconds(sim.step, 30), seconds(lambda sim=sim: sim.error, 30)
            yield [scene.name, solver.__name__, 1e3 * step, 1e3 * check, 100 * check / (64 * step)]


if __name__ == "__main__":
    header = ["Scene", "Vertices", "Error, %", "equilibrium's, %", "ms a frame", "Peak bytes a vertex"]
    table(f"Implicit by size; {describe_cpu()}", header, size_rows())
    header = ["Curtain", "CPU ms a frame", "Growth", "Substeps", "Newton steps", "CG iterations"]
    table("Undamped curtains, in frames 31 to 60", header, curtain_rows())
    header = ["Scene", "equilibrium, ms", "splu, ms", "Speed-up"]
    table("Statics, with the model and all set-up, beside one factorization", header, static_rows())
    header = ["Scene", "Solver", "ms a step", "ms a check", "Cost, %"]
    table("The check for softness, made at every 64th step of ten substeps", header, check_rows())
