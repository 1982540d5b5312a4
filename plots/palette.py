"""Colors that can be told apart, for any number of groups."""

import numpy as np

# Okabe and Ito's set for color-blind readers, then five more that differ from those.
_FIRST = "0072B2 E69F00 009E73 D55E00 56B4E9 F0E442 CC79A7 5B3A8C 8C564B 9ACD32 444444 A01B3C"


def palette(count: int) -> np.ndarray:
    """(count, 3) RGB values from 0 to 1."""
    from matplotlib.colors import hsv_to_rgb

    first = np.frombuffer(bytes.fromhex(_FIRST), np.uint8).reshape(-1, 3) / 255
    k = np.arange(max(count - len(first), 0))
    # Golden-ratio steps keep each new hue far from the last few.
    hsv = np.column_stack([k * 0.618034 % 1, np.take([0.85, 0.4], k % 2), np.take([0.95, 0.75, 0.55], k % 3)])
    return np.concatenate([first, hsv_to_rgb(hsv)])[:count]
