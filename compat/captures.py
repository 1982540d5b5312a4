"""Makes a call that comes inside Warp's graph capture a part of that graph.

On CUDA, Warp captures a stream, so our kernels join the graph when they are launched on that stream. On the
CPU, and on CUDA with `apic=True`, Warp keeps its own list of operations, which can hold only Warp's. The call
is then handed to the function of the same name in Warp.
"""

import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from ..runtime.devices import cuda_runtime
from ..runtime.recording import current_recording

Function = TypeVar("Function", bound=Callable[..., Any])

# A graph holds the bare addresses of our working memory, which must last as long as it does.
_memory_of_graphs: "weakref.WeakKeyDictionary[Any, list[object]]" = weakref.WeakKeyDictionary()
# We can't learn when a graph ends that another library is capturing on Warp's stream.
_memory_of_unknown_graphs: list[object] = []


def _capturing_device(warp: Any, values: Iterable[Any]) -> Any:
    """Return the device of the first Warp array among `values` if it is capturing a graph, and else None."""
    for value in values:
        if isinstance(value, warp.array):
            return value.device if value.device.is_capturing else None
    return None


def _hand_to_warp(call: inspect.BoundArguments, name: str) -> Any:
    """Make a call with Warp's own function, which `warp.utils` may have lost to ours."""
    call.arguments.pop("temp_storage", None)  # It has the size that we asked for, which is 0.
    if isinstance(call.arguments.get("func"), tuple):  # It is the pair from `create_warp_function`.
        call.arguments["func"] = call.arguments["func"][0]
    return getattr(sys.modules["warp._src.utils"], name)(*call.args, **call.kwargs)


def _launch_in_graph(device: Any, work: Callable[[], Any]) -> Any:
    """Launch the kernels of `work` on the stream that a CUDA device is capturing, and return its result."""
    result, working_memory = cuda_runtime().launch_in_capture(device.stream.cuda_stream, work)
    graph = device.captures.get(device.stream)
    kept = _memory_of_unknown_graphs if graph is None else _memory_of_graphs.setdefault(graph, [])
    kept += working_memory
    return result


def capturable(output: str | None = None) -> Callable[[Function], Function]:
    """Return a decorator for a stand-in for one of Warp's functions, which lets Warp capture its calls.

    `output` names the parameter without which the function makes a new array or waits for a number. Only
    Warp can allocate inside its graph, so such a call is left to it.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            warp = sys.modules.get("warp")
            device = warp and _capturing_device(warp, (*args, *kwargs.values()))
            if not device or current_recording() is not None:
                return function(*args, **kwargs)
            bound = signature.bind(*args, **kwargs)
            has_own_list = sys.modules["warp._src.context"]._get_apic_capture_for_device(device) is not None
            lacks_output = output is not None and bound.arguments.get(output) is None
            if has_own_list or lacks_output or not device.stream.is_capturing:
                return _hand_to_warp(bound, function.__name__)
            return _launch_in_graph(device, lambda: function(*args, **kwargs))

        return cast(Function, call)

    return decorate
