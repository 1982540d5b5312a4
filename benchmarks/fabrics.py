"""What woven cloth, loads and changes in mid-flight cost, beside a plain sheet in the same run."""

import argparse
import time
import warnings

import numpy as np

from colorsweep.meshes import grid
from colorsweep.solver import VBD, XPBD, ConvergenceWarning, Fabric, Implicit, Plane, cloth

from .measure import describe_cpu, in_turns, table

SOLVERS = XPBD, VBD, Implicit


def curtains(side):
    """They hang from their top edges. The fabric has the plain membrane's moduli, so both move alike."""
    mesh, top, lame = grid(side), np.arange(side * (side - 1), side * side), 1e3 * 3**0.5 / 4
    return {
        "Plain": (plain := cloth(mesh, pins=top)),
        "Fabric": cloth(mesh, pins=top, fabric=Fabric(8 * lame / 3, 8 * lame / 3, lame)),
        "Strain limit": cloth(mesh, pins=top, strain_limit=0.05),
        "Tethers": plain.with_tethers(),
        "Wind": plain.with_wind(),
    }


def swung(solver, model):
    return solver(model, substeps=1 if solver is Implicit else 10, gravity=(0, -9.81, 1))


def step_costs(side):
    models = curtains(side)
    for solver in SOLVERS:
        plain, *others = in_turns([swung(solver, model).step for model in models.values()], rounds=9)
        yield [solver.__name__, plain * 1e3, *(each / plain for each in others)]


def change_costs(side):
    """A change may leave work for the next step, so that is timed with it, and a plain step is taken off."""
    models = curtains(side)
    plain, stiffer = models["Plain"], cloth(grid(side), pins=models["Plain"].pins, stretch=2e3)
    changes = {
        "pins": [np.append(plain.pins, side * side // 2), plain.pins],
        "model": [stiffer, plain],
        "colliders": [[Plane((0, -9, 0))], []],
    }
    for solver in SOLVERS:
        sim, costs = swung(solver, plain), []

        def frame(name=None, value=None, sim=sim):
            start = time.perf_counter()
            if name:
                setattr(sim, name, value)
            sim.step()
            return time.perf_counter() - start

        for name, (new, old) in changes.items():
            rounds = [
                (frame(), frame(name, new), frame(), frame(name, old))
                for _ in range(7 if name == "pins" else 3)
            ]
            steps, changed, _, undone = np.median(rounds, axis=0)
            costs += (
                [steps * 1e3, changed / steps - 1, undone / steps - 1]
                if name == "pins"
                else [changed / steps - 1]
            )
        yield [solver.__name__, *map(float, costs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=256)
    side = parser.parse_args().side
    warnings.simplefilter("ignore", ConvergenceWarning)
    XPBD(cloth(grid(64))).step()  # Threads must have started to be described.
    table(
        f"A step of a {side // 2} x {side // 2} curtain, over the plain one's; {describe_cpu()}",
        ["Solver", "Plain, ms", *list(curtains(2))[1:]],
        step_costs(side // 2),
    )
    table(
        f"A change to a {side} x {side} curtain, in frames",
        ["Solver", "A frame, ms", "Pin a vertex", "Let it go", "Another stiffness", "Add a collider"],
        change_costs(side),
    )


if __name__ == "__main__":
    main()
