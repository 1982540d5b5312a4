"""The *schedule*: one file with the solve order of several kinds of item, over one numbering of the vertices.

It is a flat set of named arrays, which are the same in .npz, in .json, and in the binary file that a C header
describes. Those of one kind have its name as their prefix, as in `edges_offsets`.
"""

import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ...meshes.mesh import ITEM_KINDS
from ...meshes.writing import atomic_write
from ..record import ColorArrays

SCHEDULE_VERSION = 1
_PART_NAMES = ("elements", "items", "offsets", "cluster_starts", "cluster_offsets")
SCHEDULE_ARRAYS = {"kinds", *(f"{kind}_{name}" for kind in ITEM_KINDS for name in _PART_NAMES)}

_MAGIC = b"colorswp"
_HEADER_MARK = "/* Written by colorsweep."

_HEADER = """{mark} It describes the binary file that was written with it.
 *
 * That file is one {name}_schedule, in little-endian order: read it whole, or map it. Check that its `layout`
 * is {NAME}_LAYOUT, which shows that the two belong together.
 *
 * The rows of KIND_elements are vertices, padded with -1, in solve order. Run the colors in turn. Color
 * k is the rows from KIND_offsets[k] up to KIND_offsets[k + 1], which may run in parallel. Any rows after the
 * last color are an overflow: solve those one at a time.
 *
 * If there are clusters, those run in parallel. Color k has those from KIND_cluster_offsets[k] up to
 * KIND_cluster_offsets[k + 1]. One thread solves cluster j: the rows from KIND_cluster_starts[j] up to
 * KIND_cluster_starts[j + 1].
 *
 * Rows of one color may share a pin, so no row may move one. KIND_items is each row's index in the input, and
 * the input's vertex i is the vertex vertex_map[i]. An array that would be empty is left out.
 */
#ifndef {NAME}_SCHEDULE_H
#define {NAME}_SCHEDULE_H

#include <stdint.h>

{defines}

typedef struct {name}_schedule {{
    char magic[8]; /* "colorswp" */
    uint32_t format_version;
    uint32_t layout;
{fields}
}} {name}_schedule;

#endif
"""


def part_of_schedule(
    kind: str, elements: np.ndarray, items: np.ndarray, arrays: ColorArrays
) -> dict[str, Any]:
    """Return the named arrays of one kind, whose `elements` are the input's `items` in solve order."""
    values = (elements, items, arrays.offsets, arrays.cluster_starts, arrays.cluster_offsets)
    return {
        f"{kind}_{name}": np.asarray(value, np.int32)
        for name, value in zip(_PART_NAMES, values, strict=True)
        if value is not None
    }


def is_our_header(path: Path) -> bool:
    """Return whether an existing file is a C header that we wrote, and so may replace."""
    with path.open("rb") as file:
        return file.read(len(_HEADER_MARK)) == _HEADER_MARK.encode()


def _counts(schedule: dict[str, Any]) -> dict[str, int]:
    """Return the numbers that the header defines."""
    counts = {"num_vertices": schedule["num_vertices"], "num_pins": len(schedule["pins"])}
    for kind in str(schedule["kinds"]).split(","):
        counts[f"{kind}_count"], counts[f"{kind}_width"] = schedule[f"{kind}_elements"].shape
        counts[f"{kind}_colors"] = len(schedule[f"{kind}_offsets"]) - 1
        counts[f"{kind}_clusters"] = len(schedule.get(f"{kind}_cluster_starts", [0])) - 1
    return counts


def write_binary(path: Path, header_path: Path, schedule: dict[str, Any]) -> None:
    """Write a schedule's arrays end to end, and a C header with a struct of the same layout."""
    # The doubles come first and all else is int32, so no compiler pads between the fields.
    arrays = {"points": schedule["points"].astype("<f8")} if "points" in schedule else {}
    for name, value in schedule.items():
        if name in ("pins", "vertex_map") or (name in SCHEDULE_ARRAYS and name != "kinds"):
            arrays[name] = np.asarray(value, "<i4")
    arrays = {name: array for name, array in arrays.items() if array.size}
    if sum(array.nbytes for array in arrays.values()) % 8:  # Nor at the end.
        arrays["padding"] = np.zeros(1, "<i4")
    fields = "\n".join(
        f"    {'double' if name == 'points' else 'int32_t'} {name}{''.join(f'[{n}]' for n in array.shape)};"
        for name, array in arrays.items()
    )
    layout = zlib.crc32(fields.encode())

    name = re.sub(r"[^a-z0-9]+", "_", header_path.stem.lower()).strip("_")
    name = name if name[:1].isalpha() else f"mesh_{name}".rstrip("_")
    numbers = {"format_version": SCHEDULE_VERSION, "layout": f"{layout:#010x}u", **_counts(schedule)}
    defines = "\n".join(f"#define {name.upper()}_{key.upper()} {value}" for key, value in numbers.items())
    text = _HEADER.format(mark=_HEADER_MARK, name=name, NAME=name.upper(), defines=defines, fields=fields)
    with atomic_write(header_path) as header, atomic_write(path) as file:
        header.write(text.encode())
        file.write(_MAGIC + np.array([SCHEDULE_VERSION, layout], "<u4").tobytes())
        for array in arrays.values():
            file.write(array.tobytes())


def kinds_in(stored: dict[str, np.ndarray]) -> list[str]:
    """Return the kinds of item that a file's arrays hold as a schedule, or none for a plain coloring."""
    return str(stored["kinds"]).split(",") if "kinds" in stored and "colors" not in stored else []


def _span_of_each(starts: np.ndarray, count: int, name: str) -> np.ndarray:
    """Return the number of the span that each of `count` places is in, or -1 after the last."""
    is_integers = starts.ndim == 1 and starts.dtype.kind in "iu" and len(starts) > 0
    if not is_integers or starts[0] != 0 or starts[-1] > count or (starts[1:] < starts[:-1]).any():
        raise ValueError(f"its {name} don't rise from 0 to at most {count}")
    spans = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return np.pad(spans, (0, count - len(spans)), constant_values=-1)


def coloring_in_schedule(stored: dict[str, np.ndarray], kind: str) -> dict[str, np.ndarray]:
    """Return one kind of a schedule as the arrays of a saved coloring, from just what an engine would run."""
    part = {name: stored[f"{kind}_{name}"] for name in _PART_NAMES if f"{kind}_{name}" in stored}
    if "elements" not in part or "offsets" not in part:
        raise ValueError(f"it has no {kind}, but only {' and '.join(kinds_in(stored))}")
    count = len(part["elements"])
    arrays = {name: value for name, value in stored.items() if name not in SCHEDULE_ARRAYS}
    arrays["of"] = np.array(kind)
    arrays["is_in_solve_order"] = np.array(True)
    arrays["colors"] = _span_of_each(part["offsets"], count, f"{kind}_offsets")
    if "cluster_starts" in part and "cluster_offsets" in part:
        arrays["clusters"] = _span_of_each(part["cluster_starts"], count, f"{kind}_cluster_starts")
        num_clusters = len(part["cluster_starts"]) - 1
        cluster_colors = _span_of_each(part["cluster_offsets"], num_clusters, f"{kind}_cluster_offsets")
        if not np.array_equal(np.append(cluster_colors, -2)[arrays["clusters"]], arrays["colors"]):
            raise ValueError(f"its {kind}_cluster_offsets don't list the clusters of its colors")
    if kind == "vertices":
        vertices = part["elements"].ravel()
        if not np.array_equal(np.sort(vertices), np.arange(count)):
            raise ValueError("its vertices_elements don't list each vertex once")
        arrays["colors"] = arrays["colors"][np.argsort(vertices)]
    else:
        arrays["elements"] = part["elements"]
        arrays.pop("bending", None)
        arrays.pop("distance", None)
    return arrays
