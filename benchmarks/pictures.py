"""How long a picture and a report take at a million elements, and how large the report is."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from colorsweep.coloring import color, color_constraints
from colorsweep.meshes import Mesh, beam, grid
from colorsweep.plots import plot_coloring, save_report

from .measure import describe_cpu, seconds, table


def cases():
    sheet, rng = grid(708), np.random.default_rng(0)
    sheet.points[:, 2] = 0.1 * np.sin(9 * sheet.points[:, 0]) * np.cos(7 * sheet.points[:, 1])
    for of in ("vertices", "edges", "faces", "hinges"):
        yield "1M triangles", sheet, of
    yield "1M tetrahedra", beam(60, 60, 59), "cells"
    yield "Mesh-like graph, 1M edges", Mesh(lines=grid(578).edges), "vertices"
    yield "Random graph, 1M edges", Mesh(lines=rng.integers(0, 20_000, (10**6, 2))), "vertices"
    yield "Graph of 1M separate edges", Mesh(lines=np.arange(2 * 10**6).reshape(-1, 2)), "vertices"


def measure(folder):
    for name, mesh, of in cases():
        coloring = color(mesh) if of == "vertices" else color_constraints(getattr(mesh, of), effort="fast")
        times = [
            seconds(partial(draw, mesh, coloring, folder / file, of=of), repeats=1)
            for draw, file in ((plot_coloring, "plot.png"), (save_report, "report.html"))
        ]
        yield [name, of, coloring.num_colors, *times, (folder / "report.html").stat().st_size / 1e6]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        header = ["Input", "Of", "Colors", "Picture, s", "Report, s", "Report, MB"]
        table(f"Pictures; {describe_cpu()}", header, measure(Path(folder)))
