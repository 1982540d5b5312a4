"""colorsweep check"""

from pathlib import Path

import numpy as np

from ..arrays.arguments import one_of
from ..arrays.rows import index_rows
from ..coloring import Coloring, check
from ..coloring.storage import read_arrays
from ..meshes import load
from ..meshes.mesh import ITEM_KINDS
from .color import constraint_rows
from .terminal import announce_compiling, say

_MOST_NAMED = 10


def run(file: Path, colors_file: Path, of: str | None, bending: bool) -> int:
    stored = read_arrays(colors_file)
    colors, saved_of = stored["colors"], str(stored.get("of", "vertices"))
    of = of or one_of(saved_of, f"{colors_file}: 'of'", ITEM_KINDS)
    bending = bending or (of == "vertices" and np.array_equal(stored.get("bending", False), True))
    announce_compiling()
    mesh = load(file)
    rows = constraint_rows(mesh, file, of, bending)
    try:
        if rows is None:
            verdict = check(mesh, colors, bending=bending)
        else:
            if "elements" in stored and not np.array_equal(
                index_rows(stored["elements"], "elements").table(), rows.table()
            ):
                raise ValueError(f"its elements are not the {of} of {file}, in colorsweep's order")
            given = Coloring(colors, clusters=stored["clusters"]) if "clusters" in stored else colors
            verdict = check(rows, given, constraints=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{colors_file}: {error}") from error

    scope = f"{len(colors):,} {of}{', with bending' * bending}"
    if rows is not None and "clusters" in stored:
        scope = f"the clusters of {scope}, if each cluster is solved in turn by one thread"
    if verdict:
        say(f"valid: no conflicts among {scope}, in {len(np.unique(colors)):,} colors")
        return 0
    count = len(verdict.conflicts)
    say(f"invalid: {count:,} conflict{'s' * (count > 1)} among {scope} (numbered from 0)")
    for first, second in verdict.conflicts[:_MOST_NAMED].tolist():
        say(f"  {of} {first} and {second} both have color {colors[first]}")
    if count > _MOST_NAMED:
        say(f"  and {count - _MOST_NAMED:,} more")
    return 1
