"""The arrays and numbers that all of the implicit solver's kernels share. They are all in float64."""

from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...arrays.convert import convert
from ...runtime.compiling import inline
from ...runtime.devices import assign
from ...runtime.intrinsics import load_row
from ...runtime.kinds import Device, DeviceArray
from ...runtime.programs import prepare
from ..vectors import Vector


class Frame(NamedTuple):
    """The problem of one step, as kernels take it.

    The unknowns are the particles' moves from where the step starts. An iterate holds those, in rows of four,
    and after them a record for each pair of an analytic collider and a free particle.

    Attributes:
        positions: Rows of x, y and z at the start of the step, and the inverse mass.
        targets: Rows of the moves to which inertia pulls.
        stiffness: The material's stiffness at each free particle, in N/m.
        base: The iterate that Newton's step starts from.
        trial: The iterate that is being tried.
        settings: The values of a `FrameSettings`.
    """

    positions: DeviceArray
    targets: DeviceArray
    stiffness: DeviceArray
    base: DeviceArray
    trial: DeviceArray
    settings: DeviceArray


class FrameSettings(NamedTuple):
    """The numbers that the host gives the kernels before each evaluation.

    Attributes:
        inverse_h2: 1 / h**2, for the h of `Step`.
        duration: The seconds that the step covers.
        step_length: The share of Newton's step that the trial takes from the base.
        penalty_factor: The stiffness of contact with colliders, as a multiple of the material's.
        is_first: Whether the trial is a first guess, so that the base has no contact records yet.
        projects: Whether a particle that enters a collider is moved back to its surface.
    """

    inverse_h2: float
    duration: float
    step_length: float = 0.0
    penalty_factor: float = 0.0
    is_first: bool = False
    projects: bool = False

    def upload(self, frame: Frame) -> None:
        """Write these numbers to the frame."""
        assign(frame.settings, np.array(self, float))


# Their places in `Frame.settings`.
INVERSE_H2, DURATION, STEP_LENGTH, PENALTY_FACTOR, IS_FIRST, PROJECTS = range(len(FrameSettings._fields))


class Step(NamedTuple):
    """One step in time, written as a step of implicit Euler.

    Attributes:
        duration: The seconds that it covers.
        h: The length of that Euler step. In BDF2 it is less than the duration.
        extrapolation: The share of the last step's change that is added to the state first. Euler has 0.
        velocity_kept: The share of each velocity that damping leaves.
        pin_share: The share of their remaining way that the pins go.
    """

    duration: float
    h: float
    extrapolation: float
    velocity_kept: float
    pin_share: float


class Iterates:
    """A base and a trial on the device, and a saved iterate to fall back on.

    Attributes:
        accept: Makes the trial the base.
        save: Keeps a copy of the trial.
        restore: Makes that copy the base.
    """

    def __init__(self, size: int, device: Device) -> None:
        self.base = zeros(size, device)
        self.trial = zeros(size, device)
        saved = zeros(size, device)
        self.accept = prepare(device, convert.over(0, size, self.trial, self.base))
        self.save = prepare(device, convert.over(0, size, self.trial, saved))
        self.restore = prepare(device, convert.over(0, size, saved, self.base))


def zeros(shape: int | tuple[int, ...], device: Device) -> DeviceArray:
    """Return an array of zeros in float64 on a device."""
    return to_device(np.zeros(shape), device)


@inline
def split_row(rows: DeviceArray, offset: int) -> tuple[Vector, float]:
    """Return the row of four at `offset` as a vector and a number."""
    x, y, z, number = load_row(rows, offset)
    return (x, y, z), number


@inline
def inverse_mass(positions: DeviceArray, i: int) -> float:
    """Return a particle's inverse mass, which is zero for a pin."""
    return positions[4 * i + 3]
