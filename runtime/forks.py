"""Tells whether this process may start threads.

OpenMP kills a forked child that starts threads after its parent has, whoever's threads those were.
"""

import os

import numba

_forked_from_openmp = False


def _note_fork() -> None:
    """In a child that has just been forked, note whether its parent had started OpenMP."""
    global _forked_from_openmp
    try:
        _forked_from_openmp = numba.threading_layer() == "omp"
    except ValueError:  # No threads had started, so the child may start its own.
        return


def may_start_threads() -> bool:
    """Return whether Numba's threads are safe to use in this process."""
    return not _forked_from_openmp


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_note_fork)
