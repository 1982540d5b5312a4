"""A coloring's balance as a small bar chart, which a notebook shows in place of its text."""

import html

import numpy as np

_MOST_BARS = 256
_WIDTH = 480  # In pixels.
_HEIGHT = 80
_WIDEST_BAR = 40


def balance_as_html(caption: str, loads: np.ndarray) -> str:
    """Return the caption over a bar for each group's load. A bar names its group when it is pointed at."""
    shown = loads[:_MOST_BARS].tolist()
    step = min(_WIDTH / max(len(shown), 1), _WIDEST_BAR)
    pixels_per_load = _HEIGHT / (loads.max(initial=0) or 1)
    bars = "".join(
        f'<rect x="{color * step:.2f}" y="{_HEIGHT - load * pixels_per_load:.2f}" width="{0.85 * step:.2f}" '
        f'height="{load * pixels_per_load:.2f}"><title>Color {color}: {load:,.7g}</title></rect>'
        for color, load in enumerate(shown)
    )
    extremes = f"The groups have from {loads.min():,.7g} to {loads.max():,.7g}." if len(loads) else ""
    if len(loads) > _MOST_BARS:
        extremes += f" The first {_MOST_BARS} are drawn."
    chart = f'<svg width="{_WIDTH}" height="{_HEIGHT}" fill="#0072B2" role="img">{bars}</svg>'
    return f"<div><code>{html.escape(caption)}</code><br>{chart}<br>{extremes}</div>"
