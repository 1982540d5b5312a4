"""What every kind of element has. Solvers loop over a model's kinds, and know none by name."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .corners import Corners
from .load import Loads
from .potential import Potentials
from .projection import Constraints


class Surface(NamedTuple):
    """What can collide: triangles, and lines unless both their ends are on a triangle or `inside` a body."""

    triangles: np.ndarray = np.empty((0, 3), np.int32)
    lines: np.ndarray = np.empty((0, 2), np.int32)
    inside: np.ndarray = np.empty(0, np.int32)


class Deformation(NamedTuple):
    """Of triangles or tetrahedra, with a row for each.

    Attributes:
        gradients: F, of shape (3, 2) or (3, 3).
        virials: The Cauchy stress times the present area or volume.
        measures: The area or volume at rest. It is 0 for an element that only adds stress to another.
    """

    owners: Any
    gradients: np.ndarray
    virials: np.ndarray
    measures: np.ndarray


@dataclass(frozen=True, eq=False)
class Elements(ABC):
    """Elements of one kind. Each array field has a row for each. `points` are the model's, at rest.

    Attributes:
        owners: The face or cell of the mesh that each is part of, if it has a strain and a stress.
    """

    indices: np.ndarray
    owners: Any = field(default=None, kw_only=True)

    is_material: ClassVar[bool] = True
    """Whether it joins near neighbors into one body."""

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @abstractmethod
    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        """In joules. It defines the material: the three forms below are tested against it."""

    @abstractmethod
    def constraints(self, points: np.ndarray) -> Iterable[Constraints]: ...

    @abstractmethod
    def corners(self, points: np.ndarray) -> Iterable[Corners]: ...

    @abstractmethod
    def potentials(self, points: np.ndarray) -> Iterable[Potentials]: ...

    @abstractmethod
    def stiffness(self, points: np.ndarray) -> np.ndarray:
        """In N/m, for each element or for each corner: roughly the trace of a corner's Hessian at rest."""

    def loads(self, points: np.ndarray) -> Iterable[Loads]:
        return ()

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation | None:
        return None

    def surface(self, points: np.ndarray) -> Surface:
        return Surface()

    def surface_at_rest(self, points: np.ndarray) -> np.ndarray:
        """The corners of each of the surface's triangles, in its shape at rest."""
        return points[self.surface(points).triangles]

    def anchors(self) -> np.ndarray:
        """The particles that these elements may tie to a place in the world."""
        return np.empty(0, np.int32)

    def as_layer(self, number: int) -> Self:
        """For a kind whose neighbors interact, these elements kept apart from other layers'."""
        return self

    def as_projected(self) -> Self:
        """For a kind that XPBD takes as another material, one with that material's energy and stress."""
        return self

    def at(self, points: np.ndarray, time: float) -> "Elements":
        """For a kind that changes as time goes by, these elements as they are then."""
        return self

    def with_thickness(self, thickness: float) -> Self:
        """For a kind that would fight self-collision, these elements leaving it that much room."""
        return self

    def for_pins(self, points: np.ndarray, pins: np.ndarray, parts: Iterable["Elements"]) -> Self:
        """For a kind that depends on the model's pins, these elements for those."""
        return self

    def taking(self, rows: np.ndarray) -> Self:
        fields = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return dataclasses.replace(self, **fields)


class FaceLoads(Elements):
    """A kind that only pushes on triangles, by its `loads`."""

    is_material = False

    def constraints(self, points: np.ndarray) -> Iterable[Constraints]:
        return ()

    def corners(self, points: np.ndarray) -> Iterable[Corners]:
        return ()

    def potentials(self, points: np.ndarray) -> Iterable[Potentials]:
        return ()

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        return np.zeros(len(self.indices))


def stored(values: np.ndarray, compliance: np.ndarray) -> float:
    """The sum of value**2 / (2 * compliance). What is rigid stores nothing."""
    return float(np.sum(values**2 / np.where(compliance > 0, compliance, np.inf)) / 2)


def merged(parts: Iterable[Elements]) -> tuple[Elements, ...]:
    """Parts that differ only in their rows, as one."""
    alike: dict[Any, list[Elements]] = {}
    for part in parts:
        if len(part.indices):
            key = (
                value.shape[1:] if isinstance(value, np.ndarray) else value for value in vars(part).values()
            )
            alike.setdefault((type(part), *key), []).append(part)
    return tuple(_joined(group) for group in alike.values())


def _joined(parts: list[Elements]) -> Elements:
    names = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
    return dataclasses.replace(parts[0], **{n: np.concatenate([vars(p)[n] for p in parts]) for n in names})
