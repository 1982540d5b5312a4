"""What `color` and `check` print."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..coloring.advice import AnyColoring, describe_missed_target, ratio_text, recorded
from ..plots import captions
from ..plots.captions import counted
from .terminal import note, printable, say

_BAR_WIDTH = 40  # In characters.
_MOST_BARS = 64


def _num_items(coloring: AnyColoring) -> int:
    return int(coloring.sizes.sum()) + captions.overflow_size(coloring)


def json_summary(coloring: AnyColoring, seconds: float) -> dict[str, Any]:
    """Return what `--json` prints for a coloring."""
    summary: dict[str, Any] = {
        "items": _num_items(coloring),
        "colors": coloring.num_colors,
        "lower_bound": coloring.lower_bound,
    }
    if captions.overflow_size(coloring):
        summary["overflow"] = captions.overflow_size(coloring)
    return summary | {"ratio": coloring.ratio, "sizes": coloring.sizes.tolist(), "seconds": seconds}


def _show_bars(sizes: np.ndarray, cluster_offsets: np.ndarray | None) -> None:
    """Print a bar chart of the groups' sizes, with the threads of each if there are clusters."""
    is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    block = "█" if is_unicode else "#"
    for color, size in enumerate(sizes[:_MOST_BARS].tolist()):
        length = round(_BAR_WIDTH * size / sizes.max())
        if size > 0:
            length = max(length, 1)
        threads = ""
        if cluster_offsets is not None:
            threads = f" on {counted(int(cluster_offsets[color + 1] - cluster_offsets[color]), 'threads')}"
        say(f"{color:4} {block * length:{_BAR_WIDTH}} {size:,}{threads}")
    rest = sizes[_MOST_BARS:]
    if len(rest):
        say(f"     and {len(rest):,} more, of {rest.min():,} to {rest.max():,}")


def _guarantee(coloring: AnyColoring, of: str, bending: bool) -> str:
    """Return a sentence on what the coloring lets a solver do in parallel."""
    if getattr(coloring, "clusters", None) is not None:  # A DistributedColoring has none.
        return f"Clusters of one color may be solved in parallel, the {of} of each cluster in turn."
    but_pins = " but a pin" if recorded(coloring, "has_static") else ""
    if of != "vertices":
        apart = f"{of.capitalize()} of one color share no vertex{but_pins}"
        return f"{apart}: their constraints may be solved in parallel."
    if recorded(coloring, "distance") == 2:
        return "Vertices of one color share no element and no neighbor: they may be updated in parallel."
    if bending:
        return "Vertices of one color share no element and no hinge: they may be updated in parallel."
    return "Vertices of one color share no element: they may be updated in parallel, if nothing bends."


def show_groups(
    file: Path,
    coloring: AnyColoring,
    seconds: float,
    of: str = "vertices",
    bending: bool = False,
    bound_explanation: str = "",
    advice: Sequence[str] = (),
) -> None:
    """Print the full summary of one file's coloring."""
    say(f"{file}: {_num_items(coloring):,} {of}{', with bending' if bending else ''}")
    say(f"{counted(coloring.num_colors, 'colors')}: {captions.optimality(coloring)}")
    if bound_explanation:
        say(bound_explanation)
    _show_bars(coloring.sizes, getattr(coloring, "cluster_offsets", None))
    ratio = ratio_text(coloring.ratio, coloring.target)
    say(f"ratio {ratio} (largest group / smallest), in {seconds * 1e3:,.1f} ms")
    for sentence in (
        captions.describe_extremes(coloring, of),
        captions.describe_limits(coloring, of),
        *advice,
    ):
        if sentence:
            say(sentence)
    say(_guarantee(coloring, of, bending))


def note_missed_balance(file: Path | str, coloring: AnyColoring) -> None:
    """Tell the user if the balance target was missed."""
    text = describe_missed_target(coloring)
    if text:
        note(f"{file}: {text[0].lower()}{text[1:]}")


def show_valid(scope: str, num_colors: int) -> None:
    """Print that a check passed. `scope` says what was checked."""
    say(f"valid: no conflicts among {scope}, in {num_colors:,} colors")


def show_conflicts(scope: str, count: int, examples: list[tuple[str, int]]) -> None:
    """Print that a check failed. `examples` name the first few pairs that conflict, each with its color."""
    say(f"invalid: {counted(count, 'conflicts')} among {scope} (numbered from 0)")
    for pair, color in examples:
        say(f"  {pair} both have color {color}")
    if count > len(examples):
        say(f"  and {count - len(examples):,} more")


class Table:
    """A table with a row for each of several colorings. Making it prints the headings."""

    def __init__(self, names: list[str], of: str) -> None:
        self._name_width = max(len(printable(name)) for name in [*names, "file"])
        self._print_row("file", f"{of:>12} {'colors':>7} {'bound':>7} {'ratio':>7} {'ms':>9}")

    def _print_row(self, name: str, columns: str) -> None:
        print(f"{printable(name):{self._name_width}} {columns}", flush=True)

    def add(self, name: str, row: dict[str, Any]) -> None:
        """Print a row at once. It has either an "error" or the entries of `json_summary`."""
        if "error" in row:
            columns = f"{'failed':>12}"
        else:
            layout = "{items:12,} {colors:7,} {lower_bound:7,} {ratio:7.3f} {ms:9,.1f}"
            columns = layout.format(**row, ms=row["seconds"] * 1e3)
        self._print_row(name, columns)
