"""VBD's plan: the vertices, colored and stored in blocks with the corners of the elements around them."""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from ...coloring import Coloring, color
from ...coloring.groups import compact_numbers
from ...runtime.kernels import Launch
from ..elements.kind import Elements
from ..model.model import Model
from ..particles.ramps import Ramps
from ..particles.tables import Table
from ..settings import VbdSettings
from ..stepping.iterates import with_chebyshev
from ..stepping.plan import SubstepPlan
from ..stepping.recoloring import carried_vertex_colors, clashes, hubs, without
from ..stepping.stages import Sweeps
from ..stepping.substeps import substep_for_stiffness
from ..sweeps.orders import checked_coloring
from .blocks import Blocks
from .guess import InitialGuess
from .momentum import keeping_momentum
from .probe import VbdProbe

# The trace of a vertex's Hessian is about this many times its stiffness in the stiffest direction.
_TRACE_OVER_STIFFEST = 2.0
# The factor in the fit of how a longer substep than that of "auto" softens hanging sheets and loaded solids.
_SOFTENING_AT_LIMIT = 0.04
# A coloring with bending=True keeps apart rows of this many particles.
_HINGE_PARTICLES = 4


def _softening(squared_phases: np.ndarray, iterations: int) -> np.ndarray:
    """Return the share by which the sweeps leave a strain too large, from each vertex's (omega h)**2.

    A sweep leaves r / (1 + r) of a smooth error, where r is that in the vertex's stiffest direction.
    """
    r = squared_phases / _TRACE_OVER_STIFFEST
    left = (r / (1 + r)) ** iterations
    return left / np.maximum(1 - left, 1e-30)


def _given_coloring(rows: np.ndarray, colors: ArrayLike, count: int) -> Coloring:
    """Return a user's colors for the vertices of `rows`. If they conflict, the error says what would do."""
    try:
        return checked_coloring(rows, colors, num_nodes=count)
    except ValueError as error:
        if "conflict" not in str(error):
            raise
        advice = "color(model.rows) gives colors that suit this model"
        if rows.shape[1] > _HINGE_PARTICLES:
            advice += '; those of color(mesh, bending=True) suit only cloth(mesh, bending="hinges")'
        raise ValueError(f"{error}; {advice}") from error


class VbdPlan(SubstepPlan[VbdSettings]):
    """Sweeps the free vertices color by color."""

    name = "VBD"

    @classmethod
    def substep_for_material(cls, model: Model, iterations: int) -> float:
        is_free = model.inverse_masses > 0
        squared_frequencies = model.structure.stiffness[is_free] * model.inverse_masses[is_free]
        softening = functools.partial(_softening, iterations=iterations)
        return substep_for_stiffness(squared_frequencies, model.structure.bodies[is_free], softening)

    def _lay_out_elements(self) -> None:
        model = self.solved_model
        particles = self.particles
        if self.contacts or self.settings.colliders:
            if self.settings.chebyshev:
                raise ValueError(
                    "chebyshev can't go with collisions: it would amplify contacts, and add energy"
                )
            # Each sweep pulls a vertex back toward its inertial target, so contacts must move that too.
            particles.separate_inertial_targets()

        self.coloring = self._vertex_coloring()
        free_colors = particles.in_order(self.coloring.colors)[: particles.num_free]
        corners = [each for part in model.parts for each in part.corners(model.points) if len(each.indices)]
        self._blocks = Blocks(corners, compact_numbers(free_colors), particles)
        self.ramps = Ramps(self._blocks.ramps, particles)
        self.probes = [VbdProbe(model, self._blocks, particles)]
        self._guess = InitialGuess(particles)
        self._guess.declare(self.state)
        self._iterations = self._iterations_of(self._blocks.sweep(particles.rows))
        self._keeping_momentum = keeping_momentum(model, particles)

    def _tables_of(self, part: Elements) -> list[tuple[Table | None, np.ndarray]]:
        return [(self._blocks.tables.get(each.term), each.values) for each in part.corners(self.model.points)]

    def _sweeps(self, holds_bending: bool) -> Sweeps:
        # Contacts answer each sweep, so each must have the right momentum. Otherwise only the last must.
        has_collisions = bool(self.contacts or self.settings.colliders)
        momentum = self._keeping_momentum
        *earlier, last = self._iterations
        if has_collisions:
            earlier = [sweep + momentum.after_sweep for sweep in earlier]
        iterations = [*earlier, last + momentum.after_sweep]
        after = [self._guess.measure, *momentum.after_substep]
        return Sweeps(before=[self._guess.apply], iterations=iterations, after=after)

    def _substeps_without_lead(self) -> np.ndarray:
        # The material's forces are left with no moment about the points where a substep starts.
        return np.full(self.particles.count, np.inf)

    def _vertex_coloring(self) -> Coloring:
        """Return the colors of the particles, in the mesh's numbering."""
        model = self.solved_model
        count = self.particles.count
        rank = self.particles.rank
        # A fixed particle is only read, so it conflicts with none.
        is_fixed = model.inverse_masses == 0
        if self.layout.colors is not None:
            return _given_coloring(without(model.rows, is_fixed), self.layout.colors, count)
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
        colors = carried_vertex_colors(self.coloring.colors, solved_model)
        is_fixed = np.append(solved_model.inverse_masses == 0, False)  # The last is for padding.
        rows_with_pins = solved_model.rows[is_fixed[solved_model.rows].any(axis=1)]
        return colors, rows_with_pins[clashes(rows_with_pins, colors)]

    def _estimate_softness(self, measured: float, substep: float) -> float:
        # Sweeps leave a smooth error, so a body bends more than its unbalanced forces suggest.
        predicted = 1 + _SOFTENING_AT_LIMIT * (substep / self._material_substep) ** 2
        return math.sqrt(measured * predicted)

    def _apply_late_pins(self) -> None:
        super()._apply_late_pins()
        self._keeping_momentum = keeping_momentum(self.solved_model, self.particles)

    def set_positions(self, positions: ArrayLike) -> None:
        super().set_positions(positions)
        self._guess.forget()
