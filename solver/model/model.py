"""What is simulated, apart from how."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import real_number, real_numbers
from ...arrays.rows import frozen, node_indices
from ...meshes.mesh import Mesh, checked_points
from ...runtime.compiling import Function
from ...runtime.snapshots import python_function
from ..elements.custom import Custom
from ..elements.geometry import distances
from ..elements.kind import Elements, Surface, merged
from ..elements.pressure import Pressure, chambers_of
from ..elements.spring import Springs
from ..elements.tendon import tendon_through
from ..elements.tether import Tethers
from ..elements.wind import Wind, in_still_air
from . import seams, stitches
from .arguments import checked_pairs, checked_parameters, checked_rows, require_gradients
from .embedding import embed, require_near
from .structure import Structure


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Particles at rest and what joins them, for any solver. It never changes.

    Start from `cloth` or `soft_body`; the methods and `combine` make new models.

    Attributes:
        points: (n, 3) rest positions, in meters.
        masses: Kilograms. A particle with no mass stays where it is.
        pins: The particles that only the caller moves.
    """

    points: np.ndarray
    masses: np.ndarray
    pins: np.ndarray
    # The fields below, `structure` and `with_elements` are for the solvers and the makers, and not for users.
    # Checkpoints store the names of all the fields.
    parts: Sequence[Elements]  # The elements, with those that differ only in their rows merged.
    num_elements: int = 0  # How many faces and cells the meshes had. Parts' `owners` refer to those.
    copy_numbers: np.ndarray | None = None  # Which copy each particle is in, or -1.

    def __post_init__(self) -> None:
        """Check the fields and freeze them. `dataclasses.replace` and unpickling come through here too."""
        points = checked_points(self.points)
        count = len(points)
        if any(part.indices.max(initial=-1) >= count for part in self.parts):
            raise ValueError(f"the model's elements need more than {count} points")
        masses = real_numbers(self.masses, "masses", count, zero=True)
        pins = node_indices(self.pins, "pins", count, may_repeat=True)
        points = frozen(points)
        merged_parts = merged(self.parts)
        parts = tuple(part.for_pins(points, pins, merged_parts) for part in merged_parts)
        vars(self).update(points=points, masses=frozen(masses), pins=frozen(pins), parts=parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @cached_property
    def structure(self) -> Structure:
        """What follows from the elements at rest, such as the connected bodies."""
        return Structure(self.points, self.parts)

    @cached_property
    def inverse_masses(self) -> np.ndarray:
        """The reciprocal of each mass, or zero for a particle that forces don't move."""
        inverses = np.divide(1, self.masses, out=np.zeros(len(self.masses)), where=self.masses > 0)
        inverses[self.pins] = 0
        return frozen(inverses)

    @property
    def rows(self) -> np.ndarray:
        """The particles of every constraint, padded with -1: all that the model couples.

        Color these rows to give XPBD a coloring, and their vertices to give VBD one.
        """
        return self.structure.rows

    def with_elements(self, part: Elements, replacing: type[Elements] | tuple[()] = ()) -> "Model":
        """Return this model plus `part`, and without any elements of the kind `replacing`."""
        kept = [each for each in self.parts if not isinstance(each, replacing)]
        return dataclasses.replace(self, parts=[*kept, part])

    def _surfaces(self) -> list[Surface]:
        return [part.surface(self.points) for part in self.parts]

    def with_springs(self, pairs: Any, stiffness: ArrayLike, *, rest: ArrayLike | None = None) -> "Model":
        """Return this model plus springs, of `stiffness` in N/m. `rest` defaults to their present lengths."""
        pairs = checked_pairs(pairs, "a spring", len(self.points))
        if len(pairs) == 0:
            return self
        if rest is None:
            rest_lengths = distances(self.points, pairs)
        else:
            rest_lengths = real_numbers(rest, "rest", len(pairs), zero=True)
        compliance = 1 / real_numbers(stiffness, "stiffness", len(pairs), infinite=True)
        return self.with_elements(Springs(pairs, compliance, rest_lengths))

    def with_seams(
        self,
        pairs: Any,
        duration: ArrayLike = 1.0,
        *,
        stiffness: ArrayLike | None = None,
        along: ArrayLike | None = None,
        angle: ArrayLike = 0.0,
    ) -> "Model":
        """Return this model plus stitches, which draw their ends together and then hold them.

        Where they join two boundaries of cloth, the closed seam resists bending as the cloth does. Each
        number may instead be one for each stitch.

        Args:
            pairs: Pairs of particles; or with `along`, rows of (vertex, start, end).
            duration: The seconds in which they close, from when a simulation first has them.
            stiffness: In N/m. By default it is that of the material around the softer end.
            along: The vertex is sewn to the point that is this share of the way from start to end.
            angle: The radians by which the seam is folded at rest, up to pi either way. A positive fold is
                a valley, as seen from the front of the face that the stitch's first vertex is on.
        """
        rows, along = stitches.checked_stitches(pairs, along, len(self.points))
        count = len(rows)
        if count == 0:
            return self
        is_default = stiffness is None
        if stiffness is None:
            stiffness = stitches.default_stiffness(rows, self.structure.stiffness)
        added = stitches.new_stitches(
            rows,
            along,
            compliance=1 / real_numbers(stiffness, "stiffness", count, infinite=True),
            duration=real_numbers(duration, "duration", count),
            angle=stitches.numbers_within(angle, "angle", count, -np.pi, np.pi),
        )
        return dataclasses.replace(
            self, parts=seams.sewn(self.points, self.parts, added, may_yield=is_default)
        )

    def seam_faces(self, positions: ArrayLike | None = None) -> np.ndarray:
        """Return (m, 3) thin triangles that fill the seams, to be drawn or saved with the mesh's own faces.

        They join the mesh's own vertices, and are wound as the faces beside them are. With `positions`, those
        of seams that are still open there are left out.
        """
        if positions is not None:
            positions = checked_points(positions, "positions")
            if positions.shape != self.points.shape:
                raise ValueError(f"positions must have shape {self.points.shape}, not {positions.shape}")
        return seams.bridges(self.points, self.parts, positions)

    def with_tethers(self, stretch: ArrayLike = 0.0) -> "Model":
        """Return this model with each particle in reach of its nearest pin, however few the substeps.

        Its reach is its distance along the surface at rest, times 1 + `stretch`. Tethers follow the pins
        when those are assigned.
        """
        count = len(self.points)
        particles = np.arange(count, dtype=np.int32)
        # These are the tethers of a model with no pins. The new model ties them to its own.
        tethers = Tethers(
            np.column_stack([particles, particles]),
            masses=self.masses,
            stretch=real_numbers(stretch, "stretch", count, zero=True),
            distances=np.zeros(count),
            was_pin=np.zeros(count, bool),
        )
        return self.with_elements(tethers, replacing=Tethers)

    def embedding(self, points: ArrayLike) -> Any:
        """Return the SciPy sparse matrix with which `weights @ sim.positions` carries some points along.

        Each of the (m, 3) `points` moves with the element that it lies in at rest, or else with the nearest.
        A point beside cloth is carried in the plane of its triangle.
        """
        return embed(self.points, self.parts, checked_points(points)).weights

    def with_tendon(self, path: ArrayLike, *, stiffness: float, length: float | None = None) -> "Model":
        """Return this model plus a cable that is fixed at its two ends, and slides through its other points.

        It pulls, but never pushes. `sim.tendon_lengths` changes its length, and `sim.tendon_tensions` tells
        its pull. To pull on a finger from outside, start the path where the finger is pinned.

        Args:
            path: Two or more points in the body, as (m, 3).
            stiffness: Newtons for each meter that the whole cable is stretched.
            length: The meters at which it is just slack. By default that is the path's own length.
        """
        path = checked_points(path, "path")
        if not np.diff(path, axis=0).any():
            raise ValueError("a tendon's path needs two or more points that differ")
        stiffness = real_number(stiffness, "stiffness")
        embedding = embed(self.points, self.parts, path)
        require_near(embedding, path, "the tendon's point")
        if length is None:
            length = np.linalg.norm(np.diff(embedding.weights @ self.points, axis=0), axis=1).sum()
        length = real_number(length, "length", zero=True)
        return self.with_elements(tendon_through(embedding.weights, stiffness, length))

    def with_pressure(self, pascals: ArrayLike, faces: Any = None) -> "Model":
        """Return this model with a pressure, above the air's, in its chambers. `sim.pressure` changes it.

        Args:
            pascals: One number, or one for each chamber, in the order of their lowest vertices.
            faces: Closed surfaces to add as chambers. By default the chambers are every piece of cloth
                and every cavity of a solid, in place of any that the model had.

        Raises:
            ValueError: If a surface is open, or is not wound consistently. It may face in or out.
        """
        if faces is None:
            chambers = chambers_of(self.points, self._surfaces(), self.parts)
            return self.with_elements(chambers.set_to(pascals), replacing=Pressure)
        surface = Surface(Mesh(self.points, faces=faces).triangles)
        return self.with_elements(chambers_of(self.points, [surface], self.parts).set_to(pascals))

    def with_wind(
        self,
        velocity: ArrayLike = (0.0, 0.0, 0.0),
        *,
        drag: float = 1.2,
        lift: float = 1.2,
        air_density: float = 1.2,
    ) -> "Model":
        """Return this model in air that moves at `velocity`, in m/s. `sim.wind` changes that.

        `drag` and `lift` are the coefficients of a face, and `air_density` is in kg/m^3.
        """
        density = real_number(air_density, "air_density")
        drag = real_number(drag, "drag", zero=True)
        lift = real_number(lift, "lift", zero=True)
        wind = in_still_air(self.points, self._surfaces(), drag=density * drag, lift=density * lift)
        return self.with_elements(wind.set_to(velocity), replacing=Wind)

    def with_constraints(
        self,
        function: Function,
        rows: Any,
        parameters: ArrayLike | None = None,
        *,
        compliance: ArrayLike = 0.0,
        inequality: bool = False,
    ) -> "Model":
        """Return this model plus constraints of your own type, one for each row of particles.

        Args:
            function: `function(points, parameters)` returns the value, which is zero when the
                constraint is met, and its gradient for each point. All are tuples of numbers.
            parameters: A number, or a row of numbers, for each constraint.
            compliance: The energy is value**2 / (2 * compliance). Only XPBD takes zero.
            inequality: The value need only be zero or more.
        """
        function = python_function(function, "a constraint")
        rows = checked_rows(rows, "rows", len(self.points))
        if len(rows) == 0:
            return self
        table = checked_parameters(parameters, len(rows))
        require_gradients(function, self.points[rows[0]], table[0])
        compliance = real_numbers(compliance, "compliance", len(rows), zero=True)
        return self.with_elements(Custom(rows, compliance, table, function, is_inequality=bool(inequality)))

    def copies(self, offsets: ArrayLike) -> "Model":
        """Return a copy of the scene at each of the (k, 3) offsets. Particle i of copy j is `j * n + i`.

        A simulation freezes a copy that blows up, and goes on with the others. The parameters of your own
        constraints are copied as they are, even if they are positions.
        """
        offsets = checked_points(offsets, "offsets")
        if len(offsets) == 0:
            raise ValueError("offsets must have at least one row")
        all_in_copy_0 = np.zeros(len(self.points), np.int32)  # `combine` numbers the copies in turn.
        return combine(
            dataclasses.replace(self, points=self.points + offset, copy_numbers=all_in_copy_0)
            for offset in offsets
        )

    def __repr__(self) -> str:
        parts = "".join(f", {len(part.indices)} {part.name}" for part in self.parts)
        return f"<Model: {len(self.points)} particles, {len(self.pins)} pins{parts}>"


def _renumbered(part: Elements, first_particle: int, first_owner: int) -> Elements:
    """Return a part of a model whose particles, and whose faces and cells, are to start at those numbers."""
    owners = None if part.owners is None else part.owners + first_owner
    return dataclasses.replace(part, indices=part.indices + first_particle, owners=owners)


def _copy_numbers(models: list[Model], shared: bool) -> np.ndarray | None:
    """Return the `copy_numbers` of the models' combination. Shared particles take the first model's."""
    renumbered = []
    num_copies = 0
    for model in models:
        numbers = model.copy_numbers
        if numbers is None:
            numbers = np.full(len(model.points), -1, np.int32)
        renumbered.append(np.where(numbers < 0, numbers, numbers + num_copies))
        num_copies += int(numbers.max(initial=-1)) + 1
    if num_copies == 0:
        return None
    return np.concatenate(renumbered[:1] if shared else renumbered, dtype=np.int32)


def require_model(model: object) -> None:
    """Raise TypeError unless a solver has been given a Model."""
    if not isinstance(model, Model):
        raise TypeError(f"the solver takes a model from cloth or soft_body, not a {type(model).__name__}")


def combine(models: Iterable[Model], *, shared: bool = False) -> Model:
    """Return one model made of several, with their particles numbered one model after another.

    With `shared`, they are instead layers on the same particles, such as a skin on a solid, and
    their masses add up. Either way, `pins` lists each model's pins in turn.
    """
    models = list(models)
    if not models or not all(isinstance(model, Model) for model in models):
        raise TypeError("combine takes a list of one or more Models")
    if shared:
        if not all(np.array_equal(model.points, models[0].points) for model in models):
            raise ValueError("models that share particles must have the same points")
        points = models[0].points
        masses = np.sum([model.masses for model in models], axis=0)
    else:
        points = np.concatenate([model.points for model in models])
        masses = np.concatenate([model.masses for model in models])

    parts: list[Elements] = []
    pins = []
    first_particle = 0
    num_elements = 0
    for model in models:
        parts += [_renumbered(part, first_particle, num_elements) for part in model.parts]
        pins.append(model.pins + first_particle)
        num_elements += model.num_elements
        if not shared:
            first_particle += len(model.points)
    if shared:
        parts = [part.as_layer(layer) for layer, part in enumerate(parts)]
    return Model(points, masses, np.concatenate(pins), parts, num_elements, _copy_numbers(models, shared))
