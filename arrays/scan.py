"""Prefix sums."""

import numpy as np

from .arguments import require_disjoint, same_items, vector
from .compiling import compiled
from .devices import Array, device_of, empty
from .intrinsics import like

_DTYPES = (np.int32, np.int64, np.float32, np.float64)


@compiled
def _scan(values: np.ndarray, out: np.ndarray, inclusive: bool, total: float) -> None:
    for i in range(len(values)):
        before, total = total, like(total, total + values[i])
        out[i] = total if inclusive else before


def array_scan(in_array: Array, out_array: Array | None = None, inclusive: bool = True) -> Array:
    """Running sums of a 1-D array of int32, int64, float32 or float64.

    Item i of the result sums the items before i, and item i itself if `inclusive`. Integers wrap
    on overflow. `out_array` may be `in_array`.

    >>> array_scan(np.array([3, 1, 4]), inclusive=False).tolist()
    [0, 3, 4]
    """
    device = device_of(in_array=in_array, out_array=out_array)
    values = vector(in_array, "in_array", _DTYPES)
    if out_array is None:
        out = out_array = empty(values.size, values.dtype, device)
    else:
        out = vector(out_array, "out_array", [values.dtype], writable=True)
        if out.size != values.size:
            raise ValueError(f"in_array has {values.size} items but out_array has {out.size}")
        if not same_items(values, out):
            require_disjoint(in_array=values, out_array=out)
    if device == "cpu":
        # A float32 total would stop growing at 2**24 times the size of an item.
        _scan(values, out, bool(inclusive), 0.0 if values.dtype.kind == "f" else 0)
    elif values.size:
        from .cuda.scan import scan

        scan(values, out, bool(inclusive))
    return out_array
