"""Steps a simulation's plan, and replaces it when the model or a setting changes."""

import dataclasses
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import warn
from ..contact.colliders import Colliders
from ..contact.copies import renumbered_values
from ..model.changes import adjusted_parts
from ..model.model import Model
from ..model.onsets import carried_onsets
from ..settings import Effect, Settings
from .journal import StepInputs
from .layout import Layout
from .plan import Clock, Interruption, Plan
from .snapshot import Snapshot

PlanType = TypeVar("PlanType", bound=Plan[Any])

_MOST_COPIES_NAMED = 10


class Runner(Generic[PlanType]):
    """The one owner of a simulation's plan.

    On a GPU, a step is only started, and may yet have to be taken again. So the plan is handed out only as
    `plan` or `sound_plan`, which first wait and put that right. The other properties never wait.
    """

    def __init__(self, plan: PlanType) -> None:
        self._plan = plan
        # Warnings wait here until the state is whole, since the user may have turned them into errors.
        self._pending_warnings: list[str] = []

    @classmethod
    def from_snapshot(cls, plan_type: type[PlanType], snapshot: Snapshot) -> Self:
        """Return a runner that goes on from a snapshot with the same bits."""
        plan = plan_type(snapshot.model, snapshot.settings, snapshot.layout)
        plan.state.load(snapshot.values)
        return cls(plan)

    def snapshot(self) -> Snapshot:
        """Return the simulation as plain data."""
        plan = self.plan
        plan.colliders.notice_assignments()
        return Snapshot(plan.model, plan.settings, plan.layout, plan.state.read())

    @property
    def plan(self) -> PlanType:
        """The plan, once every step that was started is final. Its state may have blown up."""
        self._settle()
        return self._plan

    @property
    def sound_plan(self) -> PlanType:
        """The plan, to read results from. This raises SimulationError if the simulation has blown up."""
        self._settle()
        self._give_warnings()
        self._plan.require_sound()
        return self._plan

    @property
    def model(self) -> Model:
        return self._plan.model

    @property
    def settings(self) -> Any:
        """The plan's settings, which are of its own subclass of `Settings`."""
        return self._plan.settings

    @property
    def clock(self) -> Clock:
        return self._plan.clock

    @property
    def colliders(self) -> Colliders:
        return self._plan.colliders

    @property
    def substeps(self) -> int:
        return self._plan.substeps

    # Changes.

    def _replan(self, model: Model, settings: Settings, layout: Layout, *, is_cold: bool = False) -> None:
        """Go on from the present state with a new plan. After an error, nothing has changed."""
        old = self.plan
        old.colliders.notice_assignments()
        keeps_warm_start = model is old.model and layout is old.layout and not is_cold
        values = old.state.read(with_warm_start=keeps_warm_start)
        new = type(old)(model, settings, layout)
        new.state.load(renumbered_values(values, old.settings.colliders, settings.colliders))
        self._plan = new

    def change_setting(self, name: str, value: Any) -> None:
        """Go on with another value of one setting."""
        effect = self.settings.effect_of(name)
        settings = self.settings.changed(name, value)
        if effect is Effect.NEXT_STEP:
            self._plan.settings = settings
        else:
            layout = self.plan.layout_for_settings()
            self._replan(self.model, settings, layout, is_cold=effect is Effect.COLD_PLAN)

    def change_model(self, model: Model) -> None:
        """Go on with another model of as many particles."""
        plan = self.plan
        frozen_copies = plan.layout.frozen_copies
        if frozen_copies and not _have_same_copies(model, plan.model):
            raise ValueError("while copies are frozen, a new model must have the same copies")
        if plan.can_take_pins(model):
            plan.take_pins(model)
            return
        adjusted = adjusted_parts(plan.model, model)
        if not (adjusted and plan.try_to_take_values(model, adjusted)):
            positions = plan.particles.exact_positions()
            onsets = carried_onsets(plan.model, plan.layout.onsets, model, self.clock.time, positions)
            self._replan_model(model, frozen_copies, onsets)

    def _replan_model(self, model: Model, frozen_copies: tuple[int, ...], onsets: np.ndarray | None) -> None:
        layout = self.plan.layout_for_model(model, frozen_copies)
        self._replan(model, self.settings, dataclasses.replace(layout, onsets=onsets))

    def follow_colliders(self) -> None:
        """Make a new plan if a collider has been assigned something that the present one can't follow."""
        if self.colliders.need_rebuilding():
            self._replan(self.model, self.settings, self.plan.layout_for_settings())

    def set_positions(self, positions: ArrayLike) -> None:
        """Put the particles somewhere else at once. A frozen copy that this moves starts again."""
        plan = self.plan
        frozen_copies = plan.layout.frozen_copies
        if not frozen_copies:
            plan.set_positions(positions)
            return
        before = plan.particles.host_rows(plan.particles.position_rows)
        plan.set_positions(positions)
        after = plan.particles.host_rows(plan.particles.position_rows)
        is_moved = ~np.isclose(before, after, rtol=1e-6, atol=0).all(axis=1)
        assert plan.model.copy_numbers is not None
        moved_copies = plan.model.copy_numbers[is_moved]
        still_frozen = tuple(copy for copy in frozen_copies if copy not in moved_copies)
        if still_frozen != frozen_copies:
            self._set_frozen(still_frozen)

    def _set_frozen(self, copies: tuple[int, ...]) -> None:
        self._replan_model(self.model, copies, self.plan.layout.onsets)

    def _freeze(self, copies: list[int]) -> None:
        """Leave copies that have blown up out of the solve, where they are now, and tell the user."""
        self._set_frozen(tuple(sorted([*self._plan.layout.frozen_copies, *copies])))
        names = ", ".join(map(str, copies[:_MOST_COPIES_NAMED]))
        if len(copies) > _MOST_COPIES_NAMED:
            names += f" and {len(copies) - _MOST_COPIES_NAMED:,} more"
        subject = f"copies {names} blew up and are" if len(copies) > 1 else f"copy {names} blew up and is"
        self._pending_warnings.append(
            f"{subject} frozen at {self.clock.time:.3g} s, while the others go on; see `frozen`"
        )

    def _give_warnings(self) -> None:
        while self._pending_warnings:
            warn(self._pending_warnings.pop(0), RuntimeWarning)

    # Steps.

    def step(self, dt: float) -> None:
        """Advance by `dt` seconds. On a GPU this may only start the work."""
        self.follow_colliders()
        self.colliders.notice_assignments()
        if self._plan.is_review_due:
            self.plan.review()
        self._plan.prepare_for_step()
        if self._plan.journal and self._plan.journal.is_full:
            self._settle()

        journal = self._plan.journal
        inputs = self._inputs(dt) if journal else None
        self._plan.damp_material(dt)
        self._advance(dt)
        if journal and inputs:
            journal.steps.append(inputs)
        self._plan.count_step(dt)

        if self._plan.device == "cpu":  # The work is done, so looking at it costs no wait.
            _ = self.sound_plan
        self._give_warnings()

    def _advance(self, dt: float) -> None:
        """Move the particles and the colliders through a step, freezing any copies that interrupt it."""
        interruption: Interruption | None = self._plan.advance(dt)
        while interruption:
            self._freeze(interruption.lost_copies)
            interruption = self._plan.advance(dt, interruption)
        self.colliders.end_step()

    def _inputs(self, dt: float) -> StepInputs:
        return StepInputs(dt, self.clock.time, self.settings, self.colliders.inputs())

    def _set_inputs(self, inputs: StepInputs) -> None:
        self.clock.time = inputs.time
        self._plan.settings = inputs.settings
        self.colliders.set_inputs(inputs.colliders)

    def _settle(self) -> None:
        """Wait for the journal's steps, and take them again for as long as something in them went wrong."""
        journal = self._plan.journal
        if journal is None or not journal.steps:
            return
        steps = journal.steps
        journal.steps = []
        present = self._inputs(dt=0.0)
        try:
            while self._roll_back_if_needed(steps[0]):
                self._take_again(steps)
                self._set_inputs(present)
        finally:
            self._plan.settings = present.settings
            assert self._plan.journal is not None
            self._plan.journal.clear()

    def _roll_back_if_needed(self, first_step: StepInputs) -> bool:
        """Return whether the journal's steps went wrong. If so, go back before them and remove the cause."""
        plan = self._plan
        lost_copies = self._lost_copies()
        room_wanted = plan.contacts.check_outcome() if plan.contacts and not lost_copies else (0, 0)
        if not (lost_copies or any(room_wanted)):
            return False

        assert plan.journal is not None
        plan.journal.roll_back()
        self._set_inputs(first_step)
        if plan.contacts:
            plan.contacts.forget_pairs()
            plan.contacts.grow_lists(*room_wanted)
        if lost_copies:
            plan.particles.clear_rows(plan.particles.correction_rows)  # They have blown up too.
            self._freeze(lost_copies)
        else:
            plan.prepare_launches()
        return True

    def _lost_copies(self) -> list[int]:
        particles = self._plan.particles
        if self.model.copy_numbers is None or not particles.has_blown_up():
            return []
        return self._plan.copies_to_freeze(particles.is_lost())

    def _take_again(self, steps: list[StepInputs]) -> None:
        for number, inputs in enumerate(steps):
            self._set_inputs(inputs)
            if number > 0:  # The backup was made after the first step's damping.
                self._plan.damp_material(inputs.dt)
            self._advance(inputs.dt)


def _have_same_copies(one: Model, other: Model) -> bool:
    if one.copy_numbers is None or other.copy_numbers is None:
        return one.copy_numbers is other.copy_numbers
    return np.array_equal(one.copy_numbers, other.copy_numbers)
