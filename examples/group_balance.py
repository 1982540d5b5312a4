"""Compare group sizes across algorithms and efforts, before and after balancing, in one picture.

The mesh is irregular and has bending conflicts, so the fewest colors are hard to find.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import Delaunay

from colorsweep.coloring import color
from colorsweep.meshes import Mesh

ALGORITHMS, EFFORTS = ("greedy", "mcs", "smallest-last", "dsatur"), ("fast", "default", "best")

points = np.random.default_rng(0).random((1000, 2))
mesh = Mesh(points, faces=Delaunay(points).simplices)
colorings = {(a, e): color(mesh, bending=True, algorithm=a, effort=e) for e in EFFORTS for a in ALGORITHMS}

figure = Figure(figsize=(10, 6), layout="constrained")
panels = figure.subplots(len(EFFORTS), len(ALGORITHMS), sharex=True, sharey=True)
for axes, ((algorithm, effort), coloring) in zip(panels.flat, colorings.items(), strict=True):
    before, after = coloring.loads_before, coloring.loads
    axes.bar(np.arange(len(before)) - 0.2, before, 0.4, color="0.75", label="before balancing")
    axes.bar(np.arange(len(after)) + 0.2, after, 0.4, color="#0072B2", label="after")
    outcome = f"{coloring.num_colors} colors, ratio {before.max() / before.min():.2f} to {coloring.ratio:.2f}"
    axes.set_title(f"{algorithm}, {effort}\n{outcome}", fontsize=9)
    axes.locator_params(axis="x", integer=True)
    print(f"{algorithm:>13} {effort:<8} {outcome}")
figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2)
figure.supxlabel("color", fontsize=10)
figure.supylabel("vertices", fontsize=10)
figure.savefig("group_balance.png")
print("The picture is group_balance.png.")
