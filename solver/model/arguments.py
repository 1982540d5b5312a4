"""Checks the springs and constraints that a user adds to a model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.rows import index_rows
from ...runtime.compiling import Function
from ...runtime.devices import host_view


def checked_rows(source: Any, name: str, num_particles: int) -> np.ndarray:
    """Return a user's rows of particles as a table of our own, with no padding and no repeats in a row."""
    table = index_rows(source, name, num_particles).table().copy()
    is_padded = (table < 0).any()
    if is_padded or (np.diff(np.sort(table, axis=1), axis=1) == 0).any():
        raise ValueError(f"the rows of {name} must all have one length, with no particle twice in a row")
    return table


def checked_pairs(source: Any, what: str, num_particles: int) -> np.ndarray:
    """Return a user's pairs of particles as an (m, 2) table. `what` is what an error calls one of them."""
    pairs = checked_rows(source, "pairs", num_particles)
    if len(pairs) and pairs.shape[1] != 2:
        raise ValueError(f"{what} joins 2 particles, not {pairs.shape[1]}")
    return pairs.reshape(-1, 2)


def checked_parameters(parameters: ArrayLike | None, count: int) -> np.ndarray:
    """Return a user's parameters as a table with a row for each of `count` constraints."""
    if parameters is None:
        return np.empty((count, 0))
    table = host_view(parameters, "parameters").astype(float)
    if table.ndim == 0:
        table = np.full(count, table)
    if table.ndim > 2 or len(table) != count or not np.isfinite(table).all():
        raise ValueError(f"parameters must be finite, with a number or a row for each of {count} constraints")
    return np.column_stack([table])


def _is_value_and_gradients(result: object, num_points: int) -> bool:
    """Return whether a constraint's result is a number, and a tuple with a 3-tuple for each point."""
    if not isinstance(result, tuple) or len(result) != 2:
        return False
    value, gradients = result
    if np.ndim(value) != 0 or not isinstance(gradients, tuple) or len(gradients) != num_points:
        return False
    return all(isinstance(gradient, tuple) and len(gradient) == 3 for gradient in gradients)


def require_gradients(function: Function, points: np.ndarray, parameters: np.ndarray) -> None:
    """Check a user's constraint by a call in plain Python, whose error is clearer than the compiler's."""
    with np.errstate(all="ignore"):
        result = function(tuple(map(tuple, points)), tuple(parameters))
    if not _is_value_and_gradients(result, len(points)):
        raise TypeError(
            f"{function.__name__} must return a value and a tuple of {len(points)} gradients, each a 3-tuple"
        )
