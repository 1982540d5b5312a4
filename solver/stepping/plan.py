"""The plan that XPBD and VBD share: a step of many substeps, each of a fixed number of sweeps."""

import dataclasses
from abc import abstractmethod
from functools import cached_property
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import to_host
from ...coloring import Coloring
from ...coloring.result import arrays_of
from ...runtime.programs import Program, prepare
from ..contact.projection import Workspace
from ..elements.summed import Summed
from ..errors import SimulationError
from ..model.model import Model
from ..particles.counter import Counter
from ..particles.loads import loads_of
from ..particles.particles import Particles
from ..particles.ramps import Ramps
from ..particles.rows import HAS_BLOWN_UP, SOFTNESS_PERCENT
from ..particles.summed import summed_of
from ..running.journal import Journal
from ..running.layout import Layout, model_to_solve
from ..running.plan import Interruption, Plan
from ..settings import SubstepSettings
from ..state import Role
from .iterates import Residuals
from .loads import ExplicitLoads
from .softness import Probe, ResidualEstimator
from .stages import Stages, Sweeps
from .substeps import FRAME, SHORTEST_SUBSTEP, TensionBound, count_for, require_affordable
from .summed import ExplicitSummed, substep_for_summed

SettingsType = TypeVar("SettingsType", bound=SubstepSettings)

# A user who gave a count is warned of a material this many times too soft, with under this share of "auto"'s.
_TOO_SOFT = 1.6
_TOO_FEW_SUBSTEPS = 0.6
# Softness is measured after steps 1, 2, 4 and so on, and then at these intervals.
_STEPS_BETWEEN_WARNINGS = 64
_STEPS_BETWEEN_REVIEWS = 8
# "auto" takes this factor more substeps when two reviews in a row find the material this soft, as an impact
# misleads only one. It never gives them back: a count that came and went would keep a body at rest twitching.
_REVIEW_FACTOR = 1.25
_SOFT_AT_REVIEW = 1.04
_MOST_TIMES_FORESEEN = 4.0
# An uneven frame rate asks for several counts, and this many are kept prepared.
_MOST_PROGRAMS = 64


@dataclasses.dataclass
class _Review:
    """What substeps="auto" has made of its measurements.

    Attributes:
        longest_substep: The most seconds that a substep may take, or 0 before the first review.
        times_foreseen: The factor by which the measurements have raised the count.
        was_soft: Whether the last review found the material too soft.
    """

    longest_substep: float = 0.0
    times_foreseen: float = 1.0
    was_soft: bool = False


class SubstepPlan(Plan[SettingsType]):
    """A plan whose step is one prepared program, which `Stages` lays out. A subclass adds the sweeps.

    Attributes:
        coloring: The colors that the sweeps run in.
        ramps: The elements' parameters that change with time.
        probes: What measures how far the sweeps are from converged.
    """

    name: ClassVar[str]
    loads: ExplicitLoads | None
    coloring: Coloring
    ramps: Ramps
    probes: list[Probe]

    def __init__(self, model: Model, settings: SettingsType, layout: Layout) -> None:
        super().__init__(model, settings, layout)
        solved_model = self.solved_model
        for part in model.parts:
            if part.needs_implicit:
                raise ValueError(f"{self.name} does not take {part.name}; use Implicit or Simulation")
        if settings.substeps == "auto":
            foreseen = self._foreseen_substep()
            require_affordable(self.name, foreseen)
            self.substeps = count_for(FRAME, foreseen)
        else:
            self.substeps = settings.substeps

        self.particles = Particles(
            solved_model, self.device, settings.dtype, solved_model.structure.neighbors
        )
        self.particles.declare(self.state)
        self.particles.compile_late_pins()
        if layout.fixed_pins is not None:
            self._apply_late_pins()
        self.counter = Counter(self.substeps, self.device)

        self.loads = None
        if loads_of(solved_model):
            self.loads = ExplicitLoads(solved_model, self.particles, self._substeps_without_lead())
            self.particles.declare_rows(self.state, "loads.forces", Role.PHYSICAL, self.loads.forces)

        summed = summed_of(solved_model)
        self._summed = ExplicitSummed(summed, solved_model, self.particles) if summed else None
        self.summed = self._summed.kinds if self._summed else []

        self.residuals = None
        if settings.record_residuals:
            self.residuals = Residuals(self.particles, self.substeps, settings.iterations)

        self._add_collisions(poses_per_step=self.substeps)
        self._workspace = Workspace(self.contacts, self.particles) if self.contacts else None
        self._lay_out_elements()
        if layout.colors is not None:  # The caller may yet edit the colors that were given.
            self.layout = dataclasses.replace(layout, colors=arrays_of(self.coloring).colors)

        self._residual_estimator = ResidualEstimator(solved_model, self.particles, self.probes)
        self._steps = 0  # Since the positions were last assigned.
        self._next_check = 1
        self._review = _Review()
        self._declare_checks()
        if self.residuals:  # They are loaded after the review, which may change their shape.
            self.residuals.declare(self.state, may_resize=settings.substeps == "auto")

        # The journal backs up what has been declared, so it comes last.
        may_run_out_of_room = self.contacts is not None and self.contacts.can_overflow
        if may_run_out_of_room or model.copy_numbers is not None:
            self.journal = Journal(self.device, self.state)
        self._programs: dict[tuple[int, bool], Program] = {}
        self.prepare_launches()

    def _declare_checks(self) -> None:
        state = self.state
        state.declare_attribute("softness.steps", Role.REPORT, self, "_steps")
        state.declare_attribute("softness.next_check", Role.REPORT, self, "_next_check")
        if self.settings.substeps == "auto":
            for field in dataclasses.fields(_Review):
                state.declare_attribute(f"review.{field.name}", Role.WARM_START, self._review, field.name)
            state.declare_loader("review", lambda _: self._use_substeps(self.clock.last_step or FRAME))

    # What a solver adds.

    @classmethod
    @abstractmethod
    def substep_for_material(cls, model: Model, iterations: int) -> float:
        """Return the longest substep at which the sweeps give a model its stiffness."""

    @abstractmethod
    def _lay_out_elements(self) -> None:
        """Color the model, unless the layout has colors, and set `coloring`, `ramps` and `probes`."""

    @abstractmethod
    def _sweeps(self, holds_bending: bool) -> Sweeps:
        """Return the solver's own launches in a substep."""

    @abstractmethod
    def _substeps_without_lead(self) -> np.ndarray:
        """Return, for each particle, the longest substep in which its forces act from where it started."""

    @abstractmethod
    def _carried_colors(self, solved_model: Model) -> tuple[np.ndarray, np.ndarray]:
        """Return the present colors, mended for a changed model, and the particles they need to be fixed."""

    def _holds_bending(self, substep: float) -> bool:
        """Return whether bending is solved less often than the rest, at this length of substep."""
        return False

    def _estimate_softness(self, measured: float, substep: float) -> float:
        """Return how many times too soft the material is, from the probes' figure."""
        return measured

    # The programs.

    def prepare_launches(self) -> None:
        self._programs.clear()
        self._program_for(self._last_substep)

    def _program_for(self, substep: float) -> Program:
        """Return the program of a step of the present count."""
        key = self.substeps, self._holds_bending(substep)
        if key not in self._programs:
            if len(self._programs) == _MOST_PROGRAMS:
                del self._programs[next(iter(self._programs))]
            stages = Stages(
                counter=self.counter,
                particles=self.particles,
                sweeps=self._sweeps(self._holds_bending(substep)),
                ramps=self.ramps,
                colliders=self.colliders,
                contacts=self.contacts,
                workspace=self._workspace,
                loads=self.loads,
                summed=self._summed,
                residuals=self.residuals,
                journal=self.journal,
            )
            self._programs[key] = prepare(self.device, *stages.step(), graph=self.settings.cuda_graph)
        return self._programs[key]

    # The number of substeps.

    @cached_property
    def _material_substep(self) -> float:
        return self.substep_for_material(self.solved_model, self.settings.iterations)

    @cached_property
    def _summed_substep(self) -> float:
        return substep_for_summed(self.solved_model)

    @cached_property
    def _tension_bound(self) -> TensionBound:
        return TensionBound(self.solved_model)

    def _foreseen_substep(self, forces: np.ndarray | None = None) -> float:
        """Return the longest substep that the material and its loads allow."""
        for_loads = self._tension_bound.substep(self.solved_model, self.settings.gravity, forces)
        return min(self._material_substep, self._summed_substep, for_loads)

    @property
    def is_review_due(self) -> bool:
        is_unreviewed = not self._review.longest_substep
        return self.settings.substeps == "auto" and (is_unreviewed or self._steps >= self._next_check)

    def review(self) -> None:
        review = self._review
        if review.longest_substep:  # A step has been taken with it.
            is_soft = self._residual_estimator.softness() > _SOFT_AT_REVIEW
            if is_soft and review.was_soft:
                review.times_foreseen = min(review.times_foreseen * _REVIEW_FACTOR, _MOST_TIMES_FORESEEN)
            review.was_soft = is_soft
        foreseen = self._foreseen_substep(to_host(self.particles.forces()).astype(float))
        review.longest_substep = max(foreseen / review.times_foreseen, SHORTEST_SUBSTEP)
        self._next_check = self._steps + min(max(self._steps, 1), _STEPS_BETWEEN_REVIEWS)

    def _use_substeps(self, dt: float) -> None:
        """Take the count that substeps="auto" gives a step of `dt` seconds."""
        count = count_for(dt, self._review.longest_substep or self._foreseen_substep())
        if count == self.substeps:
            return
        self.substeps = count
        self.counter.set_total(count)
        self.colliders.substeps = count
        if self.residuals:
            self.residuals.resize(count)
            self._programs.clear()

    # Stepping.

    def prepare_for_step(self) -> None:
        if self.contacts and not self.contacts.is_placed:
            have_lists_grown = self.contacts.place()
            if have_lists_grown:
                self.prepare_launches()

    def advance(self, dt: float, interrupted: Interruption | None = None) -> None:
        if self.settings.substeps == "auto":
            self._use_substeps(dt)
        substep = dt / self.substeps
        self._configure(substep)
        self.ramps.set_clock(self.clock.time, dt)
        self.colliders.upload_inputs()
        if self._workspace:
            self._workspace.upload_limits(dt, self.substeps)
        self._program_for(substep)()

    def _configure(self, substep: float) -> None:
        """Tell the components the length of a substep."""
        self.particles.configure(substep, self.settings.damping, self.settings.gravity)
        if self.loads:
            self.loads.configure(substep)
        if self.contacts:
            self.contacts.upload_inputs(substep)

    def count_step(self, dt: float) -> None:
        super().count_step(dt)
        self._steps += 1

    # Changes.

    def set_positions(self, positions: ArrayLike) -> None:
        super().set_positions(positions)
        self._steps = 0
        self._next_check = 1
        vars(self._review).update(vars(_Review()))
        if self.loads:  # Their forces may have blown up.
            self.particles.clear_rows(self.loads.forces)

    def take_pins(self, model: Model) -> None:
        super().take_pins(model)
        if self.contacts:
            self.contacts.notice_pins()
        self.prepare_launches()

    def layout_for_model(self, model: Model, frozen_copies: tuple[int, ...]) -> Layout:
        layout = dataclasses.replace(self.layout, fixed_pins=None, frozen_copies=frozen_copies, onsets=None)
        colors, must_be_fixed = self._carried_colors(model_to_solve(model, self.settings, layout))
        return dataclasses.replace(
            layout, colors=colors, fixed_pins=np.intersect1d(model.pins, must_be_fixed)
        )

    # Results.

    @property
    def _last_substep(self) -> float:
        return (self.clock.last_step or FRAME) / self.substeps

    def applied_summed(self) -> list[Summed]:
        return self._summed.as_applied(self._last_substep) if self._summed else []

    def error(self) -> float:
        return self._residual_estimator.error() if self._steps else 0.0

    def _measured_softness(self) -> float:
        """Return how many times too soft the probes last found the material. This waits for the device."""
        return to_host(self.particles.status)[SOFTNESS_PERCENT] / 100

    def require_sound(self) -> None:
        may_warn = self.settings.substeps != "auto" and not self.has_warned
        is_check_due = may_warn and self._steps >= self._next_check
        if is_check_due:
            self._next_check = self._steps + min(self._steps, _STEPS_BETWEEN_WARNINGS)
            self._residual_estimator.measure()
        if to_host(self.particles.status)[HAS_BLOWN_UP]:
            raise SimulationError(
                f"the simulation blew up within {self.clock.time:.3g} s; use more substeps (now "
                f"{self.substeps}), a softer material, more damping or less acceleration, and check that "
                "the units are SI"
            )
        if is_check_due and self._measured_softness() >= _TOO_SOFT:
            self._warn_if_too_soft()
        if is_check_due and self._summed:
            softness = self._summed.tendon_softness(self._last_substep)
            if softness >= _TOO_SOFT:
                self._warn_of_softness("a tendon", softness)

    def _warn_if_too_soft(self) -> None:
        """Warn only if the substeps are few as well, since an impact can mislead one substep's measure."""
        enough = count_for(self.clock.last_step, self._foreseen_substep())
        softness = self._estimate_softness(self._measured_softness(), self._last_substep)
        if self.substeps < _TOO_FEW_SUBSTEPS * enough and softness >= _TOO_SOFT:
            self._warn_of_softness("the material", softness)

    def _warn_of_softness(self, what: str, softness: float) -> None:
        foreseen = self._foreseen_substep()
        remedy = "the Implicit solver"
        if foreseen >= SHORTEST_SUBSTEP:
            enough = count_for(self.clock.last_step, foreseen)
            remedy = f'substeps="auto", which is {enough} in place of {self.substeps}, or {remedy}'
        rounded = float(f"{softness:.2g}")
        self.warn_once(f"{self.name} leaves {what} about {rounded:,.10g} times too soft; use {remedy}")
