"""What XPBD and VBD share: a step of many substeps, each of a fixed number of sweeps."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...arrays import to_device, to_host
from ...arrays.arguments import whole_number
from ...coloring import Coloring
from ...runtime.kernels import Launch, Repeat
from ...runtime.kinds import Array, Device
from ...runtime.programs import prepare
from ...runtime.recording import refuse_while_recording
from ..building import Settings, setting
from ..contact.counts import ALL
from ..contact.projection import Projection
from ..contact.shapes import Collider
from ..errors import SimulationError
from ..model.model import Model
from ..particles.counter import counting, new_counter
from ..particles.loads import Loading, loads_of
from ..particles.particles import Particles
from ..particles.ramps import Ramps
from ..particles.rows import BLOWN, FARTHEST, SOFTNESS
from ..simulation import Simulation
from .iterates import Residuals
from .journal import Journal
from .softness import Gauge

_CHECK_EVERY = 64  # Steps. The first few are checked more often.
_TOO_SOFT = 1.6
_AIM = 0.07  # The most by which "auto" leaves a material too soft.


class Substepping(Simulation):
    """The base of XPBD and VBD. Colors run in turn, and the items of a color in parallel.

    The settings from `gravity` on, but for `coloring`, are attributes too, and may be assigned between steps.
    Apart from `gravity` and the dampings, that takes as long as making the solver did.
    """

    _parts = (*Simulation._parts, "_residuals")
    _compiled = (*Simulation._compiled, "_program", "_sweeps", "_coloring", "_gauge", "_journal")
    _ramps: Ramps
    _default_iterations: int
    _keeps_to_inertia = False
    """Whether each sweep pulls particles back toward their inertial targets."""

    def __init__(
        self,
        model: Model,
        *,
        substeps: int | Literal["auto"] = 10,
        iterations: int | None = None,
        gravity: ArrayLike = (0.0, -9.81, 0.0),
        damping: float = 0.0,
        material_damping: float = 0.0,
        colliders: Iterable[Collider] = (),
        self_collision: float | None = None,
        self_friction: float | None = None,
        device: str = "cpu",
        dtype: DTypeLike = np.float32,
        coloring: Any = None,
        record_residuals: bool = False,
        cuda_graph: bool = True,
    ) -> None:
        """Prepare `model` for stepping.

        Args:
            model: From `cloth`, `soft_body` or `combine`.
            substeps: Each `step` is cut into this many. "auto" takes as many as the material needs.
            iterations: Sweeps in each substep.
            gravity: In m/s^2. It may be changed between steps, as may the dampings.
            damping: In 1/s: velocities decay as exp(-damping * t).
            material_damping: The same, but it leaves each body's rigid motion alone.
            colliders: Shapes that particles can't enter, such as `Plane()`.
            self_collision: A thickness in meters. The model's surfaces stay this far from each other.
            self_friction: Coulomb's coefficient between those surfaces, by default 0.3.
            device: "cpu" or "cuda". With no usable GPU, "cuda" raises DeviceError.
            dtype: float32 or float64.
            coloring: Your own, in place of the solver's. It is checked against `model.rows`.
            record_residuals: Keep `residuals`, at the cost of one more pass for each sweep.
            cuda_graph: On CUDA, replay each step as one CUDA graph. The result is the same without.
        """
        if isinstance(substeps, str) and substeps != "auto":
            raise ValueError(f'substeps must be a whole number or "auto", not {substeps!r}')
        # With "auto", the length of step that the count is for.
        self._auto_step = 1 / 60 if isinstance(substeps, str) else 0.0
        self._substeps = 1 if self._auto_step else whole_number(substeps, "substeps", 1)
        self._iterations = whole_number(
            self._default_iterations if iterations is None else iterations, "iterations", 1
        )
        self._steps, self._next_check = 0, 1
        contacts, chebyshev = (self_collision, self_friction), getattr(self, "chebyshev", 0.0)
        settings = Settings(
            colliders, device, dtype, *contacts, coloring, record_residuals, cuda_graph, chebyshev
        )
        super().__init__(model, settings, gravity, damping, material_damping)

    def _build(self, device: Device) -> None:
        model, settings = self._solved, self._settings
        self._softening: float | None = None
        if self._auto_step:
            self._substeps = self._enough_substeps(self._auto_step)
        self._particles = particles = Particles(model, device, settings.dtype, model.structure.neighbors)
        particles.compile_late_pins()
        if self._moored is not None:
            self._hold_pins()
        self._loads = Loading(model, particles) if loads_of(model) else None
        self._residuals = (
            Residuals(particles, self._substeps, self._iterations) if settings.record_residuals else None
        )
        self._build_contacts(self._substeps)
        if self._keeps_to_inertia and (self._contacts or self._colliders.shapes):
            particles.separate_inertial_targets()
        self._coloring, self._sweeps, self._gauge = self._plan(settings.coloring, self._iterations)
        may_go_back = (self._contacts and self._contacts.can_fill) or model.copy_numbers is not None
        self._journal = Journal(device, self._changing_arrays()) if may_go_back else None
        self._prepare_step()
        # The caller may yet edit the colors that were given.
        self._settings = settings._replace(
            coloring=None if settings.coloring is None else self._coloring._colors
        )

    def _notice_pins(self) -> None:
        if self._contacts:
            self._contacts.notice_pins()
        self._prepare_step()

    @abstractmethod
    def _carried_colors(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """The present colors, mended for a changed model; and the particles that must stay fixed for them."""

    def _layout_for(self, model: Model) -> dict[str, Any]:
        colors, needed = self._carried_colors(self._as_solved(model))
        return {
            "_moored": np.intersect1d(model.pins, needed),
            "_settings": self._settings._replace(coloring=colors),
        }

    def _enough_substeps(self, dt: float) -> int:
        if self._softening is None:
            self._softening = self._measure_softening()
        return max(math.ceil(dt * math.sqrt(self._softening / _AIM)), 1)

    @abstractmethod
    def _measure_softening(self) -> float:
        """The share by which the material is too soft, over the square of the substep."""

    record_residuals: bool = setting("record_residuals")
    cuda_graph: bool = setting("cuda_graph")

    def _guessing(self) -> tuple[list[Launch], list[Launch]]:
        """What makes a better guess before a substep's sweeps, and what learns from their end."""
        return [], []

    def _changing_arrays(self) -> list[Array]:
        """All that a step changes and the next one reads."""
        particles, corrections = self._particles, [p.tables.corrections for p in self._colliders.analytic]
        contacts = self._contacts.changing_arrays() if self._contacts else []
        return [
            particles.state,
            particles.moves,
            particles.velocity_rows,
            particles.status,
            *([self._loads.forces] if self._loads else []),
            *corrections,
            *contacts,
        ]

    def _prepare_step(self) -> None:
        """Make the step's program, whose size doesn't depend on the number of substeps.

        It is made again when the contacts' lists grow.
        """
        particles, colliders, count = self._particles, self._colliders, self._substeps
        guess, learn = self._guessing()
        contacts = Projection(self._contacts, particles, colliders) if self._contacts else None
        always, everyone = (to_device(np.array(values, np.int64), particles.device) for values in ([ALL], []))
        counter = new_counter(count, particles.device)

        def substep(is_first: bool, is_last: bool) -> list[Launch]:
            launches = [counting(counter, is_first)]
            launches += [] if is_first else [colliders.moving(counter)]
            launches += self._ramps.launches(counter)
            launches += self._loads.launches(is_first) if self._loads else []
            launches += particles.advance(counter, is_first)
            launches += [*guess, *(self._residuals.start() if self._residuals else [])]
            for iteration, sweep in enumerate(self._sweeps[:-1]):
                is_last_sweep = iteration + 1 == self._iterations
                launches += self._sweeps[-1] if is_last and is_last_sweep else sweep
                # With a limit, they are the same CUDA kernels as those between passes of contacts.
                launches += [each.up_to(always, 0) for each in colliders.launches(iteration == 0, everyone)]
                launches += contacts.after_sweep(is_first, iteration == 0, is_last_sweep) if contacts else []
                launches += [self._residuals.record(counter, iteration)] if self._residuals else []
            return launches + learn

        step: list[Launch | Repeat] = [
            *(self._journal.keeping if self._journal else []),
            *colliders.clearing(),
        ]
        step += contacts.begin_step() if contacts else []
        step += substep(is_first=True, is_last=count == 1)
        if count > 1:
            step.append(Repeat(substep(is_first=False, is_last=False), count - 2))
            step += substep(is_first=False, is_last=True)
        self._program = prepare(particles.device, *step, particles.finish(), graph=self.cuda_graph)

    @abstractmethod
    def _plan(self, coloring: Any, iterations: int) -> tuple[Coloring, list[list[Launch]], Gauge]:
        """The coloring to use; each iteration's launches, and then the step's last; and their gauge."""

    @property
    def iterations(self) -> int:
        return self._iterations

    @property
    def coloring(self) -> Coloring:
        """What a sweep runs, in order: of `model.rows` for XPBD, and of the particles for VBD."""
        return self._coloring

    @property
    def residuals(self) -> np.ndarray:
        """How far each sweep of the last step moved the free particles, as a root mean square in meters.

        Its shape is (substeps, iterations). It falls to rounding as a substep converges, but a solver that
        has stalled moves little too. For the distance from convergence, read `error`.
        """
        if self._residuals is None:
            raise ValueError("residuals are kept only with record_residuals=True")
        return self._residuals.read()

    @property
    def error(self) -> float:
        """How far the last substep was from converged: its unbalanced force, as a share of the load borne.

        At 0.1, stresses are off by about 10%; at 10, the material is roughly 10 times too soft.
        """
        refuse_while_recording("reading a simulation")
        self._require_sound()
        return self._gauge.error() if self._steps else 0.0

    def _note_placement(self, is_moved: bool = True) -> None:
        if is_moved:
            self._steps, self._next_check = 0, 1
            if self._loads:  # They may have blown up.
                self._loads.restore(np.zeros((self._particles.count, 4)))

    def _take_step(self, dt: float) -> None:
        # With some slack, so that a frame time that jitters doesn't build the solver at every step.
        if self._auto_step and not 0.9 <= self._substeps / self._enough_substeps(dt) <= 1.5:
            self._become(True, _auto_step=dt)
        if self._contacts and not self._contacts.is_placed and self._contacts.place():
            self._prepare_step()
        if self._journal and self._journal.is_long:
            self._catch_up()
        entry = (dt, self.time, self._orders()) if self._journal else None
        super()._take_step(dt)
        if self._journal and entry:
            self._journal.entries.append(entry)
        self._steps += 1

    def _orders(self) -> Any:
        return self._gravity, self._damping, self._material_damping, self._colliders.orders()

    def _follow(self, orders: Any) -> None:
        self._gravity, self._damping, self._material_damping = orders[:3]
        self._colliders.follow(orders[3])

    def _lost_copies(self) -> list[int]:
        particles = self._particles
        if self._model.copy_numbers is None or not particles.has_blown_up():
            return []
        return self._blown_copies(
            ~(np.abs(particles.saved_rows(particles.state)[:, :3]) < FARTHEST).all(axis=1)
        )

    def _catch_up(self) -> None:
        if not (self._journal and self._journal.entries):
            return
        entries, present, now = self._journal.entries, self._orders(), self.time
        try:
            while (lost := self._lost_copies()) or (
                self._contacts and any(wanted := self._contacts.report())
            ):
                self._take_again(entries, lost, (0, 0) if lost else wanted)
                self._follow(present)
            self.time = now
        finally:
            self._journal.clear()

    def _take_again(self, entries: list[Any], lost: list[int], wanted: tuple[int, int]) -> None:
        """The journal's steps, without the copies that were lost, or with room for what was wanted."""
        assert self._journal
        self._journal.go_back()
        self._journal.entries, self.time = [], entries[0][1]
        self._follow(entries[0][2])
        if self._contacts:
            self._contacts.forget_pairs()
            self._contacts.make_room(*wanted)
        if lost:
            self._particles.restore_rows(self._particles.applied, np.zeros((self._particles.count, 4)))
            self._freeze(lost)
        else:
            self._prepare_step()
        for number, (dt, self.time, orders) in enumerate(entries):
            self._follow(orders)
            # The first one's damping came before the copy.
            (super()._take_step if number else self._advance)(dt)

    def _advance(self, dt: float) -> None:
        self._particles.configure(dt / self._substeps, self._damping, self._gravity)
        self._ramps.set_clock(self.time, dt)
        self._colliders.place()
        if self._contacts:
            self._contacts.configure(dt / self._substeps)
        self._program()

    def _require_sound(self) -> None:
        self._catch_up()
        self._give_notices()
        if self._steps >= self._next_check and not self._has_warned:
            self._next_check = self._steps + min(self._steps, _CHECK_EVERY)
            self._gauge.measure()
        status = to_host(self._particles.status)
        if status[BLOWN]:
            raise SimulationError(
                f"the simulation blew up within {self.time:.3g} s; use more substeps (now {self._substeps}), "
                "a softer material, more damping or less acceleration, and check that the units are SI"
            )
        # An impact can mislead the gauge for a substep, so it counts only where substeps are also few.
        if status[SOFTNESS] >= 100 * _TOO_SOFT and not self._has_warned:
            enough = self._enough_substeps(self._last_step)
            softness = self._estimate(status[SOFTNESS] / 100, 1 + _AIM * (enough / self._substeps) ** 2)
            if self._substeps < 0.6 * enough and softness >= _TOO_SOFT:
                self._warn_once(
                    f"{type(self).__name__} leaves the material about {float(f'{softness:.2g}'):,.10g} times "
                    f'too soft; use substeps="auto", which is {enough} in place of {self._substeps}, or the '
                    "Implicit solver"
                )

    def _estimate(self, measured: float, foreseen: float) -> float:
        """How many times too soft the material is."""
        return measured
