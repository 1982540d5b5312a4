"""Results as arrays of the library that the inputs came from."""

import importlib
import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from ..runtime.devices import cuda_runtime, memory_of, to_host
from ..runtime.foreign import is_a, item_shape, on_gpu
from ..runtime.kinds import Array, DeviceArray

_NATIVE_TYPES = np.ndarray, np.generic, list, tuple, int, float, type(None)
_JAX_ALIGNMENT = 16  # In bytes.


@dataclass(frozen=True)
class Library:
    """An array library, known by its module's name so that it can be pickled. None is NumPy or Numba."""

    name: str | None = None

    def array(self, result: Array, items_like: Array = None) -> Array:
        """Return one of our arrays as this library's. It is a view that keeps `result` alive, if possible.

        In Warp, its items are vectors or matrices if those of `items_like` are.
        """
        if self.name is None:
            return result
        module = importlib.import_module(self.name)
        if self.name == "warp":
            return _as_warp(module, result, items_like)
        if self.name == "jax.numpy":
            return _as_jax(module, result)
        if self.name.endswith("torch"):  # It may be array_api_compat's wrapper.
            return _as_torch(module, result)
        # DLPack would make the array read-only on old versions of NumPy.
        array = module.asarray(result)
        return cuda_runtime().hand_over(array) if on_gpu(result) else array


def _as_torch(torch: ModuleType, result: Array) -> Array:
    """Return a tensor that views `result`."""
    if not on_gpu(result):
        return torch.from_dlpack(result)  # `asarray` would move it to the default device.
    if result.size == 0:  # PyTorch can't tell the device of a null pointer.
        return torch.from_numpy(np.empty(result.shape, result.dtype)).cuda()
    return cuda_runtime().hand_over(torch.as_tensor(result, device="cuda"))


def _as_jax(jnp: ModuleType, result: Array) -> Array:
    """Return a JAX array of `result`.

    On a GPU it is a copy, since JAX would neither wait for our stream nor keep the memory alive.
    """
    _require_room_in_jax(result)
    if not on_gpu(result):
        return jnp.from_dlpack(result)  # `asarray` would move it to the default device.
    if result.size == 0:
        return jnp.empty(result.shape, result.dtype)
    if memory_of(result).address % _JAX_ALIGNMENT:
        result = cuda_runtime().duplicate(result)
    cuda_runtime().finish_our_work()
    return jnp.array(result, copy=True).block_until_ready()


def _require_room_in_jax(result: DeviceArray) -> None:
    """Raise if an integer would wrap when JAX narrows 64 bits to 32, as it does by default."""
    narrow_dtype = sys.modules["jax"].dtypes.canonicalize_dtype(result.dtype)
    if narrow_dtype == result.dtype or narrow_dtype.kind == "f":
        return
    values = to_host(result)
    if (values.astype(narrow_dtype) != values).any():
        raise OverflowError(f"the result doesn't fit JAX's {narrow_dtype}; turn on jax_enable_x64")


def _warp_item_type(warp: ModuleType, dtype: np.dtype, items_like: Array) -> Any:
    """Return Warp's type for a scalar, vector or matrix of `dtype`, shaped like an item of `items_like`."""
    scalar_type = warp.dtype_from_numpy(dtype)
    item_dims = item_shape(items_like)
    if not item_dims:
        return scalar_type
    if items_like.dtype._wp_scalar_type_ is scalar_type:
        return items_like.dtype
    if len(item_dims) == 1:
        return warp.types.vector(item_dims[0], scalar_type)
    return warp.types.matrix(item_dims, scalar_type)


def _as_warp(warp: ModuleType, result: Array, items_like: Array) -> Array:
    """Return a Warp array that views `result`, whose last axes become items like those of `items_like`."""
    item_type = _warp_item_type(warp, result.dtype, items_like)
    shape = result.shape[: result.ndim - len(item_shape(items_like))] or (1,)
    is_on_gpu = on_gpu(result)
    if is_on_gpu:
        address = cuda_runtime().exported(result).address
        device = f"cuda:{cuda_runtime().current_gpu().number}"
    else:
        address = result.ctypes.data
        device = "cpu"

    def keep_alive(*_: Any, owner: Array = result) -> None:
        """Free nothing. A Warp array and its slices refer to their deleter, and so to `owner`."""

    if result.size == 0:
        array = warp.empty(shape, item_type, device=device)
    else:
        array = warp.array(ptr=address, dtype=item_type, shape=shape, device=device, deleter=keep_alive)
    return cuda_runtime().hand_over(array) if is_on_gpu else array


def numpy_dtype(dtype: Any) -> np.dtype:
    """Return NumPy's dtype for any library's type of number."""
    try:
        return np.dtype(dtype)
    except TypeError:  # Such as torch.int32, whose last word NumPy knows.
        return np.dtype(str(dtype).rpartition(".")[2])


def library_of(*arrays: Array) -> Library:
    """Return the library of the first of `arrays` that is from neither NumPy nor Numba."""
    for array in arrays:
        if isinstance(array, _NATIVE_TYPES) or hasattr(array, "__cuda_ndarray__"):
            continue
        if is_a(array, "warp", "array"):
            return Library("warp")
        if hasattr(array, "__dlpack__"):
            import array_api_compat

            if array_api_compat.is_array_api_obj(array):
                return Library(array_api_compat.array_namespace(array).__name__)
    return Library()
