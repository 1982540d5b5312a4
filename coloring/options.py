"""The choices that every colorer takes."""

from dataclasses import dataclass

from ..arrays.arguments import one_of, real_number, whole_number
from ..runtime.recording import refuse_while_recording
from .serial.efforts import EFFORTS
from .serial.orderings import ORDERINGS

DEFAULT_TARGET = 1.05


@dataclass(frozen=True)
class Options:
    """The checked arguments of `color` that say how to color. `target` is its argument `balance`."""

    effort: str = "default"
    target: float | None = DEFAULT_TARGET
    seed: int = 0
    algorithm: str = "mcs"

    def __post_init__(self) -> None:
        refuse_while_recording("a coloring")
        one_of(self.effort, "effort", EFFORTS)
        one_of(self.algorithm, "algorithm", [*ORDERINGS, "parallel"])
        whole_number(self.seed, "seed", 0, 2**64 - 1)
        if self.target is not None and real_number(self.target, "the balance target", infinite=True) < 1:
            raise ValueError(f"the balance target is largest / smallest, so at least 1, not {self.target}")
