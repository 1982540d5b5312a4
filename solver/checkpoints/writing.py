"""Writing a checkpoint. It imports no solver, since they import it."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from ...meshes.writing import whole_file
from .tree import Encoder, is_ours, record_types

# A file holds `__getstate__`, so the format takes in the names of a simulation's attributes, the layout of
# each part's `saved`, and the names and fields of the `record_types`. A new field with a default is free. Any
# other change to those needs a new version, a migration in reading.py, and new samples in tests/saved.
FORMAT_VERSION = 1


def write_checkpoint(sim: Any, path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(f"{path}: the file name must end in .npz")
    sim._require_sound()  # A blow-up must not replace the last good checkpoint.
    if sim._colliders.need_rebuilding():  # As the next step would, so that the parts fit the colliders.
        sim._rebuild(sim._model)
    state, encoder = sim.__getstate__(), Encoder(record_types(type(sim._settings)))
    nodes = {}
    for name in dict.fromkeys(["_model", "_settings", *state]):  # This is the order of the functions.
        try:
            nodes[name] = encoder.node(state[name])
        except TypeError as error:
            raise TypeError(f"the simulation's {name.lstrip('_')} can't be saved: {error}") from None
    solver = next(filter(is_ours, type(sim).__mro__)).__name__
    text = json.dumps({"solver": solver, "functions": encoder.functions, "state": nodes}, allow_nan=False)
    header = {"format_version": FORMAT_VERSION, "checkpoint": np.frombuffer(text.encode(), np.uint8)}
    arrays: dict[str, Any] = header | encoder.arrays
    with whole_file(path) as file:
        np.savez(file, **arrays)
        file.flush()
        os.fsync(file.fileno())  # Or a power cut could lose both this checkpoint and the last.
