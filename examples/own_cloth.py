"""Your own cloth solver on `@sweep`: a ribbon falls in folds, and its contacts are colored in each frame.

The springs are colored once. The contacts are new in every frame, so `overlay` fits them into those colors.
"""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from colorsweep.coloring import IncrementalConstraintColoring
from colorsweep.meshes import Mesh
from colorsweep.solver import sweep

ALONG, ACROSS, SPACING = 90, 10, 0.01
THICKNESS = (
    1.4 * SPACING
)  # Particles are balls this wide, so that none fits through the holes between others.
FRAMES, SUBSTEPS = 90, 40
STEP = 1 / 60 / SUBSTEPS


class Springs(NamedTuple):
    ends: np.ndarray
    lengths: np.ndarray
    stiffness: np.ndarray  # The share of its error that a spring removes in a substep.


@sweep  # Its first call checks that no two springs of one color touch the same particle.
def pull(i, x, springs):
    a, b = springs.ends[i]
    span = x[a] - x[b]
    length = np.linalg.norm(span)
    move = 0.5 * springs.stiffness[i] * (1 - springs.lengths[i] / length) * span
    x[a] -= move
    x[b] += move


@sweep(check=False)  # Each frame has a new coloring, and checking them all would cost more than solving.
def push(i, x, pairs):
    a, b = pairs[i]
    span = x[a] - x[b]
    distance = np.linalg.norm(span)
    if not 0 < distance < THICKNESS:
        return 0.0
    move = 0.5 * (THICKNESS / distance - 1) * span
    x[a] += move
    x[b] -= move
    return 1.0  # The sweep adds these up.


def distances(points, pairs):
    return np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)


along, across = np.divmod(np.arange(ALONG * ACROSS), ACROSS)
corners = np.flatnonzero((along < ALONG - 1) & (across < ACROSS - 1))[:, None]
mesh = Mesh(
    SPACING * np.column_stack([0.3 * np.sin(along / 4), along + 2, across]),
    faces=np.vstack([corners + np.array([0, 1, ACROSS + 1]), corners + np.array([0, ACROSS + 1, ACROSS])]),
)
ends = np.vstack([mesh.edges, mesh.hinges[:, 2:]])  # Soft springs across the hinges resist bending.
lengths = distances(mesh.points, ends)
springs = Springs(ends, lengths, stiffness=np.where(np.arange(len(ends)) < len(mesh.edges), 1.0, 0.2))

standing = IncrementalConstraintColoring(ends)
x = mesh.points.copy()
velocities = np.zeros_like(x)
pull_all = pull.prepare(standing.coloring(), x, springs)
snapshots = {}
for frame in range(1, FRAMES + 1):
    # List the pairs that may meet in this frame, but for those that are neighbors in the ribbon.
    pairs = KDTree(x).query_pairs(4 * THICKNESS, output_type="ndarray")
    may_meet = distances(x, pairs) < 1.3 * THICKNESS + distances(velocities, pairs) / 30
    pairs = pairs[may_meet & (distances(mesh.points, pairs) > 2.5 * SPACING)]
    contacts = standing.overlay(pairs)
    push_all = push.prepare(contacts, x, pairs)
    for _ in range(SUBSTEPS):
        before = x.copy()
        velocities[:, 1] -= 9.81 * STEP
        x += STEP * velocities
        pull_all()
        touching = push_all()
        is_grounded = x[:, 1] < 0
        x[is_grounded] = before[is_grounded] * [1, 0, 1]  # The floor has no slip.
        velocities = (x - before) / STEP * (1 - 8 * STEP)
    if frame % 30 == 0:
        snapshots[frame] = x.copy()

figure = Figure(figsize=(9, 3.4), layout="constrained")
for axes, (frame, points) in zip(
    figure.subplots(1, 3, sharex=True, sharey=True), snapshots.items(), strict=True
):
    axes.plot(*points.reshape(ALONG, ACROSS, 3).transpose(2, 0, 1)[:2], color="#0072B2", linewidth=0.8)
    axes.set(title=f"{frame / 60:.1f} s", aspect="equal", xlabel="meters")
figure.savefig("own_cloth.png")
print(f"{len(pairs):,} pairs in {contacts.num_colors} colors, of which {touching or 0:.0f} touch at the end.")
print("The picture is own_cloth.png.")
