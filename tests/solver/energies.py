"""Each kind of element's energy in NumPy, written from its definition.

The package derives every force, Hessian, energy and stress from compiled code. These are the oracle for all
of them, so they use none of that code. Only the rest data of hinges and of plates is taken from the package.
"""

import numpy as np

from .. import reference


def quadratic(values, compliance):
    """Return value**2 / (2 * compliance), which is zero for what is rigid."""
    return values**2 / (2 * np.where(compliance > 0, compliance, np.inf))


def lengths(positions, pairs):
    return np.linalg.norm(positions[pairs[:, 1]] - positions[pairs[:, 0]], axis=1)


def edge_matrices(corners):
    """Return the matrices whose columns are the edges from each element's first corner."""
    return (corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1)


def areas(corners):
    return np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2


def rest_corners(part, points):
    if part.pattern is None:
        return points[part.indices]
    return np.pad(part.pattern, ((0, 0), (0, 0), (0, 1)))


def triangle_gradients(part, points, positions):
    """Return each triangle's F, on axes whose first is along its grain, if it has one."""
    Dm = edge_matrices(rest_corners(part, points))
    warp = (Dm @ part.grain[:, :, None])[:, :, 0] if hasattr(part, "grain") else Dm[:, :, 0]
    weft = np.cross(np.cross(Dm[:, :, 0], Dm[:, :, 1]), warp)
    axes = np.stack([warp, weft], axis=1)
    axes /= np.linalg.norm(axes, axis=2, keepdims=True)
    return edge_matrices(positions[part.indices]) @ np.linalg.inv(axes @ Dm)


def fold(points, rest_cosine, rest_sine):
    """Return how far a hinge is from its rest angle, within half a turn."""
    return np.angle(np.exp(1j * reference.fold(points)) * (rest_cosine - 1j * rest_sine))


def springs(part, points, positions):
    return quadratic(lengths(positions, part.indices) - part.rest_length, part.compliance)


def seams(part, points, positions):
    """Return the energies at time 0, when the stitches are as long as in the model."""

    def spans(x):
        vertex, start, end = x[part.indices.T]
        along = part.along[:, None]
        return np.linalg.norm((1 - along) * start + along * end - vertex, axis=1)

    return quadratic(spans(positions) - spans(points), part.compliance)


def tethers(part, points, positions):
    reach = part.distances * (1 + part.stretch)
    compliance = 1e-5 * reach / (9.81 * part.masses)  # A particle's weight strains its tether by 1e-5.
    return quadratic(np.maximum(lengths(positions, part.indices) - reach, 0), compliance)


def hinges(part, points, positions):
    folds = [fold(positions[row], *rest) for row, rest in zip(part.indices, part.rest, strict=True)]
    return quadratic(np.array(folds), part.compliance)


def seam_hinges(part, points, positions):
    """Return the energies of closed seams. The second triangle is shifted until the two arms' feet meet."""
    folds = []
    for row, (foot, other_foot), angle in zip(part.indices, part.feet, part.angle, strict=True):
        start, end, tip, other_start, other_end, other_tip = positions[row]
        shift = start + foot * (end - start) - other_start - other_foot * (other_end - other_start)
        folds.append(fold(np.array([start, end, tip, other_tip + shift]), np.cos(angle), np.sin(angle)))
    return quadratic(np.array(folds), part.compliance)


def plates(part, points, positions):
    """Return the energies of the modes, which weigh the folds at each side and at its neighbor's others."""
    folds = np.zeros(part.rest.shape)
    for plate, k in np.argwhere(part.indices[:, 3:] >= 0):
        side = k % 3
        start, end, tip = (side + 1) % 3, (side + 2) % 3, 3 + side
        hinge = ([start, end, side], [start, tip, end], [tip, end, start])[k // 3] + [3 + k]
        rest = part.rest[plate, k]
        folds[plate, k] = fold(positions[part.indices[plate, hinge]], np.cos(rest), np.sin(rest))
    return quadratic(np.linalg.norm(part.weights @ folds[:, :, None], axis=(1, 2)), part.compliance)


def custom(part, points, positions):
    """Return the energies of a user's constraints, whose function is their definition."""
    rows = zip(positions[part.indices], part.parameters, strict=True)
    values = np.array([part.function(*row)[0] for row in rows])
    return quadratic(np.minimum(values, 0) if part.is_inequality else values, part.compliance)


def kept_areas(part, points, positions):
    return quadratic(areas(positions[part.indices]) - areas(points[part.indices]), part.compliance)


def tacks(part, points, positions):
    return quadratic(np.linalg.norm(positions - points, axis=1)[part.indices[:, 0]], part.compliance)


def tets(part, points, positions):
    rows = zip(positions[part.indices], points[part.indices], part.mu, part.lam, strict=True)
    return np.array([reference.neo_hookean(*row) for row in rows])


def triangles(part, points, positions):
    lame = np.sqrt(3) / 4 / np.where(part.stretch_compliance > 0, part.stretch_compliance, np.inf)
    rows = zip(positions[part.indices], rest_corners(part, points), lame, lame, strict=True)
    return np.array([reference.neo_hookean(*row) for row in rows])


def weave(part, points, positions):
    F = triangle_gradients(part, points, positions)
    strains = np.column_stack([np.linalg.norm(F, axis=1) - 1, np.sum(F[:, :, 0] * F[:, :, 1], axis=1)])
    return areas(rest_corners(part, points)) * quadratic(strains, part.compliance).sum(axis=1)


def strain_limits(part, points, positions):
    stretches = np.linalg.svd(triangle_gradients(part, points, positions), compute_uv=False)
    excess = np.maximum(stretches - 1 - part.limit[:, None], 0)
    return part.firmness * (excess**2).sum(axis=1) / 2


BY_KIND = {
    "Springs": springs,
    "Seams": seams,
    "SeamHinges": seam_hinges,
    "Tethers": tethers,
    "Hinges": hinges,
    "Plates": plates,
    "Custom": custom,
    "Areas": kept_areas,
    "Tacks": tacks,
    "Tets": tets,
    "Triangles": triangles,
    "Weave": weave,
    "StrainLimits": strain_limits,
}


def of_each_element(part, points, positions):
    """Return the energy of each element. For cloth, it leaves out the bending."""
    return BY_KIND[type(part).__name__](part, points, positions)


def total(part, points, positions):
    """Return the energy of a part, with its bending."""
    parts = [part]
    if hasattr(part, "bending"):
        parts += part.bending(points)
    return sum(of_each_element(each, points, positions).sum() for each in parts)
