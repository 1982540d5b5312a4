"""Random numbers for kernels, from explicit state, so that a seed gives one result everywhere."""

import numpy as np

from ..runtime.compiling import inline
from ..runtime.kinds import i64, u64

# The constants of a 64-bit linear congruential generator.
_MULTIPLIER = 6364136223846793005
_INCREMENT = 1442695040888963407


def random_state(seed: int) -> np.ndarray:
    """Return a generator's state, which kernels call `rng`: one uint64, in an array so that it can change."""
    return np.array([seed], np.uint64)


@inline
def random_below(rng: np.ndarray, limit: int) -> int:
    """Advance the generator, and return a random integer from 0 to `limit` - 1."""
    rng[0] = rng[0] * u64(_MULTIPLIER) + u64(_INCREMENT)
    high_bits = rng[0] >> u64(32)  # The low bits of such a generator are poor.
    return i64((high_bits * u64(limit)) >> u64(32))
