"""Colorings on disk: a NumPy .npz with a `format_version`."""

import ast
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..meshes.writing import whole_file

FORMAT_VERSION = 1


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


def write_arrays(path: str | os.PathLike[str], arrays: dict[str, Any]) -> None:
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(f"{path}: the file name must end in .npz")
    arrays = {name: np.asarray(value) for name, value in arrays.items()}
    if "labels" in arrays and arrays["labels"].dtype == object:
        arrays["label_literals"] = _literals(arrays.pop("labels"))
    if unsafe := [name for name, array in arrays.items() if array.dtype == object]:
        raise TypeError(f"{unsafe[0]} must be an array of numbers or text")
    with whole_file(path) as file:
        # Rows padded to one huge polygon are nearly all -1.
        padded = "elements" in arrays and (arrays["elements"] < 0).any()
        save: Any = np.savez_compressed if padded else np.savez
        save(file, format_version=FORMAT_VERSION, **arrays)


def _integers_in_text(path: Path) -> np.ndarray:
    data = path.read_bytes()
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    values = []
    for number, line in enumerate(text.splitlines(), 1):
        for word in line.partition("#")[0].split():
            try:
                value = float(word)  # np.savetxt writes integers as 1.000e+00.
            except ValueError:
                value = np.nan
            if not (abs(value) < 2**53 and value.is_integer()):
                raise ValueError(f"{path}, line {number}: {word[:40]!r} is not a color")
            values.append(int(value))
    return np.array(values, np.int64)


def read_arrays(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    """The arrays in our .npz, or just `colors` from anyone's .npz, .npy or .txt."""
    suffix = Path(path).suffix.lower()
    if suffix == ".txt":
        return {"colors": _integers_in_text(Path(path))}
    if suffix not in (".npz", ".npy"):
        raise ValueError(f"{path}: colors are read from .npz, .npy or .txt")
    with open(path, "rb") as file:
        try:
            stored = np.load(file, allow_pickle=False)
            arrays = {"colors": stored} if isinstance(stored, np.ndarray) else dict(stored)
            if "label_literals" in arrays:
                arrays["labels"] = np.fromiter(map(ast.literal_eval, arrays["label_literals"]), object)
        except (
            ValueError,
            SyntaxError,
            EOFError,
            OSError,
            MemoryError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise ValueError(f"{path}: not a NumPy file of plain arrays, or a truncated one") from error
    version = arrays.get("format_version", np.array(FORMAT_VERSION))
    if version.tolist() not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"{path}: format_version {version} needs a newer colorsweep")
    if "colors" not in arrays:
        raise ValueError(f"{path}: it holds no array named 'colors'")
    return arrays
