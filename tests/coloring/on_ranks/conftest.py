"""Every run of pytest loads this file, so only its fixtures import MPI, which starts it."""

import numpy as np
import pytest

from ...samples import delaunay


@pytest.fixture(scope="session", autouse=True)
def compiled_once():
    """And not four times on two cores."""
    from colorsweep.coloring.distributed import color
    from colorsweep.solver.distributed import GaussSeidel

    from .world import MPI, RANK, unsymmetric

    if RANK == 0:
        GaussSeidel(MPI.COMM_SELF, unsymmetric(50)).solve(np.ones(50))
        color(MPI.COMM_SELF, delaunay(200).faces.astype(np.int64))


@pytest.fixture(autouse=True)
def in_step():
    from .world import WORLD

    WORLD.Barrier()
