"""colorsweep color"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import event

from ..arrays.rows import Rows
from ..coloring import Coloring, color, color_constraints
from ..meshes import Mesh, load
from ..meshes.mesh import item_rows
from ..plots.figure import PICTURE_TYPES, plot_coloring
from .terminal import announce_compiling, check_output, note, say

_BAR_WIDTH, _MOST_BARS = 40, 64


def constraint_rows(mesh: Mesh, file: Path, of: str, bending: bool) -> Rows | None:
    """The rows that `--of` names, or None for vertices."""
    if of == "vertices":
        return None
    if bending:
        raise ValueError("--bending goes with --of vertices; for bending constraints, use --of hinges")
    if (rows := item_rows(mesh, of)).size == 0 and mesh.num_nodes:
        raise ValueError(f"{file}: the mesh has no {of}")
    return rows


def _target(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise ValueError(f"--balance takes a ratio such as 1.05, or none, not {text!r}") from None


def _timed(work: Callable[[], Coloring]) -> tuple[Coloring, float]:
    """The result, and the seconds that it took apart from compiling or loading kernels."""
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as compiler:
        start = time.perf_counter()
        result = work()
        seconds = time.perf_counter() - start
    return result, seconds - (compiler.duration if compiler.done else 0)


def _report(file: Path, coloring: Coloring, of: str, bending: bool, seconds: float) -> None:
    count, sizes = coloring.num_colors, coloring.sizes
    verdict = "optimal" if count == coloring.lower_bound else f"the lower bound is {coloring.lower_bound:,}"
    say(f"{file}: {coloring.colors.size:,} {of}{', with bending' * bending}")
    verdict += " for these clusters" * (coloring.clusters is not None)
    say(f"{count:,} color{'s' * (count != 1)}: {verdict}")
    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    for k, size in enumerate(sizes[:_MOST_BARS].tolist()):
        say(f"{k:4} {block * max(1, round(_BAR_WIDTH * size / sizes.max())):{_BAR_WIDTH}} {size:,}")
    if count > _MOST_BARS:
        rest = sizes[_MOST_BARS:]
        say(f"     and {len(rest):,} more, of {rest.min():,} to {rest.max():,}")
    say(f"ratio {coloring.ratio:.3f} (largest group / smallest), in {seconds * 1e3:,.1f} ms")
    if coloring.clusters is not None:
        say(f"Clusters of one color may be solved in parallel, the {of} of each cluster in turn.")
    elif of != "vertices":
        say(f"{of.capitalize()} of one color share no vertex: their constraints may be solved in parallel.")
    elif bending:
        say("Vertices of one color share no element and no hinge: they may be updated in parallel.")
    else:
        say("Vertices of one color share no element: they may be updated in parallel, if nothing bends.")


def run(
    file: Path,
    of: str,
    bending: bool,
    output: Path | None,
    plot: Path | None,
    as_json: bool,
    balance: str,
    cluster: int | None,
    **options: Any,
) -> None:
    for path, types in ((output, (".npz",)), (plot, PICTURE_TYPES)):
        if path is not None:
            check_output(path, file, types)
    options["balance"] = _target(balance)
    if cluster is not None and of == "vertices":
        raise ValueError("--cluster joins constraints; use it with --of edges, faces, cells or hinges")
    announce_compiling()
    mesh = load(file)
    rows = constraint_rows(mesh, file, of, bending)

    coloring, seconds = _timed(
        lambda: (
            color(mesh, bending=bending, **options)
            if rows is None
            else color_constraints(rows, cluster=cluster, **options)
        )
    )

    if plot is not None:
        plot_coloring(mesh, coloring, plot, of=of, title=file.name + ", with bending" * bending)
    if output is not None:
        coloring.save(output, of=of, bending=bending, **({} if rows is None else {"elements": rows.table()}))
    if as_json:
        counts = {
            "items": coloring.colors.size,
            "colors": coloring.num_colors,
            "lower_bound": coloring.lower_bound,
        }
        print(
            json.dumps(
                {**counts, "ratio": coloring.ratio, "sizes": coloring.sizes.tolist(), "seconds": seconds}
            )
        )
    else:
        _report(file, coloring, of, bending, seconds)
    if mesh.num_nodes == 0:
        note(f"{file} is empty: it has no vertices")
    if not coloring.balanced:
        note(f"the balance target of {options['balance']:g} was missed; the ratio is {coloring.ratio:.3f}")
