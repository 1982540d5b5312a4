"""Launches and graphs.

`kernel[blocks, threads](...)` spends 45 us on the host typing and wrapping its arguments, which
is more than most of our kernels take. So numba-cuda compiles them, and `cuda.core` starts them.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..compiling import named
from ..kernels import Kernel, Launch
from . import runtime
from .runtime import BLOCK, cuda

ITEM_BLOCK = 128

Start = Callable[[Any], None]

_loaded: dict[tuple[Any, ...], Any] = {}


def _flatten(args: tuple[Any, ...], words: list[Any], kinds: list[Any]) -> None:
    """Append the parameters that Numba's kernels take for `args`, and what decides their types."""
    for value in args:
        if type(value) is tuple:
            kinds.append(len(value))
            _flatten(value, words, kinds)
        elif hasattr(value, "gpu_data"):
            shape, strides, size = value.shape, value.strides, value.dtype.itemsize
            words += 0, 0, value.size, size, runtime.address(value), *shape, *strides
            kinds.append(value.dtype if strides == (size,) else value._numba_type_)
        elif isinstance(value, np.ndarray):
            raise TypeError("a host array can't be passed to a GPU kernel; move it with to_device")
        else:
            words.append(value)
            kinds.append(type(value))


def prepared(compiled: Any, blocks: int, threads: int, args: tuple[Any, ...]) -> Start:
    """A function that starts a `cuda.jit` kernel on the stream that it is given."""
    words: list[Any] = []
    kinds: list[Any] = []
    _flatten(args, words, kinds)
    key = compiled, runtime.device_id(), *kinds
    if key not in _loaded:
        _loaded[key] = compiled.compile(tuple(map(compiled.typeof_pyval, args))).library.get_cufunc()
    function, config = _loaded[key].kernel, runtime.core.LaunchConfig(grid=blocks, block=threads)
    return lambda stream: runtime.core.launch(stream, config, function, *words)


def launch_blocks(compiled: Any, blocks: int, *args: Any) -> None:
    """Start a `block_kernel`."""
    prepared(compiled, blocks, BLOCK, args)(runtime.default_stream())


@functools.cache
def item_kernel(kernel: Kernel) -> Any:
    item = kernel.item

    @named(f"cuda_{kernel.name}")
    def entry(start: int, stop: int, args: tuple[Any, ...]) -> None:
        i = start + cuda.grid(1)
        if i < stop:
            item(i, *args)

    return cuda.jit(cache=kernel.cached)(entry)


def _prepared_items(launch: Launch) -> Start:
    blocks = -(-(launch.stop - launch.start) // ITEM_BLOCK)
    return prepared(item_kernel(launch.kernel), blocks, ITEM_BLOCK, (launch.start, launch.stop, launch.args))


def graph_of(starts: Sequence[Start]) -> Any:
    """The launches as a CUDA graph. A replay costs one call, however many colors there are."""
    device = runtime.core.Device(runtime.device_id())
    device.set_current()
    # Garbage collection may free GPU memory at any time, which only the relaxed mode allows.
    builder = device.create_graph_builder().begin_building(mode="relaxed")
    try:
        for start in starts:
            start(builder.stream)
    finally:
        builder.end_building()
    return builder.complete()


class CudaProgram:
    """Launches, compiled and ready to be called any number of times."""

    def __init__(self, launches: Sequence[Launch], graph: bool) -> None:
        # Started kernels hold bare addresses; this keeps the arrays alive.
        self._prepared = {launch: _prepared_items(launch) for launch in dict.fromkeys(launches)}
        self._starts = [self._prepared[launch] for launch in launches]
        if graph and launches:
            self._starts = [graph_of(self._starts).launch]

    def __call__(self) -> None:
        runtime.device_id()  # Makes the context current, in case this is a new thread.
        stream = runtime.default_stream()
        for start in self._starts:
            start(stream)
