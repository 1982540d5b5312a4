"""A coloring as one web page that needs no network. The page's template, style and scripts are in page/."""

import html
import json
import os
import re
from importlib import metadata, resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from ..arrays.arguments import one_of
from ..coloring import Coloring
from ..coloring.advice import describe_missed_target
from ..coloring.result import (
    arrays_of,
    provenance_of,
)
from ..meshes.foreign import MeshLike, as_mesh
from ..meshes.writing import atomic_write
from . import captions
from .buffers import is_volume, viewer_data
from .hubs import Hubs
from .occupancy import advise_on_schedule, describe_occupancy
from .palette import NUM_DISTINCT, UNCOLORED, palette
from .scene import Scene, checked_colors, scene_of
from .stars import star_of

REPORT_TYPES = (".html", ".htm")

_NUM_BUSIEST = 10
_OVERFLOW_SHADE = (0.45, 0.45, 0.45)
# These are joined into one script, in this order, so they share their top-level names.
_SCRIPTS = ("data", "vectors", "camera", "shapes", "picking", "marks", "tables", "input", "main")


def _busiest_data(hubs: Hubs, busiest: np.ndarray, scene: Scene, colors: np.ndarray) -> list[dict[str, Any]]:
    """Return what the page needs to list and to show each of the `busiest` vertices."""
    mesh = hubs.mesh
    is_drawn = scene.drawn_mask()
    # In a volume or a graph other items would hide a vertex's own, so its close-up shows only its star.
    needs_star = is_volume(mesh) or (mesh.points is None and hubs.of in ("vertices", "edges"))
    entries = []
    for rank, vertex in enumerate(busiest.tolist()):
        star = None
        if needs_star:
            shapes = star_of(hubs, vertex, scene.points, colors)
            star = {name: array.round(7).ravel().tolist() for name, array in shapes.items()}
        entry = {
            "vertex": vertex,
            "label": None if mesh.labels is None else captions.printable(mesh.labels[vertex]),
            "count": int(hubs.counts[vertex]),
            "position": None if mesh.points is None else ", ".join(f"{x:.4g}" for x in mesh.points[vertex]),
            "shownAt": scene.points[vertex].tolist(),
            "isDrawn": bool(is_drawn[vertex]),
            "star": star,
            "rank": rank,
        }
        entries.append(entry)
    return entries


def _group_data(coloring: Coloring, colors: np.ndarray) -> dict[str, Any]:
    """Return the groups' shades and loads. In `colors`, the overflow is the group after the last."""
    shades = np.vstack([palette(NUM_DISTINCT), UNCOLORED])
    overflow_load = None
    if arrays_of(coloring).overflow is not None:
        overflow_group = coloring.num_colors
        shades[NUM_DISTINCT - 1] = _OVERFLOW_SHADE  # The page then gives this one to no group.
        overflow_load = np.bincount(colors, coloring.weights)[overflow_group].item()
    fixed = provenance_of(coloring).fixed_items
    return {
        "shades": ["#" + shade.tobytes().hex() for shade in (255 * shades).round().astype(np.uint8)],
        "before": coloring.loads_before.tolist() if captions.was_balanced(coloring) else None,
        "after": coloring.loads.tolist(),
        "overflow": overflow_load,
        "fixed": None if fixed is None else np.bincount(colors[fixed]).tolist(),
    }


def _read_page_file(name: str) -> str:
    return resources.files(__package__).joinpath("page", name).read_text("utf-8")


def _plotly_script() -> str:
    """Return plotly.js, with any text escaped that would end a script element or open a comment in it."""
    from plotly.offline import get_plotlyjs

    return re.sub(r"<(?=/script|!--)", r"\\x3C", get_plotlyjs(), flags=re.IGNORECASE)


def _plotly_license() -> str:
    """Return the text of the licenses that were installed with plotly."""
    files = metadata.files("plotly") or []
    licenses = [file for file in files if re.search(r"-info/.*LICENSE", file.as_posix())]
    return "\n".join(file.read_text("utf-8") for file in licenses)


def _fill_template(texts: dict[str, str], data: dict[str, Any]) -> str:
    """Return the whole page. `texts` fill the template's places, and `data` is for its script."""
    return Template(_read_page_file("index.html")).substitute(
        {name: html.escape(text) for name, text in texts.items()},
        data=json.dumps(data).replace("<", "\\u003c"),  # No label can then end the script element.
        library=_plotly_script(),
        style=_read_page_file("style.css"),
        script="\n".join(_read_page_file(f"{name}.js") for name in _SCRIPTS),
    )


def save_report(
    mesh: MeshLike, coloring: Coloring, path: str | os.PathLike[str], *, of: str = "vertices", title: str = ""
) -> None:
    """Write an .html page with the mesh to rotate, its groups to isolate, and its busiest vertices.

    The arguments are as for `plot_coloring`. The page holds all that it needs, and makes no requests.
    """
    mesh = as_mesh(mesh, "save_report")
    colors = checked_colors(mesh, coloring, of)
    one_of(Path(path).suffix.lower(), f"the extension of {path}", REPORT_TYPES)

    # The overflow can be isolated like any group, so it gets the number after the last.
    colors = np.where(colors < 0, np.int32(coloring.num_colors), colors)
    scene = scene_of(mesh, colors, of)
    hubs = Hubs(mesh, coloring, of)
    busiest = hubs.busiest(_NUM_BUSIEST)
    cause = captions.cause_of_bound(hubs)
    forcing_vertex = None if cause is None else cause.vertex
    listed = (
        busiest if forcing_vertex is None or forcing_vertex in busiest else np.append(busiest, forcing_vertex)
    )
    load_unit = captions.load_unit(coloring, of)
    counted_at_vertex = "conflicts" if of == "vertices" else of
    data = {
        **viewer_data(scene, mesh, colors, of),
        **_group_data(coloring, colors),
        "of": of,
        "unit": load_unit,
        "counted": counted_at_vertex,
        "busiest": _busiest_data(hubs, listed, scene, colors),
        "forcingVertex": forcing_vertex,
        "isGraph": mesh.points is None,
    }
    texts = {
        "heading": captions.heading(coloring, of, title),
        "why": captions.explain_color_count(hubs),
        "extremes": captions.describe_extremes(coloring, of),
        "limits": captions.describe_limits(coloring, of),
        "occupancy": f"{describe_occupancy(hubs)} {advise_on_schedule(hubs)}".strip(),
        "missed": describe_missed_target(coloring),
        "groups": captions.counted(coloring.num_colors, "groups"),
        "unit": load_unit,
        "balance": captions.describe_balance(coloring),
        "ranking": captions.describe_ranking(hubs, busiest),
        "extra_row": "The last row is the vertex that forces the count."
        if len(listed) > len(busiest)
        else "",
        "counted": counted_at_vertex.capitalize(),
        "license": _plotly_license(),
    }
    page = _fill_template(texts, data)
    with atomic_write(path) as file:
        file.write(page.encode("utf-8"))
