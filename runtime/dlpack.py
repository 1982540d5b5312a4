"""Reads DLPack capsules. `np.from_dlpack` takes no GPU memory, and older NumPys make all of it read-only."""

import ctypes
from typing import Any

import numpy as np

from .kinds import Array

# DLPack's types of device.
_PLAIN_HOST = 1
PLAIN_CUDA = 2
_PAGE_LOCKED_HOST = 3
_MANAGED_CUDA = 13
HOST_DEVICES = (_PLAIN_HOST, _PAGE_LOCKED_HOST)
CUDA_DEVICES = (PLAIN_CUDA, _MANAGED_CUDA)

# NumPy's letter for each of DLPack's codes for a kind of number.
_KIND_OF_CODE = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}

# The flags of a versioned tensor.
_READ_ONLY = 1
_COPIED = 2


class _Tensor(ctypes.Structure):
    """DLPack's DLTensor. Its strides count items, and are null if it is contiguous."""

    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    """DLPack's DLManagedTensorVersioned, which capsules hold from version 1.0 on."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(array: Array, name: str, **options: int) -> tuple[dict[str, Any], object]:
    """Return `array` in the terms of `__array_interface__`, and the capsule that keeps its memory alive.

    The capsule stays unconsumed, so its own destructor releases the memory.
    """
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **options)
    except (TypeError, NotImplementedError):  # The library predates DLPack 1.0.
        capsule = array.__dlpack__(**options)
    tensor, flags = _open_capsule(capsule, name)

    if tensor.code not in _KIND_OF_CODE or tensor.lanes != 1 or tensor.bits % 8:
        kind = getattr(array, "dtype", f"DLPack's type {tensor.code} of {tensor.lanes} x {tensor.bits} bits")
        raise TypeError(f"{name} must hold numbers of a type that NumPy has, not {kind}")
    dtype = np.dtype(f"{_KIND_OF_CODE[tensor.code]}{tensor.bits // 8}")

    strides = None
    if tensor.strides:
        strides = tuple(items * dtype.itemsize for items in tensor.strides[: tensor.ndim])
    # What is written to a copy would never reach the caller's array.
    read_only = bool(flags & (_READ_ONLY | _COPIED))
    interface = {
        "data": (tensor.data + tensor.byte_offset, read_only),
        "shape": tuple(tensor.shape[: tensor.ndim]),
        "strides": strides,
        "typestr": dtype.str,
    }
    return interface, capsule


def _open_capsule(capsule: object, name: str) -> tuple[_Tensor, int]:
    """Return the tensor in a capsule, and its flags. Those of version 0 have no flags."""
    label = _capsule_name(capsule)
    address = _capsule_pointer(capsule, label)
    if label == b"dltensor":
        return _Tensor.from_address(address), 0
    versioned = _VersionedTensor.from_address(address)
    major, minor = versioned.version
    if major != 1:  # Only the version keeps its place from one major version to the next.
        raise TypeError(f"{name} comes as DLPack {major}.{minor}, and only 0 and 1 are known")
    return versioned.tensor, versioned.flags
