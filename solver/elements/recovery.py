"""Patches of tetrahedra around each vertex, and the smooth pressure that is recovered on them."""

import numpy as np

from .geometry import dots

# Pressure jumps between two materials, so a vertex has a patch for each. Moduli are binned by this ratio.
_MATERIAL_RATIO = 10
# A fit leaves about half of a checkerboard.
_FITS = 4


def vertex_patches(corners: np.ndarray, moduli: np.ndarray) -> np.ndarray:
    """Return the number of the patch that each of the (m, 4) corners is in."""
    materials = np.round(np.log(moduli.max() / moduli) / np.log(_MATERIAL_RATIO)).astype(np.int64)
    keys = corners.astype(np.int64) * (materials.max() + 1) + materials[:, None]
    return np.unique(keys.ravel(), return_inverse=True)[1].reshape(-1, 4)


def without_checkerboard(
    values: np.ndarray, centers: np.ndarray, volumes: np.ndarray, patches: np.ndarray
) -> np.ndarray:
    """Return the tetrahedra's values, with what alternates from one vertex to the next taken out.

    Such a pattern of pressures puts almost no force on anything, so the solution hardly bounds it. A linear
    function is fitted on each of the (m, 4) `patches`, and a tetrahedron takes the mean of its four. That
    leaves a linear field as it is. Zienkiewicz and Zhu 1992, "The superconvergent patch recovery".
    """
    from scipy.sparse import csr_array

    patch = patches.ravel()
    weights = np.repeat(volumes, 4)
    averaging = csr_array((weights / np.bincount(patch, weights)[patch], (patch, np.arange(len(patch)))))
    arms = np.repeat(centers, 4, axis=0)
    arms -= (averaging @ arms)[patch]
    covariances = (averaging @ (arms[:, :, None] * arms[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
    inverses = np.linalg.pinv(covariances, rcond=1e-6, hermitian=True)
    for _ in range(_FITS):
        at_corners = np.repeat(values, 4)
        slopes = (inverses @ (averaging @ (at_corners[:, None] * arms))[:, :, None])[:, :, 0]
        values = ((averaging @ at_corners)[patch] + dots(slopes[patch], arms)).reshape(-1, 4).mean(axis=1)
    return values
