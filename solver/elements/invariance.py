"""Marks the scalar constraints that don't depend on where in the world they are.

A solver may hand such a constraint its points as seen from one of them, which keeps more digits in float32.
Any other constraint gets the world's coordinates.
"""

from ...runtime.compiling import Function

_INVARIANT: set[Function] = set()


def translation_invariant(function: Function) -> Function:
    """Declare that moving all of a constraint's points by one vector changes nothing that it returns."""
    _INVARIANT.add(function)
    return function


def is_translation_invariant(function: Function) -> bool:
    """Return whether a constraint was declared with `translation_invariant`."""
    return function in _INVARIANT
