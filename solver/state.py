"""The declaration of everything that a simulation remembers from one step to the next.

Each component of a plan declares its variables here once. Changing a setting, taking steps again, copying,
pickling and checkpoints all work from that declaration, and know no component by name.

A variable's name is its component's and its own, joined by a dot, as in "particles.velocities". Checkpoints
store these names, so renaming a variable or changing its shape takes a new version of their format.
"""

import enum
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..arrays import to_host
from ..runtime.devices import assign
from ..runtime.kinds import DeviceArray

Values: TypeAlias = dict[str, Any]
"""The variables' values by name. Each is a number, a bool, or an array on the host that nothing changes."""


class Role(enum.Enum):
    """What a variable is to a step. That decides whether it is rolled back, and when it is dropped."""

    PHYSICAL = enum.auto()
    """Steps change it, and the motion depends on it. It is rolled back, and always kept."""
    WARM_START = enum.auto()
    """It helps the next step to converge. It is rolled back, and dropped when the model or layout changes."""
    INPUT = enum.auto()
    """Steps only read it, so it needs no rolling back."""
    REPORT = enum.auto()
    """Each step writes it afresh, and no later step reads it, so it needs no rolling back."""


class _Variable(NamedTuple):
    role: Role
    read: Callable[[], Any]
    array: DeviceArray | None
    has_any_length: bool


def component_of(name: str) -> str:
    """Return the component that a variable's name starts with, such as "particles" or "colliders.0"."""
    return name.rpartition(".")[0]


class State:
    """The variables that the components of one plan have declared."""

    def __init__(self) -> None:
        self._variables: dict[str, _Variable] = {}
        self._loaders: list[tuple[str, Callable[[Values], None]]] = []

    def declare(
        self,
        name: str,
        role: Role,
        read: Callable[[], Any],
        write: Callable[[Any], None] | None = None,
        *,
        array: DeviceArray | None = None,
        has_any_length: bool = False,
    ) -> None:
        """Declare a variable.

        Args:
            read: Returns its present value. An array must be on the host, and must not change afterward.
            write: Takes such a value. Leave it out if the component has a loader that takes the value.
            array: The array in which steps keep it on the device, if they do. A rollback copies that.
            has_any_length: Whether `write` takes an array with any number of rows.
        """
        if name in self._variables:
            raise ValueError(f"the variable {name} is declared twice")
        self._variables[name] = _Variable(role, read, array, has_any_length)
        if write is not None:
            self.declare_loader(component_of(name), lambda values: write(values[name]))

    def declare_array(self, name: str, role: Role, array: DeviceArray) -> None:
        """Declare an array on the device, which is saved just as it is laid out there."""
        self.declare(
            name,
            role,
            read=lambda: to_host(array).copy(),
            write=lambda value: assign(array, value),
            array=array,
        )

    def declare_attribute(self, name: str, role: Role, owner: object, attribute: str) -> None:
        """Declare a number or a bool that the host keeps as an attribute of `owner`."""
        self.declare(
            name,
            role,
            read=lambda: getattr(owner, attribute),
            write=lambda value: setattr(owner, attribute, value),
        )

    def declare_loader(self, component: str, load: Callable[[Values], None]) -> None:
        """Have `load(values)` called when a component is loaded, after all that was declared earlier.

        It is for variables that only make sense together, and for what must be worked out from them.
        """
        self._loaders.append((component, load))

    def read(self, *, with_warm_start: bool = True) -> Values:
        """Return the present values. This waits for the device."""
        return {
            name: variable.read()
            for name, variable in self._variables.items()
            if with_warm_start or variable.role is not Role.WARM_START
        }

    def load(self, values: Values) -> None:
        """Take on the values that `read` returned, from this plan or from another of as many particles.

        A component that has no values stays as it was made. Values that no component wants are ignored.
        """
        components = set(map(component_of, values))
        for component, load in self._loaders:
            if component in components:
                load(values)

    def arrays_to_roll_back(self) -> list[DeviceArray]:
        """Return the arrays on the device that a step changes and the next one reads."""
        return [
            variable.array
            for variable in self._variables.values()
            if variable.array is not None and variable.role in (Role.PHYSICAL, Role.WARM_START)
        ]

    def require_fit(self, values: Values) -> None:
        """Raise an error unless each component that has values has all of them, in the declared shapes."""
        components = set(map(component_of, values))
        for name, variable in self._variables.items():
            if component_of(name) not in components:
                continue
            if not _is_like(values[name], variable.read(), variable.has_any_length):
                raise ValueError(f"{name} does not fit the model")


def _is_like(value: Any, example: Any, has_any_length: bool) -> bool:
    """Return whether both are numbers, or both are arrays of one shape and type."""
    if not isinstance(example, np.ndarray):
        return isinstance(value, numbers.Real | np.bool_)
    if not isinstance(value, np.ndarray) or (value.ndim, value.dtype) != (example.ndim, example.dtype):
        return False
    first_axis = 1 if has_any_length else 0
    return value.shape[first_axis:] == example.shape[first_axis:]
