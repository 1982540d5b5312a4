"""Turns objects into JSON and named arrays, and back. Only the types of a closed list can be named.

A node is a JSON scalar, a list of nodes, or {"type": ..., "value": ...}. An object that is met more than once
gets an "id" at its first place, and has the type "same" at the others. So a collider that the user also keeps
as an attribute comes back as one object, and a function that two kinds of element share is asked for once.
"""

import dataclasses
import inspect
import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...runtime.compiling import Function
from ..contact.copies import arguments_of, collider_from
from ..contact.shapes import Collider
from ..elements.kind import Elements
from ..model.model import Model

_INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_DTYPES = {name: np.dtype(name) for name in ("bool", "float16", "float32", "float64", *_INTEGERS)}
_SOLVER_PACKAGE = __name__.rsplit(".", 2)[0]


def _descendants(base: Any) -> Iterator[type]:
    for child in base.__subclasses__():
        yield child
        yield from _descendants(child)


def _record_types() -> dict[str, Any]:
    """Return the classes that a file may name: the model, and our own kinds of element and of collider."""
    classes = [Model, *_descendants(Elements), *_descendants(Collider)]
    return {
        cls.__name__: cls
        for cls in classes
        if cls.__module__.startswith(f"{_SOLVER_PACKAGE}.") and not inspect.isabstract(cls)
    }


def fields_of(record: Any) -> dict[str, Any]:
    """Return the arguments that make a dataclass's instance, without copying them."""
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record) if field.init}


def array_names(node: Any) -> Iterator[str]:
    """Yield the names of the arrays that some JSON refers to."""
    if isinstance(node, dict) and node.get("type") == "array":
        yield node["value"]
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from array_names(child)


class _Encoded(NamedTuple):
    """An object that has been encoded. It is kept alive, or Python could give its id to another."""

    number: int
    node: dict[str, Any]
    original: Any


class Encoder:
    """Makes nodes, and gathers the arrays and the names of the user's functions that they refer to."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.function_names: list[str] = []
        self._record_types = _record_types()
        self._encoded: dict[int, _Encoded] = {}

    def encode(self, value: Any, name: str) -> Any:
        """Return the node for a value. Its arrays are named by `name` and their path within the value."""
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"type": "float", "value": repr(value)}
        if type(value) is list:
            return [self.encode(item, f"{name}.{index}") for index, item in enumerate(value)]
        if id(value) in self._encoded:
            first = self._encoded[id(value)]
            first.node["id"] = first.number
            return {"type": "same", "value": first.number}
        type_name, content = self._type_and_content(value, name)
        node = {"type": type_name, "value": content}
        self._encoded[id(value)] = _Encoded(len(self._encoded), node, value)
        return node

    def _type_and_content(self, value: Any, name: str) -> tuple[str, Any]:
        """Return the two entries of the node for a value that JSON has no form for."""
        if isinstance(value, np.generic) and value.dtype.name in _DTYPES:
            return "scalar", [value.dtype.name, self.encode(value.item(), name)]
        if isinstance(value, np.ndarray) and value.dtype.name in _DTYPES:
            self.arrays[name] = value
            return "array", name
        if isinstance(value, np.dtype) and value.name in _DTYPES:
            return "dtype", value.name
        if type(value) is tuple:
            return "tuple", self.encode(list(value), name)
        if type(value) is dict:
            return "dict", self.encode([list(pair) for pair in value.items()], name)
        if isinstance(value, uuid.UUID):
            return "uuid", value.hex
        if inspect.isfunction(value):
            self.function_names.append(value.__name__)
            return "function", len(self.function_names) - 1
        type_name = self._record_name(value)
        fields = arguments_of(value) if isinstance(value, Collider) else fields_of(value)
        return type_name, {field: self.encode(item, f"{name}.{field}") for field, item in fields.items()}

    def _record_name(self, value: Any) -> str:
        """Return the name of a record's class. A user's subclass of a collider counts as its base."""
        classes = type(value).__mro__ if isinstance(value, Collider) else [type(value)]
        for cls in classes:
            if self._record_types.get(cls.__name__) is cls:
                return cls.__name__
        raise TypeError(f"a checkpoint can't hold a {type(value).__name__}")


class Decoder:
    """Turns nodes back into objects. It must be given them in the order in which they were made.

    Attributes:
        record_types: What is called with a record's fields as keywords, by the record's name.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray], functions: Sequence[Function]) -> None:
        self.record_types: dict[str, Callable[..., Any]] = _record_types()
        self._arrays = arrays
        self._functions = functions
        self._shared: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        """Return the object that a node stands for."""
        if isinstance(node, list):
            return [self.decode(child) for child in node]
        if not isinstance(node, dict):
            return node
        value = self._decode_typed(node["type"], node["value"])
        if "id" in node:
            self._shared[node["id"]] = value
        return value

    def decode_each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        """Return the objects of some named nodes."""
        return {name: self.decode(node) for name, node in nodes.items()}

    def _decode_typed(self, type_name: str, content: Any) -> Any:
        """Return the object for a node that is not plain JSON."""
        match type_name:
            case "same":
                return self._shared[content]
            case "float":
                return float(content)
            case "scalar":
                dtype_name, number = content
                return _DTYPES[dtype_name].type(self.decode(number))
            case "array":
                array = self._arrays[content]
                return array.astype(_DTYPES[array.dtype.name], copy=False)  # In this machine's byte order.
            case "dtype":
                return _DTYPES[content]
            case "tuple":
                return tuple(self.decode(content))
            case "dict":
                return dict(self.decode(content))
            case "uuid":
                return uuid.UUID(content)
            case "function":
                return self._functions[content]
        return self._decode_record(type_name, content)

    def _decode_record(self, type_name: str, content: dict[str, Any]) -> Any:
        """Return a model, some elements or a collider, made by its constructor so that it is checked."""
        if type_name not in self.record_types:
            raise ValueError(f"it holds a {type_name!r}, which this colorsweep does not know")
        make = self.record_types[type_name]
        fields = self.decode_each(content)
        if isinstance(make, type) and issubclass(make, Collider):
            return collider_from(make, **fields)
        if isinstance(make, type) and issubclass(make, Elements):
            require_rows(type_name, fields)
        record = make(**fields)
        if isinstance(record, Model):
            _require_whole_elements(record)
        return record


def require_rows(kind: str, fields: dict[str, Any]) -> None:
    """Check some elements' arrays before a model merges them. The model checks the highest index itself."""
    indices = fields["indices"]
    if not (isinstance(indices, np.ndarray) and indices.ndim == 2 and indices.dtype.kind == "i"):
        raise ValueError(f"its {kind} are not rows of indices")
    if indices.min(initial=0) < 0:
        raise ValueError(f"its {kind} have a negative index")
    for field in fields.values():
        if isinstance(field, np.ndarray) and field.shape[:1] != indices.shape[:1]:
            raise ValueError(f"its {kind} have an array without a row for each")


def _require_whole_elements(model: Model) -> None:
    """Have NumPy, which checks bounds, go through the elements before a kernel, which doesn't, sees them."""
    for constraints in model.structure.constraints:
        kind = constraints.kind
        count = len(constraints.indices)
        has_indices = constraints.indices.shape == (count, kind.particles)
        has_values = constraints.values.shape == (count, kind.parameters)
        if not (has_indices and has_values):
            raise ValueError(f"its {kind.name} constraints have rows of the wrong length")
    for summed in (summed for part in model.parts for summed in part.summed(model.points)):
        pieces = summed.pieces
        if pieces.indices.shape[1] != pieces.potential.particles:
            raise ValueError(f"its {pieces.potential.name} pieces have rows of the wrong length")
        summed.violations(model.points)
    _ = model.structure.stiffness
