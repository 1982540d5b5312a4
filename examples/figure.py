"""The figure that skirt.py and garment.py dress. Its parts pass through each other."""

import numpy as np
from scipy.spatial.transform import Rotation


def lathe(heights, radii, around, rings):
    """A profile turned about the y axis, as points and triangles."""
    y = np.linspace(heights[0], heights[-1], rings)[:, None]
    radius = np.interp(-y, np.negative(heights), radii)
    turn = 2 * np.pi * (np.arange(around) + np.arange(rings)[:, None] / 2) / around
    points = np.stack(np.broadcast_arrays(radius * np.sin(turn), y, radius * np.cos(turn)), axis=-1)
    here = np.arange(rings * around).reshape(rings, around)
    beside = np.roll(here, -1, axis=1)
    corners = [here[:-1], here[1:], beside[:-1]], [beside[:-1], here[1:], beside[1:]]
    return points.reshape(-1, 3), np.vstack([np.stack(each, axis=-1).reshape(-1, 3) for each in corners])


trunk = lathe(
    [1.5, 1.46, 1.38, 1.25, 1.05, 0.9, 0.82, 0.78], [0.04, 0.06, 0.16, 0.15, 0.11, 0.17, 0.15, 0.05], 28, 25
)
head = lathe([1.7, 1.68, 1.63, 1.56, 1.5, 1.47], [0.01, 0.06, 0.095, 0.095, 0.06, 0.03], 16, 12)
leg = lathe([0.02, -0.05, -0.42, -0.55, -0.86, -0.88], [0.04, 0.08, 0.052, 0.056, 0.032, 0.01], 14, 30)
parts = trunk, head, leg, leg
firsts = np.cumsum([0] + [len(points) for points, _ in parts])
faces = np.vstack([part[1] + first for part, first in zip(parts, firsts, strict=False)])


def heading(time):
    return Rotation.from_rotvec([0, 1.2 * (1 - np.cos(2.5 * time)), 0])


def pose(time):
    """Its points as it walks on the spot and turns. At time 0 it stands still."""
    swing = 0.55 * np.sin(7 * time) * min(2 * time, 1)
    legs = [
        Rotation.from_rotvec([side * swing, 0, 0]).apply(leg[0]) + np.array([0.08 * side, 0.88, 0])
        for side in (-1, 1)
    ]
    return heading(time).apply(np.vstack([trunk[0], head[0], *legs]))
