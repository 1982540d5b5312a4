"""Loads on triangles that follow their shape and motion. Every solver takes them in this one form."""

from dataclasses import dataclass

import numpy as np

from ...runtime.compiling import Function


@dataclass(frozen=True, eq=False)
class Load:
    """A kind of load.

    Attributes:
        respond: `respond(first, second, velocity, parameters)` takes the edges from one corner, and its
            velocity. It returns that corner's force, and then the upper triangle of its damping, -df/dv.
        couple: For a load that has an energy. `couple(first, second, parameters)` returns the blocks of
            that energy's Hessian between the corner and each of the other two.
    """

    name: str
    respond: Function
    parameters: int
    couple: Function | None = None


@dataclass(frozen=True, eq=False)
class Loads:
    """A row of three particles, and a row of the load's parameters, for each triangle."""

    load: Load
    indices: np.ndarray
    values: np.ndarray
