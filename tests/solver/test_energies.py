"""The elements' code as plain Python: VBD's terms against finite differences, and functions of columns."""

import math

import numpy as np
import pytest

from colorsweep.meshes import Mesh
from colorsweep.solver import cloth, soft_body
from colorsweep.solver.elements import neo_hookean, spring, triangle
from colorsweep.solver.elements.columns import map_elements, sqrt
from colorsweep.solver.particles.newton import newton_step

from .. import reference


def responses(model, x):
    """Each particle's force and Hessian, summed over its corners."""
    totals = np.zeros((len(x), 9))
    for part in (found for elements in model.parts for found in elements.corners(model.points)):
        for row, values in zip(part.indices, part.values, strict=True):
            totals[row[0]] += part.term.function(tuple(map(tuple, x[row])), tuple(values))
    return totals[:, :3], totals[:, [3, 4, 5, 4, 6, 7, 5, 7, 8]].reshape(-1, 3, 3)


def element(name, rng):
    rest = rng.normal(size=({"spring": 2, "triangle": 3, "tet": 4}[name], 3))
    if name == "spring":
        model = cloth(Mesh(rest, lines=[[0, 1]]), stretch=7)
        return model, lambda x: 3.5 * (reference.length(x) - reference.length(rest)) ** 2
    if name == "triangle":
        model, lame = cloth(Mesh(rest, faces=[[0, 1, 2]]), stretch=4), [3**0.5] * 2
    else:
        model, lame = soft_body(Mesh(rest, cells=[[0, 1, 2, 3]]), young=5, poisson=0.25), [2, 2]
    return model, lambda x: reference.neo_hookean(x, rest, *lame)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["spring", "triangle", "tet"])
def test_forces_and_hessians(name, seed, monkeypatch):
    for module in (neo_hookean, spring, triangle):  # In plain Python, float32 over a float is float32.
        monkeypatch.setattr(module, "ONE", 1.0)
    rng = np.random.default_rng(seed)
    model, energy = element(name, rng)
    assert np.allclose(responses(model, model.points)[0], 0, atol=1e-10)

    scrambled = rng.normal(size=model.points.shape)
    forces, hessians = responses(model, scrambled)
    assert np.allclose(forces, -reference.gradient(energy, scrambled), rtol=1e-5, atol=1e-5)
    assert np.linalg.eigvalsh(hessians).min() > -1e-9

    stretched = model.points @ (1.5 * np.eye(3) + rng.normal(0, 0.1, (3, 3)))
    slopes = reference.gradient(lambda x: responses(model, x)[0], stretched)
    assert np.allclose(responses(model, stretched)[1], -np.einsum("iaib->iab", slopes), rtol=1e-5, atol=1e-5)


def test_a_vertex_takes_a_newton_step():
    rng = np.random.default_rng(0)
    root, force, x, guess = rng.normal(size=(3, 3)), *rng.normal(size=(3, 3))
    hessian, weight, step = 100 * root @ root.T, 3.0, 0.1
    moved = x + newton_step(weight, tuple(guess - x), (*force, *hessian[np.triu_indices(3)]), step)
    inertia = 1 / (weight * step**2)
    assert np.allclose(
        moved, x + np.linalg.solve(hessian + inertia * np.eye(3), force - inertia * (x - guess))
    )


@pytest.mark.parametrize("count", [0, 1, 20_000])
def test_columns_take_each_elements_own_branches(count):
    def branching(points, parameters):
        x = points[1][0] - points[0][2]
        total = x
        total += parameters[0]  # This must leave x as it is.
        if x > 0:
            return sqrt(x), max(total, 0.5), 1
        return x, total if total < -1 or parameters[1] > 0 else 0, 2

    rng = np.random.default_rng(0)
    positions = rng.normal(size=(50, 3))
    indices = rng.integers(50, size=(count, 2))
    parameters = rng.normal(size=(count, 2))
    wanted = [list(branching(*row)) for row in zip(positions[indices], parameters, strict=True)]
    assert map_elements(branching, positions, indices, parameters, 3).tolist() == wanted


def test_math_on_columns_names_the_remedy():
    def root(points, parameters):
        return [math.sqrt(parameters[0])]

    with pytest.raises(TypeError, match="`sqrt` of elements/columns"):
        map_elements(root, np.zeros((1, 3)), np.zeros((2, 1), int), np.ones((2, 1)), 1)
