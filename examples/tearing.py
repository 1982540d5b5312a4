"""Stretch a round sheet until it tears, and keep its springs colored as they snap.

Sixteen springs meet at the center, which forces sixteen colors. The sheet is weakest there, so
the count falls as the tear opens.
"""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.spatial import Delaunay

from colorsweep.coloring import IncrementalConstraintColoring, check, color_constraints
from colorsweep.meshes import Mesh
from colorsweep.solver import sweep

RINGS, SPOKES, FRAMES, SUBSTEPS = 18, 16, 150, 20
STEP, COMPLIANCE, DAMPING, PULL = 1 / 60 / SUBSTEPS, 2e-5, 8.0, 0.11


@sweep(check=False)  # It gets a new coloring in every frame.
def project(i, x, springs, lengths, inverse_masses, colors):
    if colors[i] < 0:  # Snapped.
        return
    a, b = springs[i, 0], springs[i, 1]
    dx, dy = x[a, 0] - x[b, 0], x[a, 1] - x[b, 1]
    length = math.hypot(dx, dy)
    if length > 0:
        push = (lengths[i] / length - 1) / (inverse_masses[a] + inverse_masses[b] + COMPLIANCE / STEP**2)
        for particle, share in ((a, push * inverse_masses[a]), (b, -push * inverse_masses[b])):
            x[particle, 0] += share * dx
            x[particle, 1] += share * dy


def lengths_at(x):
    return np.linalg.norm(x[springs[:, 0]] - x[springs[:, 1]], axis=1)


random = np.random.default_rng(0)
counts = {ring: max(SPOKES, 6 * ring) for ring in range(2, RINGS + 1)}
rings = [r / RINGS * np.exp(2j * np.pi * (np.arange(n) + random.random()) / n) for r, n in counts.items()]
rest = np.concatenate([[0], *rings]).view(float).reshape(-1, 2)
springs = Mesh(rest, faces=Delaunay(rest).simplices).edges
rim = np.arange(len(rest)) >= len(rest) - counts[RINGS]
lengths, inverse_masses = lengths_at(rest), np.where(rim, 0.0, 1.0)
radii = np.linalg.norm(rest[springs].mean(axis=1), axis=1)
breaking_strains = (0.05 + 0.16 * radii) * random.uniform(0.8, 1.2, len(springs))
breaking_strains[springs[:, 0] == 0] = np.linspace(0.005, 0.05, SPOKES)
breaking_strains[rim[springs].all(axis=1)] = np.inf  # The hoop that pulls.

live = IncrementalConstraintColoring(springs, static=rim)
x, velocities = rest.copy(), np.zeros_like(rest)
history, moments = [], []
for frame in range(FRAMES + 1):
    solve = project.prepare(live.coloring(compact=False), x, springs, lengths, inverse_masses, live.colors)
    for _ in range(SUBSTEPS):
        velocities[rim] = rest[rim] * PULL / (FRAMES * SUBSTEPS * STEP)
        before = x.copy()
        x += STEP * velocities
        solve()
        velocities = (x - before) / STEP * (1 - DAMPING * STEP)
    live.remove_constraints((live.colors >= 0) & (lengths_at(x) > lengths * (1 + breaking_strains)))
    if live.num_colors > live.coloring(compact=False).lower_bound:
        live.tidy()  # An update moves only a few springs, and dropping a color moves all that have it.

    intact = live.colors >= 0
    assert check(springs[intact], live.colors[intact], constraints=True, static=rim)
    fresh = color_constraints(springs[intact], static=rim, effort="fast")
    history.append((live.num_colors, fresh.num_colors, live.ratio, np.count_nonzero(~intact)))
    if frame in (0, 50, 90, FRAMES):
        moments.append((frame / 60, x[springs[intact]], live.colors[intact]))

num_colors, fresh_colors, ratios, snapped = np.transpose(history)
palette = np.vstack([colormaps["tab10"].colors, colormaps["tab20b"].colors[::3]])
figure = Figure(figsize=(10, 4.8), layout="constrained")
panels = figure.subplot_mosaic("ABCD;EEEE", height_ratios=[3, 2])
for name, (time, segments, colors) in zip("ABCD", moments, strict=True):
    panels[name].add_collection(LineCollection(segments, colors=palette[colors], linewidths=0.9))
    panels[name].set(xlim=(-1.13, 1.13), ylim=(-1.13, 1.13), aspect="equal")
    panels[name].set_title(f"{time:.1f} s: {colors.max() + 1} colors", fontsize=10)
    panels[name].set_axis_off()
    panels["E"].axvline(time, color="0.85", linewidth=1, zorder=0)
times = np.arange(FRAMES + 1) / 60
panels["E"].step(times, fresh_colors, where="post", color="#E69F00", label='from scratch, effort="fast"')
panels["E"].step(times, num_colors, where="post", color="#0072B2", linewidth=2, label="incremental")
panels["E"].set(xlabel="seconds", ylabel="colors", ylim=(0, SPOKES + 2), yticks=range(0, SPOKES + 1, 4))
panels["E"].legend(loc="lower left", ncols=2, framealpha=1)
figure.savefig("tearing.png")
print(f"{snapped[-1]:.0f} of {len(springs)} springs snapped, and {SPOKES} colors became {live.num_colors}.")
print("The picture is tearing.png.")
