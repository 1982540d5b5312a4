"""Colors that can be told apart, for any number of groups."""

import numpy as np

UNCOLORED = (0.84, 0.84, 0.84)
NUM_DISTINCT = 255  # With gray, they fill the report viewer's color table.

# Okabe and Ito's set for color-blind readers, then five more that differ from those.
_FIRST_COLORS = "0072B2 E69F00 009E73 D55E00 56B4E9 F0E442 CC79A7 5B3A8C 8C564B 9ACD32 00666B A01B3C"
_WHITE = (1, 1, 1)

_RGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def _to_lab(rgb: np.ndarray) -> np.ndarray:
    """Convert (n, 3) sRGB colors to CIELAB, in which distance is roughly how different two colors look."""
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = linear @ _RGB_TO_XYZ.T / _RGB_TO_XYZ.sum(axis=1)
    fx, fy, fz = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.column_stack([116 * fy - 16, 500 * (fx - fy), 200 * (fy - fz)])


def _farthest_colors(taken: list[np.ndarray], count: int) -> list[np.ndarray]:
    """Return `count` more colors, each as far as can be from gray, white and all the colors before it."""
    candidates = np.indices((16, 16, 16)).reshape(3, -1).T / 15
    lightness, a, b = _to_lab(candidates).T
    # Shading hides the darkest, paper the lightest, and the most vivid drown their neighbors.
    # The dullest would pass for the gray of an overflow.
    chroma = np.hypot(a, b)
    candidates = candidates[(lightness > 25) & (lightness < 90) & (chroma > 22) & (chroma < 90)]
    candidates_lab = _to_lab(candidates)
    taken_lab = _to_lab(np.array([*taken, UNCOLORED, _WHITE]))
    distances = np.linalg.norm(candidates_lab[:, None] - taken_lab, axis=2).min(axis=1)
    chosen = []
    for _ in range(count):
        best = distances.round(6).argmax()  # Rounding errors must not decide a tie.
        chosen.append(candidates[best])
        distances = np.minimum(distances, np.linalg.norm(candidates_lab - candidates_lab[best], axis=1))
    return chosen


def palette(count: int) -> np.ndarray:
    """Return (count, 3) RGB values from 0 to 1.

    A group's color doesn't depend on `count`. After `NUM_DISTINCT` colors, they repeat.
    """
    colors = list(np.frombuffer(bytes.fromhex(_FIRST_COLORS), np.uint8).reshape(-1, 3) / 255)
    if count > len(colors):
        colors += _farthest_colors(colors, min(count, NUM_DISTINCT) - len(colors))
    return np.array(colors)[np.arange(count) % len(colors)]
