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
from .api import NumbaContext, checked, cuda, driver
from .captures import beside_captures, is_any_capture_known, is_our_stream_blocked
from .streams import finish_our_work

_MIN_BLOCK_BYTES = 512
# A size class keeps so many of a size's leading bits, which gives eight classes to each power of two.
_SIZE_CLASS_BITS = 4
# The share of the card that idle blocks may hold. Other libraries can't ask us to give it back.
_IDLE_SHARE = 1 / 8
# It is worth one wait for the GPU to make so many exported blocks safe to use again, or so many bytes.
_MAX_EXPORTED_BLOCKS = 32
_MAX_EXPORTED_BYTES = 1 << 28


def size_class(nbytes: int) -> int:
    """Return a size rounded up, by at most an eighth if it is large, so that similar sizes share blocks."""
    dropped_bits = max(nbytes.bit_length() - _SIZE_CLASS_BITS, 0)
    step = max(1 << dropped_bits, _MIN_BLOCK_BYTES)
    return (nbytes + step - 1) // step * step


class Block:
    """Memory that returns to its pool with the last reference to it.

    Attributes:
        is_exported: Whether another library has seen it, and so may have work on it in another stream.
    """

    __slots__ = ("_pool", "address", "is_exported", "size")

    def __init__(self, pool: "Pool", address: int, size: int) -> None:
        self._pool = pool
        self.address = address
        self.size = size
        self.is_exported = False

    def __del__(self) -> None:
        self._pool.take_back(self)


class Pool:
    """The blocks of one GPU that no array is using.

    A block is *idle* if only our own stream may still have work on it, so that we can use it again at once.
    An *exported* block is neither used again nor freed until we have waited for the whole GPU.
    """

    def __init__(self, context: NumbaContext) -> None:
        self._context = context
        self._lock = threading.RLock()  # A garbage collection may return a block while the lock is held.
        # Numba's pointer for each block, by its address. Dropping the pointer frees the memory.
        # Numba frees a pointer that is in a dead cycle before any __del__ runs, so no Block holds its own.
        self._pointers: dict[int, Any] = {}
        self._idle_by_size: dict[int, list[int]] = defaultdict(list)
        self._idle_bytes = 0
        self._exported_sizes: dict[int, int] = {}  # The size of each exported block, by its address.
        self._exported_bytes = 0

        # A manager such as RMM is a pool already, and its other users must get back what we free.
        self._keeps_idle_blocks = type(context.memory_manager) is cuda.cudadrv.driver.NumbaCUDAMemoryManager
        if self._keeps_idle_blocks:
            self._max_unused_bytes = int(_IDLE_SHARE * context.get_memory_info().total)
            self._pending_frees = context.memory_manager.deallocations
        else:
            self._max_unused_bytes = _MAX_EXPORTED_BYTES

    def allocate(self, nbytes: int) -> Block:
        """Return a block of at least `nbytes`, which is an old one if possible."""
        size = size_class(nbytes) if self._keeps_idle_blocks else nbytes
        address = self._take_idle(size)
        if address is None and self._is_worth_a_wait(size):
            self._reclaim_exported()
            address = self._take_idle(size)
        if address is None:
            address = self._allocate_new(size)
        return Block(self, address, size)

    def _take_idle(self, size: int) -> int | None:
        """Remove an idle block of `size` from the pool and return its address, or None if there is none."""
        with self._lock:
            addresses = self._idle_by_size.get(size)
            if not addresses:
                return None
            self._idle_bytes -= size
            return addresses.pop()

    def _allocate_new(self, size: int) -> int:
        """Return the address of a new block from the memory manager."""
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

    def _is_worth_a_wait(self, wanted_size: int) -> bool:
        """Return whether to wait for the exported blocks, rather than allocate one of `wanted_size`."""
        if len(self._exported_sizes) >= _MAX_EXPORTED_BLOCKS:
            return True
        return self._exported_bytes >= _MAX_EXPORTED_BYTES and wanted_size in self._exported_sizes.values()

    def _reclaim_exported(self) -> None:
        """Wait for the GPU and make the exported blocks idle, unless the wait would break a capture."""
        with self._lock:
            if not self._exported_sizes or is_any_capture_known():
                return
            reclaimed = self._exported_sizes
            self._exported_sizes = {}
            self._exported_bytes = 0
            checked(driver.cuCtxSynchronize())
            for address, size in reclaimed.items():
                self._make_idle(address, size)

    def _make_idle(self, address: int, size: int) -> None:
        """Keep a block that no other stream is using, or else give it back to an external manager."""
        if self._keeps_idle_blocks:
            self._idle_by_size[size].append(address)
            self._idle_bytes += size
        else:  # Such a manager frees in the order of the default stream, as it must for Numba's own arrays.
            del self._pointers[address]

    def take_back(self, block: Block) -> None:
        """Accept a block that nothing refers to. If the pool then holds too much, free it all."""
        with self._lock:
            if block.is_exported:
                self._exported_sizes[block.address] = block.size
                self._exported_bytes += block.size
            else:
                self._make_idle(block.address, block.size)
            if self._idle_bytes + self._exported_bytes > self._max_unused_bytes and self._is_current():
                # A destructor can't raise. A failed context fails the next call too, which reports it.
                with contextlib.suppress(DeviceError):
                    self.release()

    def _is_current(self) -> bool:
        """Return whether this thread can wait for our GPU. Any thread or forked child may drop a block."""
        failure, current = driver.cuCtxGetCurrent()
        return not failure and int(current) == int(self._context.handle)

    def release(self) -> None:
        """Free every block that no array uses, but for those that a capture keeps us from waiting for."""
        with self._lock, beside_captures():
            self._reclaim_exported()
            if not self._keeps_idle_blocks or is_our_stream_blocked():
                return
            idle = self._idle_by_size
            self._idle_by_size = defaultdict(list)
            self._idle_bytes = 0
            finish_our_work()  # cuMemFree may wait for the kernels that use a block, but need not.
            for address in itertools.chain(*idle.values()):
                del self._pointers[address]
            self._pending_frees.clear()  # This frees them, which Numba would put off.

    def close(self) -> None:
        """Free the unused blocks, and every block that comes back later."""
        self._max_unused_bytes = 0
        self.release()
