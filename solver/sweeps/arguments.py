"""The arguments of a call of a sweep, checked and put in the order of the function's parameters."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from ...arrays.arguments import scalar
from ...runtime.devices import device_of, view
from ...runtime.kinds import Device, DeviceArray


class Arguments(NamedTuple):
    """A function's arguments after the item, as kernels take them.

    Attributes:
        values: Numbers, views of arrays, and tuples of those.
        names: The name of each value's parameter.
        arrays: All the views, by names such as `x` or `cloth.rows`.
    """

    values: tuple[Any, ...]
    names: list[str]
    arrays: dict[str, DeviceArray]
    device: Device

    def with_arrays(self, arrays: dict[str, Any]) -> tuple[Any, ...]:
        """Return the values, with other arrays in place of the views of the same names."""
        pairs = zip(self.names, self.values, strict=True)
        return tuple(_map_leaves(lambda name, leaf: arrays.get(name, leaf), *pair) for pair in pairs)


def _map_leaves(function: Callable[[str, Any], Any], name: str, value: Any) -> Any:
    """Return `function(name, value)`, or for a tuple, one of its own class that has this of each part."""
    if not isinstance(value, tuple):
        return function(name, value)
    fields = getattr(value, "_fields", None)
    if fields is None:
        return tuple(_map_leaves(function, f"{name}[{place}]", part) for place, part in enumerate(value))
    parts = [_map_leaves(function, f"{name}.{field}", getattr(value, field)) for field in fields]
    return type(value)._make(parts)  # type: ignore[attr-defined]


def bind_arguments(
    signature: inspect.Signature, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Arguments:
    """Check a user's arguments against a function whose first parameter is the item, and add the defaults."""
    any_item = 0
    bound = signature.bind(any_item, *args, **keywords)
    bound.apply_defaults()
    given: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
            given |= {f"{name}[{place}]": part for place, part in enumerate(value)}
        else:
            given[name] = value
    names = list(given)[1:]
    arrays = {}

    def checked(name: str, value: Any) -> Any:
        number = scalar(value, name)
        if number is not None:
            return number
        if isinstance(value, list | dict | str) or value is None:
            kind = type(value).__name__
            raise TypeError(f"{name} must be an array, a number or a tuple of those, not a {kind}")
        arrays[name] = view(value, name)
        return arrays[name]

    values = tuple(_map_leaves(checked, name, given[name]) for name in names)
    return Arguments(values, names, arrays, device_of(**arrays))
