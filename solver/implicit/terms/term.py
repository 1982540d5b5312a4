"""What the objective, the Hessian and the stepper ask of each term of the energy."""

from collections.abc import Callable

import numpy as np

from ....runtime.kernels import Launch
from ....runtime.kinds import DeviceArray
from ...linear.entries import Pattern
from ...state import State
from ..frame import Iterates, Step


class Term:
    """One term of the energy that a step minimizes. It overrides only the methods that it needs.

    A term adds its gradient and its Hessian in one of three ways:

    - By launches that never change. Those of all terms are prepared once, as one program.
    - By calls, if its launches change within a step.
    - By inline functions that the kernels of `particle_sums` call, if it acts on each particle alone. That
      takes no launch of its own.

    Attributes:
        is_nonsmooth: Whether the Hessian at one iterate may hide how far there is to go. It is then
            assembled at every iterate, and two iterates in a row must meet the tolerance.
    """

    is_nonsmooth = False

    # A step.

    def begin(self, step: Step) -> None:
        """Get ready to be evaluated for a step. This may be called again before the step is accepted."""

    def count_forces(self, weight: float) -> None:
        """Have the solved step's forces on colliders added to their sums, times `weight`."""

    def arrival_launches(self) -> list[Launch]:
        """Return the launches that take the base as the end of the step."""
        return []

    # Launches that never change.

    def gradient_launches(self) -> list[Launch]:
        """Return the launches that work out the energy and its gradient at the trial."""
        return []

    def hessian_launches(self, pattern: Pattern, blocks: DeviceArray, is_exact: bool) -> list[Launch]:
        """Return the launches that add the Hessian at the trial. Unless `is_exact`, it is semi-definite."""
        return []

    # Calls, for launches that change.

    def add_gradient(self) -> np.ndarray | float:
        """Add the gradient at the trial, and return what the term adds to each of the `Totals`."""
        return 0.0

    def add_hessian(self) -> None:
        """Add the part of the Hessian that the matrix's pattern has room for."""

    def matrix_free_products(self) -> list[Callable[[], None]]:
        """Return the programs that add the rest of the Hessian to each product of conjugate gradients."""
        return []

    def iterates(self) -> list[Iterates]:
        """Return the unknowns that the term has beside the frame's."""
        return []

    # What is remembered from one step to the next.

    def forget(self, is_moved: bool) -> None:
        """Drop what the last step says about the next, as velocities, pins or positions were assigned."""

    def declare(self, state: State) -> None:
        """Declare the term's variables."""
