"""What `color` and `check` print."""

import sys
from pathlib import Path
from typing import Any

from ..plots import captions
from .terminal import note, printable, say

_BAR_WIDTH, _MOST_BARS = 40, 64


def figures(coloring: Any, seconds: float) -> dict[str, Any]:
    """For a Coloring or a DistributedColoring."""
    counts = {
        "items": int(coloring.sizes.sum()) + captions.overflow_size(coloring),
        "colors": coloring.num_colors,
        "lower_bound": coloring.lower_bound,
    }
    counts |= {"overflow": captions.overflow_size(coloring)} if captions.overflow_size(coloring) else {}
    return {**counts, "ratio": coloring.ratio, "sizes": coloring.sizes.tolist(), "seconds": seconds}


def show_groups(
    file: Path, coloring: Any, seconds: float, of: str = "vertices", bending: bool = False, why: str = ""
) -> None:
    count, sizes, clustered = (
        coloring.num_colors,
        coloring.sizes,
        getattr(coloring, "clusters", None) is not None,
    )
    say(f"{file}: {sizes.sum() + captions.overflow_size(coloring):,} {of}{', with bending' * bending}")
    say(f"{captions.counted(count, 'colors')}: {captions.verdict(coloring)}")
    if why:
        say(why)
    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    for k, size in enumerate(sizes[:_MOST_BARS].tolist()):
        say(f"{k:4} {block * max(size > 0, round(_BAR_WIDTH * size / sizes.max())):{_BAR_WIDTH}} {size:,}")
    if count > _MOST_BARS:
        rest = sizes[_MOST_BARS:]
        say(f"     and {len(rest):,} more, of {rest.min():,} to {rest.max():,}")
    ratio = captions.ratio_text(coloring.ratio, coloring.target)
    say(f"ratio {ratio} (largest group / smallest), in {seconds * 1e3:,.1f} ms")
    for sentence in filter(None, [captions.extremes(coloring, of), captions.limits(coloring, of)]):
        say(sentence)
    if clustered:
        say(f"Clusters of one color may be solved in parallel, the {of} of each cluster in turn.")
    elif of != "vertices":
        say(f"{of.capitalize()} of one color share no vertex: their constraints may be solved in parallel.")
    elif bending:
        say("Vertices of one color share no element and no hinge: they may be updated in parallel.")
    else:
        say("Vertices of one color share no element: they may be updated in parallel, if nothing bends.")


def note_missed_balance(file: Path, coloring: Any) -> None:
    if missed := captions.miss(coloring):
        note(f"{file}: {missed[0].lower()}{missed[1:]}")


def show_valid(scope: str, num_colors: int) -> None:
    say(f"valid: no conflicts among {scope}, in {num_colors:,} colors")


def show_conflicts(scope: str, count: int, named: list[tuple[str, int]]) -> None:
    """`named` has the first few pairs, each with its color."""
    say(f"invalid: {count:,} conflict{'s' * (count > 1)} among {scope} (numbered from 0)")
    for pair, color in named:
        say(f"  {pair} both have color {color}")
    if count > len(named):
        say(f"  and {count - len(named):,} more")


class Table:
    """A row for each of several files, printed as it is done."""

    def __init__(self, files: list[Path], of: str) -> None:
        self._width = max(len(printable(name)) for name in [*files, "file"])
        self._say("file", f"{of:>12} {'colors':>7} {'bound':>7} {'ratio':>7} {'ms':>9}")

    def _say(self, name: object, rest: str) -> None:
        print(f"{printable(name):{self._width}} {rest}", flush=True)

    def add(self, row: dict[str, Any]) -> None:
        layout = "{items:12,} {colors:7,} {lower_bound:7,} {ratio:7.3f} {ms:9,.1f}"
        self._say(
            row["file"],
            f"{'failed':>12}" if "error" in row else layout.format(**row, ms=row["seconds"] * 1e3),
        )
