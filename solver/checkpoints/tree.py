"""Objects as JSON and numbered arrays, and back. Only the types of a closed list can be named.

A node is a JSON scalar, a list, or {"type": ..., "value": ...}. One that is met again gets an "id", and later
places hold the type "same" with that id, because a collider is still if its goal *is* its pose.
"""

import dataclasses
import inspect
import math
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...meshes.mesh import Mesh
from ...runtime.compiling import Function
from ..contact.shapes import Collider, MeshCollider
from ..elements.kind import Elements
from ..model.model import Model

_DTYPES = {name: np.dtype(name) for name in ("bool", "float16", "float32", "float64")}
_DTYPES |= {name: np.dtype(name) for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")}


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith(f"{Model.__module__.rpartition('.')[0]}.")


def _family(base: Any) -> list[type]:
    return [base, *(kind for child in base.__subclasses__() for kind in _family(child))]


def record_types(settings: type) -> dict[str, Any]:
    """All that is rebuilt by calling it with keywords. A file knows them by their bare names."""
    kinds = Model, settings, *_family(Elements), *_family(Collider)[1:]
    return {kind.__name__: kind for kind in kinds if is_ours(kind) and not inspect.isabstract(kind)}


def _arguments_of(collider: Collider) -> dict[str, Any]:
    given = {name: v.as_matrix() if hasattr(v, "as_matrix") else v for name, v in collider._given.items()}
    if isinstance(collider, MeshCollider):  # All that it takes from its mesh.
        given["mesh"] = {"points": collider._points, "faces": collider._triangles}
    return given | {"identity": collider._identity}


def _collider(kind: Any, identity: uuid.UUID, **given: Any) -> Collider:
    if not isinstance(identity, uuid.UUID):
        raise TypeError("a collider has no identity")
    if kind is MeshCollider:
        given["mesh"] = Mesh(given["mesh"]["points"], faces=given["mesh"]["faces"])
    vars(collider := kind(**given))["_identity"] = identity
    return collider


class Encoder:
    """Gathers the `arrays`, and the names of the user's `functions`, that its nodes refer to."""

    def __init__(self, records: Mapping[str, type]) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.functions: list[str] = []
        self._records = records
        self._seen: dict[int, tuple[int, dict[str, Any], Any]] = {}

    def node(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"type": "float", "value": repr(value)}
        if type(value) is list:
            return [self.node(part) for part in value]
        if id(value) in self._seen:
            number, node, _ = self._seen[id(value)]
            return {"type": "same", "value": node.setdefault("id", number)}
        node = dict(zip(("type", "value"), self._typed(value), strict=True))
        self._seen[id(value)] = len(self._seen), node, value  # Held, or its id could be used again.
        return node

    def _typed(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.name in _DTYPES:
            if isinstance(value, np.generic):
                return "scalar", [value.dtype.name, self.node(value.item())]
            self.arrays[name := f"array_{len(self.arrays)}"] = value
            return "array", name
        if isinstance(value, np.dtype) and value.name in _DTYPES:
            return "dtype", value.name
        if type(value) is tuple:
            return "tuple", self.node(list(value))
        if type(value) is dict:
            return "dict", self.node([list(pair) for pair in value.items()])
        if isinstance(value, uuid.UUID):
            return "uuid", value.hex
        if inspect.isfunction(value):
            self.functions.append(value.__name__)
            return "function", len(self.functions) - 1
        name, fields = self._record(value)
        return name, {field: self.node(part) for field, part in fields.items()}

    def _record(self, value: Any) -> tuple[str, dict[str, Any]]:
        kinds = type(value).__mro__ if isinstance(value, Collider) else [type(value)]
        if not (names := [kind.__name__ for kind in kinds if self._records.get(kind.__name__) is kind]):
            raise TypeError(f"a checkpoint can't hold a {type(value).__name__}")
        if isinstance(value, Collider):
            return names[0], _arguments_of(value)
        if dataclasses.is_dataclass(value):
            return names[0], {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        return names[0], value._asdict()


class Decoder:
    """Takes nodes in the order in which they were made."""

    def __init__(
        self, records: Mapping[str, Any], arrays: Mapping[str, np.ndarray], functions: Sequence[Function]
    ) -> None:
        self._records, self._arrays, self._functions = records, arrays, functions
        self._seen: dict[int, Any] = {}
        self.models: list[Model] = []

    def value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.value(part) for part in node]
        if not isinstance(node, dict):
            return node
        value = self._typed(node["type"], node["value"])
        if "id" in node:
            self._seen[node["id"]] = value
        return value

    def _typed(self, name: str, content: Any) -> Any:
        match name:
            case "same":
                return self._seen[content]
            case "float":
                return float(content)
            case "scalar":
                return _DTYPES[content[0]].type(self.value(content[1]))
            case "array":
                return (array := self._arrays[content]).astype(_DTYPES[array.dtype.name], copy=False)
            case "dtype":
                return _DTYPES[content]
            case "tuple":
                return tuple(self.value(content))
            case "dict":
                return dict(self.value(content))
            case "uuid":
                return uuid.UUID(content)
            case "function":
                return self._functions[content]
        if (kind := self._records.get(name)) is None:
            raise ValueError(f"it holds a {name!r}, which this colorsweep does not know")
        fields = {field: self.value(part) for field, part in content.items()}
        if kind is Model:
            renamed = {"_parts": "parts", "_elements": "num_elements", "_copies": "copy_numbers"}
            fields = {renamed.get(field, field): part for field, part in fields.items()}
        if issubclass(kind, Collider):
            return _collider(kind, **fields)
        if issubclass(kind, Elements):
            _require_rows(name, fields["indices"], fields.values())
        record = kind(**fields)
        self.models += [record] * (kind is Model)
        return record


def _require_rows(name: str, indices: Any, fields: Iterable[Any]) -> None:
    """Before a model merges them. It checks the highest index itself."""
    if not (isinstance(indices, np.ndarray) and indices.ndim == 2 and indices.dtype.kind == "i"):
        raise ValueError(f"its {name} are not rows of indices")
    if indices.min(initial=0) < 0:
        raise ValueError(f"its {name} have a negative index")
    if any(isinstance(field, np.ndarray) and field.shape[:1] != indices.shape[:1] for field in fields):
        raise ValueError(f"its {name} have an array without a row for each")
