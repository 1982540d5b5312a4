"""Color counts on the public meshes and graphs, beside Warp and igraph and against the targets."""

import time

from colorsweep.coloring import check, color, color_constraints

from .graphs import conflict_edges, public, targets, warp_coloring
from .measure import optional, table


def vertex_rows(warp, igraph):
    for target in targets():
        mesh, bending = public(target["file"]), target["bending"] == "1"
        edges = conflict_edges(mesh, bending)
        fast, default = (color(mesh, bending=bending, effort=effort) for effort in ("fast", "default"))
        start = time.perf_counter()
        best = color(mesh, bending=bending, effort="best", balance=None)
        seconds = time.perf_counter() - start
        assert all(check(mesh, coloring, bending=bending) for coloring in (fast, default, best))
        yield [
            target["file"].split("/")[1] + ", bending" * bending,
            warp and len(warp_coloring(edges, mesh.num_nodes)()),
            igraph and max(igraph.Graph(mesh.num_nodes, edges).vertex_coloring_greedy("dsatur")) + 1,
            fast.num_colors,
            f"{default.num_colors} ({target['default']})",
            f"{default.ratio:.2f}",
            f"{best.num_colors} ({target['best']})",
            f"{seconds:.1f}",
            best.lower_bound,
            target["optimum"] or None,
        ]


def constraint_rows():
    volumes = ["armadillo_4k.node", "Armadillo13K.msh", "bottle.vtk"]
    cases = [
        ("surface/teapot.obj", "edges"),
        *(("surface/stanford-bunny.obj", of) for of in ("edges", "hinges")),
    ]
    for name, of in cases + [(f"volume/{name}", "cells") for name in volumes]:
        rows = getattr(public(name), of)
        plain, *clustered = colorings = [color_constraints(rows, cluster=size) for size in (None, 4, 8)]
        assert all(check(rows, coloring, constraints=True) for coloring in colorings)
        counts = [f"{coloring.num_colors} ({coloring.ratio:.2f})" for coloring in (plain, *clustered)]
        yield [f"{name.split('/')[1]}, {of}", plain.lower_bound, *counts]


if __name__ == "__main__":
    peers = optional("warp"), optional("igraph")
    header = [
        "Input",
        "Warp",
        "igraph",
        "fast",
        "default",
        "Its ratio",
        "best",
        "Its seconds",
        "Bound",
        "Optimum",
    ]
    table("Vertex colors, with each target in parentheses", header, vertex_rows(*peers))
    header = ["Input", "Bound", "No clusters", "cluster=4", "cluster=8"]
    table("Constraint colors, with each ratio in parentheses", header, constraint_rows())
