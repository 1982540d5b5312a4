"""XPBD's plan: the constraints of each type, colored and stored in the order of their sweep."""

import math

import numpy as np

from ...arrays.rows import Rows
from ...coloring import Coloring, color_constraints
from ...coloring.groups import compact_numbers
from ...coloring.numbering import nearby_rows
from ...runtime.kernels import Launch
from ..elements.kind import Elements
from ..elements.projection import Constraints
from ..model.model import Model
from ..particles.ramps import Ramps
from ..settings import SubstepSettings
from ..stepping.frequency import highest_frequency
from ..stepping.plan import SubstepPlan
from ..stepping.recoloring import carried_constraint_colors, hubs, shared_in_colors
from ..stepping.stages import Sweeps
from ..sweeps import checked_coloring
from .batches import Batch
from .probe import XpbdProbe
from .reactions import pulls_on_pins


class XpbdPlan(SubstepPlan[SubstepSettings]):
    """Sweeps one type of constraint after another, and the constraints of a type color by color."""

    name = "XPBD"

    def _make_sweeps(self) -> Sweeps:
        self._batches, colors = self._colored_batches()
        count = self.settings.iterations
        # Multipliers start from zero in each substep, so they are stored only between its sweeps.
        iterations = [
            self._sweep(reads_multipliers=n > 0, stores_multipliers=n < count - 1) for n in range(count)
        ]
        return Sweeps(
            coloring=Coloring(colors),
            iterations=iterations,
            # The probes read the last substep's multipliers.
            final=self._sweep(reads_multipliers=count > 1, stores_multipliers=True),
            before=[],
            after=[],
            ramps=Ramps((ramp for batch in self._batches for ramp in batch.ramps), self.particles),
            probes=[XpbdProbe(batch, self.particles) for batch in self._batches],
        )

    def _sweep(self, reads_multipliers: bool, stores_multipliers: bool) -> list[Launch]:
        return [
            launch for batch in self._batches for launch in batch.sweep(reads_multipliers, stores_multipliers)
        ]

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
        colors = carried_constraint_colors(self.solved_model, self.sweeps.coloring.colors, solved_model)
        rows = solved_model.rows
        return colors, rows[shared_in_colors(rows, colors, solved_model.inverse_masses == 0)]

    def _predict_softening(self) -> float:
        # The factor and the power are fitted to hanging sheets and loaded solids.
        frequency = highest_frequency(self.solved_model, of_one_element=True)
        return 1.6 * frequency**2 / self.settings.iterations**1.5

    def present_parts(self, model: Model) -> list[Elements]:
        return [part.as_projected() for part in super().present_parts(model)]

    def forces_on_pins(self) -> np.ndarray:
        substep = (self.clock.last_step or 1 / 60) / self.substeps
        velocity_loss = -math.expm1(-self.settings.damping * substep)
        return pulls_on_pins(self._batches, self.particles, self.settings.iterations, substep, velocity_loss)
