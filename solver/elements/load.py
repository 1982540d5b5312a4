"""Loads on triangles, which follow their shape and motion. Every solver takes them through these records."""

from dataclasses import dataclass

import numpy as np

from ...runtime.compiling import Function


@dataclass(frozen=True, eq=False)
class Load:
    """A kind of load.

    Attributes:
        respond: `respond(edge1, edge2, velocity, parameters)` takes the two edges from one corner, and that
            corner's velocity. It returns the corner's force, then the upper triangle of its damping, -df/dv.
        strength: `strength(velocity, parameters)` returns the most pressure that a triangle of that velocity
            can feel, and how fast that changes with its speed. They set how long the force may be held.
        parameters: The length of the tuple of parameters.
        couple: Only a load that has an energy has this. `couple(edge1, edge2, parameters)` returns the blocks
            of that energy's Hessian between the corner and each of the other two.
    """

    name: str
    respond: Function
    strength: Function
    parameters: int
    couple: Function | None = None


@dataclass(frozen=True, eq=False)
class Loads:
    """Loads of one kind, with a row of three particles and a row of its parameters for each triangle."""

    load: Load
    indices: np.ndarray
    values: np.ndarray
