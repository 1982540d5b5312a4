"""The material that comes out is the one asked for: against closed forms and scikit-fem."""

import numpy as np
import pytest
import scipy.integrate
import scipy.sparse.linalg
import skfem
import skfem.helpers
from skfem.models.elasticity import lame_parameters, linear_elasticity

from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import VBD, XPBD, Implicit, cloth, equilibrium, soft_body

from ..samples import G, stepped


def cantilever(*counts, size=(1, 1 / 8, 1 / 8), **material):
    mesh = beam(*counts, size=size)
    return mesh, soft_body(mesh, pins=mesh.points[:, 0] == 0, **material)


def stiffness_by_skfem(mesh, young, poisson):
    basis = skfem.Basis(skfem.MeshTet(mesh.points.T, mesh.cells.T), skfem.ElementVector(skfem.ElementTetP1()))
    free = np.flatnonzero(np.repeat(mesh.points[:, 0] > 0, 3))
    lam, mu = lame_parameters(young, poisson)
    # What lam has beyond 1.5 mu acts through a linear pressure, with a lumped mass matrix.
    own_lam, pressures = min(lam, 1.5 * mu), basis.with_element(skfem.ElementTetP1())
    divergence = skfem.BilinearForm(lambda u, q, _: skfem.helpers.div(u) * q).assemble(basis, pressures)
    volumes = skfem.LinearForm(lambda q, _: q).assemble(pressures)
    of_pressure = divergence.T @ scipy.sparse.diags_array((lam - own_lam) / volumes) @ divergence
    matrix = scipy.sparse.csr_array(linear_elasticity(own_lam, mu).assemble(basis) + of_pressure)
    return matrix[free][:, free].tocsc(), free


def sag(model, positions):
    return model.masses @ (model.points - positions)[:, 1] / model.masses.sum()


@pytest.mark.slow_cases("48")
@pytest.mark.parametrize("side", [16, 48])
def test_a_hanging_sheet_sags_by_its_closed_form(side):
    """With both Lame constants c, a strip's modulus is 8 c / 3. The held edge stiffens it a little."""
    mesh = grid(side // 4 + 1, side, size=(0.125, 1))
    model = cloth(mesh, pins=mesh.points[:, 1] == 1)
    expected = 0.2 * G / (3 * 8 / 3 * 1e3 * 3**0.5 / 4)
    assert sag(model, equilibrium(model).positions) == pytest.approx(expected, rel=0.02)
    assert sag(model, stepped(Implicit(model, damping=60), 20)) == pytest.approx(expected, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(("young", "poisson"), [(1e8, 0.45), (1e9, 0.49), (2e11, 0.3)])
def test_a_cantilever_bends_as_in_scikit_fem(young, poisson):
    mesh, model = cantilever(25, 4, 4, young=young, poisson=poisson)
    matrix, free = stiffness_by_skfem(mesh, young, poisson)
    expected = np.zeros(mesh.points.shape)
    expected.flat[free] = scipy.sparse.linalg.spsolve(matrix, np.outer(model.masses, [0, -G, 0]).flat[free])
    rest, most = equilibrium(model), np.abs(expected).max()
    assert rest.converged and np.abs(rest.positions - mesh.points - expected).max() < 0.01 * most
    assert np.abs(stepped(Implicit(model, damping=30), 60) - mesh.points - expected).max() < 0.02 * most
    # The pins bear the weight, and its moment.
    weights = np.outer(model.masses, [0, -G, 0])
    assert np.abs((rest.reactions + weights).sum(axis=0)).max() < 0.01 * G * model.masses.sum()
    assert np.cross(rest.positions, rest.reactions)[:, 2].sum() == pytest.approx(
        -np.cross(rest.positions, weights)[:, 2].sum(), rel=0.01
    )


@pytest.mark.parametrize("load", [2, 10])
def test_a_cantilever_bent_far_follows_the_elastica(load):
    """angle'' = -load * cos(angle), for a tip force of load * EI / L**2, with scikit-fem's EI."""
    mesh, model = cantilever(81, 3, 3, size=(1, 0.02, 0.02), young=1e8, poisson=0.3)
    (matrix, free), is_tip = stiffness_by_skfem(mesh, 1e8, 0.3), mesh.points[:, 0] == 1
    unit = np.outer(is_tip, [0, -1 / is_tip.sum(), 0])
    rigidity = 1 / (3 * unit.flat[free] @ scipy.sparse.linalg.spsolve(matrix, unit.flat[free]))
    s = np.linspace(0, 1, 200)
    angle = scipy.integrate.solve_bvp(
        lambda _, y: [y[1], -load * np.cos(y[0])], lambda a, b: [a[0], b[1]], s, [s, 1 - s]
    ).sol(s)[0]
    moves = equilibrium(model, gravity=(0, 0, 0), forces=load * rigidity * unit).positions - mesh.points
    expected = np.trapezoid(np.cos(angle), s) - 1, -np.trapezoid(np.sin(angle), s)
    assert moves[is_tip, :2].mean(axis=0) == pytest.approx(expected, abs=0.02)


def test_a_beam_rings_at_its_first_frequency_and_bdf2_keeps_it_ringing():
    mesh, model = cantilever(17, 3, 4, size=(1, 0.06, 0.12), young=1e8)
    matrix, free = stiffness_by_skfem(mesh, 1e8, 0.3)
    masses = scipy.sparse.diags_array(np.repeat(model.masses, 3)[free]).tocsc()
    (square,), mode = scipy.sparse.linalg.eigsh(matrix, 1, masses, sigma=0)
    period, shape, swings = 2 * np.pi / square**0.5, np.zeros(mesh.points.shape), {}
    shape.flat[free] = 1e-3 * mode[:, 0] / np.abs(mode).max()
    for integrator in ("euler", "bdf2"):
        sim = Implicit(model, gravity=(0, 0, 0), integrator=integrator)
        sim.positions = mesh.points + shape
        moves = [np.vdot(stepped(sim, 1, period / 50) - mesh.points, shape) for _ in range(150)]
        swings[integrator] = np.array(moves) / np.vdot(shape, shape)
    swing = swings["bdf2"]
    before = np.flatnonzero(swing[:-1] * swing[1:] < 0)
    zeros = before + swing[before] / (swing[before] - swing[before + 1])
    assert np.diff(zeros) == pytest.approx([25] * 5, rel=0.01)
    assert 0.95 < swing[-25:].max() < 1.01
    # Implicit Euler loses a factor of sqrt(1 + (w h)**2) a step.
    assert swings["euler"][-25:].max() == pytest.approx((1 + (2 * np.pi / 50) ** 2) ** -75, rel=0.05)


def cut(pattern):
    points = grid(13, 25, size=(1, 2), plane="xz").points
    squares = np.arange(13 * 25).reshape(25, 13)[:-1, :-1].reshape(-1, 1) + np.array([0, 1, 14, 13])
    if pattern == "crossed":
        fans = np.column_stack([squares, len(points) + np.arange(len(squares))])
        faces = fans[:, [0, 1, 4, 1, 2, 4, 2, 3, 4, 3, 0, 4]].reshape(-1, 3)
        return Mesh(np.vstack([points, points[squares].mean(axis=1)]), faces=faces)
    if pattern == "alternating":
        squares = np.where(squares[:, :1] % 2, np.roll(squares, 1, axis=1), squares)
    return Mesh(points, faces=squares[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


@pytest.mark.parametrize(("bending", "within"), [("hinges", 0.3), ("plate", 0.02)])
@pytest.mark.parametrize("pattern", ["regular", "alternating", "crossed"])
def test_a_plate_on_two_supports_sags_as_theory_says(pattern, bending, within):
    x = (mesh := cut(pattern)).points[:, 0]
    plate = cloth(mesh, bend=0.2, bending=bending, pins=np.isin(x, [0, 1]))
    theory = plate.masses @ (0.2 * 0.01 * x * (1 - 2 * x**2 + x**3) / (24 * 0.2)) / plate.masses.sum()
    found = sag(plate, equilibrium(plate, gravity=(0, -0.01, 0)).positions)
    assert theory / found == pytest.approx(1, abs=within)


@pytest.mark.parametrize("kind", ["solid", "net", "membrane"])
def test_the_solvers_agree_once_they_converge(kind):
    mesh, is_top = grid(7), np.arange(49) >= 42
    model = cloth(mesh, stretch=300, pins=is_top)
    if kind == "solid":
        model = cantilever(7, 3, 3, size=(0.4, 0.1, 0.1), young=1e6, poisson=0.4)[1]
    elif kind == "net":
        model = cloth(Mesh(mesh.points, lines=mesh.edges), stretch=300, masses=model.masses, pins=is_top)
    expected = equilibrium(model).positions
    work = {"substeps": 30, "iterations": 20, "damping": 40, "dtype": np.float64}
    for sim in (XPBD(model, **work), VBD(model, **work), Implicit(model, damping=40)):
        assert np.abs(stepped(sim, 40) - expected).max() < 0.02 * np.abs(expected - model.points).max()
        assert sim.error < 0.02
