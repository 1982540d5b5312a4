"""Colorings on disk. Every format but the bare .npy holds named arrays and a `format_version`."""

import ast
import os
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...meshes.formats.numpy_arrays import Archive, opened_arrays
from ...meshes.formats.source import Source
from ...meshes.writing import whole_file
from . import meshes as mesh_files
from . import text as text_files

FORMAT_VERSION = 1
OVERFLOW_VERSION = 2  # In it, the color -1 marks the overflow. Only a coloring that has one is saved so.

# With "elements", these are all that is unpacked of an .npz.
_ARRAY_NAMES = {"colors", "order", "offsets", "loads_before", "weights", "labels", "label_literals"}
_ARRAY_NAMES |= {"clusters", "cluster_starts", "cluster_offsets", "overflow", "fixed", "vertex_map"}
_ARRAY_NAMES |= {
    "format_version",
    "lower_bound",
    "target",
    "max_group_size",
    "of",
    "bending",
    "distance",
    "weld",
}


def _literals(labels: np.ndarray) -> np.ndarray:
    """Labels such as tuples, as Python literals. Pickles would let a file run code when it is loaded."""
    texts = [repr(label.item() if isinstance(label, np.generic) else label) for label in labels]
    for label, text in zip(labels, texts, strict=True):
        try:
            same = ast.literal_eval(text) == label
        except (ValueError, SyntaxError):
            same = False
        if not same:
            raise TypeError(
                f"the label {text} can't be saved; use numbers, strings or tuples, or set labels to None"
            )
    return np.array(texts, str)


def _write_npz(arrays: dict[str, Any], file: IO[bytes]) -> None:
    # Rows padded to one huge polygon are nearly all -1.
    padded = "elements" in arrays and (arrays["elements"] < 0).any()
    (np.savez_compressed if padded else np.savez)(file, **arrays)


def _write_npy(arrays: dict[str, Any], file: IO[bytes]) -> None:
    np.save(file, arrays["colors"])


def _read_numpy(source: Source) -> dict[str, np.ndarray]:
    with opened_arrays(source) as stored:
        if not isinstance(stored, Archive):
            return {"colors": stored}
        arrays = {name: stored.read(name) for name in stored.headers if name in _ARRAY_NAMES}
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
    """`format_version` is that of colorings, unless `arrays` has another."""
    if (suffix := Path(path).suffix.lower()) not in _WRITERS:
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
        arrays["label_literals"] = _literals(arrays.pop("labels"))
    with whole_file(path) as file:
        _WRITERS[suffix](arrays, file)


def _runs(arrays: dict[str, np.ndarray], name: str, total: int) -> np.ndarray | None:
    """The run that each of `total` places is in, if the array of that name lists their starts and the end."""
    ends = arrays.get(name, np.empty(0))
    if ends.ndim != 1 or ends.dtype.kind not in "iu" or ends[:1].tolist() != [0] or ends[-1] != total:
        return None
    sizes: Any = np.diff(ends.astype(np.int64))
    return None if (sizes < 0).any() else np.repeat(np.arange(len(sizes)), sizes)


def _fault_in_groups(arrays: dict[str, np.ndarray]) -> str | None:
    """Solvers run what these arrays list, so they must say what the colors and the clusters say."""
    if not arrays.keys() & {"order", "offsets", "cluster_starts", "cluster_offsets"}:
        return None
    colors, order = arrays["colors"], arrays.get("order", np.empty(0))
    grouped = np.setdiff1d(np.arange(colors.size), arrays.get("overflow", []), assume_unique=True)
    listed = colors.ndim == order.ndim == 1 and order.dtype.kind in "iu"
    listed = listed and np.array_equal(np.sort(order), grouped)
    if not (listed and np.array_equal(colors[order], _runs(arrays, "offsets", len(order)))):  # type: ignore[arg-type]
        return "its order and offsets don't list the groups of its colors"
    if not arrays.keys() & {"cluster_starts", "cluster_offsets"}:
        return None
    clusters, by_place = arrays.get("clusters", np.empty(())), _runs(arrays, "cluster_starts", len(order))
    if by_place is not None and clusters.shape == order.shape and np.array_equal(clusters[order], by_place):
        by_cluster = _runs(arrays, "cluster_offsets", len(arrays["cluster_starts"]) - 1)
        if by_cluster is not None and np.array_equal(by_cluster[by_place], colors[order]):
            return None
    return "its cluster_starts and cluster_offsets don't list its clusters"


def read_arrays(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    """The arrays in a file of ours, or at least `colors` from anyone's."""
    source = Source(Path(path))
    if (suffix := source.suffix) not in _READERS:
        source.fail(f"colors are read from {', '.join(_READERS)}")
    source.refuse_stand_in()
    arrays = _READERS[suffix](source)
    version = arrays.get("format_version", np.array(FORMAT_VERSION))
    overflow = np.flatnonzero(arrays.get("colors", np.empty(0)) == -1)
    if version.tolist() not in (FORMAT_VERSION, OVERFLOW_VERSION if len(overflow) else FORMAT_VERSION):
        source.fail(f"format_version {version.tolist()!r} is unknown, or needs a newer colorsweep")
    if "colors" not in arrays:
        source.fail("it holds no array named 'colors'")
    if version.tolist() != OVERFLOW_VERSION:
        arrays.pop("overflow", None)
    elif not np.array_equal(arrays.setdefault("overflow", overflow), overflow):
        source.fail("its overflow doesn't list the items of color -1")
    if "label_literals" in arrays:
        try:
            arrays["labels"] = np.fromiter(map(ast.literal_eval, arrays["label_literals"].tolist()), object)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            source.fail("its label_literals are not Python literals")
    if fault := _fault_in_groups(arrays):
        source.fail(fault)
    return arrays
