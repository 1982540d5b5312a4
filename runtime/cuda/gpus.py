"""Which GPU a thread works on. numba-cuda makes the contexts, and switches between them."""

import contextlib
import os
import weakref
from collections.abc import Iterator
from typing import Any

from .api import checked, cuda, driver
from .captures import beside_captures, is_capture_in_sight
from .pool import Pool
from .startup import described, require_a_compiler, start_driver, starting

_by_context: dict[int, "Gpu"] = {}

if hasattr(os, "register_at_fork"):  # No context survives a fork.
    os.register_at_fork(after_in_child=_by_context.clear)

_ASKED = [
    getattr(driver.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}")
    for name in ("MEMORY_TYPE", "IS_MANAGED", "DEVICE_ORDINAL")
]
_ON_A_GPU = driver.CUmemorytype.CU_MEMORYTYPE_DEVICE


class _Token:
    """Numba drops a context's modules when it resets the context, and this with them."""


class Gpu:
    """A GPU's primary context, and what lasts as long as that does: its pool and its loaded kernels."""

    def __init__(self, context: Any) -> None:
        self.context = context
        self.number = int(context.device.id)
        require_a_compiler(context.device)
        self.pool = Pool(context)
        self.functions: dict[tuple[Any, ...], Any] = {}
        context.modules[self] = token = _Token()
        weakref.finalize(token, _by_context.pop, int(context.handle), None)

    @property
    def is_open(self) -> bool:
        return _by_context.get(int(self.context.handle)) is self


def known_gpu() -> Gpu | None:
    """Return this thread's GPU, if it has one and we have used it. Numba takes 30 times as long to say."""
    if not _by_context:  # The driver may not have started.
        return None
    return _by_context.get(int(checked(driver.cuCtxGetCurrent())))


def current_gpu(preferred: int | None = None) -> Gpu:
    """Return this thread's GPU. A thread that has none takes `preferred`, or else the first."""
    if gpu := known_gpu():
        return gpu
    start_driver()
    with starting(), beside_captures():
        if cuda.gpus.current is None:
            cuda.select_device(preferred or 0)
        context = cuda.current_context()
        handle = int(context.handle)
        return _by_context.get(handle) or _by_context.setdefault(handle, Gpu(context))


def require_current(number: int | None, name: str) -> Gpu:
    """Return this thread's GPU, which must be the one that `name` is on. None is memory that all reach."""
    gpu = current_gpu(number)
    if number is not None and number != gpu.number:
        raise ValueError(
            f"{name} is on GPU {number}, but GPU {gpu.number} is current; move it, or make its GPU current"
        )
    return gpu


@contextlib.contextmanager
def switched_to(number: int) -> Iterator[None]:
    """Make a GPU current for a while, and then leave the thread as it was, even with no GPU."""
    start_driver()
    with starting(), beside_captures():
        previous = cuda.gpus.current
        cuda.gpus[number].get_primary_context()
        # When numba-cuda first makes a context, it drops the one that the thread had.
        if previous is not None and cuda.gpus.current is not previous:
            cuda.select_device(previous.id)
    with cuda.gpus[number]:
        yield


def gpu_holding(address: int) -> int | None:
    """Return the GPU whose own memory has `address`. Managed and page-locked memory are nobody's own."""
    if not address:
        return None
    kind, is_managed, number = checked(driver.cuPointerGetAttributes(len(_ASKED), _ASKED, address))
    return int(number) if kind == _ON_A_GPU and not is_managed else None


def release_pools() -> None:
    for gpu in list(_by_context.values()):
        with switched_to(gpu.number):
            gpu.pool.release()


def use_memory_manager(manager: type) -> None:
    cuda.set_memory_manager(manager)
    # That alone affects only contexts yet to be made.
    gpu = current_gpu()
    gpu.pool.close()
    gpu.context.memory_manager = manager(context=gpu.context)
    gpu.context.memory_manager.initialize()
    gpu.pool = Pool(gpu.context)


def synchronize() -> None:
    current_gpu()
    if is_capture_in_sight():
        raise RuntimeError("another library is capturing a CUDA graph, which a wait for the GPU would break")
    checked(driver.cuCtxSynchronize())


def describe() -> str:
    return described(current_gpu().context.device)
