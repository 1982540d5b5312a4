"""One scale for all the values of a field, and the color bar that shows it."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .captions import printable

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

LARGEST_VALUE = 1e300  # Values are clipped to this, so that their differences stay finite.

_TAIL = 0.02  # The share of the values at each end that may be outliers.
_MOST_SAMPLES = 2_000_000
_SMALLEST_FONT = 4  # In pixels.


class Scale(NamedTuple):
    """Round numbers from one end of a scale to the other, and their texts."""

    ticks: np.ndarray
    texts: list[str]


def _range_without_outliers(values: np.ndarray) -> tuple[float, float]:
    """Return the range of some finite values, without any that lie far beyond nearly all the others."""
    low = np.quantile(values, _TAIL, method="higher")
    high = np.quantile(values, 1 - _TAIL, method="lower")
    if low < high:
        margin = (high - low) / 2
        kept = values[(values >= low - margin) & (values <= high + margin)]
        return kept.min(), kept.max()

    # Nearly all are equal. The few that differ, such as forces at pins, are then what there is to see.
    usual = low
    others = values[values != usual]
    if others.size:
        others_low = np.quantile(others, _TAIL, method="lower")
        others_high = np.quantile(others, 1 - _TAIL, method="lower")
        return min(usual, others_low), max(usual, others_high)
    if usual == 0:
        return 0, 1
    return min(usual, 0), max(usual, 0)


def _tick_texts(ticks: np.ndarray, step: float) -> list[str]:
    """Return the ticks as text, with five digits, or as many more as bring each within 1% of a step."""

    def is_enough(digits: int) -> bool:
        return all(abs(float(f"{tick:.{digits}g}") - tick) < step / 100 for tick in ticks)

    digits = next(filter(is_enough, range(5, 17)), 17)
    texts = [f"{tick:.{digits}g}" for tick in ticks]
    return [text.replace("e+0", "e").replace("e-0", "e-").replace("-", "\N{MINUS SIGN}") for text in texts]


def scale_of(values: np.ndarray) -> Scale:
    """Return a scale for the bulk of the values. An end that some values lie beyond is marked ≤ or ≥."""
    from matplotlib.ticker import MaxNLocator

    sample = values.reshape(-1)
    if len(sample) > _MOST_SAMPLES:  # A stride could meet the same elements in every frame.
        sample = sample[np.random.default_rng(0).integers(len(sample), size=_MOST_SAMPLES)]
    sample = sample[np.isfinite(sample)].astype(float).clip(-LARGEST_VALUE, LARGEST_VALUE)
    low, high = _range_without_outliers(sample) if len(sample) else (0, 1)

    slack = 1e-3 * (high - low)  # Rounding errors around 0 must not cost a whole step.
    ticks = np.array(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(low + slack, high - slack))
    step = ticks[1] - ticks[0]
    ticks[np.abs(ticks) < 1e-6 * step] = 0
    texts = _tick_texts(ticks, step)
    if (values < ticks[0] - 2 * slack).any():
        texts[0] = f"≤ {texts[0]}"
    if (values > ticks[-1] + 2 * slack).any():
        texts[-1] = f"≥ {texts[-1]}"
    return Scale(ticks, texts)


class ColorBar(NamedTuple):
    """A strip of pixels that shows a scale, as two (height, width) arrays.

    Attributes:
        ink: How much of each pixel the text and the tick marks cover, from 0 to 1.
        fractions: On the bar, how far along the scale each pixel is, from 0 to 1. Elsewhere it is NaN.
    """

    ink: np.ndarray
    fractions: np.ndarray


def _load_font(pixels: float) -> "FreeTypeFont":
    """Load Matplotlib's font, since Pillow's own has no ≥."""
    import matplotlib
    from PIL import ImageFont

    path = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(path, int(max(pixels, _SMALLEST_FONT)))


def draw_color_bar(scale: Scale, label: str, width: int) -> ColorBar:
    """Draw a strip `width` pixels wide, with the label above the bar and the ticks below it."""
    from PIL import Image, ImageDraw

    label = printable(label)
    em = max(min(10, width // 12), width // 38)  # The font's size in pixels, and the bar's height.
    font = _load_font(em)
    text_widths = [font.getlength(text) for text in scale.texts]
    top = round(1.7 * em) if label else em // 3
    bottom = top + em
    # The margins hold the outer halves of the first and the last text.
    margin = int(min(max(width / 10, text_widths[0] / 2 + 2, text_widths[-1] / 2 + 2), width / 3))
    image = Image.new("L", (width, bottom + 2 * em))
    draw = ImageDraw.Draw(image)

    # The two ends always have their texts. Any other is left out if it would crowd a neighbor.
    columns = np.linspace(margin, width - margin - 1, len(text_widths)).round().astype(int).tolist()
    room_start = -np.inf
    room_end = columns[-1] - text_widths[-1] / 2 - em / 2
    for x, text, text_width in zip(columns, scale.texts, text_widths, strict=True):
        draw.line([(x, bottom), (x, bottom + em // 3)], fill=255, width=max(em // 12, 1))
        is_end = x in (columns[0], columns[-1])
        if is_end or (x - text_width / 2 > room_start and x + text_width / 2 < room_end):
            draw.text((x, bottom + 0.4 * em), text, fill=255, font=font, anchor="ma")
            room_start = x + text_width / 2 + em / 2

    if label:  # A long one is shrunk to fit, but only so far.
        shrink = min(0.96 * width / max(font.getlength(label), 1), 1)
        label_font = _load_font(max(shrink * em, 0.6 * em))
        draw.text((width / 2, top - 0.5 * em), label, fill=255, font=label_font, anchor="ms")

    fractions = np.full((image.height, width), np.nan)
    fractions[top:bottom, margin : width - margin] = np.linspace(0, 1, width - 2 * margin)
    return ColorBar(ink=np.asarray(image) / 255, fractions=fractions)
