"""One scale for all the values of a field, and its bar."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .captions import printable

_TAIL = 0.02  # The share of the values at each end that may be outliers.
_MOST_SAMPLES = 2_000_000


class Scale(NamedTuple):
    """Round numbers from one end to the other, and their texts."""

    ticks: np.ndarray
    texts: list[str]


def _bulk(values: np.ndarray) -> tuple[float, float]:
    """The range of finite values, without any that lie far beyond nearly all the others."""
    low, high = np.quantile(values, _TAIL, method="higher"), np.quantile(values, 1 - _TAIL, method="lower")
    if low >= high:  # The few that differ, such as forces at pins, are then what there is to see.
        if (others := values[values != low]).size:
            ends = (
                low,
                np.quantile(others, _TAIL, method="lower"),
                np.quantile(others, 1 - _TAIL, method="lower"),
            )
            return min(ends), max(ends)
        return (min(low, 0), max(low, 0)) if low else (0, 1)
    kept = values[(values >= low - (high - low) / 2) & (values <= high + (high - low) / 2)]
    return kept.min(), kept.max()


def scale_of(values: np.ndarray) -> Scale:
    from matplotlib.ticker import MaxNLocator

    sample = values.reshape(-1)
    if len(sample) > _MOST_SAMPLES:  # A stride could meet the same elements in every frame.
        sample = sample[np.random.default_rng(0).integers(len(sample), size=_MOST_SAMPLES)]
    sample = sample[np.isfinite(sample)].astype(float).clip(-1e300, 1e300)
    low, high = _bulk(sample) if len(sample) else (0, 1)
    slack = 1e-3 * (high - low)  # Rounding errors around 0 must not cost a whole step.
    ticks = np.array(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(low + slack, high - slack))
    ticks[np.abs(ticks) < 1e-6 * (step := ticks[1] - ticks[0])] = 0
    digits = next(
        (k for k in range(5, 17) if all(abs(float(f"{t:.{k}g}") - t) < step / 100 for t in ticks)), 17
    )
    texts = [
        f"{tick:.{digits}g}".replace("e+0", "e").replace("e-0", "e-").replace("-", "\u2212") for tick in ticks
    ]
    if (values < ticks[0] - 2 * slack).any():
        texts[0] = f"≤ {texts[0]}"
    if (values > ticks[-1] + 2 * slack).any():
        texts[-1] = f"≥ {texts[-1]}"
    return Scale(ticks, texts)


def drawn_bar(scale: Scale, label: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A strip `size` wide: its ink from 0 to 1, and on the bar the place from 0 to 1, elsewhere NaN."""
    import matplotlib
    from PIL import Image, ImageDraw, ImageFont

    def font_of(pixels: float) -> Any:  # Pillow's own font has no ≥.
        return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), int(pixels))

    em = max(min(10, size // 12), size // 38)
    font, label = font_of(max(em, 4)), printable(label)
    top = round(1.7 * em) if label else em // 3
    bottom, pen = top + em, max(em // 12, 1)
    image = Image.new("L", (size, bottom + 2 * em))
    draw, widths = ImageDraw.Draw(image), [font.getlength(text) for text in scale.texts]
    left = int(min(max(size / 10, widths[0] / 2 + 2, widths[-1] / 2 + 2), size / 3))
    places = np.linspace(left, size - left - 1, len(widths)).round().astype(int).tolist()
    free, last = -np.inf, places[-1] - widths[-1] / 2 - em / 2
    for x, text, width in zip(places, scale.texts, widths, strict=True):
        draw.line([(x, bottom), (x, bottom + em // 3)], 255, pen)
        if x in (places[0], places[-1]) or (x - width / 2 > free and x + width / 2 < last):
            draw.text((x, bottom + 0.4 * em), text, 255, font, "ma")
            free = x + width / 2 + em / 2
    if label:
        shrink = min(0.96 * size / max(font.getlength(label), 1), 1)
        draw.text((size / 2, top - 0.5 * em), label, 255, font_of(max(shrink * em, 0.6 * em, 4)), "ms")
    along = np.full((image.height, size), np.nan)
    along[top:bottom, left : size - left] = np.linspace(0, 1, size - 2 * left)
    return np.asarray(image) / 255, along
