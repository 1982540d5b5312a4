"""The elastic term: the energy of all the model's elements."""

from ....runtime.kernels import Launch
from ....runtime.kinds import DeviceArray
from ...linear.entries import Pattern
from ...model.model import Model
from ...particles.assembly import EXACT, FORCES, SEMIDEFINITE, Assembly
from ...particles.particles import Particles
from ..frame import Frame
from .term import Term


class Elasticity(Term):
    """The elements' energy. Its `assembly` holds the gradient and the matrix that the other terms add to."""

    def __init__(self, model: Model, particles: Particles, frame: Frame) -> None:
        self.assembly = Assembly(model, particles, frame.trial)
        # A one-sided element is stiff until it has let go.
        self.is_nonsmooth = self.assembly.has_one_sided_elements

    def gradient_launches(self) -> list[Launch]:
        return self.assembly.launches(FORCES)

    def hessian_launches(self, pattern: Pattern, blocks: DeviceArray, is_exact: bool) -> list[Launch]:
        return self.assembly.launches(EXACT if is_exact else SEMIDEFINITE)
