"""Cloth falling on a ball, with self-collision: beside Newton, by share of coloring, and by size."""

import time

import numpy as np

from colorsweep.meshes import grid
from colorsweep.solver import VBD, XPBD, Sphere, cloth

from .cloth import MATERIAL
from .measure import describe_cpu, optional, table
from .peers import newton_draping

BALL = {"center": (0.0, 0.0, 0.0), "radius": 0.2}
THICKNESS, FRAMES = 0.003, 45


def scene(solver, copies=1, side=128):
    mesh = grid(side, plane="xz")
    mesh.points += [0, 0.25, 0] - mesh.points.mean(axis=0)
    offsets = np.outer(np.arange(copies), [2, 0, 0])
    balls = [Sphere(offset, BALL["radius"], friction=0.5) for offset in offsets]
    model, substeps = cloth(mesh, **MATERIAL).copies(offsets), 10 if solver is VBD else 40
    options = {"substeps": substeps, "damping": 1.0, "colliders": balls}
    return mesh, model, solver(model, self_collision=THICKNESS * 128 / side, **options)


def clocked(function, times):
    def call(*args):
        start = time.perf_counter()
        result = function(*args)
        times.append(time.perf_counter() - start)
        return result

    return call


def fall(sim, frames=FRAMES):
    """For each frame after one that compiles: its seconds, those spent coloring, and the pairs at its end."""
    sim.step()
    steps, colorings, rows = [], [], []
    sim._contacts._color = clocked(sim._contacts._color, colorings)
    for _ in range(frames):
        colorings.clear()
        clocked(sim.step, steps)()
        rows.append((steps[-1], sum(colorings), sim._contacts.contacts.shape[0]))
    return np.array(rows).T


def beside_newton(newton):
    for solver in (XPBD, VBD):
        fall(scene(solver, side=24)[2])
        mesh, model, sim = scene(solver)
        steps, colorings, pairs = fall(sim)
        last, theirs = np.mean(steps[-3:]), []
        if newton and solver is VBD:
            clocked(newton_draping(mesh, model, sim, **MATERIAL, **BALL, thickness=THICKNESS)[0], theirs)()
        shares = 100 * colorings.sum() / steps.sum(), 100 * (colorings / steps)[pairs.argmax()]
        peer = (theirs[0] * 1e3, theirs[0] / last) if theirs else (None, None)
        yield solver.__name__, steps.mean() * 1e3, last * 1e3, f"{int(pairs.max()):,}", *shares, *peer


def growth():
    for copies, side in ((1, 64), (4, 64), (16, 64), (1, 128), (1, 256)):
        _, model, sim = scene(VBD, copies, side)
        mean = np.mean(fall(sim, 30)[0])
        yield (
            f"{copies} of {side} x {side}",
            f"{len(model.points):,}",
            mean * 1e3,
            mean * 1e6 / len(model.points),
        )


if __name__ == "__main__":
    header = [
        "Solver",
        "ms a frame",
        "At the end",
        "Most pairs",
        "Coloring, %",
        "With most pairs",
        "Newton, ms",
        "Speed-up",
    ]
    table("128 x 128 cloth on a ball", header, beside_newton(optional("newton")))
    table(f"VBD by size; {describe_cpu()}", ["Cloths", "Vertices", "ms a frame", "us a vertex"], growth())
