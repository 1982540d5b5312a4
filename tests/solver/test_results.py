"""Strains, stresses, reactions and energies."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import VBD, XPBD, Fabric, Implicit, cloth, combine, equilibrium, soft_body

from .test_fabrics import NO_GRAVITY, SOLVERS, settled

pytestmark = pytest.mark.filterwarnings("ignore:(XPBD|VBD) leaves")
BAR = beam(2, 7, 2)


@pytest.mark.parametrize("solver", [*SOLVERS, equilibrium])
def test_a_pulled_bar_has_its_force_over_its_area(solver):
    forces, is_top = np.zeros((28, 3)), BAR.points[:, 1] == 1
    for face in BAR.cells[is_top[BAR.cells].sum(axis=1) == 3]:
        forces[face[is_top[face]], 1] += 500 / 36 / 6
    model = soft_body(BAR, young=1e5, poisson=0.3)
    result = settled(
        solver,
        model,
        forces=forces - np.roll(forces.reshape(2, 7, 2, 3), 1, 1).reshape(28, 3),
        gravity=NO_GRAVITY,
    )
    assert result.stresses == pytest.approx(np.tile(np.diag([0, 500, 0]), (30, 1, 1)), abs=25)
    assert result.strains == pytest.approx(np.tile(np.diag([-0.3, 1, -0.3]) / 200, (30, 1, 1)), abs=2.5e-4)
    assert result.energies["elastic"] == pytest.approx(500 / 200 / 36 / 2, rel=0.05)


MODELS = {
    "cloth": cloth(grid(6), stretch=100, pins=[30, 35]),
    "solid": soft_body(BAR, young=1e5, pins=BAR.points[:, 1] == 1),
}


@pytest.mark.parametrize("solver", [*SOLVERS, equilibrium])
@pytest.mark.parametrize("name", MODELS)
def test_reactions_sum_to_the_weight(solver, name):
    reactions, weight = settled(solver, model := MODELS[name]).reactions, 9.81 * model.masses.sum()
    assert reactions.sum(axis=0) / weight == pytest.approx([0, 1, 0], abs=0.05)
    assert not np.delete(reactions, model.pins, axis=0).any()


@pytest.mark.parametrize("stretch", [1e4, np.inf])
def test_xpbds_reactions_are_right_even_where_it_is_too_soft(stretch):
    sim = settled(XPBD, cloth(grid(24), stretch=stretch, pins=[552, 575]), 300, substeps=10)
    assert sim.reactions[:, 1].sum() == pytest.approx(0.2 * 9.81, rel=0.01) and sim.error > 2
    assert np.isnan(sim.stresses).all() == (stretch == np.inf) and np.isfinite(sim.energies["elastic"])


@pytest.mark.parametrize("solver", [XPBD, Implicit])
@pytest.mark.parametrize(
    "model",
    [
        cloth(grid(3), bend=0),
        cloth(grid(3), bend=0, fabric=Fabric(900, 300, 40), grain=(1, 2, 0), strain_limit=0.1),
        cloth(grid(3), bend=0, pattern=grid(3).points[:, :2] * 0.9),
        soft_body(beam(2, 2, 2)),
    ],
)
@pytest.mark.parametrize("stretches", [(1.3, 1.2, 0.9), (0.7, 0.8, 0.9)])
def test_stress_is_the_energys_derivative_and_turns_with_the_body(solver, model, stretches):
    turn, sim = Rotation.from_rotvec([0.3, 1, 2]).as_matrix(), solver(model)
    shape = model.points * stretches @ turn.T

    def energy_after(strain):
        sim.positions = shape + shape @ strain
        return sim.energies["elastic"]

    change = 1e-5 * np.array([[1, 2, 0], [2, -1, 3], [0, 3, 2]])
    slope, _ = (energy_after(change) - energy_after(-change)) / 2, energy_after(0 * change)
    rows, is_solid = model.parts[0].indices, model.parts[0].indices.shape[1] == 4
    edges = np.diff(shape[rows], axis=1)
    sizes = np.sqrt(np.linalg.det(edges @ edges.transpose(0, 2, 1))) / (6 if is_solid else 2)
    assert np.einsum("e,eij,ij", sizes, sim.stresses, change) == pytest.approx(slope, rel=1e-4)
    if getattr(model.parts[0], "pattern", None) is None:
        wanted = turn @ np.diag((np.array(stretches) - 1) * [1, 1, is_solid]) @ turn.T
        assert sim.strains == pytest.approx(np.broadcast_to(wanted, sim.strains.shape), abs=1e-6)


def test_rows_are_the_meshes_own_faces_and_cells_in_turn():
    square = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
    quads = Mesh([*square, [2, 0, 0]], faces=[[0, 1, 2, 3], [0, 1, 4]])  # The second is flat.
    cube = Mesh([*square, *np.add(square, [0, 0, 1])], cells=[range(8)])
    sim = XPBD(model := combine([cloth(quads), soft_body(cube), cloth(grid(2))]))
    sim.positions = model.points * np.repeat([[1.1], [1.2], [1.3]], [5, 8, 4], axis=0)
    assert sim.strains[:, 0, 0] == pytest.approx([0.1, 0, 0.2, 0.3, 0.3], abs=1e-6)
    assert XPBD(cloth(Mesh(square, lines=[[0, 1]]))).stresses.shape == (0, 3, 3)


@pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])
def test_a_bouncing_weight_trades_its_energies(solver):
    spring = cloth(Mesh([[0, 1, 0], [0, 0, 0]], lines=[[0, 1]]), line_stretch=40, masses=1, pins=[0])
    sim = solver(spring, **{"integrator": "bdf2", "substeps": 4} if solver is Implicit else {})
    for _ in range(15):
        sim.step()
    energies, drop = sim.energies, 9.81 / 40 * (1 - np.cos(40**0.5 / 4))
    assert (energies["gravity"], energies["elastic"]) == pytest.approx((-9.81 * drop, 20 * drop**2), rel=0.02)
    assert abs(sum(energies.values())) < 0.02 * energies["kinetic"]


def test_many_constraints_have_the_energy_of_a_few():
    def folded(size):
        sim = XPBD(model := cloth(grid(size, size=size - 1), bend=1, stretch=np.inf))
        sim.positions = model.points + np.outer(np.maximum(model.points[:, 0] - 1, 0), [-1, 0, 1])
        return sim.energies["elastic"] / (size - 1)

    assert folded(20) == pytest.approx(folded(3)) == pytest.approx((np.pi / 2) ** 2 / 2)
