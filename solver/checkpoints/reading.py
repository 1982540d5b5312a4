"""Opening a checkpoint."""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...meshes.formats.numpy_arrays import Archive, opened_arrays
from ...meshes.formats.source import Source
from ...runtime.compiling import Function
from ...runtime.devices import checked_device
from ...runtime.kinds import DeviceError
from ...runtime.snapshots import python_function
from ..building import Settings
from ..implicit.solver import Implicit
from ..vbd.solver import VBD
from ..xpbd.solver import XPBD
from .checks import check_attributes, check_model, check_parts
from .tree import Decoder, record_types
from .writing import FORMAT_VERSION

_SOLVERS: dict[str, Any] = {"XPBD": XPBD, "VBD": VBD, "Implicit": Implicit}
_MIGRATIONS: dict[int, Callable[[dict[str, Any], dict[str, np.ndarray]], None]] = {}
"""For each old version, what edits its JSON and its arrays into the next one's."""


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path}: the checkpoint is damaged: {cause}") from error


def _version(path: Path, archive: Archive) -> int:
    if type(version := archive.read("format_version").tolist()) is not int or version < 1:
        raise ValueError(f"{path}: its format_version is unknown")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path}: format_version {version} needs a newer colorsweep; this one writes {FORMAT_VERSION}"
        )
    return version


def _array_names(node: Any) -> Iterator[str]:
    """The arrays that a tree refers to. No others are unpacked."""
    if isinstance(node, dict) and node.get("type") == "array":
        yield node["value"]
    elif isinstance(node, dict | list):
        for part in node.values() if isinstance(node, dict) else node:
            yield from _array_names(part)


def _contents(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """As the present version would have written them."""
    with opened_arrays(Source(path)) as archive:
        if not isinstance(archive, Archive) or not archive.headers.keys() >= {"format_version", "checkpoint"}:
            raise ValueError(f"{path}: this is not a checkpoint from sim.save or simulate --checkpoint")
        version = _version(path, archive)
        text = archive.read("checkpoint").tobytes()
        with _blaming(path):
            tree = json.loads(text)
            needed = set(_array_names(tree))
        arrays = {name: archive.read(name) for name in archive.headers if name in needed}
    with _blaming(path):
        for old in range(version, FORMAT_VERSION):
            _MIGRATIONS[old](tree, arrays)
        if not all(isinstance(name, str) for name in tree["functions"]):
            raise ValueError("its functions have no names")
    return tree, arrays


def _matched(path: Path, names: list[str], functions: list[Function]) -> list[Function]:
    """Those of one name, such as lambdas, are taken in order."""
    given = {name: [each for each in functions if each.__name__ == name] for name in names}
    for name, count in Counter(names).items():
        if len(given[name]) != count:
            raise ValueError(
                f"{path}: a checkpoint holds no code, so pass functions=[{', '.join(names)}]; "
                f"it needs {count} named {name}, and got {len(given[name])}"
            )
    return [given[name].pop(0) for name in names]


def _built(kind: Any, state: dict[str, Any]) -> Any:
    (sim := object.__new__(kind)).__setstate__(state)
    return sim


def load_simulation(
    path: str | os.PathLike[str], *, device: str | None = None, functions: Iterable[Function] = ()
) -> Any:
    """The XPBD, VBD or Implicit that `save` wrote. On the same device it goes on with the same bits.

    No code in the file is run. The colliders are new objects, in `sim.colliders`.

    Args:
        device: "cpu" or "cuda". By default it is the one that the simulation was on.
        functions: Those of your own constraints and SignedDistances. They are matched by name, and any that
            share a name by their order: the model's first, then the colliders'.

    Raises:
        ValueError: If the file is damaged, is no checkpoint, or needs a newer colorsweep or another function.
    """
    if callable(functions) or isinstance(functions, dict):
        raise TypeError("functions must be a list of functions")
    given = [python_function(each, "each of functions") for each in functions]
    if device is not None:
        checked_device(device)
    tree, arrays = _contents(path := Path(path))
    decoder = Decoder(record_types(Settings), arrays, _matched(path, tree["functions"], given))
    with _blaming(path):
        if (kind := _SOLVERS.get(tree["solver"])) is None:
            raise ValueError(f"it holds a {tree['solver']!r}, which is not a solver")
        state = {name: decoder.value(node) for name, node in tree["state"].items()}
        check_attributes(kind, state)
        for model in decoder.models:
            check_model(model)
        try:
            device = checked_device(device or state["_settings"].device)
        except DeviceError as error:
            raise DeviceError(f'{path} was saved on a GPU; device="cpu" opens it here. {error}') from None
        state["_settings"] = state["_settings"]._replace(device=device)
        # Only a solver that has been built can tell what shapes its parts have.
        check_parts(state, _built(kind, state | dict.fromkeys(kind._parts)))
        return _built(kind, state)
