"""XPBD's plan: the constraints of each type, colored and stored in the order of their sweep."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.rows import Rows
from ...coloring import Coloring, color_constraints
from ...coloring.groups import compact_numbers
from ...coloring.numbering import nearby_rows
from ..elements.kind import Elements
from ..elements.projection import Constraints
from ..model.model import Model
from ..particles.ramps import Ramps
from ..particles.tables import Table
from ..settings import SubstepSettings
from ..stepping.plan import SubstepPlan
from ..stepping.recoloring import carried_constraint_colors, hubs, shared_in_colors
from ..stepping.stages import Sweeps
from ..stepping.substeps import substep_for_stiffness
from ..sweeps.orders import checked_coloring
from .batches import Batch
from .carrying import CARRY_LIMIT, CarriedForces
from .frequencies import bending_frequency, element_frequencies, squared_frequencies_at_particles
from .probe import XpbdProbe
from .reactions import pulls_on_pins


class XpbdPlan(SubstepPlan[SubstepSettings]):
    """Sweeps one type of constraint after another, and the constraints of a type color by color."""

    name = "XPBD"

    @classmethod
    def substep_for_material(cls, model: Model, iterations: int) -> float:
        def softening(r: np.ndarray) -> np.ndarray:
            return np.maximum(r - CARRY_LIMIT, 0) / (2 * iterations)

        elements = element_frequencies(model)
        return substep_for_stiffness(elements.squares, elements.bodies, softening)

    def _lay_out_elements(self) -> None:
        batches, colors = self._colored_batches()
        self._batches = batches
        self.coloring = Coloring(colors)
        self.ramps = Ramps((ramp for batch in batches for ramp in batch.ramps), self.particles)
        self.probes = [XpbdProbe(batch, self.particles) for batch in batches]
        self._carried = CarriedForces(self.particles, batches, bending_frequency(self.solved_model))
        self._carried.declare(self.state)

    def _tables_of(self, part: Elements) -> list[tuple[Table | None, np.ndarray]]:
        tables = {batch.kind: batch.table for batch in self._batches}
        return [(tables.get(each.kind), each.values) for each in part.constraints(self.model.points)]

    def _holds_bending(self, substep: float) -> bool:
        # More iterations are there to converge to implicit Euler, which takes all the forces together.
        return self.settings.iterations == 1 and self._carried.bending_interval(substep) > 1

    def _sweeps(self, holds_bending: bool) -> Sweeps:
        carried = self._carried
        count = self.settings.iterations
        return Sweeps(
            before=[carried.applying(holds_bending)],
            iterations=[carried.sweep(holds_bending, n == 0, n == count - 1) for n in range(count)],
            after=carried.slow_bending(self.counter.array) if holds_bending else [],
        )

    def _configure(self, substep: float) -> None:
        super()._configure(substep)
        self._carried.configure(substep)

    def _substeps_without_lead(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.sqrt(CARRY_LIMIT / squared_frequencies_at_particles(self.solved_model))

    def set_positions(self, positions: ArrayLike) -> None:
        super().set_positions(positions)
        self._carried.forget()

    def _colored_batches(self) -> tuple[list[Batch], np.ndarray]:
        """Return a batch for each type of constraint, and the color of each of the model's rows."""
        model = self.solved_model
        given_colors = None
        if self.layout.colors is not None:
            is_fixed = model.inverse_masses == 0
            given_colors = checked_coloring(
                model.rows, self.layout.colors, constraints=True, static=is_fixed
            ).colors

        batches = []
        all_colors = np.empty(len(model.rows), np.int32)
        first_row = 0
        first_color = 0
        for constraints in model.structure.constraints:
            rows = self.particles.renumbered(constraints.indices)
            order = nearby_rows(Rows.uniform(rows), self.particles.spare)
            if given_colors is None:
                colors = self._fresh_colors(constraints, rows[order])
            else:
                colors = compact_numbers(given_colors[first_row + order])
            batches.append(Batch(constraints, order, colors, self.particles))
            all_colors[first_row + order] = first_color + colors
            first_row += len(rows)
            first_color += int(colors.max(initial=-1)) + 1
        return batches, all_colors

    def _fresh_colors(self, constraints: Constraints, rows: np.ndarray) -> np.ndarray:
        """Return colors for the `rows` of some constraints, which are in the solver's numbering."""
        is_shared = hubs(constraints.indices, self.solved_model.inverse_masses == 0)
        static = np.append(self.particles.rank[is_shared], self.particles.spare)
        # Uneven colors suit us: the last few are so small that they need no barrier or launch.
        return color_constraints(rows, static=static, balance=None).colors

    def _carried_colors(self, solved_model: Model) -> tuple[np.ndarray, np.ndarray]:
        colors = carried_constraint_colors(self.solved_model, self.coloring.colors, solved_model)
        rows = solved_model.rows
        return colors, rows[shared_in_colors(rows, colors, solved_model.inverse_masses == 0)]

    def forces_on_pins(self) -> np.ndarray:
        substep = self._last_substep
        of_summed = self._summed_forces()
        velocity_loss = -math.expm1(-self.settings.damping * substep)
        return of_summed + pulls_on_pins(
            self._batches,
            self.particles,
            self._carried,
            self.settings.iterations,
            substep,
            velocity_loss,
            of_summed,
        )
