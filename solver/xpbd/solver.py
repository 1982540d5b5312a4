"""Extended position-based dynamics."""

import math
from typing import Any

import numpy as np

from ...arrays.rows import Rows
from ...coloring import Coloring, color_constraints
from ...coloring.groups import compact_numbers
from ...coloring.numbering import nearby_rows
from ...runtime.kernels import Launch
from ..elements.kind import Elements
from ..model.model import Model
from ..particles.ramps import Ramps
from ..stepping.recoloring import carried_constraint_colors, hubs, shared_in_colors
from ..stepping.softness import Gauge, highest_frequency
from ..stepping.substepping import Substepping
from ..sweeps import checked_coloring
from .batches import Batch
from .probe import Probe
from .reactions import pulls_on_pins


class XPBD(Substepping):
    """Projects one constraint at a time. Substeps stiffen it more than iterations do; the default is 1.

    >>> from colorsweep.meshes import grid
    >>> from colorsweep.solver import cloth
    >>> sim = XPBD(cloth(grid(8, 8, plane="xz"), pins=[0, 7]))
    >>> sim.step(1 / 60)
    >>> bool(sim.positions[-1, 1] < 0)
    True
    """

    _default_iterations = 1
    _compiled = (*Substepping._compiled, "_batches")

    def _measure_softening(self) -> float:
        """Fitted to hanging sheets and loaded solids."""
        return 1.6 * highest_frequency(self._solved, of_one_element=True) ** 2 / self._iterations**1.5

    def _materials(self, model: Model) -> list[Elements]:
        return [part.as_projected() for part in super()._materials(model)]

    def _pulls_on_pins(self) -> np.ndarray:
        step = (self._last_step or 1 / 60) / self._substeps
        return pulls_on_pins(
            self._batches, self._particles, self._iterations, step, -math.expm1(-self._damping * step)
        )

    def _carried_colors(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        colors = carried_constraint_colors(self._solved, self._coloring.colors, model)
        return colors, model.rows[shared_in_colors(model.rows, colors, model.inverse_masses == 0)]

    def _plan(self, coloring: Any, iterations: int) -> tuple[Coloring, list[list[Launch]], Gauge]:
        model, particles, given = self._solved, self._particles, None
        if coloring is not None:
            options = {"constraints": True, "static": model.inverse_masses == 0}
            given = checked_coloring(model.rows, coloring, **options).colors
        colors, batches = np.empty(len(model.rows), np.int32), []
        first_row = first_color = 0
        for part in model.structure.constraints:
            indices = np.append(particles.rank, particles.spare)[part.indices]
            nearby = nearby_rows(Rows.uniform(indices), particles.spare)
            if given is None:
                # Uneven colors suit us: the last few are so small that they need no barrier or launch.
                shared = particles.rank[hubs(part.indices, model.inverse_masses == 0)]
                own = color_constraints(
                    indices[nearby], static=np.append(shared, particles.spare), balance=None
                ).colors
            else:
                own = compact_numbers(given[first_row + nearby])
            batches.append(Batch(part, nearby, own, particles))
            colors[first_row + nearby] = first_color + own
            first_row, first_color = first_row + len(indices), first_color + int(own.max(initial=-1)) + 1
        self._batches, self._ramps = (
            batches,
            Ramps((ramp for batch in batches for ramp in batch.ramps), particles),
        )
        sweeps = [
            [launch for batch in batches for launch in batch.sweep(n > 0, n < iterations - 1)]
            for n in range(iterations)
        ]
        # The probe reads the last substep's multipliers.
        kept = [launch for batch in batches for launch in batch.sweep(iterations > 1, True)]
        return (
            Coloring(colors),
            [*sweeps, kept],
            Gauge(model, particles, [Probe(b, particles) for b in batches]),
        )
