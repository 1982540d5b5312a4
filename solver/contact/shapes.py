"""Colliders: shapes that the model can't enter."""

import copy
import inspect
import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import checked_vector, real_number, real_numbers
from ...arrays.rows import frozen
from ...meshes.foreign import MeshLike, as_mesh
from ...meshes.mesh import checked_points
from ...meshes.volumes import surface_of
from ...runtime.compiling import Function
from ...runtime.devices import host_view
from ...runtime.snapshots import python_function, snapshot
from . import distances

# A face may sink in by this share of a shape's size. Then fine meshes on round shapes need no face contacts.
_SINK_SHARE = 1e-3
# A SignedDistance has no size that we know, so its resolution is divided by this instead.
_SINKS_PER_RESOLUTION = 10
# A particle that sinks in by this share of the way to a shape's middle is still nearest to where it came in.
_SAFE_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Geometry:
    """A collider's shape, and where its attributes put it.

    Attributes:
        signed_distance: A function from `distances`, or None for a mesh.
        size: The four numbers that this function takes.
        sink_depth: How deep the model's faces may sink in, beyond half the thickness.
        safe_depth: How deep a particle may sink in, and still be sure to leave the way it came.
        skeleton: The half axis, the radius and the half sides, as `skeletons` describes them, and a zero.
        shortest_sinking_edge: A face whose edges are all shorter than this can't sink in deeper.
        points: A mesh's vertices in its own axes. An analytic shape has none.
        triangles: A mesh's triangles, likewise.
    """

    signed_distance: Function | None
    position: np.ndarray = field(default_factory=lambda: np.zeros(3))
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    size: np.ndarray = field(default_factory=lambda: np.zeros(4))
    sink_depth: float = 0.0
    safe_depth: float = float(distances.FAR_AWAY)
    skeleton: np.ndarray = field(default_factory=lambda: np.zeros(8))
    shortest_sinking_edge: float = float(distances.FAR_AWAY)
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    triangles: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int32))

    @property
    def is_mesh(self) -> bool:
        return self.signed_distance is None


class ColliderDefinition(NamedTuple):
    """All that a collider's arguments say, checked. Assigning to any of them makes a new definition.

    Attributes:
        arguments: The arguments of the shape's constructor, by name.
    """

    geometry: Geometry
    friction: float
    thickness: float
    arguments: dict[str, Any]


def checked_rotation(rotation: Any) -> np.ndarray:
    """Return the matrix of a user's rotation, which is a matrix, a SciPy Rotation, or None for none."""
    matrix = rotation.as_matrix() if hasattr(rotation, "as_matrix") else rotation
    matrix = np.eye(3) if matrix is None else host_view(matrix, "rotation").astype(float)
    if (
        matrix.shape != (3, 3)
        or not np.allclose(matrix @ matrix.T, np.eye(3), atol=1e-5)
        or np.linalg.det(matrix) < 0
    ):
        raise ValueError("rotation must be a 3 x 3 rotation matrix, or a SciPy Rotation")
    return matrix


def _kept_argument(name: str, value: Any) -> Any:
    """Return an argument as its attribute holds it. Arrays are read-only, since no edit would be noticed."""
    is_array = hasattr(value, "__iter__") and not hasattr(value, "as_matrix") and name != "mesh"
    return frozen(host_view(value, name).copy()) if is_array else value


def _capsule_geometry(middle: np.ndarray, half_axis: np.ndarray, radius: float, thickness: float) -> Geometry:
    """Return the geometry of a capsule, which is a sphere if its axis is zero."""
    sink_depth = _SINK_SHARE * radius
    # Corners are kept at the whole thickness, and so have half of it to spare.
    deepest_sag = sink_depth + real_number(thickness, "thickness", zero=True) / 2
    return Geometry(
        distances.capsule,
        position=middle,
        size=np.array([*half_axis, radius], float),
        sink_depth=sink_depth,
        safe_depth=_SAFE_SHARE * radius,
        skeleton=np.array([*half_axis, radius, 0, 0, 0, 0], float),
        # A triangle with edges of length L and its corners on a ball of radius R sags by L**2 / (6 R).
        shortest_sinking_edge=math.sqrt(6 * radius * deepest_sag),
    )


class Collider:
    """The base of the shapes. Its arguments are attributes, and a simulation's next step sees a new value.

    `move_collider` moves it within one simulation only.

    Args:
        friction: Coulomb's coefficient, both static and sliding.
        thickness: How far from the surface the model stays. With an analytic shape, faces may take half.
    """

    friction: float
    thickness: float
    _definition: ColliderDefinition
    _lineage: tuple[uuid.UUID, ...]

    def __new__(cls, *args: Any, **options: Any) -> Self:
        # This is not in the constructor, which runs again for every assignment.
        collider = super().__new__(cls)
        collider._lineage = (uuid.uuid4(),)
        return collider

    def _define(self, geometry: Geometry, **arguments: Any) -> None:
        """Finish a shape's constructor. Its arguments become attributes, once all have been checked."""
        friction = real_number(arguments["friction"], "friction", zero=True)
        thickness = real_number(arguments["thickness"], "thickness", zero=True)
        kept = {name: _kept_argument(name, value) for name, value in arguments.items()}
        vars(self).update(kept, _definition=ColliderDefinition(geometry, friction, thickness, kept))

    def _construct(self, arguments: dict[str, Any]) -> None:
        """Run the constructor of our own shape again. That of a user's subclass may take other arguments."""
        shape: Any = next(kind for kind in type(self).__mro__ if Collider in kind.__bases__)
        shape.__init__(self, **arguments)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_definition" in vars(self) and name in self._definition.arguments:
            self._construct(self._definition.arguments | {name: value})
        elif name in ("position", "rotation"):
            raise AttributeError(f"a {type(self).__name__} has no {name} of its own; use move_collider")
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        # A geometry may hold a closure, which can't be pickled, so a copy makes its own from the arguments.
        state = dict(vars(self))
        state["_arguments"] = state.pop("_definition").arguments
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lineage = (uuid.uuid4(), *self._lineage)
        self._construct(vars(self).pop("_arguments"))


def definition_of(collider: Collider) -> ColliderDefinition:
    """Return a collider's definition. It is the same object until one of the arguments is assigned."""
    return collider._definition


def geometry_of(collider: Collider) -> Geometry:
    """Return a collider's shape, and where its attributes put it."""
    return collider._definition.geometry


def lineage_of(collider: Collider) -> tuple[uuid.UUID, ...]:
    """Return a collider's identity, then that of the one it is a copy of, that of its original, and so on."""
    return collider._lineage


def set_lineage(collider: Collider, lineage: Sequence[uuid.UUID]) -> None:
    """Make a collider stand for the one that has this lineage."""
    if not lineage or not all(isinstance(identity, uuid.UUID) for identity in lineage):
        raise TypeError("a collider has no identity")
    collider._lineage = tuple(lineage)


class Plane(Collider):
    """All that lies behind the plane through `point` with that `normal`. The default is the ground, y < 0.

    `friction` and `thickness` are as for `Collider`.
    """

    def __init__(
        self,
        point: ArrayLike = (0, 0, 0),
        normal: ArrayLike = (0, 1, 0),
        *,
        friction: float = 0.3,
        thickness: float = 0.0,
    ) -> None:
        direction = checked_vector(normal, "normal")
        length = math.hypot(*direction)
        if not length:
            raise ValueError("normal must not be zero")
        geometry = Geometry(
            distances.plane, position=checked_vector(point, "point"), size=np.append(direction / length, 0.0)
        )
        self._define(geometry, point=point, normal=normal, friction=friction, thickness=thickness)


class Sphere(Collider):
    """A solid ball.

    `friction` and `thickness` are as for `Collider`.
    """

    def __init__(
        self, center: ArrayLike, radius: float, *, friction: float = 0.3, thickness: float = 0.0
    ) -> None:
        checked_radius = real_number(radius, "radius")
        geometry = _capsule_geometry(checked_vector(center, "center"), np.zeros(3), checked_radius, thickness)
        self._define(geometry, center=center, radius=radius, friction=friction, thickness=thickness)


class Capsule(Collider):
    """All within `radius` of the segment from `start` to `end`. Its position is the middle.

    `friction` and `thickness` are as for `Collider`.
    """

    def __init__(
        self,
        start: ArrayLike,
        end: ArrayLike,
        radius: float,
        *,
        friction: float = 0.3,
        thickness: float = 0.0,
    ) -> None:
        first = checked_vector(start, "start")
        last = checked_vector(end, "end")
        checked_radius = real_number(radius, "radius")
        geometry = _capsule_geometry((first + last) / 2, (last - first) / 2, checked_radius, thickness)
        self._define(geometry, start=start, end=end, radius=radius, friction=friction, thickness=thickness)


class Box(Collider):
    """A solid box, with sides of the lengths `size`, turned about its center by `rotation`.

    `friction` and `thickness` are as for `Collider`.
    """

    def __init__(
        self,
        center: ArrayLike,
        size: ArrayLike,
        *,
        rotation: Any = None,
        friction: float = 0.3,
        thickness: float = 0.0,
    ) -> None:
        half_sides = real_numbers(size, "size", 3) / 2
        radius = float(half_sides.min())
        sink_depth = _SINK_SHARE * radius
        geometry = Geometry(
            distances.box,
            position=checked_vector(center, "center"),
            rotation=checked_rotation(rotation),
            size=np.append(half_sides, 0.0),
            sink_depth=sink_depth,
            safe_depth=_SAFE_SHARE * radius,
            skeleton=np.array([0, 0, 0, radius, *(half_sides - radius), 0]),
            shortest_sinking_edge=sink_depth,  # At a corner, a face can sink in by about its own size.
        )
        self._define(
            geometry, center=center, size=size, rotation=rotation, friction=friction, thickness=thickness
        )


class SignedDistance(Collider):
    """All where `function(x, y, z)` is negative. It is compiled for the solver's device, as for `arrays.map`.

    Normals come from differences over `resolution` meters. Its position is the origin.

    >>> bowl = SignedDistance(lambda x, y, z: 1 - math.sqrt(x * x + y * y + z * z))
    """

    def __init__(
        self,
        function: Callable[[float, float, float], float],
        *,
        resolution: float = 1e-3,
        friction: float = 0.3,
        thickness: float = 0.0,
    ) -> None:
        function = python_function(function, "a signed distance")
        inspect.signature(function).bind(0.0, 0.0, 0.0)  # This raises unless it takes three numbers.
        step = real_number(resolution, "resolution")
        sink_depth = step / _SINKS_PER_RESOLUTION
        geometry = Geometry(
            distances.from_level_set(snapshot(function)),
            size=np.array([step, 0, 0, 0], float),
            sink_depth=sink_depth,
            safe_depth=_SAFE_SHARE * step,
            shortest_sinking_edge=sink_depth,
        )
        self._define(
            geometry, function=function, resolution=resolution, friction=friction, thickness=thickness
        )


class MeshCollider(Collider):
    """A mesh's triangles, or the outside of its cells. It has two sides, and may be open or cross itself.

    Its position is the origin. `move_collider` can move it rigidly, and give it other points.

    `friction` and `thickness` are as for `Collider`.

    >>> from colorsweep.meshes import grid
    >>> floor = MeshCollider(grid(2, plane="xz"), friction=0.5)
    """

    mesh: Any

    def __init__(self, mesh: MeshLike, *, friction: float = 0.3, thickness: float = 0.002) -> None:
        mesh = copy.deepcopy(as_mesh(mesh, "MeshCollider"))  # The caller may go on to pose theirs.
        if mesh.points is None:
            raise ValueError("a MeshCollider needs a mesh with points, not a graph")
        points = frozen(checked_points(mesh.points, "the collider's points").copy())
        parts = [mesh.triangles]
        if len(mesh.cells):
            outside, _ = surface_of(mesh)
            parts.append(outside.triangles)
        triangles = np.vstack(parts)
        has_three_vertices = (np.diff(np.sort(triangles, axis=1), axis=1) > 0).all(axis=1)
        if not has_three_vertices.any():
            raise ValueError("a MeshCollider needs triangles, and this mesh has none")
        geometry = Geometry(signed_distance=None, points=points, triangles=triangles)
        self._define(geometry, mesh=mesh, friction=friction, thickness=thickness)
