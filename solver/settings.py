"""The solvers' arguments, as frozen records. Each field says how it is checked and what a change costs."""

import dataclasses
import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from ..arrays.arguments import checked_vector, real_number, whole_number
from .contact.shapes import Collider

_DEFAULT_SELF_FRICTION = 0.3


class Effect(enum.Enum):
    """What it takes for a running simulation to follow a new value of a setting."""

    NEXT_STEP = enum.auto()
    """The host reads it at each step, so it takes nothing. It must not be an argument of a launch."""
    NEW_PLAN = enum.auto()
    """The plan is made again, and is loaded with the state."""
    COLD_PLAN = enum.auto()
    """The plan is made again, and the warm start, which would not fit it, is dropped."""


def _field(default: Any, check: Callable[[Any, str], Any], effect: Effect) -> Any:
    """Declare a setting. `check(value, name)` returns the value to keep, or raises a clear error."""
    return dataclasses.field(default=default, metadata={"check": check, "effect": effect})


def _as_given(value: Any, name: str) -> Any:
    return value


def _flag(value: Any, name: str) -> bool:
    return bool(value)


def _vector(value: Any, name: str) -> tuple[float, ...]:
    return tuple(checked_vector(value, name).tolist())


def _not_negative(value: Any, name: str) -> float:
    return real_number(value, name, zero=True)


def _count(value: Any, name: str) -> int:
    return whole_number(value, name, 1)


def _colliders(value: Any, name: str) -> tuple[Collider, ...]:
    shapes = (value,) if isinstance(value, Collider) else tuple(value)
    if not all(isinstance(shape, Collider) for shape in shapes):
        raise TypeError(
            f"{name} must be a list of Plane, Sphere, Capsule, Box, SignedDistance or MeshCollider"
        )
    return shapes


def _thickness(value: Any, name: str) -> float | None:
    return None if value is None else real_number(value, f"{name}, a thickness in meters,")


def _friction(value: Any, name: str) -> float | None:
    return None if value is None else _not_negative(value, name)


def _dtype(value: Any, name: str) -> np.dtype:
    dtype = np.dtype(value)
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"{name} must be float32 or float64, not {dtype}")
    return dtype


def _count_or_auto(value: Any, name: str) -> int | str:
    if not isinstance(value, str):
        return _count(value, name)
    if value != "auto":
        raise ValueError(f'{name} must be a whole number or "auto", not {value!r}')
    return value


def _spectral_radius(value: Any, name: str) -> float:
    radius = _not_negative(value, name)
    if radius >= 1:
        raise ValueError(f"{name} must be below 1, not {radius}")
    return radius


def _tolerance(value: Any, name: str) -> float:
    tolerance = real_number(value, name)
    if tolerance >= 1:
        raise ValueError(f"{name} is a share of the load, and must be below 1, not {value}")
    return tolerance


def _integrator(value: Any, name: str) -> str:
    if value not in ("euler", "bdf2"):
        raise ValueError(f"{name} must be 'euler' or 'bdf2', not {value!r}")
    return value


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments that all solvers share. XPBD's docstring says what each means."""

    gravity: tuple[float, ...] = _field((0.0, -9.81, 0.0), _vector, Effect.NEXT_STEP)
    damping: float = _field(0.0, _not_negative, Effect.NEXT_STEP)
    material_damping: float = _field(0.0, _not_negative, Effect.NEXT_STEP)
    colliders: tuple[Collider, ...] = _field((), _colliders, Effect.NEW_PLAN)
    self_collision: float | None = _field(None, _thickness, Effect.COLD_PLAN)
    self_friction: float | None = _field(None, _friction, Effect.NEW_PLAN)
    # The plan checks the device, so that a checkpoint from a GPU can be read where there is none.
    device: str = _field("cpu", _as_given, Effect.NEW_PLAN)
    dtype: np.dtype = _field(np.float32, _dtype, Effect.COLD_PLAN)  # noqa: RUF009

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            checked = field.metadata["check"](getattr(self, field.name), field.name)
            object.__setattr__(self, field.name, checked)
        if self.self_collision is None and self.self_friction is not None:
            raise ValueError(
                "self_friction goes with self_collision; each collider has a friction of its own"
            )

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Self:
        """Return the record of a constructor's arguments, which may be in any form that the checks take."""
        return cls(**arguments)

    @classmethod
    def effect_of(cls, name: str) -> Effect:
        """Return what it takes to change the setting of this name."""
        return cls.__dataclass_fields__[name].metadata["effect"]

    def changed(self, name: str, value: Any) -> Self:
        """Return these settings with one of them changed."""
        if name == "self_collision" and value is None:
            return dataclasses.replace(self, self_collision=None, self_friction=None)
        return dataclasses.replace(self, **{name: value})

    @property
    def thickness(self) -> float:
        """How far the model's surfaces stay from each other, or 0 if they may pass through each other."""
        return self.self_collision or 0.0

    @property
    def friction(self) -> float:
        """Coulomb's coefficient between the model's own surfaces."""
        return _DEFAULT_SELF_FRICTION if self.self_friction is None else self.self_friction


@dataclass(frozen=True, kw_only=True)
class SubstepSettings(Settings):
    """The arguments of XPBD, which VBD takes too."""

    substeps: int | Literal["auto"] = _field("auto", _count_or_auto, Effect.COLD_PLAN)
    iterations: int = _field(1, _count, Effect.COLD_PLAN)
    record_residuals: bool = _field(False, _flag, Effect.NEW_PLAN)
    cuda_graph: bool = _field(True, _flag, Effect.NEW_PLAN)


@dataclass(frozen=True, kw_only=True)
class VbdSettings(SubstepSettings):
    """The arguments of VBD."""

    iterations: int = _field(10, _count, Effect.COLD_PLAN)
    chebyshev: float = _field(0.0, _spectral_radius, Effect.NEW_PLAN)


@dataclass(frozen=True, kw_only=True)
class ImplicitSettings(Settings):
    """The arguments of Implicit."""

    tolerance: float = _field(0.01, _tolerance, Effect.NEXT_STEP)
    integrator: str = _field("bdf2", _integrator, Effect.NEXT_STEP)
    substeps: int | Literal["auto"] = _field("auto", _count_or_auto, Effect.COLD_PLAN)
    dtype: np.dtype = _field(np.float64, _dtype, Effect.COLD_PLAN)  # noqa: RUF009
