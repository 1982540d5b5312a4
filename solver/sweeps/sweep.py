"""The `sweep` decorator, and the object that it makes."""

import functools
import inspect
import sys
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numba import types

from ...arrays import array_sum
from ...arrays.arguments import whole_number
from ...coloring import Coloring, Verdict
from ...coloring.result import arrays_of
from ...runtime.compiling import Function
from ...runtime.devices import empty
from ...runtime.editing import Editor, Edits
from ...runtime.kernels import Repeat
from ...runtime.kinds import DeviceArray
from ...runtime.programs import Program, prepare
from ...runtime.recording import current_recording, refuse_while_recording
from ...runtime.small_arrays.edits import replace_arithmetic, replace_calls
from ...runtime.snapshots import (
    python_function,
    require_no_raise,
    snapshot,
    with_positional_parameters,
)
from .arguments import Arguments, bind_arguments
from .checking import check_sweep
from .launches import launches_by_color
from .orders import in_direction

# The type of each snapshot's result, from when it was last compiled.
_result_types: dict[Function, types.Type] = {}


def _note_result_type(editor: Editor) -> None:
    """Remember what a function returns. Asking the compiler beforehand would compile it twice."""
    _result_types[editor.function] = editor.return_type


_EDITS = Edits(untyped=(replace_calls,), typed=(replace_arithmetic, _note_result_type))


@dataclass(frozen=True, eq=False)
class _SummingProgram:
    """The sweeps of a function that returns a number. A call runs them, and returns the last one's sum."""

    sweeps: Program
    results: DeviceArray

    def __call__(self) -> float | None:
        self.sweeps()
        return None if current_recording() else float(array_sum(self.results))


class Sweep:
    """A function of one item, compiled to run over a coloring. `sweep` makes one."""

    def __init__(self, function: Function, check: bool = True) -> None:
        function = getattr(function, "py_func", function)
        self._positional = with_positional_parameters(function) if inspect.isfunction(function) else function
        python_function(self._positional, "a sweep")
        self._function = function
        functools.update_wrapper(self, function)
        self._signature = inspect.signature(function)
        reserved = {"iterations", "direction"} & self._signature.parameters.keys()
        if reserved:
            raise TypeError(
                f"{function.__name__} has a parameter {min(reserved)}, which the sweep itself takes"
            )
        self._checks_first_calls = _true_or_false(check)
        self._passed: weakref.WeakSet[Coloring] = weakref.WeakSet()  # The colorings that need no check.

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle by name if the sweep has taken its function's name, since pickle can't find the function."""
        name = self._function.__qualname__
        module = sys.modules.get(self._function.__module__)
        if getattr(module, name, None) is self:
            return name
        return Sweep, (self._function, self._checks_first_calls)

    def __call__(
        self,
        coloring: Coloring,
        /,
        *args: Any,
        iterations: int = 1,
        direction: str = "forward",
        **keywords: Any,
    ) -> float | None:
        """Call the function on every item, color by color and then the overflow, on the arrays' device.

        Args:
            args, keywords: The function's arguments after the item. The keyword `check`, unless the function
                has such a parameter, overrides that of `sweep` for this call.
            iterations: The number of sweeps.
            direction: "forward", "backward", or "symmetric", which is one and then the other.

        Returns:
            If the function returns a number, the sum over all items in the last sweep, and else None.

        Raises:
            ValueError: If this is the first call with `coloring`, and `check` finds a fault.
        """
        return self._prepare(coloring, args, keywords, iterations, direction, graph=False)()

    def prepare(
        self,
        coloring: Coloring,
        /,
        *args: Any,
        iterations: int = 1,
        direction: str = "forward",
        **keywords: Any,
    ) -> Callable[[], float | None]:
        """Return a function that repeats this call on the same arrays with no set-up.

        On CUDA it is one graph. A new coloring is checked here, on the arrays as they are now.

        The arguments are as for a call.
        """
        return self._prepare(coloring, args, keywords, iterations, direction, graph=True)

    def check(self, coloring: Coloring, /, *args: Any, **keywords: Any) -> Verdict:
        """Look for races and for indices out of bounds in one forward sweep, and change no array.

        The sweep runs on copies, on one CPU thread. It finds the faults that these values bring about: a
        write that changes nothing is no race, so check a cloth that is stretched, and not one at rest.

        Returns:
            A Verdict, which is true if all is well. Its text names the first fault and a coloring that would
            do, and it has that fault's `color`, `array`, `index` and `line`.
        """
        refuse_while_recording("a check")
        _require_coloring(coloring)
        arguments = bind_arguments(self._signature, args, keywords)
        verdict = check_sweep(self._positional, coloring, arguments, is_backward=False)
        if verdict:
            self._passed.add(coloring)
        return verdict

    def _prepare(
        self,
        coloring: Coloring,
        args: tuple[Any, ...],
        keywords: dict[str, Any],
        iterations: int,
        direction: str,
        graph: bool,
    ) -> Callable[[], float | None]:
        """Check a call's arguments, compile the function for them, and return the call ready to be made."""
        _require_coloring(coloring)
        wants_check = self._checks_first_calls
        if "check" in keywords and "check" not in self._signature.parameters:
            wants_check = _true_or_false(keywords.pop("check"))
        arguments = bind_arguments(self._signature, args, keywords)
        device = arguments.device
        num_sweeps = whole_number(iterations, "iterations")
        update = snapshot(self._positional, _EDITS)
        require_no_raise(update, device)

        has_no_result = _result_types.get(update) == types.none
        results = empty(0 if has_no_result else arrays_of(coloring).num_items, np.float64, device)
        forward, backward = launches_by_color(coloring, update, device, results, arguments.values)
        sweeps = prepare(device, Repeat(in_direction(forward, backward, direction), num_sweeps), graph=graph)
        result_type = _result_types.get(update, types.none)
        if not isinstance(
            getattr(result_type, "type", result_type), types.NoneType | types.Number | types.Boolean
        ):
            raise TypeError(f"{update.__name__} may return a number, which is summed, but not {result_type}")
        # While a thread records, the earlier steps that fill the arrays have not run.
        if wants_check and coloring not in self._passed and not current_recording():
            self._check_first_call(coloring, arguments, is_backward=direction == "backward")
        if result_type == types.none or num_sweeps == 0:
            return sweeps
        return _SummingProgram(sweeps, results)

    def _check_first_call(self, coloring: Coloring, arguments: Arguments, is_backward: bool) -> None:
        """Raise ValueError if the function races under this coloring, or goes out of bounds."""
        name = self._function.__name__
        try:
            verdict = check_sweep(self._positional, coloring, arguments, is_backward)
        except TypeError as error:  # It has compiled for its own device, as float16 does only for a GPU.
            warnings.warn(f"{name} runs without a check for races, since {error}", stacklevel=4)
        else:
            if not verdict:
                raise ValueError(f"{name} can't run under this coloring, since {verdict}")
        self._passed.add(coloring)


def _require_coloring(coloring: object) -> None:
    if not isinstance(coloring, Coloring):
        raise TypeError(f"a sweep takes a Coloring first, not a {type(coloring).__name__}")


def _true_or_false(check: object) -> bool:
    if not isinstance(check, bool | np.bool_):
        raise TypeError(f"check must be True or False, not {check!r}")
    return bool(check)


@overload
def sweep(function: Function, *, check: bool = True) -> Sweep: ...
@overload
def sweep(*, check: bool = True) -> Callable[[Function], Sweep]: ...
def sweep(function: Function | None = None, *, check: bool = True) -> Any:
    """Compile `function(i, *args)`, the update of item i, for CPU threads and for CUDA.

    Args:
        function: It takes arrays, numbers, and named or plain tuples of those. It may use what Numba compiles
            for both devices, and small local arrays. If it returns a number, the sweep returns their sum.
        check: Whether the first call with each new coloring looks for races and for indices out of bounds,
            as `Sweep.check` does. Write `@sweep(check=False)` if you make a new coloring in every frame.

    >>> from colorsweep.coloring import color
    >>> @sweep
    ... def smooth(i, x):
    ...     if 0 < i < len(x) - 1:
    ...         x[i] = (x[i - 1] + x[i + 1]) / 2
    >>> x = np.array([0.0, 9, 9, 3])
    >>> smooth(color([[0, 1], [1, 2], [2, 3]]), x, iterations=30)
    >>> x.round(6).tolist()
    [0.0, 1.0, 2.0, 3.0]
    """
    if function is None:
        return functools.partial(Sweep, check=_true_or_false(check))
    return Sweep(function, check)
