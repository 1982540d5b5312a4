"""The objective's Hessian and its multigrid preconditioner, which are kept for as long as they serve."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.compiling import inline
from ...runtime.devices import assign
from ...runtime.intrinsics import atomic_max, pointer_to
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Device, DeviceArray, i64
from ...runtime.programs import Program, prepare
from ..elements.potential import isotropic
from ..linear.entries import Pattern, entry_at
from ..linear.multigrid.conjugate import ConjugateGradients
from ..linear.multigrid.hierarchy import Hierarchy
from ..particles.assembly import Assembly
from ..particles.rows import point_from, vector_at
from ..state import Role, State, Values
from ..vectors import Vector, dot, subtract
from .frame import Frame, FrameSettings
from .terms.term import Term
from .totals import Totals

# In radians. A matrix that has turned by more lends the stiff directions' stiffness to soft ones.
_MOST_TURN = 0.03
# The matrix is kept until h has changed by this share, or the elastic energy has fallen by this factor.
_MOST_CHANGE_OF_H = 0.1
_MOST_RELAXATION = 4
# The most semi-definite assemblies before the exact Hessian is tried again.
_MOST_BACKOFF = 16
# While pairs of surfaces come and go, the coarse levels serve for this many more assemblies.
_ASSEMBLIES_ON_KEPT_LEVELS = 5
# Multigrid's aggregates are chosen for the model at rest and this length of step, whatever the run.
_REFERENCE_SETTINGS = FrameSettings(inverse_h2=60.0**2, duration=1 / 60)


class Linearization(NamedTuple):
    """The matrix's pattern on the device, and the state at which the matrix was assembled.

    Attributes:
        points: Rows of where each free particle was, and of whether its contacts were open, stuck or sliding.
    """

    pattern: Pattern
    points: DeviceArray


class LinearSystem(NamedTuple):
    """The arrays of Newton's linear system that a term may add to.

    Attributes:
        gradients: Rows of each particle's gradient, and of its elastic energy.
        pattern, blocks: The matrix A.
        place: Each free particle's place in `p` and `q`, which are in multigrid's own order.
        p, q: The search direction of conjugate gradients, and the product A p.
    """

    gradients: DeviceArray
    pattern: Pattern
    blocks: DeviceArray
    place: DeviceArray
    p: DeviceArray
    q: DeviceArray


@inline
def trial_point(i: int, frame: Frame) -> Vector:
    """Return where a particle is in the trial."""
    return point_from((0.0, 0.0, 0.0), 4 * i64(i), frame.positions, frame.trial)


@inline
def has_turned(i: int, frame: Frame, linearization: Linearization) -> bool:
    """Return whether the edge to a particle's first or last neighbor has turned since the last assembly.

    Two edges are a sample that is cheap enough for every iteration. A large stretch counts as a turn too.
    """
    pattern, points = linearization
    is_turned = False
    for entry in (i64(pattern.starts[i]), i64(pattern.starts[i + 1]) - 1):
        neighbor = i64(pattern.indices[entry])
        old_edge = subtract(vector_at(points, neighbor), vector_at(points, i))
        new_edge = subtract(trial_point(neighbor, frame), trial_point(i, frame))
        change = subtract(new_edge, old_edge)
        is_turned |= dot(change, change) > _MOST_TURN * _MOST_TURN * dot(old_edge, old_edge)
    return is_turned


@kernel(cost=20)
def _finish_row(
    i: int,
    linearization: Linearization,
    blocks: DeviceArray,
    place: DeviceArray,
    rigid_modes: DeviceArray,
    is_indefinite: DeviceArray,
) -> None:
    """Check that a diagonal block is positive definite, and write its particle's rows of the rigid modes."""
    block = pointer_to(blocks, 9 * entry_at(linearization.pattern, i, i))
    xx, xy, xz, yy, yz, zz = block[0], block[1], block[2], block[4], block[5], block[8]
    # This is Sylvester's criterion, with the determinant multiplied by xx.
    if not (
        xx > 0 and xx * yy > xy * xy and (xx * yy - xy * xy) * (xx * zz - xz * xz) > (xx * yz - xy * xz) ** 2
    ):
        atomic_max(is_indefinite, 0, 1)

    # A particle has 3 rows of 6: the translations, and the rotations about the first particle.
    arm = subtract(vector_at(linearization.points, i), vector_at(linearization.points, i64(0)))
    rotations = isotropic(0.0, arm)  # With no diagonal, this is the matrix of a cross product.
    out = pointer_to(rigid_modes, 18 * i64(place[i]))
    for row in range(3):
        for column in range(3):
            out[6 * row + column] = row == column
            out[6 * row + 3 + column] = rotations[row][column]


def _rigid_modes(points: np.ndarray) -> np.ndarray:
    """Return the (n, 3, 6) translations, and rotations about the first point."""
    rotations = np.cross(np.eye(3), (points - points[:1])[:, None])
    translations = np.broadcast_to(np.eye(3), rotations.shape)
    return np.concatenate([translations, rotations], axis=2)


class Hessian:
    """The sum of the terms' Hessians, and the conjugate gradients that solve with it.

    Semi-definite elements are too stiff, so the exact Hessian is tried first. Each time that it proves
    indefinite, it is left alone for twice as many assemblies as the last time.

    Args:
        assembly: It holds the matrix.
        start_rows: The launch that overwrites the matrix and the linearization, before the terms add to it.

    Attributes:
        has_pairs: Whether pairs of surfaces are in contact. They change from one assembly to the next.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        frame: Frame,
        assembly: Assembly,
        linearization: Linearization,
        start_rows: Launch,
        device: Device,
    ) -> None:
        self._terms = terms
        self._linearization = linearization
        self._blocks = blocks = assembly.sums.blocks
        self._assemble_exact = self._prepare_assembly(start_rows, device, is_exact=True)
        self._assemble_semidefinite = self._prepare_assembly(start_rows, device, is_exact=False)

        _REFERENCE_SETTINGS.upload(frame)
        self._assemble_semidefinite()
        modes = _rigid_modes(to_host(linearization.points).reshape(-1, 4)[:, :3])
        values = to_host(blocks)
        if not np.isfinite(values).all():
            raise ValueError("the model's stiffness is not finite at rest; check your constraints' gradients")
        self._levels = levels = Hierarchy(assembly.pattern, values, 3, modes, device, modes_move=True)
        self._update_levels = levels.updating(blocks)
        self._update_finest = levels.updating_finest(blocks)
        self.has_pairs = False
        self._assemblies_until_coarse_update = 0
        self._conjugate_gradients = ConjugateGradients(levels)

        place = levels.matrix.ordering.place
        p, q = self._conjugate_gradients.product
        self.system = LinearSystem(assembly.sums.gradients, linearization.pattern, blocks, place, p, q)
        # With only one level nothing reads the modes, but the kernel needs somewhere to write them.
        rigid_modes = (
            levels.transfers[0].basis.modes if levels.transfers else to_device(modes.ravel(), device)
        )
        self._is_indefinite = to_device(np.zeros(1, np.int32), device)
        self._finish_rows = prepare(
            device,
            _finish_row.over(0, len(modes), linearization, blocks, place, rigid_modes, self._is_indefinite),
        )

        # The matrix was assembled at this h and elastic energy. An h of 0 suits no step.
        self._h = 0.0
        self._elastic_energy = 0.0
        self._is_exact = False
        self._assemblies_until_exact = 0
        self._next_backoff = 1

    def _prepare_assembly(self, start_rows: Launch, device: Device, is_exact: bool) -> Program:
        """Return the program that runs every term's launches for one kind of Hessian."""
        launches = [start_rows]
        for term in self._terms:
            launches += term.hessian_launches(self._linearization.pattern, self._blocks, is_exact)
        return prepare(device, *launches, graph=True)

    def invalidate(self) -> None:
        """Have the matrix assembled again before it is next used."""
        self._h = 0.0

    def drop_kept_levels(self) -> None:
        """Have the next assembly update the coarse levels. A checkpoint then needs only the matrix."""
        self._assemblies_until_coarse_update = 0

    def suits(self, h: float, totals: Totals, energy_noise: float) -> bool:
        """Return whether the matrix will do for a step of length `h`, at an iterate with these totals."""
        if totals.num_turned or totals.num_switched:
            return False
        # Tension stiffens, and a matrix that is too stiff makes any residual look small.
        most_energy = _MOST_RELAXATION * totals.elastic_energy + totals.inertial_energy + energy_noise
        if self._elastic_energy > most_energy:
            return False
        return math.isclose(self._h, h, rel_tol=_MOST_CHANGE_OF_H)

    def assemble(self, h: float, elastic_energy: float) -> None:
        """Assemble the matrix at the trial, whose elastic energy is given, and update the coarse levels."""
        self._h = h
        self._elastic_energy = elastic_energy
        if self._assemblies_until_exact:
            self._assemblies_until_exact -= 1
            self._is_exact = False
            self._assemble_semidefinite()
        else:
            if self._is_exact:  # The last one served.
                self._next_backoff = max(self._next_backoff // 2, 1)
            self._is_exact = True
            self._assemble_exact()
        for term in self._terms:
            term.add_hessian()
        if not self._update_preconditioner():
            self._back_off()
            self.assemble(h, elastic_energy)

    def _update_preconditioner(self) -> bool:
        """Give multigrid the blocks. Return False if they are the exact Hessian, and plainly indefinite."""
        assign(self._is_indefinite, np.zeros(1, np.int32))
        self._finish_rows()
        if self._is_exact and to_host(self._is_indefinite)[0]:
            return False
        if self.has_pairs and self._assemblies_until_coarse_update and self._levels.is_definite:
            self._assemblies_until_coarse_update -= 1
            self._update_finest()
            return True
        self._assemblies_until_coarse_update = _ASSEMBLIES_ON_KEPT_LEVELS if self.has_pairs else 0
        self._update_levels()
        return self._levels.is_definite or not self._is_exact

    def _back_off(self) -> None:
        """Leave the exact Hessian alone for a while, since it was indefinite."""
        self._assemblies_until_exact = self._next_backoff
        self._next_backoff = min(2 * self._next_backoff, _MOST_BACKOFF)

    def solve(self, x: DeviceArray, b: DeviceArray, is_enough: Callable[[list[float]], bool]) -> float:
        """Solve A x = b. After each iteration, `is_enough` gets what each so far has added to b . x.

        Return b . x, or NaN if the matrix must be assembled again.
        """
        products = [product for term in self._terms for product in term.matrix_free_products()]

        def add_products() -> None:
            for product in products:
                product()

        decrement, is_definite = self._conjugate_gradients.descend(
            x.reshape(-1, 1), b.reshape(-1, 1), is_enough, add_products if products else None
        )
        if self._is_exact and not is_definite:
            self._back_off()
            return math.nan
        return decrement

    def declare(self, state: State) -> None:
        """Declare the matrix and what it was assembled at. Its arrays are in this plan's own order."""
        role = Role.WARM_START
        state.declare_array("hessian.blocks", role, self._blocks)
        state.declare_array("hessian.points", role, self._linearization.points)
        state.declare_attribute("hessian.step_length", role, self, "_h")
        state.declare_attribute("hessian.elastic_energy", role, self, "_elastic_energy")
        state.declare_attribute("hessian.is_exact", role, self, "_is_exact")
        state.declare_attribute("hessian.assemblies_until_exact", role, self, "_assemblies_until_exact")
        state.declare_attribute("hessian.next_backoff", role, self, "_next_backoff")
        state.declare_loader("hessian", self._rebuild_levels)

    def _rebuild_levels(self, values: Values) -> None:
        self._update_preconditioner()
