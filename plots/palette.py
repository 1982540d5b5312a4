"""Colors that can be told apart, for any number of groups."""

import numpy as np

UNCOLORED = (0.84, 0.84, 0.84)

# Okabe and Ito's set for color-blind readers, then five more that differ from those.
_FIRST = "0072B2 E69F00 009E73 D55E00 56B4E9 F0E442 CC79A7 5B3A8C 8C564B 9ACD32 444444 A01B3C"
DISTINCT = 255  # With gray, they fill the report viewer's color table.

_RGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def _lab(rgb: np.ndarray) -> np.ndarray:
    """CIELAB coordinates, in which distance is roughly how different two colors look."""
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = linear @ _RGB_TO_XYZ.T / _RGB_TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def palette(count: int) -> np.ndarray:
    """(count, 3) RGB values from 0 to 1. A group's color doesn't depend on `count`; 255 differ."""
    chosen = list(np.frombuffer(bytes.fromhex(_FIRST), np.uint8).reshape(-1, 3) / 255)
    if count > len(chosen):
        candidates = np.indices((16, 16, 16)).reshape(3, -1).T / 15
        lightness, a, b = _lab(candidates).T
        # Shading hides the darkest, paper the lightest, and the most vivid drown their neighbors.
        candidates = candidates[(lightness > 25) & (lightness < 90) & (np.hypot(a, b) < 90)]
        looks = _lab(candidates)
        taken = _lab(np.array([*chosen, UNCOLORED, (1, 1, 1)]))
        gaps = np.linalg.norm(looks[:, None] - taken, axis=2).min(axis=1)
        while len(chosen) < min(count, DISTINCT):  # Each is as far as can be from all before it.
            best = gaps.round(6).argmax()
            chosen.append(candidates[best])
            gaps = np.minimum(gaps, np.linalg.norm(looks - looks[best], axis=1))
    return np.array(chosen)[np.arange(count) % len(chosen)]
