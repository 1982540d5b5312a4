"""Which GPU a thread works on. numba-cuda makes the contexts, and switches between them."""

import contextlib
import os
import weakref
from collections.abc import Hashable, Iterator
from typing import Any

from .api import NumbaContext, checked, cuda, driver
from .captures import beside_captures, is_any_capture_known
from .pool import Pool
from .startup import describe_device, require_a_compiler, start_driver, starting

# The GPUs that we have used, by the handles of their contexts.
_gpu_of_context: dict[int, "Gpu"] = {}

if hasattr(os, "register_at_fork"):  # Windows has no fork. Elsewhere, no context survives one.
    os.register_at_fork(after_in_child=_gpu_of_context.clear)

_POINTER_ATTRIBUTES = [
    driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
    driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_IS_MANAGED,
    driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
]
_DEVICE_MEMORY = driver.CUmemorytype.CU_MEMORYTYPE_DEVICE


class _ResetSentinel:
    """An object kept among a context's modules. Numba drops those in a reset, so its death tells of one."""


class Gpu:
    """A GPU's primary context, and what lasts as long as that does.

    Attributes:
        number: The GPU's ordinal among those that the process sees.
        pool: The source of its memory.
        loaded_kernels: The kernels in its context, by their dispatchers and the types of their arguments.
    """

    def __init__(self, context: NumbaContext) -> None:
        self.context = context
        self.number = int(context.device.id)
        require_a_compiler(context.device)
        self.pool = Pool(context)
        self.loaded_kernels: dict[Hashable, Any] = {}

        sentinel = _ResetSentinel()
        context.modules[self] = sentinel
        weakref.finalize(sentinel, _gpu_of_context.pop, int(context.handle), None)

    @property
    def is_open(self) -> bool:
        """Whether the context still exists, as it doesn't after a reset or in a forked child."""
        return _gpu_of_context.get(int(self.context.handle)) is self


def known_gpu() -> Gpu | None:
    """Return this thread's GPU, if it has one and we have used it. Numba takes 30 times as long to say."""
    if not _gpu_of_context:  # The driver may not have started.
        return None
    return _gpu_of_context.get(int(checked(driver.cuCtxGetCurrent())))


def current_gpu(preferred: int | None = None) -> Gpu:
    """Return this thread's GPU. A thread that has none takes `preferred`, or else the first."""
    gpu = known_gpu()
    if gpu is not None:
        return gpu
    start_driver()
    with starting(), beside_captures():
        if cuda.gpus.current is None:
            cuda.select_device(preferred or 0)
        context = cuda.current_context()
        handle = int(context.handle)
        if handle not in _gpu_of_context:
            _gpu_of_context[handle] = Gpu(context)
        return _gpu_of_context[handle]


def require_current(number: int | None, name: str) -> Gpu:
    """Return this thread's GPU, which must be GPU `number`, the one that holds `name`.

    `number` is None for memory that every GPU can reach.
    """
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
    returned = driver.cuPointerGetAttributes(len(_POINTER_ATTRIBUTES), _POINTER_ATTRIBUTES, address)
    memory_type, is_managed, number = checked(returned)
    return int(number) if memory_type == _DEVICE_MEMORY and not is_managed else None


def release_pools() -> None:
    """Free the unused blocks of every GPU that we have used."""
    for gpu in list(_gpu_of_context.values()):
        with switched_to(gpu.number):
            gpu.pool.release()


def use_memory_manager(manager_class: type) -> None:
    """Take all later GPU memory from one of Numba's external memory managers."""
    cuda.set_memory_manager(manager_class)
    # That alone affects only contexts yet to be made.
    gpu = current_gpu()
    gpu.pool.close()
    gpu.context.memory_manager = manager_class(context=gpu.context)
    gpu.context.memory_manager.initialize()
    gpu.pool = Pool(gpu.context)


def synchronize() -> None:
    """Wait for all the work on this thread's GPU, in every library's streams."""
    current_gpu()  # The thread may have no context yet.
    if is_any_capture_known():
        raise RuntimeError("another library is capturing a CUDA graph, which a wait for the GPU would break")
    checked(driver.cuCtxSynchronize())


def describe() -> str:
    """Return the name and the compute capability of this thread's GPU."""
    return describe_device(current_gpu().context.device)
