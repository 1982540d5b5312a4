"""What every kind of element has. Solvers loop over a model's kinds, and know none by name."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .corners import Corners, derived_corners
from .load import Loads
from .patches import Patches
from .potential import NEARLY_RIGID, Potentials
from .projection import Constraints
from .summed import Summed


class Surface(NamedTuple):
    """The parts of some elements that can collide.

    Attributes:
        triangles: Rows of three particles.
        lines: Rows of two particles. A line is left out if both its ends are on a triangle or `inside`.
        inside: The particles of a solid body.
    """

    triangles: np.ndarray = np.empty((0, 3), np.int32)
    lines: np.ndarray = np.empty((0, 2), np.int32)
    inside: np.ndarray = np.empty(0, np.int32)


class Deformation(NamedTuple):
    """How some triangles or tetrahedra are deformed, with a row for each.

    Attributes:
        F: The deformation gradients, each of shape (3, 2) or (3, 3).
        rest_measures: The area or volume at rest. It is 0 for an element that only adds stress to another.
        rows: Selects the elements that these are. By default they are all.
    """

    F: np.ndarray
    rest_measures: np.ndarray
    rows: np.ndarray | slice = slice(None)


@dataclass(frozen=True, eq=False)
class Elements(ABC):
    """Elements of one kind. Each array field has a row for each element.

    Checkpoints store the names of the subclasses and of their fields, so those must not change.

    A kind defines its material in `potentials`, and gives XPBD its `constraints`. Its corners, energy, stress
    and stiffness are derived from the potentials. In every method, `points` are the model's (n, 3) positions
    at rest, and `positions` are those of a deformed shape.

    Attributes:
        indices: The particles of each element.
        owners: The face or cell of the mesh that each is part of, if it has a strain and a stress.
    """

    indices: np.ndarray
    owners: np.ndarray | None = field(default=None, kw_only=True)

    is_material: ClassVar[bool] = True
    """Whether the kind joins near neighbors into one body."""
    peak_over_trace: ClassVar[float] = 1.0
    """The share of an element's `stiffness`, over all its corners, that its stiffest mode has."""
    needs_implicit: ClassVar[bool] = False
    """Whether XPBD and VBD refuse the kind."""
    adjustable: ClassVar[tuple[str, ...]] = ()
    """The fields of which a running simulation takes new values by an upload."""

    @property
    def name(self) -> str:
        """The plural by which a model's `repr` calls these elements."""
        return type(self).__name__.lower()

    # Every kind writes these two.

    @abstractmethod
    def potentials(self, points: np.ndarray) -> Iterable[Potentials]:
        """Return the elements as Implicit takes them. This is the definition of the material."""

    @abstractmethod
    def constraints(self, points: np.ndarray) -> Iterable[Constraints]:
        """Return the elements as XPBD takes them."""

    # These are derived from the potentials. Only `corners` compiles anything.

    def corners(self, points: np.ndarray) -> Iterable[Corners]:
        """Return the elements as VBD takes them."""
        for potentials in self.potentials(points):
            for slot in range(potentials.potential.particles):
                yield derived_corners(potentials, slot)

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        """Return the energy of all the elements, in joules. What is rigid stores none."""
        every = self.with_rigid_compliance(np.inf).potentials(points)
        return sum((potentials.energy(positions) for potentials in every), 0.0)

    def virials(self, points: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the (3, 3) Cauchy stress times the present area or volume, for each row of `deformation`.

        It is NaN for a rigid element, whose shape doesn't tell its stress. This default is for a kind that
        has one `Potentials`.
        """
        (potentials,) = self.with_rigid_compliance(np.nan).potentials(points)
        return potentials.virials(positions)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return roughly the trace of a corner's Hessian at rest, in N/m, for each element or each corner.

        It may be infinite. Every solver asks for it, so it must compile nothing. This default is for a kind
        that has one `Potentials`.
        """
        (potentials,) = self.with_rigid_compliance(NEARLY_RIGID).potentials(points)
        return potentials.hessian_traces(points)

    # These are optional.

    def summed(self, points: np.ndarray) -> Iterable[Summed]:
        """Return the constraints on sums over many of the elements."""
        return ()

    def loads(self, points: np.ndarray) -> Iterable[Loads]:
        """Return the loads that the elements put on triangles."""
        return ()

    def spread_pressure(self, patches: Patches) -> Patches:
        """Return some triangles under pressure, with any that stand for this kind's faces replaced."""
        return patches

    def simplices(self) -> np.ndarray | None:
        """Return the corners of each element, for triangles or tetrahedra that can carry other points."""
        return None

    def interpolation(
        self, points: np.ndarray, rows: np.ndarray, targets: np.ndarray, L: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the particles that carry each target, and their weights.

        The targets have the barycentric coordinates `L` in those `rows` of `simplices`.
        """
        return self.indices[rows], L

    def load_magnitudes(self, points: np.ndarray) -> np.ndarray | None:
        """Return the newtons of each element's load, for a kind whose load may far exceed a body's weight."""
        return None

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation | None:
        """Return how the elements are deformed, for a kind that has a strain and a stress."""
        return None

    def surface(self, points: np.ndarray) -> Surface:
        """Return the triangles and lines that can collide."""
        return Surface()

    def surface_at_rest(self, points: np.ndarray) -> np.ndarray:
        """Return the (m, 3, 3) corners of the surface's triangles, each in its shape at rest."""
        return points[self.surface(points).triangles]

    def anchors(self) -> np.ndarray:
        """Return the particles that these elements may tie to a place in the world."""
        return np.empty(0, np.int32)

    def as_layer(self, number: int) -> Self:
        """Return these elements kept apart from those of other layers, if neighboring elements interact."""
        return self

    def with_soft_slivers(self, points: np.ndarray) -> Self:
        """Return these elements with any slivers softened as `slivers.py` says, or else themselves."""
        return self

    def bending_stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return the part of `stiffness`, for each element, that its constraints of bending have."""
        return np.zeros(len(self.indices))

    def at(self, points: np.ndarray, time: float) -> "Elements":
        """Return these elements as they are after `time` seconds, for a kind that changes with time."""
        return self

    def with_thickness(self, thickness: float) -> Self:
        """Return these elements leaving that much room for self-collision, if they would fight it."""
        return self

    def for_pins(self, points: np.ndarray, pins: np.ndarray, parts: Iterable["Elements"]) -> Self:
        """Return these elements for a model of those `pins` and `parts`, if they depend on the pins."""
        return self

    # These serve every kind as they are.

    def taking(self, rows: np.ndarray) -> Self:
        """Return the elements that `rows`, a mask or a list of indices, selects."""
        return dataclasses.replace(self, **{name: array[rows] for name, array in arrays_of(self).items()})

    def is_rigid(self) -> bool:
        """Return whether any field named `*compliance` has a zero."""
        return any(not array.all() for name, array in arrays_of(self).items() if name.endswith("compliance"))

    def with_rigid_compliance(self, compliance: float) -> Self:
        """Return these elements with `compliance` for every zero in a field named `*compliance`.

        XPBD takes zero compliance, but `potentials` refuses it. This lets results be derived even so.
        """
        changes = {
            name: np.where(array > 0, array, compliance)
            for name, array in arrays_of(self).items()
            if name.endswith("compliance")
        }
        return dataclasses.replace(self, **changes)


class Immaterial(Elements):
    """A kind that gives the sweeps and the matrix no elements of its own."""

    is_material = False

    def potentials(self, points: np.ndarray) -> Iterable[Potentials]:
        return ()

    def constraints(self, points: np.ndarray) -> Iterable[Constraints]:
        return ()

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        return np.zeros(len(self.indices))


class FaceLoads(Immaterial):
    """A kind that only pushes on triangles."""

    @abstractmethod
    def loads(self, points: np.ndarray) -> Iterable[Loads]:
        """Return the loads that the elements put on triangles."""


class SummedElements(Immaterial):
    """A kind whose elements are the pieces of constraints on sums. It writes only `summed`."""

    @abstractmethod
    def summed(self, points: np.ndarray) -> Iterable[Summed]:
        """Return the constraints on sums over many of the elements."""

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        return sum((summed.energy(positions) for summed in self.summed(points)), 0.0)


def arrays_of(part: Elements) -> dict[str, Any]:
    """Return the fields that have a row for each element, by name."""
    return {name: value for name, value in vars(part).items() if isinstance(value, np.ndarray)}


def merging_key(part: Elements) -> Hashable:
    """Return a key that is equal for parts that differ only in their rows."""
    fields = [value.shape[1:] if isinstance(value, np.ndarray) else value for value in vars(part).values()]
    return type(part), tuple(fields)


def _concatenated(parts: list[Elements]) -> Elements:
    """Return one part that has the rows of all of `parts`."""
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays_of(parts[0])}
    return dataclasses.replace(parts[0], **arrays)


def merged(parts: Iterable[Elements]) -> tuple[Elements, ...]:
    """Return the parts without the empty ones, and with those that differ only in their rows made one."""
    groups: dict[Hashable, list[Elements]] = {}
    for part in parts:
        if len(part.indices):
            groups.setdefault(merging_key(part), []).append(part)
    return tuple(_concatenated(group) for group in groups.values())
