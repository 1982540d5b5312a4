"""Reads a checkpoint of any version."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...meshes.formats.numpy_arrays import Archive, opened_arrays
from ...meshes.formats.source import Source
from ...runtime.compiling import Function
from ..running.layout import Layout
from ..running.snapshot import Snapshot
from . import version1
from .checkpoint import FORMAT_VERSION, SETTINGS_TYPES, Checkpoint
from .checks import check_layout
from .tree import Decoder, array_names


class Contents(NamedTuple):
    """A file's format version, its JSON document, and the arrays that the document refers to."""

    version: int
    document: dict[str, Any]
    arrays: dict[str, np.ndarray]


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever a file's wrong contents may raise into a ValueError that names the file."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path}: the checkpoint is damaged: {cause}") from error


def _version_of(path: Path, archive: Archive) -> int:
    """Return an archive's format version, or raise ValueError if it is not one that can be read."""
    version = archive.read("format_version").tolist()
    if type(version) is not int or version < 1:
        raise ValueError(f"{path}: its format_version is unknown")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path}: format_version {version} needs a newer colorsweep; this one writes {FORMAT_VERSION}"
        )
    return version


def read_contents(path: Path) -> Contents:
    """Return what is in a file. Arrays that its document doesn't refer to are not unpacked."""
    with opened_arrays(Source(path)) as archive:
        if not isinstance(archive, Archive) or not archive.headers.keys() >= {"format_version", "checkpoint"}:
            raise ValueError(f"{path}: this is not a checkpoint from sim.save or simulate --checkpoint")
        version = _version_of(path, archive)
        text = archive.read("checkpoint").tobytes()
        with blaming(path):
            document = json.loads(text)
            needed = set(array_names(document))
            if not all(isinstance(name, str) for name in document["functions"]):
                raise ValueError("its functions have no names")
        arrays = {name: archive.read(name) for name in archive.headers if name in needed}
    return Contents(version, document, arrays)


def _functions_named(path: Path, names: list[str], functions: list[Function]) -> list[Function]:
    """Return the user's function for each name. Those of one name, such as lambdas, are taken in order."""
    by_name = {name: [function for function in functions if function.__name__ == name] for name in names}
    for name, count in Counter(names).items():
        if len(by_name[name]) != count:
            raise ValueError(
                f"{path}: a checkpoint holds no code, so pass functions=[{', '.join(names)}]; "
                f"it needs {count} named {name}, and got {len(by_name[name])}"
            )
    return [by_name[name].pop(0) for name in names]


def _decoded(document: dict[str, Any], decoder: Decoder) -> Checkpoint:
    """Return the checkpoint that a document of the present version describes."""
    solver = document["solver"]
    snapshot = Snapshot(
        model=decoder.decode(document["model"]),
        settings=SETTINGS_TYPES[solver](**decoder.decode_each(document["settings"])),
        layout=Layout(**decoder.decode_each(document["layout"])),
        values=decoder.decode_each(document["state"]),
    )
    attributes = decoder.decode_each(document["attributes"])
    return Checkpoint(solver, snapshot, attributes, decoder.decode(document["record"]))


def read_checkpoint(path: Path, functions: list[Function]) -> Checkpoint:
    """Return the checkpoint in a file. Its state has yet to be checked against a plan."""
    version, document, arrays = read_contents(path)
    decoder = Decoder(arrays, _functions_named(path, document["functions"], functions))
    with blaming(path):
        if document["solver"] not in SETTINGS_TYPES:
            raise ValueError(f"it holds a {document['solver']!r}, which is not a solver")
        checkpoint = version1.migrated(document, decoder) if version == 1 else _decoded(document, decoder)
        check_layout(checkpoint.snapshot.layout, checkpoint.snapshot.model)
    return checkpoint
