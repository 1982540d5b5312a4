"""Plain serial float64 versions of the solver's math, written from the definitions."""

import numpy as np


def gradient(function, points, step=1e-6):
    """Central differences of a function of an array."""
    result = np.zeros(points.shape + np.shape(function(points)))
    for index in np.ndindex(points.shape):
        nudge = np.zeros(points.shape)
        nudge[index] = step
        result[index] = (function(points + nudge) - function(points - nudge)) / (2 * step)
    return result


def length(points):
    return np.linalg.norm(points[1] - points[0])


def fold(points):
    """The signed angle between the normals of a hinge's triangles."""
    a, b, c, d = points
    left, right, axis = np.cross(b - a, c - a), np.cross(d - a, b - a), (b - a) / length(points)
    return np.arctan2(np.cross(right, left) @ axis, left @ right)


def xpbd_step(x, v, weights, constraints, dt, substeps, iterations, gravity):
    """`constraints` are (particles, function of their points, compliance), in solve order."""
    h = dt / substeps
    for _ in range(substeps):
        before = x.copy()
        x = x + h * (v + h * np.array(gravity)) * (weights > 0)[:, None]
        multipliers = np.zeros(len(constraints))
        for _ in range(iterations):
            for k, (particles, function, compliance) in enumerate(constraints):
                slope, w, soft = gradient(function, x[particles]), weights[particles, None], compliance / h**2
                change = (-function(x[particles]) - soft * multipliers[k]) / ((w * slope**2).sum() + soft)
                x[particles] += w * slope * change
                multipliers[k] += change
        v = (x - before) / h
    return x, v
