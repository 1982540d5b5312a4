"""A coloring as one web page that needs no network."""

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
from ..meshes.foreign import MeshLike, as_mesh
from ..meshes.writing import whole_file
from . import captions
from .buffers import is_volume, viewer_data
from .captions import printable
from .hubs import Hubs
from .palette import DISTINCT, UNCOLORED, palette
from .scene import Scene, checked_colors, scene_of
from .stars import star_of

REPORT_TYPES = (".html", ".htm")

_BUSIEST = 10
_SCRIPTS = ("data", "camera", "shapes", "picking", "marks", "tables", "input", "main")
_OVERFLOW_SHADE = (0.45, 0.45, 0.45)


def _busy_vertex(hubs: Hubs, vertex: int, scene: Scene, colors: np.ndarray, is_drawn: bool) -> dict[str, Any]:
    mesh = hubs.mesh
    is_tangled = is_volume(mesh) or (mesh.points is None and hubs.of in ("vertices", "edges"))
    star = star_of(hubs, vertex, scene.points, colors) if is_tangled else {}
    return {
        "vertex": vertex,
        "label": None if mesh.labels is None else printable(mesh.labels[vertex]),
        "count": int(hubs.counts[vertex]),
        "position": None if mesh.points is None else ", ".join(f"{x:.4g}" for x in mesh.points[vertex]),
        "shownAt": scene.points[vertex].tolist(),
        "isDrawn": is_drawn,
        "star": {name: array.round(7).ravel().tolist() for name, array in star.items()} or None,
    }


def _groups(coloring: Coloring, colors: np.ndarray) -> dict[str, Any]:
    """`colors` number the overflow as one more group."""
    count, has_overflow = coloring.num_colors, coloring._overflow is not None
    shades = np.vstack([palette(DISTINCT), UNCOLORED])
    if has_overflow:
        shades[count % DISTINCT] = _OVERFLOW_SHADE
    fixed = coloring._fixed
    return {
        "shades": ["#" + shade.tobytes().hex() for shade in (255 * shades).round().astype(np.uint8)],
        "before": coloring.loads_before.tolist() if captions.was_balanced(coloring) else None,
        "after": coloring.loads.tolist(),
        "overflow": np.bincount(colors, coloring.weights)[count].item() if has_overflow else None,
        "fixed": None if fixed is None else np.bincount(colors[fixed]).tolist(),
    }


def _own(name: str) -> str:
    return resources.files(__package__).joinpath("page", name).read_text("utf-8")


def _viewer_library() -> tuple[str, str]:
    """plotly.js, fit to stand inside a script element, and its license."""
    from plotly.offline import get_plotlyjs

    files = metadata.files("plotly") or []
    notices = [file.read_text("utf-8") for file in files if re.search(r"-info/.*LICENSE", file.as_posix())]
    return re.sub(r"<(?=/script|!--)", r"\\x3C", get_plotlyjs(), flags=re.IGNORECASE), "\n".join(notices)


def save_report(
    mesh: MeshLike, coloring: Coloring, path: str | os.PathLike[str], *, of: str = "vertices", title: str = ""
) -> None:
    """Write an .html page with the mesh to rotate, its groups to isolate, and its busiest vertices.

    The arguments are as for `plot_coloring`. The page holds all that it needs, and makes no requests.
    """
    colors = checked_colors(mesh := as_mesh(mesh, "save_report"), coloring, of)
    one_of(Path(path).suffix.lower(), f"the extension of {path}", REPORT_TYPES)
    colors = np.where(colors < 0, np.int32(coloring.num_colors), colors)
    scene, hubs = scene_of(mesh, colors, of), Hubs(mesh, coloring, of)
    busiest, is_drawn = hubs.busiest(_BUSIEST), scene.used()
    names = {
        "of": of,
        "unit": captions.load_name(coloring, of),
        "counted": "conflicts" if of == "vertices" else of,
    }
    data = viewer_data(scene, mesh, colors, of) | _groups(coloring, colors) | names
    data["busiest"] = [
        _busy_vertex(hubs, vertex, scene, colors, bool(is_drawn[vertex])) | {"rank": rank}
        for rank, vertex in enumerate(busiest.tolist())
    ]
    library, notice = _viewer_library()
    text = {
        "heading": captions.heading(coloring, of, title),
        "why": captions.why(hubs),
        "extremes": captions.extremes(coloring, of),
        "limits": captions.limits(coloring, of),
        "missed": captions.miss(coloring),
        "groups": captions.counted(coloring.num_colors, "groups"),
        "unit": names["unit"],
        "evenness": captions.evenness(coloring),
        "busy": captions.busy(hubs, busiest),
        "counted": names["counted"].capitalize(),
        "notice": notice,
    }
    page = Template(_own("index.html")).substitute(
        {name: html.escape(value) for name, value in text.items()},
        data=json.dumps(data).replace("<", "\\u003c"),  # No label can then end the script element.
        library=library,
        style=_own("style.css"),
        script="\n".join(_own(f"{name}.js") for name in _SCRIPTS),
    )
    with whole_file(path) as file:
        file.write(page.encode("utf-8"))
