"""The constraints' math, as plain Python, against definitions and finite differences."""

import numpy as np
import pytest
from numba import njit

from colorsweep.meshes import Mesh
from colorsweep.runtime.compiling import named
from colorsweep.solver import VBD, XPBD, Implicit, cloth
from colorsweep.solver.elements import custom
from colorsweep.solver.elements.angles import angle
from colorsweep.solver.elements.hinge import dihedral
from colorsweep.solver.elements.spring import stretch

from .. import reference


def as_tuples(points):
    return tuple(map(tuple, points))


@pytest.mark.parametrize("seed", range(10))
def test_values_and_gradients(seed):
    rng = np.random.default_rng(seed)
    points, rest = rng.normal(size=(4, 3)), rng.uniform(-np.pi, np.pi)
    value, gradients = stretch(as_tuples(points[:2]), (0.3,))
    assert value == pytest.approx(reference.length(points) - 0.3)
    assert np.allclose(gradients, reference.gradient(reference.length, points[:2]), atol=1e-7)

    value, gradients = dihedral(as_tuples(points), (np.cos(rest), np.sin(rest)))
    assert value == pytest.approx((reference.fold(points) - rest + np.pi) % (2 * np.pi) - np.pi)
    assert np.allclose(gradients, reference.gradient(reference.fold, points), atol=1e-6)


@pytest.mark.parametrize("tip", [(0, 0, 0), (0.5, 0, 0), (0.5, 1e-9, 0)])
def test_a_collapsed_triangle_does_not_bend(tip):
    points = as_tuples(np.array([(0, 0, 0), (1, 0, 0), tip, (0.5, -1, 1)], float))
    assert not np.any(dihedral(points, (1.0, 0.0))[1])
    assert not np.any(stretch(points[:1] * 2, (1.0,))[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_arctangent_is_good_to_rounding(dtype):
    compiled = njit(lambda sine, cosine: angle(sine, cosine))
    turns = np.concatenate([np.linspace(-3.1415, 3.1415, 2001), np.geomspace(1e-9, 1, 50)])
    for radius in (1e-20, 1, 1e20):
        sines, cosines = dtype(radius * np.sin(turns)), dtype(radius * np.cos(turns))
        assert np.allclose(
            list(map(compiled, sines, cosines)), turns, rtol=3.5 * np.finfo(dtype).eps, atol=1e-15
        )
    assert compiled(dtype(0), dtype(-0.0)) == 0  # A free hinge relies on this.


def altitude(points, parameters):
    return points[0][1] - parameters[0], ((0, 1, 0),)


# This makes it count as the package's own. It is then cached under its name, so rename it after an edit.
altitude.__module__ = custom.__name__
named("altitude_in_a_test")(altitude)


@pytest.mark.slow_cases("VBD", "Implicit", "float64")
@pytest.mark.parametrize(("dtype", "height"), [(np.float64, 2), (np.float32, 2), (np.float32, 1000)])
@pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])
def test_a_cacheable_constraint_may_depend_on_where_it_is(solver, dtype, height):
    """Two beads on a spring are each drawn to an altitude, below which their weight leaves them hanging."""
    beads = cloth(Mesh([[0, height, 0], [1, height, 0]], lines=[[0, 1]]), line_stretch=100, masses=1)
    model = beads.with_constraints(altitude, [[0], [1]], height + 0.25, compliance=0.01)
    (constraints,) = model.parts[-1].constraints(model.points)
    (corners,) = model.parts[-1].corners(model.points)
    (potentials,) = model.parts[-1].potentials(model.points)
    for kind in (constraints.kind, corners.term, potentials.potential):
        assert kind.is_cacheable and not kind.is_translation_invariant

    sim = solver(model, damping=10, dtype=dtype)
    for _ in range(120):
        sim.step()
    assert sim.positions[:, 1] - height == pytest.approx(0.25 - 9.81 * 0.01, abs=2e-3)
