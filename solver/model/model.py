"""What is simulated, apart from how."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import real_number, real_numbers
from ...arrays.rows import frozen, index_rows, node_indices
from ...meshes.mesh import Mesh, checked_points
from ...runtime.compiling import Function
from ...runtime.devices import host_view
from ...runtime.snapshots import python_function
from ..elements.custom import Custom
from ..elements.geometry import lengths, spokes
from ..elements.kind import Elements, Surface, merged
from ..elements.pressure import Pressure, chambers_of
from ..elements.seam import Seams
from ..elements.spring import Springs
from ..elements.tether import Tethers
from ..elements.wind import Wind, exposed
from .structure import Structure


def _full_rows(source: Any, name: str, count: int) -> np.ndarray:
    table = index_rows(source, name, count).table().copy()
    if (table < 0).any() or (np.diff(np.sort(table, axis=1), axis=1) == 0).any():
        raise ValueError(f"the rows of {name} must all have one length, with no particle twice in a row")
    return table


def _pairs(source: Any, what: str, count: int) -> np.ndarray:
    if len(pairs := _full_rows(source, "pairs", count)) and pairs.shape[1] != 2:
        raise ValueError(f"{what} joins 2 particles, not {pairs.shape[1]}")
    return pairs.reshape(-1, 2)


def _require_gradients(function: Function, points: np.ndarray, parameters: np.ndarray) -> None:
    """One call in plain Python gives a clearer error than the compiler would."""
    with np.errstate(all="ignore"):
        result = function(tuple(map(tuple, points)), tuple(parameters))
    if not (
        isinstance(result, tuple)
        and len(result) == 2
        and np.ndim(result[0]) == 0
        and isinstance(result[1], tuple)
        and [isinstance(gradient, tuple) and len(gradient) for gradient in result[1]] == [3] * len(points)
    ):
        raise TypeError(
            f"{function.__name__} must return a value and a tuple of {len(points)} gradients, each a 3-tuple"
        )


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
    # The fields below, `structure` and `with_elements` are for the solvers and the makers, and may change.
    parts: Sequence[Elements]
    num_elements: int = 0  # The faces and cells that parts' owners number.
    copy_numbers: np.ndarray | None = None  # Which copy each particle is in, or -1.

    def __post_init__(self) -> None:
        """Checked here, since `dataclasses.replace` and unpickling come through here too."""
        count = len(points := checked_points(self.points))
        if any(part.indices.max(initial=-1) >= count for part in self.parts):
            raise ValueError(f"the model's elements need more than {count} points")
        masses, pins = (
            real_numbers(self.masses, "masses", count, zero=True),
            node_indices(self.pins, "pins", count, True),
        )
        points, parts = frozen(points), merged(self.parts)
        parts = tuple(part.for_pins(points, pins, parts) for part in parts)
        vars(self).update(points=points, masses=frozen(masses), pins=frozen(pins), parts=parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @cached_property
    def structure(self) -> Structure:
        """What follows from the elements at rest, such as the connected bodies."""
        return Structure(self.points, self.parts)

    @cached_property
    def inverse_masses(self) -> np.ndarray:
        """1 / mass, and zero for particles that forces don't move."""
        weights = np.divide(1, self.masses, out=np.zeros(len(self.masses)), where=self.masses > 0)
        weights[self.pins] = 0
        return frozen(weights)

    @property
    def rows(self) -> np.ndarray:
        """The particles of every constraint, padded with -1: all that the model couples.

        Color these rows to give XPBD a coloring, and their vertices to give VBD one.
        """
        return self.structure.rows

    def with_elements(self, part: Elements, replacing: Any = ()) -> "Model":
        kept = [each for each in self.parts if not isinstance(each, replacing)]
        return dataclasses.replace(self, parts=[*kept, part])

    def _surfaces(self) -> list[Surface]:
        return [part.surface(self.points) for part in self.parts]

    def with_springs(self, pairs: Any, stiffness: ArrayLike, *, rest: ArrayLike | None = None) -> "Model":
        """This model plus springs, of `stiffness` in N/m. `rest` defaults to their present lengths."""
        if len(pairs := _pairs(pairs, "a spring", len(self.points))) == 0:
            return self
        rest = (
            lengths(*spokes(self.points, pairs))
            if rest is None
            else real_numbers(rest, "rest", len(pairs), zero=True)
        )
        return self.with_elements(
            Springs(pairs, 1 / real_numbers(stiffness, "stiffness", len(pairs), infinite=True), rest)
        )

    def with_seams(
        self, pairs: Any, duration: ArrayLike = 1.0, *, stiffness: ArrayLike | None = None
    ) -> "Model":
        """This model plus stitches, which draw pairs of particles together and then hold them.

        They close in the simulation's first `duration` seconds. `stiffness` is in N/m; by default it is
        that of the material around the softer end.
        """
        if len(pairs := _pairs(pairs, "a stitch", len(self.points))) == 0:
            return self
        if stiffness is None:
            ends = self.structure.stiffness[pairs]
            if not ends.any(axis=1).all():
                raise ValueError("a stitch between particles that are in no element needs a stiffness")
            stiffness = np.where(ends > 0, ends, np.inf).min(axis=1)
        compliance = 1 / real_numbers(stiffness, "stiffness", len(pairs), infinite=True)
        return self.with_elements(Seams(pairs, compliance, real_numbers(duration, "duration", len(pairs))))

    def with_tethers(self, stretch: ArrayLike = 0.0) -> "Model":
        """This model with each particle kept within reach of its nearest pin, however few the substeps.

        Its reach is its distance along the surface at rest, times 1 + `stretch`. Tethers follow the pins
        when those are assigned.
        """
        count = len(self.points)
        rows, stretch = (
            np.repeat(np.arange(count, dtype=np.int32), 2),
            real_numbers(stretch, "stretch", count, zero=True),
        )
        tethers = Tethers(rows.reshape(-1, 2), self.masses, stretch, np.zeros(count), np.zeros(count, bool))
        return self.with_elements(tethers, replacing=Tethers)

    def with_pressure(self, pascals: ArrayLike, faces: Any = None) -> "Model":
        """This model with a pressure, above the air's, in its chambers. `sim.pressure` changes it.

        Args:
            pascals: One number, or one for each chamber, in the order of their lowest vertices.
            faces: Closed surfaces to add as chambers. By default the chambers are every piece of cloth
                and every cavity of a solid, in place of any that the model had.

        Raises:
            ValueError: If a surface is open, or is not wound consistently. Which way is free.
        """
        if faces is None:
            return self.with_elements(
                chambers_of(self.points, self._surfaces()).set_to(pascals), replacing=Pressure
            )
        surface = Surface(Mesh(self.points, faces=faces).triangles)
        return self.with_elements(chambers_of(self.points, [surface]).set_to(pascals))

    def with_wind(
        self,
        velocity: ArrayLike = (0.0, 0.0, 0.0),
        *,
        drag: float = 1.2,
        lift: float = 1.2,
        air_density: float = 1.2,
    ) -> "Model":
        """This model in air that moves at `velocity`, in m/s. `sim.wind` changes that.

        `drag` and `lift` are the coefficients of a face, and `air_density` is in kg/m^3.
        """
        density = real_number(air_density, "air_density")
        drag, lift = real_number(drag, "drag", zero=True), real_number(lift, "lift", zero=True)
        wind = exposed(self.points, self._surfaces(), density * drag, density * lift)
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
        """This model plus constraints of your own type, one for each row of particles.

        Args:
            function: `function(points, parameters)` returns the value, which is zero when the
                constraint is met, and its gradient for each point. All are tuples of numbers.
            parameters: A number, or a row of numbers, for each constraint.
            compliance: The energy is value**2 / (2 * compliance). Only XPBD takes zero.
            inequality: The value need only be zero or more.
        """
        function = python_function(function, "a constraint")
        if len(rows := _full_rows(rows, "rows", len(self.points))) == 0:
            return self
        table = (
            np.empty((len(rows), 0))
            if parameters is None
            else host_view(parameters, "parameters").astype(float)
        )
        if table.ndim == 0:
            table = np.full(len(rows), table)
        if table.ndim > 2 or len(table) != len(rows) or not np.isfinite(table).all():
            raise ValueError(
                f"parameters must be finite, with a number or a row for each of {len(rows)} constraints"
            )
        _require_gradients(function, self.points[rows[0]], np.atleast_1d(table[0]))
        compliance = real_numbers(compliance, "compliance", len(rows), zero=True)
        return self.with_elements(
            Custom(rows, compliance, np.column_stack([table]), function, bool(inequality))
        )

    def copies(self, offsets: ArrayLike) -> "Model":
        """One copy of the scene at each of the (k, 3) offsets. Particle i of copy j is `j * n + i`.

        A simulation freezes a copy that blows up, and goes on with the others. The parameters of your own
        constraints are copied as they are, even if they are positions.
        """
        if len(moves := checked_points(offsets, "offsets")) == 0:
            raise ValueError("offsets must have at least one row")
        one = np.zeros(len(self.points), np.int32)
        return combine(
            dataclasses.replace(self, points=self.points + move, copy_numbers=one) for move in moves
        )

    def __repr__(self) -> str:
        parts = "".join(f", {len(part.indices)} {part.name}" for part in self.parts)
        return f"<Model: {len(self.points)} particles, {len(self.pins)} pins{parts}>"


def combine(models: Iterable[Model], *, shared: bool = False) -> Model:
    """One model of several, with their particles numbered one model after another.

    With `shared`, they are instead layers on the same particles, such as a skin on a solid, and
    their masses add up. Either way, `pins` lists each model's pins in turn.
    """
    models = list(models)
    if not models or not all(isinstance(model, Model) for model in models):
        raise TypeError("combine takes a list of one or more Models")
    if shared:
        if not all(np.array_equal(model.points, models[0].points) for model in models):
            raise ValueError("models that share particles must have the same points")
        points, masses = models[0].points, np.sum([model.masses for model in models], axis=0)
    else:
        points, masses = (
            np.concatenate([m.points for m in models]),
            np.concatenate([m.masses for m in models]),
        )
    starts = np.cumsum([0] + [0 if shared else len(model.points) for model in models]).tolist()
    placed = list(zip(models, starts, strict=False))
    parts, copies, elements, copy = list[Elements](), [], 0, 0
    for model, start in placed:
        for part in model.parts:
            owners = None if part.owners is None else part.owners + elements
            parts.append(dataclasses.replace(part, indices=part.indices + start, owners=owners))
        own = np.full(len(model.points), -1, np.int32) if model.copy_numbers is None else model.copy_numbers
        copies.append(np.where(own < 0, own, own + copy))
        elements, copy = elements + model.num_elements, copy + int(own.max(initial=-1)) + 1
    if shared:
        parts, copies = [part.as_layer(layer) for layer, part in enumerate(parts)], copies[:1]
    pins = np.concatenate([model.pins + start for model, start in placed])
    return Model(
        points, masses, pins, parts, elements, np.concatenate(copies, dtype=np.int32) if copy else None
    )
