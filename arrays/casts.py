"""Integer casts for compiled code.

An unsigned index spares Numba a test for wraparound, and mixing signed with unsigned gives a
float, so kernels cast often. These names hide the casts from the type checker, to which they
are all just `int`.
"""

from typing import Any

import numpy as np

i64: Any = np.int64
u32: Any = np.uint32
u64: Any = np.uint64
