"""VBD's plan: the vertices, colored and stored in blocks with the corners of the elements around them."""

import numpy as np
from numpy.typing import ArrayLike

from ...coloring import Coloring, color
from ...coloring.groups import compact_numbers
from ...runtime.kernels import Launch
from ..model.model import Model
from ..particles.ramps import Ramps
from ..settings import VbdSettings
from ..stepping.frequency import highest_frequency
from ..stepping.iterates import with_chebyshev
from ..stepping.plan import SubstepPlan
from ..stepping.recoloring import carried_vertex_colors, clashes, hubs, without
from ..stepping.stages import Sweeps
from ..sweeps import checked_coloring
from .blocks import Blocks
from .guess import InitialGuess
from .probe import VbdProbe


class VbdPlan(SubstepPlan[VbdSettings]):
    """Sweeps the free vertices color by color."""

    name = "VBD"

    def _make_sweeps(self) -> Sweeps:
        model = self.solved_model
        particles = self.particles
        if self.contacts or self.settings.colliders:
            if self.settings.chebyshev:
                raise ValueError(
                    "chebyshev can't go with collisions: it would amplify contacts, and add energy"
                )
            # Each sweep pulls a vertex back toward its inertial target, so contacts must move that too.
            particles.separate_inertial_targets()

        coloring = self._vertex_coloring()
        free_colors = particles.in_order(coloring.colors)[: particles.num_free]
        corners = [each for part in model.parts for each in part.corners(model.points) if len(each.indices)]
        blocks = Blocks(corners, compact_numbers(free_colors), particles)
        self._guess = InitialGuess(particles)
        self._guess.declare(self.state)
        iterations = self._iterations_of(blocks.sweep(particles.rows))
        return Sweeps(
            coloring=coloring,
            iterations=iterations,
            final=iterations[-1],
            before=[self._guess.apply],
            after=[self._guess.measure],
            ramps=Ramps(blocks.ramps, particles),
            probes=[VbdProbe(model, blocks, particles)],
        )

    def _vertex_coloring(self) -> Coloring:
        """Return the colors of the particles, in the mesh's numbering."""
        model = self.solved_model
        count = self.particles.count
        rank = self.particles.rank
        # A fixed particle is only read, so it conflicts with none.
        is_fixed = model.inverse_masses == 0
        if self.layout.colors is not None:
            return checked_coloring(without(model.rows, is_fixed), self.layout.colors, num_nodes=count)
        rows = without(model.rows, hubs(model.rows, is_fixed))
        in_solver_order = color(np.append(rank, -1)[rows], num_nodes=count, balance=None)
        return Coloring(in_solver_order.colors[rank])

    def _iterations_of(self, sweep: list[Launch]) -> list[list[Launch]]:
        """Return the launches of each iteration, given those of one sweep through the colors."""
        count = self.settings.iterations
        if self.settings.chebyshev:
            return with_chebyshev(sweep, self.particles, self.settings.chebyshev, count)
        # Sweeps that all run one way act as an unsymmetric stiffness, which feeds vibrations.
        return [sweep if 2 * n < count else sweep[::-1] for n in range(count)]

    def _carried_colors(self, solved_model: Model) -> tuple[np.ndarray, np.ndarray]:
        colors = carried_vertex_colors(self.sweeps.coloring.colors, solved_model)
        is_fixed = np.append(solved_model.inverse_masses == 0, False)  # The last is for padding.
        rows_with_pins = solved_model.rows[is_fixed[solved_model.rows].any(axis=1)]
        return colors, rows_with_pins[clashes(rows_with_pins, colors)]

    def _predict_softening(self) -> float:
        # The factor and the power are fitted to hanging sheets and loaded solids.
        frequency = highest_frequency(self.solved_model, of_one_element=False)
        return 0.15 * frequency**2 / self.settings.iterations**1.5

    def _estimate_softness(self, measured: float, predicted: float) -> float:
        # Sweeps leave a smooth error, so a body bends more than its unbalanced forces suggest.
        return float(np.sqrt(measured * predicted))

    def set_positions(self, positions: ArrayLike) -> None:
        super().set_positions(positions)
        self._guess.forget()
