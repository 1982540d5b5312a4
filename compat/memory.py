"""An allocator for Warp that takes its memory from RMM, the RAPIDS Memory Manager."""

from ..runtime.devices import rmm_buffers


class AllocatorRmm:
    """An allocator for `wp.set_cuda_allocator`. It uses RMM's current resource, ordered on Warp's stream.

    Raises:
        ImportError: If RMM is not installed.
    """

    def __init__(self) -> None:
        self._new_buffer = rmm_buffers("AllocatorRmm")
        # A buffer frees its memory when the last reference to it goes, which is the one here.
        self._buffers_by_address: dict[int, object] = {}

    def allocate(self, size_in_bytes: int) -> int:
        """Return the address of new memory on the current GPU, or 0 for no bytes."""
        if not size_in_bytes:
            return 0
        import warp

        # Warp has made the array's GPU current, which is the one that "cuda" names.
        buffer = self._new_buffer(warp.get_stream("cuda"), size_in_bytes)
        address = int(buffer.ptr)
        self._buffers_by_address[address] = buffer
        return address

    def deallocate(self, ptr: int, size_in_bytes: int) -> None:
        """Free the memory that `allocate` returned at `ptr`."""
        if not ptr:
            return
        if self._buffers_by_address.pop(ptr, None) is None:
            raise RuntimeError(f"this allocator has no {size_in_bytes} bytes at {ptr:#x} to free")

    def __repr__(self) -> str:
        return f"<AllocatorRmm: {len(self._buffers_by_address)} buffers>"
