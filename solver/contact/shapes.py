"""Colliders: shapes that the model can't enter."""

import copy
import functools
import inspect
import math
import uuid
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import checked_vector, real_number, real_numbers
from ...arrays.rows import frozen
from ...meshes.foreign import MeshLike, as_mesh
from ...meshes.mesh import checked_points
from ...meshes.volumes import surface_of
from ...runtime.compiling import Function, inline
from ...runtime.devices import host_view
from ...runtime.intrinsics import like
from ...runtime.snapshots import python_function, snapshot
from ..vectors import ONE, TINY, ZERO, Vector, add_scaled, dot, quotient, scale

_FAR = np.float32(1e15)
# A face may sink in by this share of a shape's size. Then fine meshes on round shapes need no face contacts.
_SLACK = 1e-3


def checked_rotation(rotation: Any) -> np.ndarray:
    matrix = rotation.as_matrix() if hasattr(rotation, "as_matrix") else rotation
    matrix = np.eye(3) if matrix is None else host_view(matrix, "rotation").astype(float)
    if (
        matrix.shape != (3, 3)
        or not np.allclose(matrix @ matrix.T, np.eye(3), atol=1e-5)
        or np.linalg.det(matrix) < 0
    ):
        raise ValueError("rotation must be a 3 x 3 rotation matrix, or a SciPy Rotation")
    return matrix


# Each gives the signed distance and the outward normal at a point in the collider's own frame.


@inline
def _plane(point: Vector, size: Any) -> tuple[Any, Vector]:
    return dot(point, size[:3]), size[:3]


@inline
def _capsule(point: Vector, size: Any) -> tuple[Any, Vector]:
    half = size[:3]
    away = add_scaled(point, -min(max(quotient(dot(point, half), dot(half, half)), -ONE), ONE), half)
    length = math.sqrt(dot(away, away))
    x, y, z = scale(quotient(ONE, length), away)
    return length - size[3], (x, y if length > TINY else ONE, z)


@inline
def _box(point: Vector, size: Any) -> tuple[Any, Vector]:
    x, y, z = abs(point[0]) - size[0], abs(point[1]) - size[1], abs(point[2]) - size[2]
    distance, away = max(x, max(y, z)), (max(x, ZERO), max(y, ZERO), max(z, ZERO))
    length = math.sqrt(dot(away, away))
    if length > TINY:
        distance, away = length, scale(ONE / length, away)
    else:
        by_x, by_y = x == distance, y == distance
        away = like(x, by_x), like(x, by_y and not by_x), like(x, not (by_x or by_y))
    signed = (
        math.copysign(away[0], point[0]),
        math.copysign(away[1], point[1]),
        math.copysign(away[2], point[2]),
    )
    return distance, signed


@functools.cache
def _with_normal(distance: Function) -> Function:
    @inline
    def users_shape(point: Vector, size: Any) -> tuple[Any, Vector]:
        (x, y, z), step = point, size[0]
        slope = (
            like(x, distance(x + step, y, z) - distance(x - step, y, z)),
            like(x, distance(x, y + step, z) - distance(x, y - step, z)),
            like(x, distance(x, y, z + step) - distance(x, y, z - step)),
        )
        # Dividing by the slope makes any function that vanishes on the surface a distance near it.
        per_slope = quotient(ONE, math.sqrt(dot(slope, slope)))
        if per_slope == ZERO:  # A truncated field is flat away from its surface, and pushes no way.
            return like(x, _FAR), slope
        return like(x, distance(x, y, z)) * (step + step) * per_slope, scale(per_slope, slope)

    return users_shape


def _round(radius: float, thickness: float) -> tuple[float, float]:
    """A triangle with edges of L and its corners on a ball sinks in by L**2 / (6 R)."""
    depth = _SLACK * radius + real_number(thickness, "thickness", zero=True) / 2
    return _SLACK * radius, math.sqrt(6 * radius * depth)


class Collider:
    """The base of the shapes. Its arguments are attributes, and a simulation's next step sees a new value.

    `move_collider` moves it within one simulation only.

    Args:
        friction: Coulomb's coefficient, both static and sliding.
        thickness: How far from the surface the model stays. With an analytic shape, faces may take half.
    """

    friction: float
    thickness: float
    _shape: Function | None
    _position: np.ndarray
    _rotation: np.ndarray
    _numbers: np.ndarray
    _given: dict[str, Any]
    _identity: uuid.UUID
    _ancestors: tuple[uuid.UUID, ...] = ()
    """The identities of the collider that this one is a copy of, of that one's original, and so on."""

    def __new__(cls, *args: Any, **options: Any) -> Self:
        vars(self := super().__new__(cls))["_identity"] = uuid.uuid4()
        return self

    def _define(self, scope: dict[str, Any], shape: Any, position: np.ndarray, size: Any, faces: Any) -> None:
        """`scope` is the constructor's, whose arguments become attributes.

        `faces` is how deep a face may sink in, and the shortest edge with which it could sink deeper.
        """
        given = {name: scope[name] for name in inspect.signature(self._constructor()).parameters}
        surface = [real_number(given[name], name, zero=True) for name in ("friction", "thickness")]
        kept = {
            name: frozen(host_view(v, name).copy())
            if hasattr(v, "__iter__") and not hasattr(v, "as_matrix") and name != "mesh"
            else v
            for name, v in given.items()
        }
        pose = {"_position": position, "_rotation": checked_rotation(given.get("rotation"))}
        vars(self).update(
            kept, **pose, _shape=shape, _numbers=np.array([*size, *surface, *faces], float), _given=kept
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_given", ()):
            self._constructor()(**self._given | {name: value})
        elif name in ("position", "rotation"):
            raise AttributeError(f"a {type(self).__name__} has no {name} of its own; use move_collider")
        else:
            super().__setattr__(name, value)

    def _constructor(self) -> Any:
        """That of our own shape, since a subclass's may take other arguments."""
        return next(kind for kind in type(self).__mro__ if Collider in kind.__bases__).__init__.__get__(self)  # type: ignore[misc]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_shape"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        ancestors = state["_identity"], *state.get("_ancestors", ())
        vars(self).update(state, _identity=uuid.uuid4(), _ancestors=ancestors)
        self._constructor()(**self._given)


class Plane(Collider):
    """All that lies behind the plane through `point`. The default is the ground, y < 0."""

    def __init__(
        self,
        point: ArrayLike = (0, 0, 0),
        normal: ArrayLike = (0, 1, 0),
        *,
        friction: float = 0.3,
        thickness: float = 0.0,
    ) -> None:
        if not (length := math.hypot(*(direction := checked_vector(normal, "normal")))):
            raise ValueError("normal must not be zero")
        self._define(locals(), _plane, checked_vector(point, "point"), [*direction / length, 0], (0, _FAR))


class Sphere(Collider):
    """A solid ball."""

    def __init__(
        self, center: ArrayLike, radius: float, *, friction: float = 0.3, thickness: float = 0.0
    ) -> None:
        size = [0, 0, 0, real_number(radius, "radius")]
        self._define(locals(), _capsule, checked_vector(center, "center"), size, _round(size[3], thickness))


class Capsule(Collider):
    """All within `radius` of the segment from `start` to `end`. Its position is the middle."""

    def __init__(
        self,
        start: ArrayLike,
        end: ArrayLike,
        radius: float,
        *,
        friction: float = 0.3,
        thickness: float = 0.0,
    ) -> None:
        first, last = checked_vector(start, "start"), checked_vector(end, "end")
        size = [*(last - first) / 2, real_number(radius, "radius")]
        self._define(locals(), _capsule, (first + last) / 2, size, _round(size[3], thickness))


class Box(Collider):
    """A solid box, with sides of the lengths `size`, turned about its center by `rotation`."""

    def __init__(
        self,
        center: ArrayLike,
        size: ArrayLike,
        *,
        rotation: Any = None,
        friction: float = 0.3,
        thickness: float = 0.0,
    ) -> None:
        half = [*real_numbers(size, "size", 3) / 2, 0]
        self._define(locals(), _box, checked_vector(center, "center"), half, [_SLACK * min(half[:3])] * 2)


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
        inspect.signature(function).bind(0.0, 0.0, 0.0)
        size = [real_number(resolution, "resolution"), 0, 0, 0]
        self._define(locals(), _with_normal(snapshot(function)), np.zeros(3), size, [size[0] / 10] * 2)


class MeshCollider(Collider):
    """A mesh's triangles, or the outside of its cells. It has two sides, and may be open or cross itself.

    Its position is the origin. `move_collider` can move it rigidly, and give it other points.

    >>> from colorsweep.meshes import grid
    >>> floor = MeshCollider(grid(2, plane="xz"), friction=0.5)
    """

    mesh: Any
    _points: np.ndarray
    _triangles: np.ndarray

    def __init__(self, mesh: MeshLike, *, friction: float = 0.3, thickness: float = 0.002) -> None:
        mesh = copy.deepcopy(as_mesh(mesh, "MeshCollider"))  # The caller may go on to pose theirs.
        if mesh.points is None:
            raise ValueError("a MeshCollider needs a mesh with points, not a graph")
        points = frozen(checked_points(mesh.points, "the collider's points").copy())
        triangles = np.vstack([mesh.triangles, *([surface_of(mesh)[0].triangles] if len(mesh.cells) else [])])
        if not (np.diff(np.sort(triangles, axis=1), axis=1) > 0).all(axis=1).any():
            raise ValueError("a MeshCollider needs triangles, and this mesh has none")
        self._define(locals(), None, np.zeros(3), [0] * 4, (0, _FAR))
        vars(self).update(_points=points, _triangles=triangles)
