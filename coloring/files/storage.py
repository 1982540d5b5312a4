"""Write and read colorings on disk. Every format but the bare .npy holds named arrays and a version."""

import ast
import os
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...meshes.formats.numpy_arrays import Archive, opened_arrays
from ...meshes.formats.source import Source
from ...meshes.writing import atomic_write
from . import meshes as mesh_files
from . import text as text_files
from .schedules import SCHEDULE_ARRAYS, SCHEDULE_VERSION, coloring_in_schedule, kinds_in

FORMAT_VERSION = 1
OVERFLOW_VERSION = 2  # In it, the color -1 marks the overflow. Only a coloring that has one is saved so.

# With "elements", these are all that is unpacked of an .npz.
_ARRAY_NAMES = {
    "bending",
    "cluster_offsets",
    "cluster_starts",
    "clusters",
    "colors",
    "distance",
    "fixed",
    "format_version",
    "label_literals",
    "labels",
    "loads_before",
    "lower_bound",
    "max_group_size",
    "of",
    "offsets",
    "order",
    "overflow",
    "pins",
    "target",
    "vertex_map",
    "weights",
    "weld",
    "weld_tolerance",
}


def _label_literals(labels: np.ndarray) -> np.ndarray:
    """Return labels such as tuples as Python literals. Pickles would let a file run code when it is read."""
    literals = [repr(label.item() if isinstance(label, np.generic) else label) for label in labels]
    for label, literal in zip(labels, literals, strict=True):
        try:
            reads_back = ast.literal_eval(literal) == label
        except (ValueError, SyntaxError):
            reads_back = False
        if not reads_back:
            raise TypeError(
                f"the label {literal} can't be saved; use numbers, strings or tuples, or set labels to None"
            )
    return np.array(literals, str)


def _write_npz(arrays: dict[str, Any], file: IO[bytes]) -> None:
    """Write all the arrays. Padded elements are compressed, since one huge polygon makes them mostly -1."""
    is_padded = "elements" in arrays and (arrays["elements"] < 0).any()
    save = np.savez_compressed if is_padded else np.savez
    save(file, **arrays)


def _write_npy(arrays: dict[str, Any], file: IO[bytes]) -> None:
    np.save(file, arrays["colors"])


def _read_numpy(source: Source) -> dict[str, np.ndarray]:
    """Return the arrays that we know in an .npz, or the one array of an .npy as the colors."""
    with opened_arrays(source) as stored:
        if not isinstance(stored, Archive):
            return {"colors": stored}
        arrays = {
            name: stored.read(name) for name in stored.headers if name in _ARRAY_NAMES | SCHEDULE_ARRAYS
        }
        if "elements" in stored.headers:
            arrays["elements"] = stored.read_padded("elements")
        return arrays


_WRITERS = {
    ".npz": _write_npz,
    ".npy": _write_npy,
    ".json": text_files.write_json,
    ".csv": text_files.write_csv,
}
_READERS = {
    ".npz": _read_numpy,
    ".npy": _read_numpy,
    ".json": text_files.read_json,
    ".csv": text_files.read_csv,
    ".tsv": text_files.read_csv,
    ".txt": text_files.read_text,
    ".ply": mesh_files.read_ply_colors,
    ".vtu": mesh_files.read_vtu_colors,
}
COLORING_TYPES = tuple(_WRITERS)


def write_arrays(path: str | os.PathLike[str], arrays: dict[str, Any]) -> None:
    """Write named arrays, whole or not at all, in the format that the path's suffix names.

    The file's `format_version` is that of colorings, unless `arrays` has another.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise ValueError(f"{path}: the file name must end in {' or '.join(_WRITERS)}")
    if suffix == ".npy":
        if "clusters" in arrays:
            raise ValueError(
                f"{path}: .npy holds only colors, which conflict without their clusters; save .npz"
            )
        if "overflow" in arrays:
            raise ValueError(f"{path}: .npy holds only colors, and can't mark an overflow; save .npz")
        arrays = {"colors": arrays["colors"]}
    version = OVERFLOW_VERSION if "overflow" in arrays else FORMAT_VERSION
    arrays = {name: np.asarray(value) for name, value in {"format_version": version, **arrays}.items()}
    if "labels" in arrays and arrays["labels"].dtype == object and suffix != ".csv":
        arrays["label_literals"] = _label_literals(arrays.pop("labels"))
    with atomic_write(path) as file:
        _WRITERS[suffix](arrays, file)


def _expand_offsets(offsets: np.ndarray | None, total: int) -> np.ndarray | None:
    """Return the number of the span that each of `total` places is in, given the spans' starts and their end.

    Returns None unless `offsets` is a list of integers that rises from 0 to `total`.
    """
    if offsets is None or offsets.ndim != 1 or offsets.dtype.kind not in "iu" or len(offsets) == 0:
        return None
    if offsets[0] != 0 or offsets[-1] != total:
        return None
    sizes: np.ndarray = np.diff(offsets.astype(np.int64))
    return None if (sizes < 0).any() else np.repeat(np.arange(len(sizes)), sizes)


def _order_matches_colors(arrays: dict[str, np.ndarray]) -> bool:
    """Return whether `order` and `offsets` list each item outside the overflow once, under its color."""
    colors = arrays["colors"]
    order = arrays.get("order")
    if order is None or colors.ndim != 1 or order.ndim != 1 or order.dtype.kind not in "iu":
        return False
    grouped_items = np.setdiff1d(np.arange(colors.size), arrays.get("overflow", []), assume_unique=True)
    if not np.array_equal(np.sort(order), grouped_items):
        return False
    color_of_place = _expand_offsets(arrays.get("offsets"), len(order))
    return color_of_place is not None and np.array_equal(colors[order], color_of_place)


def _order_matches_clusters(arrays: dict[str, np.ndarray]) -> bool:
    """Return whether `cluster_starts` and `cluster_offsets` cut a sound `order` into its clusters."""
    order = arrays["order"]
    clusters = arrays.get("clusters")
    cluster_of_place = _expand_offsets(arrays.get("cluster_starts"), len(order))
    if cluster_of_place is None or clusters is None or clusters.shape != order.shape:
        return False
    if not np.array_equal(clusters[order], cluster_of_place):
        return False
    num_clusters = len(arrays["cluster_starts"]) - 1
    color_of_cluster = _expand_offsets(arrays.get("cluster_offsets"), num_clusters)
    if color_of_cluster is None:
        return False
    return np.array_equal(color_of_cluster[cluster_of_place], arrays["colors"][order])


def _check_groups(source: Source, arrays: dict[str, np.ndarray]) -> None:
    """Refuse a file whose lists of groups disagree with its colors or clusters. Solvers run those lists."""
    lists_clusters = "cluster_starts" in arrays or "cluster_offsets" in arrays
    lists_groups = lists_clusters or "order" in arrays or "offsets" in arrays
    if lists_groups and not _order_matches_colors(arrays):
        source.fail("its order and offsets don't list the groups of its colors")
    if lists_clusters and not _order_matches_clusters(arrays):
        source.fail("its cluster_starts and cluster_offsets don't list its clusters")


def _read_any(path: str | os.PathLike[str]) -> tuple[Source, dict[str, np.ndarray]]:
    """Return a file's named arrays, unchecked."""
    source = Source(Path(path))
    if source.suffix not in _READERS:
        source.fail(f"colors are read from {', '.join(_READERS)}")
    source.refuse_stand_in()
    return source, _READERS[source.suffix](source)


def kinds_in_file(path: str | os.PathLike[str]) -> list[str]:
    """Return the kinds of item in a schedule, or none for any other file."""
    return kinds_in(_read_any(path)[1]) if Path(path).suffix.lower() in (".npz", ".json") else []


def _one_kind(source: Source, stored: dict[str, np.ndarray], kind: str | None) -> dict[str, np.ndarray]:
    """Return the arrays of a saved coloring, for one kind of item of a schedule."""
    kinds = kinds_in(stored)
    if not np.array_equal(stored.get("format_version", 0), SCHEDULE_VERSION):
        source.fail("its format_version is unknown, or needs a newer colorsweep")
    if kind is None and len(kinds) > 1:
        source.fail(f"it has colorings of {' and '.join(kinds)}; choose one with `of`")
    try:
        arrays = coloring_in_schedule(stored, kind or kinds[0])
    except (TypeError, ValueError) as error:
        source.fail(str(error))
    return arrays | {
        "format_version": np.array(OVERFLOW_VERSION if -1 in arrays["colors"] else FORMAT_VERSION)
    }


def read_arrays(path: str | os.PathLike[str], kind: str | None = None) -> dict[str, np.ndarray]:
    """Return the checked arrays in a file of ours, or at least `colors` from anyone's.

    `kind` chooses among the colorings of a schedule.
    """
    source, arrays = _read_any(path)
    if kinds_in(arrays):
        arrays = _one_kind(source, arrays, kind)

    version = arrays.get("format_version", np.array(FORMAT_VERSION)).tolist()
    overflow = np.flatnonzero(arrays.get("colors", np.empty(0)) == -1)
    has_overflow = version == OVERFLOW_VERSION and len(overflow) > 0
    if version != FORMAT_VERSION and not has_overflow:
        source.fail(f"format_version {version!r} is unknown, or needs a newer colorsweep")
    if "colors" not in arrays:
        source.fail("it holds no array named 'colors'")
    if has_overflow:
        arrays.setdefault("overflow", overflow)  # Not every format lists it.
        if not np.array_equal(arrays["overflow"], overflow):
            source.fail("its overflow doesn't list the items of color -1")
    else:
        arrays.pop("overflow", None)

    if "label_literals" in arrays:
        try:
            arrays["labels"] = np.fromiter(map(ast.literal_eval, arrays["label_literals"].tolist()), object)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            source.fail("its label_literals are not Python literals")
    _check_groups(source, arrays)
    return arrays
