"""Writes a checkpoint as .npz: one JSON document, and the arrays that it refers to."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from ...meshes.writing import atomic_write
from .checkpoint import FORMAT_VERSION, Checkpoint
from .tree import Encoder, fields_of


def require_npz(path: str | os.PathLike[str]) -> None:
    """Raise ValueError unless a checkpoint may have this file name."""
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(f"{path}: the file name must end in .npz")


def _document(checkpoint: Checkpoint, encoder: Encoder) -> dict[str, Any]:
    """Return the JSON of a checkpoint. Readers decode its sections in this order."""

    def encoded(value: Any, array_name: str, description: str) -> Any:
        try:
            return encoder.encode(value, array_name)
        except TypeError as error:
            raise TypeError(f"the simulation's {description} can't be saved: {error}") from None

    def section(title: str, values: dict[str, Any]) -> dict[str, Any]:
        return {name: encoded(value, f"{title}.{name}", name) for name, value in values.items()}

    snapshot = checkpoint.snapshot
    # A view is a new object, so each array is stored under its own name even if another is the same array.
    state = {name: v.view() if isinstance(v, np.ndarray) else v for name, v in snapshot.values.items()}
    return {
        "solver": checkpoint.solver,
        "model": encoded(snapshot.model, "model", "model"),
        "settings": section("settings", fields_of(snapshot.settings)),
        "layout": section("layout", fields_of(snapshot.layout)),
        "state": section("state", state),
        # Their arrays are numbered, since a user's name may not suit a member of an archive.
        "attributes": {
            name: encoded(value, f"attributes.{number}", name)
            for number, (name, value) in enumerate(checkpoint.attributes.items())
        },
        "record": encoded(checkpoint.record, "record", "record"),
        "functions": encoder.function_names,
    }


def write_checkpoint(checkpoint: Checkpoint, path: str | os.PathLike[str]) -> None:
    """Write the file whole, or leave it as it was."""
    encoder = Encoder()
    text = json.dumps(_document(checkpoint, encoder), allow_nan=False)
    arrays: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "checkpoint": np.frombuffer(text.encode(), np.uint8),
        **encoder.arrays,
    }
    with atomic_write(path) as file:
        np.savez(file, **arrays)
        file.flush()
        os.fsync(file.fileno())  # Or a power cut could lose both this checkpoint and the last.
