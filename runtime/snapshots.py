"""Copies of users' functions, ready to compile.

Numba takes the globals and the closure of a function for constants. A *snapshot* is a copy of a function with
those values fixed. Equal functions get the same snapshot, so compiled code is reused only while the values
are unchanged, and a lambda written inside a loop is compiled once.
"""

import dis
import functools
import inspect
import types
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

import numpy as np

from .compiling import Function, inline
from .editing import Edits


class _Snapshot(NamedTuple):
    """A snapshot, and the values that it was made from. Its key holds their ids, so they must stay alive."""

    function: Function
    constants: tuple[object, ...]


_snapshots: dict[Hashable, _Snapshot] = {}


@functools.cache
def _global_names(code: types.CodeType) -> list[str]:
    """Return the names of the globals that `code` and the functions nested in it read, each once."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    for nested in filter(inspect.iscode, code.co_consts):
        names += _global_names(nested)
    return list(dict.fromkeys(names))


@functools.cache
def _global_and_attribute_names(code: types.CodeType) -> tuple[str, ...]:
    """Return the names of the globals and attributes in `code` and in the functions nested in it."""
    names = code.co_names
    for nested in filter(inspect.iscode, code.co_consts):
        names += _global_and_attribute_names(nested)
    return names


def _needs_snapshot(value: object) -> bool:
    """Return whether `value` is a Python function that Numba doesn't know how to call by itself."""
    return inspect.isfunction(value) and not (value.__module__ or "").startswith(("numpy", "numba"))


def _value_key(value: object, names: tuple[str, ...]) -> Hashable:
    """Return a key that is equal only for values that compile alike.

    Of a module, the attributes that are among `names` count.
    """
    if inspect.ismodule(value):
        key: list[Hashable] = [id(value)]
        attributes = vars(value)
        for name in dict.fromkeys(names):
            if name in attributes:
                # Each name is followed only once, since modules may refer to each other.
                other_names = tuple(other for other in names if other != name)
                key.append(_value_key(attributes[name], other_names))
        return tuple(key)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return tuple(_value_key(part, names) for part in value)
    if isinstance(value, int | float | complex | str):
        return repr(value)
    return "object", id(value)


def _cell_values(function: Any) -> list[Any]:
    """Return the values that a Python function closes over."""
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _has_instruction(function: Function, opcodes: Collection[int]) -> bool:
    """Return whether a snapshot, or one that it calls, has an instruction with one of `opcodes`."""
    if any(step.opcode in opcodes for step in dis.get_instructions(function)):
        return True
    values = [*function.__globals__.values(), *_cell_values(function)]
    return any(_has_instruction(value, opcodes) for value in values if _needs_snapshot(value))


def has_branches(function: Function) -> bool:
    """Return whether a snapshot, or one that it calls, has a branch or a loop."""
    return _has_instruction(function, dis.hasjrel)


@functools.cache
def require_no_raise(function: Function, device: str) -> None:
    """Refuse a snapshot that can raise on a GPU, where the thread would stop with its output unwritten."""
    if device == "cuda" and _has_instruction(function, [dis.opmap["RAISE_VARARGS"]]):
        raise TypeError(f"{function.__name__} has a raise or an assert, which a GPU would ignore; remove it")


def python_function(function: object, name: str) -> Function:
    """Check a user's function, and return the Python function itself, even if Numba has wrapped it."""
    function = getattr(function, "py_func", function)
    if not inspect.isfunction(function):
        raise TypeError(f"{name} must be a Python function, not a {type(function).__name__}")
    if function.__code__.co_kwonlyargcount:
        raise TypeError(f"{function.__name__} has keyword-only parameters, which compiled code can't take")
    return function


def with_positional_parameters(function: Any) -> Function:
    """Return a user's function, or a twin that takes its keyword-only parameters last, by position."""
    code = function.__code__
    if not code.co_kwonlyargcount or code.co_flags & inspect.CO_VARARGS:
        return function
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    return types.FunctionType(code, function.__globals__, function.__name__, closure=function.__closure__)


def snapshot(function: Any, edits: Edits | None = None, callers: tuple[Function, ...] = ()) -> Function:
    """Return a copy of `function`, and of the Python functions that it calls, that compiled code can call.

    `edits` are made to each copy when it is compiled. `callers` are the functions whose snapshots are
    waiting for this one.
    """
    if function in callers:
        raise TypeError(f"{function.__name__} calls itself, which compiled code can't")
    python_function(function, "func")

    def frozen(value: object) -> object:
        if edits and edits.of_compiled and hasattr(value, "py_func"):
            inner_edits = edits.of_compiled._replace(of_compiled=edits.of_compiled)
            return snapshot(value.py_func, inner_edits, (*callers, function))
        return snapshot(value, edits, (*callers, function)) if _needs_snapshot(value) else value

    code = function.__code__
    scope = function.__globals__
    used_globals = {name: frozen(scope[name]) for name in _global_names(code) if name in scope}
    cell_values = tuple(map(frozen, _cell_values(function)))
    constants = (tuple(used_globals.values()), cell_values, function.__defaults__)
    key = (code, edits, tuple(used_globals), _value_key(constants, _global_and_attribute_names(code)))
    if key not in _snapshots:
        copy = types.FunctionType(
            code,
            globals={**used_globals, "__name__": function.__module__, "__builtins__": function.__builtins__},
            name=function.__name__,
            argdefs=function.__defaults__,
            closure=tuple(map(types.CellType, cell_values)),
        )
        copy.__dict__["colorsweep_edits"] = edits
        _snapshots[key] = _Snapshot(inline(copy), constants)
    return _snapshots[key].function
