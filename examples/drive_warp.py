"""Our groups driving a Warp kernel. `order` and `offsets` are int32, as Warp wants them."""

import itertools

import numpy as np
import warp as wp

from colorsweep.coloring import color_constraints
from colorsweep.meshes import grid


@wp.kernel
def share_heat(
    order: wp.array(dtype=int), first: int, edges: wp.array2d(dtype=int), heat: wp.array(dtype=float)
):
    edge = order[first + wp.tid()]
    mean = 0.5 * (heat[edges[edge, 0]] + heat[edges[edge, 1]])
    heat[edges[edge, 0]] = mean
    heat[edges[edge, 1]] = mean


mesh = grid(12)
coloring = color_constraints(mesh.edges)
order, edges = wp.array(coloring.order, dtype=int), wp.array(mesh.edges, dtype=int)
heat = wp.array(mesh.points[:, 0], dtype=float)
for _ in range(200):
    for first, stop in itertools.pairwise(coloring.offsets.tolist()):
        wp.launch(share_heat, dim=stop - first, inputs=[order, first, edges, heat])
print(f"heat is spread to within {np.ptp(heat.numpy()):.1e}")
