"""The energy that a step minimizes, as a function of the particles' moves:

    inertia + contact with colliders + elasticity + summed constraints + loads
        + contact between surfaces + friction

Each term has a file in `terms/`. Friction acts at the contacts of both contact terms, which evaluate it.
"""

import math

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.programs import prepare
from ..contact.colliders import Colliders
from ..contact.contacts import Contacts
from ..linear.matrix import moved
from ..model.model import Model
from ..particles.loads import loads_of
from ..particles.particles import Particles
from ..particles.summed import summed_of
from .frame import Frame, FrameSettings, Iterates, Step, zeros
from .hessian import Hessian, Linearization
from .particle_sums import Evaluation, start_row, start_trial, sum_terms
from .terms.collider_contact import ColliderContact
from .terms.elasticity import Elasticity
from .terms.inertia import Inertia
from .terms.loads import Loads
from .terms.records import RECORD_SIZE
from .terms.summed import SummedTerm
from .terms.surface_contact import SurfaceContact
from .terms.term import Term
from .totals import ENERGY, NUM_TOTALS, Totals, add_up

# The rounding error of the energy, as a share of what the elements would store at a strain of 1.
_ENERGY_ROUNDING = 1e-15
# Positions can be right to this share of the model's size.
_POSITION_ROUNDING = 1e-12
_PARTICLES_PER_PARTIAL_SUM = {"cpu": 256, "cuda": 64}


class Objective:
    """The sum of the terms, with its gradient and its Hessian, on the device.

    Call `begin`, put a guess in the base, and then call `evaluate` and `accept` in turn.

    Attributes:
        terms: All the terms that this model has, in the order of their launches.
        is_nonsmooth: Whether any of them is.
        step: The step in time that is being solved.
        extent: The longest side of the model's box at rest.
        energy_noise: The energy's rounding error.
        least_decrement: Newton's decrement where the positions are as right as they can be.
        blown_particles: Those at which this step's energy was first not finite, in the mesh's numbering.
    """

    step: Step
    least_decrement: float

    def __init__(
        self, model: Model, particles: Particles, colliders: Colliders, contacts: Contacts | None
    ) -> None:
        device = particles.device
        self._particles = particles
        self._num_colliders = len(colliders.analytic)
        records_size = RECORD_SIZE * particles.num_free * self._num_colliders
        self._iterates = Iterates(particles.position_rows.size + records_size, device)
        stiffness = particles.in_order(model.structure.stiffness)[: particles.num_free]
        self.frame = frame = Frame(
            positions=particles.position_rows,
            targets=particles.new_rows(),
            stiffness=to_device(stiffness, device),
            base=self._iterates.base,
            trial=self._iterates.trial,
            settings=zeros(len(FrameSettings._fields), device),
        )

        self.inertia = Inertia(particles, frame)
        self.collider_contact = ColliderContact(colliders, particles, frame)
        self.elasticity = Elasticity(model, particles, frame)
        gradients = self.elasticity.assembly.sums.gradients
        self.summed = [SummedTerm(summed, particles, frame, gradients) for summed in summed_of(model)]
        self.loads = Loads(model, particles, frame) if loads_of(model) else None
        self.surface_contact = SurfaceContact(contacts) if contacts else None
        # Colliders may move the trial, so they come before the terms whose launches read it.
        terms = [
            self.inertia,
            self.collider_contact,
            self.elasticity,
            *self.summed,
            self.loads,
            self.surface_contact,
        ]
        self.terms: list[Term] = [term for term in terms if term]
        self.is_nonsmooth = any(term.is_nonsmooth for term in self.terms)

        assembly = self.elasticity.assembly
        linearization = Linearization(moved(assembly.pattern, device), zeros(4 * particles.num_free, device))
        start_rows = start_row.over(
            0, particles.num_free, frame, linearization, assembly.sums.blocks, self._num_colliders
        )
        self.hessian = Hessian(self.terms, frame, assembly, linearization, start_rows, device)
        for term in self.summed:
            term.connect(self.hessian.system)
        self._prepare_evaluation(model, linearization)

        structure = model.structure
        self.extent = float(np.ptp(model.points, axis=0).max()) if particles.count else 0.0
        self.energy_noise = _ENERGY_ROUNDING * float(np.sum(structure.stiffness * structure.spacing**2))
        self.blown_particles = np.zeros(0, int)
        self._total_stiffness = float(stiffness.sum())
        self._total_mass = float(model.masses[model.inverse_masses > 0].sum())

    def _prepare_evaluation(self, model: Model, linearization: Linearization) -> None:
        """Make the arrays of an evaluation, and the two programs that come before and after terms' calls."""
        particles = self._particles
        device = particles.device
        self.evaluation = out = Evaluation(
            gradients=self.hessian.system.gradients,
            loads=self.loads.forces if self.loads else zeros(0, device),
            direction=zeros(3 * particles.num_free, device),
            residual=zeros(3 * particles.num_free, device),
            shares=zeros((particles.count, NUM_TOTALS), device),
        )
        launches = [start_trial.over(0, particles.count, self.frame, out)]
        for term in self.terms:
            launches += term.gradient_launches()
        self._launch_terms = prepare(device, *launches, graph=True)

        spacing = particles.in_order(model.structure.spacing)[: particles.num_free]
        spacing = to_device(np.where(spacing > 0, spacing, np.inf), device)  # A lone particle never intrudes.
        num_parts = max(particles.count // _PARTICLES_PER_PARTIAL_SUM[device], 1)
        self._partial_sums = zeros((num_parts, NUM_TOTALS), device)
        self._sum_terms = prepare(
            device,
            sum_terms.over(0, particles.count, self.frame, out, linearization, spacing, self._num_colliders),
            add_up.over(0, num_parts, out.shares, self._partial_sums),
            graph=True,
        )

    def begin(self, step: Step) -> None:
        """Become the energy of a step from the particles' present state."""
        self.step = step
        self.blown_particles = np.zeros(0, int)
        stiffness = self._total_stiffness + self._total_mass / step.h**2
        self.least_decrement = (_POSITION_ROUNDING * (self.extent or 1)) ** 2 * stiffness
        for term in self.terms:
            term.begin(step)

    def evaluate(self, step_length: float, *, is_first: bool = False, projects: bool = False) -> Totals:
        """Make the trial the base plus a share of Newton's step. Set the residual, and return the totals.

        The arguments are as in `FrameSettings`. This waits for the device.
        """
        settings = FrameSettings(
            inverse_h2=self.step.h**-2,
            duration=self.step.duration,
            step_length=step_length,
            penalty_factor=self.collider_contact.penalty_factor,
            is_first=is_first,
            projects=projects,
        )
        settings.upload(self.frame)
        self._launch_terms()
        from_calls = sum([term.add_gradient() for term in self.terms])
        self._sum_terms()
        with np.errstate(all="ignore"):
            totals = Totals._make((to_host(self._partial_sums).sum(axis=0) + from_calls).tolist())
        if not math.isfinite(totals.energy) and not len(self.blown_particles):
            energies = to_host(self.evaluation.shares)[self._particles.rank, ENERGY]
            self.blown_particles = np.flatnonzero(~np.isfinite(energies))
        return totals

    def _all_iterates(self) -> list[Iterates]:
        return [self._iterates, *(iterates for term in self.terms for iterates in term.iterates())]

    def accept(self) -> None:
        """Make the trial the base."""
        for iterates in self._all_iterates():
            iterates.accept()

    def save(self) -> None:
        """Keep a copy of the trial."""
        for iterates in self._all_iterates():
            iterates.save()

    def restore(self) -> None:
        """Make the trial that was saved last the base."""
        for iterates in self._all_iterates():
            iterates.restore()
