"""The types that all layers name."""

from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

Device: TypeAlias = Literal["cpu", "cuda"]
Array: TypeAlias = Any
"""An array that a user gives or gets. It may be of any library, and on the host or on the GPU."""


class DeviceArray(Protocol):
    """An array on the device that the kernels run on: NumPy's for "cpu", and Numba's for "cuda".

    An array that is always on the host is an `np.ndarray`.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def strides(self) -> tuple[int, ...]: ...

    @property
    def ndim(self) -> int: ...

    @property
    def size(self) -> int: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def nbytes(self) -> int: ...

    def reshape(self, *shape: Any, **options: Any) -> Any: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...

    def __setitem__(self, index: Any, value: Any, /) -> None: ...


class GpuArray(DeviceArray, Protocol):
    """An array that is always on the GPU."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


ResultArray: TypeAlias = Any
"""A `DeviceArray` as a function's result. The caller often knows its device, where a type checker can't."""
Scalar: TypeAlias = Any
"""A number of any type in compiled code, which is compiled once for each type."""
Real: TypeAlias = Any
"""A float32 or a float64 in compiled code, which is compiled once for each."""
Pointer: TypeAlias = Any
"""The address of an array's entry in compiled code. It is indexed like an array, but has no length."""

# An unsigned index spares Numba a test for wraparound, and mixing signed with unsigned gives a float,
# so kernels cast often. These names hide the casts from the type checker, to which they are all `int`.
i64: Any = np.int64
u32: Any = np.uint32
u64: Any = np.uint64


class DeviceError(RuntimeError):
    """CUDA was asked for and cannot be used, or work on the GPU has failed."""
