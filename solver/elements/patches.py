"""Pressure on a face that is no flat triangle, as a weighted sum of the pressures on several that are."""

from typing import NamedTuple

import numpy as np

from ...meshes.volumes import rows_among


class Patches(NamedTuple):
    """Triangles under pressure, with the share of it that each takes, and the chamber that each is in."""

    triangles: np.ndarray
    shares: np.ndarray
    chambers: np.ndarray


def _windings(triangles: np.ndarray) -> np.ndarray:
    """Return 1 for each triangle that is wound as its sorted corners are, and -1 for the others."""
    a, b, c = triangles.T
    return np.sign(b - a) * np.sign(c - b) * np.sign(c - a)


def substituted(patches: Patches, known: np.ndarray, substitutes: np.ndarray, shares: np.ndarray) -> Patches:
    """Return the patches with each of the (m, 3) `known` triangles replaced by a row of k `substitutes`.

    The substitutes are (m, k, 3), and take the k `shares` of their triangle's pressure.
    """
    rows = rows_among(patches.triangles, known)
    is_known = rows >= 0
    rows = rows[is_known]
    signs = _windings(patches.triangles[is_known]) * _windings(known[rows])
    return Patches(
        np.vstack([patches.triangles[~is_known], substitutes[rows].reshape(-1, 3)]),
        np.append(patches.shares[~is_known], np.outer(signs * patches.shares[is_known], shares)),
        np.append(patches.chambers[~is_known], np.repeat(patches.chambers[is_known], len(shares))),
    )
