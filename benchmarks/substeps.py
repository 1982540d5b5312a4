"""What it costs to set up a step of many substeps, beside one of ten."""

import functools

from colorsweep.meshes import grid
from colorsweep.solver import VBD, XPBD, Sphere, cloth
from tests import driver

from .measure import describe_cpu, in_turns, peak_bytes, table

FEW, MANY = 10, 5000
CONTACT = {"colliders": [Sphere((0, -1, 0), 0.5)], "self_collision": 0.005}
SCENES = {
    "XPBD": (XPBD, {}),
    "VBD": (VBD, {}),
    "XPBD, with a ball and self-collision": (XPBD, CONTACT),
}


def graph_nodes(double, function):
    with double.counting() as calls:
        function()
    return calls["graph_nodes"]


def rows(double):
    model = cloth(grid(64, plane="xz"), pins=[0, 63])
    for device in ["cpu", "cuda"] if double else ["cpu"]:
        for name, (solver, options) in SCENES.items():
            few, many = (
                functools.partial(solver, model, substeps=count, device=device, **options)
                for count in (FEW, MANY)
            )
            few_seconds, many_seconds = in_turns([few, many])
            memory_ratio = peak_bytes(many) / peak_bytes(few)
            nodes = [graph_nodes(double, each) if device == "cuda" else None for each in (few, many)]
            yield [name, device, 1e3 * few_seconds, many_seconds / few_seconds, memory_ratio, *nodes]


if __name__ == "__main__":
    double = None if driver.why_unavailable() else driver.install()
    header = [
        "Solver",
        "Device",
        f"ms at {FEW} substeps",
        f"x the time at {MANY:,}",
        f"x the memory at {MANY:,}",
        f"Graph nodes at {FEW}",
        f"At {MANY:,}",
    ]
    table(f"A 64 x 64 sheet; {describe_cpu()}", header, rows(double))
