"""A stream-ordered pool of GPU memory, on top of Numba's memory manager.

All our work is in one stream. So a block can be handed out again as soon as nothing refers to it:
what is still to read it will run before what is to write it next.
"""

import contextlib
import itertools
import threading
from collections import defaultdict
from typing import Any

from ..kinds import DeviceError
from .api import checked, cuda, driver
from .captures import beside_captures, is_capture_in_sight, is_our_stream_blocked
from .streams import finish_our_work

_SMALLEST = 512
# The share of the card that idle blocks may hold. Other libraries can't ask us to give it back.
_IDLE_SHARE = 1 / 8
# One wait for the GPU makes so many exported blocks safe to use again, or so many bytes of them.
_MOST_EXPORTED, _MOST_EXPORTED_BYTES = 32, 1 << 28


def size_class(nbytes: int) -> int:
    """Sizes are rounded up by at most an eighth, so that similar requests share blocks."""
    step = max(1 << max(nbytes.bit_length() - 4, 0), _SMALLEST)
    return -(-nbytes // step) * step


class Block:
    """Memory that returns to its pool with the last reference to it.

    Attributes:
        exported: Whether another library has seen it, and so may have work on it in another stream.
    """

    __slots__ = ("_pool", "address", "exported", "size")

    def __init__(self, pool: "Pool", address: int, size: int) -> None:
        self._pool, self.address, self.size, self.exported = pool, address, size, False

    def __del__(self) -> None:
        self._pool.take_back(self)


class Pool:
    """The blocks of one GPU that no array is using.

    A block is *idle* if only our own stream may still have work on it, so that we can use it again at once.
    An *exported* block is neither used again nor freed until we have waited for the whole GPU.
    """

    def __init__(self, context: Any) -> None:
        self._context = context
        self._lock = threading.RLock()  # A collection may free a block at any time.
        # Numba frees a pointer that is in a dead cycle before any __del__ runs, so no Block holds its own.
        self._pointers: dict[int, Any] = {}
        self._idle: dict[int, list[int]] = defaultdict(list)
        self._idle_bytes = 0
        self._exported: list[tuple[int, int]] = []
        self._exported_bytes = 0
        # A manager such as RMM is a pool already, and its other users must get back what we free.
        self._is_numbas = type(context.memory_manager) is cuda.cudadrv.driver.NumbaCUDAMemoryManager
        self._most_bytes = _MOST_EXPORTED_BYTES
        if self._is_numbas:
            self._most_bytes = int(_IDLE_SHARE * context.get_memory_info().total)
            self._deallocations = context.memory_manager.deallocations

    def allocate(self, nbytes: int) -> Block:
        size = size_class(nbytes) if self._is_numbas else nbytes
        address = self._idle_block(size)
        if not address and self._is_worth_a_wait(size):
            self._reclaim_exported()
            address = self._idle_block(size)
        return Block(self, address or self._new_block(size), size)

    def _idle_block(self, size: int) -> int | None:
        with self._lock:
            if not (addresses := self._idle.get(size)):
                return None
            self._idle_bytes -= size
            return addresses.pop()

    def _new_block(self, size: int) -> int:
        with beside_captures():
            try:
                pointer = self._context.memalloc(size)
            except (cuda.cudadrv.driver.CudaAPIError, MemoryError):  # RMM raises the second.
                # If the cause is not a full card, this or the second try raises it again.
                self.release()
                pointer = self._context.memalloc(size)
        address = pointer.device_ctypes_pointer.value
        self._pointers[address] = pointer
        return address

    def _is_worth_a_wait(self, wanted: int) -> bool:
        if len(self._exported) >= _MOST_EXPORTED:
            return True
        has_wanted = any(size == wanted for _, size in self._exported)
        return has_wanted and self._exported_bytes >= _MOST_EXPORTED_BYTES

    def _reclaim_exported(self) -> None:
        """Wait for the GPU and make the exported blocks idle, unless the wait would break a capture."""
        with self._lock:
            if not self._exported or is_capture_in_sight():
                return
            blocks, self._exported = self._exported, []
            self._exported_bytes = 0
            checked(driver.cuCtxSynchronize())
            for address, size in blocks:
                self._make_idle(address, size)

    def _make_idle(self, address: int, size: int) -> None:
        if self._is_numbas:
            self._idle[size].append(address)
            self._idle_bytes += size
        else:  # Such a manager frees in the order of the default stream, as it must for Numba's own arrays.
            del self._pointers[address]

    def take_back(self, block: Block) -> None:
        with self._lock:
            if block.exported:
                self._exported.append((block.address, block.size))
                self._exported_bytes += block.size
            else:
                self._make_idle(block.address, block.size)
            if self._idle_bytes + self._exported_bytes > self._most_bytes and self._is_current():
                # A destructor can't raise. A failed context fails the next call too, which reports it.
                with contextlib.suppress(DeviceError):
                    self.release()

    def _is_current(self) -> bool:
        """A block may be dropped in any thread, or in a forked child, where we can't wait for its GPU."""
        failure, current = driver.cuCtxGetCurrent()
        return not failure and int(current) == int(self._context.handle)

    def release(self) -> None:
        """Free every block that no array uses, but for those that a capture keeps us from waiting for."""
        with self._lock, beside_captures():
            self._reclaim_exported()
            if not self._is_numbas or is_our_stream_blocked():
                return
            idle, self._idle = self._idle, defaultdict(list)
            self._idle_bytes = 0
            finish_our_work()  # cuMemFree may wait for the kernels that use a block, but need not.
            for address in itertools.chain(*idle.values()):
                del self._pointers[address]
            self._deallocations.clear()  # Numba would put off freeing them.

    def close(self) -> None:
        """Keep no block from now on."""
        self._most_bytes = 0
        self.release()
