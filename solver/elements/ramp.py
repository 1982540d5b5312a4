"""Parameters that change as time goes by."""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.compiling import inline
from ..vectors import ONE, TWO


class Ramp(NamedTuple):
    """A form's values are `first` at time 0. Each row eases to the form's own in its duration."""

    first: np.ndarray
    durations: np.ndarray


@inline
def eased(first: Any, last: Any, share: Any) -> Any:
    """It starts and stops at rest, so that nothing is flung."""
    left = ONE - share
    return last + (first - last) * left * left * (ONE + TWO * share)
