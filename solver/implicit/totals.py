"""The sums that the host reads after each evaluation of the objective."""

from typing import NamedTuple

from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray, u64


class Totals(NamedTuple):
    """Sums over the particles and the contacts, at one iterate.

    Attributes:
        energy: The objective, less a constant.
        comparable_energy: The same, with each contact's friction bounded as it was in the base. Friction's
            bound changes between iterates, so only this can be compared with the base's `energy`.
        elastic_energy: The energy stored in the elements.
        penalty_energy: The energy stored in the contacts' penalties.
        inertial_energy: The sum of m d**2 / (2 h**2), for each particle's distance d from where it would be
            under the loads alone.
        deflection_squared: The sum of d**2.
        newton_step_squared: The squared length of Newton's whole step.
        num_turned: How many particles have turned since the Hessian was assembled, or are sliding, which
            turns their friction.
        num_switched: How many have contacts that have opened, closed, stuck or slipped since then.
        num_intruding: How many have a new contact that is deep beside the size of their elements.
    """

    energy: float
    comparable_energy: float
    elastic_energy: float
    penalty_energy: float
    inertial_energy: float
    deflection_squared: float
    newton_step_squared: float
    num_turned: float
    num_switched: float
    num_intruding: float


# On the device, each particle or contact writes its shares of the totals to a row with these columns.
NUM_TOTALS = len(Totals._fields)
(
    ENERGY,
    COMPARABLE_ENERGY,
    ELASTIC_ENERGY,
    PENALTY_ENERGY,
    INERTIAL_ENERGY,
    DEFLECTION_SQUARED,
    NEWTON_STEP_SQUARED,
    NUM_TURNED,
    NUM_SWITCHED,
    NUM_INTRUDING,
) = range(NUM_TOTALS)


@kernel(cost=1000, grain=1)
def add_up(part: int, shares: DeviceArray, partial_sums: DeviceArray) -> None:
    """Sum one part of the rows of `shares`. The parts are fixed, so no sum depends on the threads."""
    start = u64(len(shares) * part // len(partial_sums))
    stop = u64(len(shares) * (part + 1) // len(partial_sums))
    for column in range(NUM_TOTALS):
        total = 0.0
        for i in range(start, stop):
            total += shares[i, column]
        partial_sums[part, column] = total
