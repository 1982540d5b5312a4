"""Vertex Block Descent."""

from typing import Any

import numpy as np

from ...arrays.arguments import real_number
from ...coloring import Coloring, color
from ...coloring.groups import compact_numbers
from ...runtime.kernels import Launch
from ...runtime.kinds import Array
from ..building import setting
from ..model.model import Model
from ..particles.ramps import Ramps
from ..stepping.iterates import Chebyshev
from ..stepping.recoloring import carried_vertex_colors, clashes, hubs
from ..stepping.softness import Gauge, highest_frequency
from ..stepping.substepping import Substepping
from ..sweeps import checked_coloring
from .blocks import Blocks
from .probe import Probe
from .start import Start


class VBD(Substepping):
    """Takes a Newton step on implicit Euler for one vertex at a time. Iterations default to 10.

    `chebyshev` is an estimate of the sweep's spectral radius, such as 0.9, for acceleration; 0
    turns it off. Too high a value overshoots. The other arguments are XPBD's.

    >>> from colorsweep.meshes import beam
    >>> from colorsweep.solver import soft_body
    >>> mesh = beam(6, 2, 2)
    >>> sim = VBD(soft_body(mesh, pins=mesh.points[:, 0] == 0))
    >>> sim.step(1 / 60)
    >>> bool(sim.velocities[-1, 1] < 0)
    True
    """

    _default_iterations = 10
    _keeps_to_inertia = True
    _parts = (*Substepping._parts, "_start")
    chebyshev: float = setting("chebyshev")

    def __init__(self, model: Model, *, chebyshev: float = 0.0, **options: Any) -> None:
        self.chebyshev = chebyshev
        super().__init__(model, **options)

    def _measure_softening(self) -> float:
        """Fitted to hanging sheets and loaded solids."""
        return 0.15 * highest_frequency(self._solved, of_one_element=False) ** 2 / self._iterations**1.5

    def _estimate(self, measured: float, foreseen: float) -> float:
        """Sweeps leave a smooth error, so a body bends more than its unbalanced forces suggest."""
        return float(np.sqrt(measured * foreseen))

    def _note_placement(self, is_moved: bool = True) -> None:
        super()._note_placement(is_moved)
        if is_moved:
            self._start.forget()

    def _changing_arrays(self) -> list[Array]:
        return [*super()._changing_arrays(), self._start.shares]

    def _guessing(self) -> tuple[list[Launch], list[Launch]]:
        return [self._start.hold_back], [self._start.note]

    def _carried_colors(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        colors, near = carried_vertex_colors(self._coloring.colors, model), model.inverse_masses == 0
        rows = model.rows[np.append(near, False)[model.rows].any(axis=1)]
        return colors, rows[clashes(rows, colors)]

    def _plan(self, coloring: Any, iterations: int) -> tuple[Coloring, list[list[Launch]], Gauge]:
        model, particles = self._solved, self._particles
        if (chebyshev := real_number(self.chebyshev, "chebyshev", zero=True)) >= 1:
            raise ValueError(f"chebyshev must be below 1, not {chebyshev}")
        if chebyshev and (self._contacts or self._colliders.shapes):
            raise ValueError("chebyshev can't go with collisions: it would amplify contacts, and add energy")
        is_fixed = model.inverse_masses == 0  # Those are only read.
        is_fixed = hubs(model.rows, is_fixed) if coloring is None else is_fixed
        rows = np.where(np.append(is_fixed, True)[model.rows], -1, model.rows)
        if coloring is None:
            in_order = color(np.append(particles.rank, -1)[rows], num_nodes=particles.count, balance=None)
            coloring = Coloring(in_order.colors[particles.rank])
        else:
            coloring = checked_coloring(rows, coloring, num_nodes=particles.count)
        colors = np.empty(particles.count, np.int32)
        colors[particles.rank] = coloring.colors
        parts = [found for part in model.parts for found in part.corners(model.points) if len(found.indices)]
        blocks, self._start = (
            Blocks(parts, compact_numbers(colors[: particles.num_free]), particles),
            Start(particles),
        )
        sweep, self._ramps = blocks.sweep(particles.arrays), Ramps(blocks.ramps, particles)
        if chebyshev:
            sweeps = Chebyshev(particles, chebyshev, iterations).around(sweep)
        else:  # Sweeps that all run one way act as an unsymmetric stiffness, which feeds vibrations.
            sweeps = [sweep if 2 * n < iterations else sweep[::-1] for n in range(iterations)]
        return coloring, [*sweeps, sweeps[-1]], Gauge(model, particles, [Probe(model, blocks, particles)])
