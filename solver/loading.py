"""Turns a checkpoint into a simulation. It comes after the solvers, since it must know them all."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..runtime.compiling import Function
from ..runtime.devices import checked_device
from ..runtime.kinds import DeviceError
from ..runtime.snapshots import python_function
from .base import Solver, resumed
from .checkpoints.reading import blaming, read_checkpoint
from .implicit.solver import Implicit
from .vbd.solver import VBD
from .xpbd.solver import XPBD

_SOLVERS: dict[str, type[Solver[Any]]] = {"XPBD": XPBD, "VBD": VBD, "Implicit": Implicit}


def load_simulation(
    path: str | os.PathLike[str], *, device: str | None = None, functions: Iterable[Function] = ()
) -> Any:
    """Return the XPBD, VBD or Implicit that `save` wrote. On the same device it goes on with the same bits.

    No code in the file is run. The colliders are new objects, in `sim.colliders`.

    Args:
        device: "cpu" or "cuda". By default it is the one that the simulation was on.
        functions: Those of your own constraints and SignedDistances. They are matched by name, and any that
            share a name by their order: the model's first, then the colliders'.

    Raises:
        ValueError: If the file is damaged, is no checkpoint, or needs a newer colorsweep or another function.
    """
    sim, _ = load_with_record(Path(path), device, functions)
    return sim


def load_with_record(path: Path, device: str | None, functions: Iterable[Function] = ()) -> tuple[Any, Any]:
    """Return a checkpoint's simulation, and the record that `save_with_record` was given or None."""
    if callable(functions) or isinstance(functions, dict):
        raise TypeError("functions must be a list of functions")
    functions = [python_function(function, "each of functions") for function in functions]
    if device is not None:
        checked_device(device)
    checkpoint = read_checkpoint(path, functions)
    snapshot = checkpoint.snapshot
    with blaming(path):
        try:
            device = checked_device(device or snapshot.settings.device)
        except DeviceError as error:
            raise DeviceError(f'{path} was saved on a GPU; device="cpu" opens it here. {error}') from None
        on_device = snapshot._replace(settings=dataclasses.replace(snapshot.settings, device=device))
        sim = resumed(_SOLVERS[checkpoint.solver], checkpoint._replace(snapshot=on_device))
    return sim, checkpoint.record
