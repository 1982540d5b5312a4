"""The XPBD solver on both devices, against closed forms and a serial reference."""

import math

import numpy as np
import pytest

from colorsweep.arrays import to_device, to_host
from colorsweep.coloring import Coloring
from colorsweep.meshes import Mesh, grid
from colorsweep.solver import XPBD, SimulationError, cloth
from colorsweep.solver.elements.hinge import hinges_at_rest
from colorsweep.solver.xpbd import plan as xpbd

from .. import reference
from ..samples import G, crumpled, fan, few_substeps, stepped


def chain(links):
    points = np.outer(np.arange(links + 1), [0, -0.1, 0])
    return Mesh(points, lines=np.column_stack([np.arange(links), np.arange(1, links + 1)]))


@pytest.mark.slow_cases("cuda-float64")
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-5)])
def test_a_hanging_chain_extends_as_hookes_law_says(device, dtype, tolerance):
    links, mass, stiffness = 8, 0.05, 100.0
    model = cloth(chain(links), stretch=stiffness, masses=mass, pins=[0])
    sim = XPBD(model, substeps=5, iterations=6, damping=16, device=device, dtype=dtype)
    extension = -stepped(sim, 110)[-1, 1] - 0.1 * links
    assert extension == pytest.approx(mass * G / stiffness * links * (links + 1) / 2, rel=tolerance)


@pytest.mark.slow_cases("cuda-float64")
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-11)])
def test_free_flight_conserves_momentum(device, dtype, tolerance):
    model = cloth(crumpled(7), bend=1e-2)
    sim, masses = (
        XPBD(model, gravity=(0, 0, 0), substeps=10, device=device, dtype=dtype),
        model.masses[:, None],
    )
    sim.velocities = kick = np.random.default_rng(0).normal(0.5, 1, model.points.shape)
    x, v = stepped(sim, 12), to_host(sim.velocities)
    assert np.abs(v - kick).max() > 1
    assert np.allclose((masses * v).sum(axis=0), (masses * kick).sum(axis=0), rtol=tolerance, atol=0)
    spin_before, spin = (np.cross(p, masses * q).sum(axis=0) for p, q in ((model.points, kick), (x, v)))
    assert np.linalg.norm(spin - spin_before) < 0.01 * np.linalg.norm(spin_before)


def test_a_step_equals_a_serial_sweep_in_color_order(device):
    """The first substep has nothing to carry over, and so is XPBD as it was published."""
    mesh, stretch, bend = crumpled(4), 200.0, 1e-2
    rest = mesh.points
    hinges, _ = hinges_at_rest(rest, mesh.hinges, np.full(len(mesh.hinges), 1 / bend))
    net = cloth(Mesh(rest, lines=mesh.edges), line_stretch=stretch, masses=cloth(mesh).masses, pins=[2])
    model = net.with_elements(hinges)
    sim = XPBD(model, substeps=1, iterations=3, device=device, dtype=np.float64)
    serial = []
    for row in model.rows[sim.coloring.order]:
        if row[2] >= 0:
            a, b, *tips = rest[row]
            area = sum(np.linalg.norm(np.cross(b - a, tip - a)) for tip in tips) / 2
            compliance = area / (bend * reference.length(rest[row]) ** 2)
            serial.append((row, lambda x, row=row: reference.fold(x) - reference.fold(rest[row]), compliance))
        else:
            serial.append(
                (row[:2], lambda x, row=row: reference.length(x) - reference.length(rest[row]), 1 / stretch)
            )
    assert len(serial) == len(mesh.edges) + len(mesh.hinges)

    sim.velocities = kick = np.random.default_rng(1).normal(0, 1, rest.shape)
    x, v = reference.xpbd_step(rest, kick, model.inverse_masses, serial, 1 / 120, 1, 3, (0, -G, 0))
    assert np.allclose(stepped(sim, 1, 1 / 120), x, atol=1e-9, rtol=0)
    assert np.allclose(to_host(sim.velocities), v, atol=1e-7, rtol=0)


def test_a_clamped_sheet_sags_as_a_beam_does():
    columns, length, density, rigidity = 13, 0.1, 0.2, 2e-2
    mesh = grid(columns, 49, size=(length, 4 * length), plane="xz")
    model = cloth(mesh, density=density, bend=rigidity, pins=np.arange(mesh.num_nodes) % columns < 2)
    sim = XPBD(model, substeps=1500, iterations=2, damping=200, dtype=np.float64)
    # The clamp acts half a square behind the last pinned column.
    free = length * (1 - 0.5 / (columns - 1))
    assert -stepped(sim, 6)[25 * columns - 1, 1] == pytest.approx(
        density * G * free**4 / (8 * rigidity), rel=0.05
    )


def test_gravity_and_damping_follow_their_closed_forms(device):
    model = cloth(grid(2))
    sim = XPBD(model, substeps=20, device=device)
    fall = model.points - stepped(sim, 5, 0.1)
    assert np.allclose(fall, [0, G * 0.5**2 / 2 * (1 + 1 / 100), 0], atol=1e-4)
    sim.gravity, sim.damping = (0, 0, 0), 3
    stepped(sim, 2, 0.25)
    assert np.allclose(to_host(sim.velocities), [0, -G * 0.5 * math.exp(-1.5), 0], atol=1e-3)
    assert sim.time == pytest.approx(1)


def test_pins_go_exactly_where_they_are_moved(device):
    model = cloth(crumpled(5), pins=[7, 3])
    sim = XPBD(model, substeps=10, device=device)
    assert np.array_equal(stepped(sim, 2)[[7, 3]], np.float32(model.points[[7, 3]]))
    targets = np.float32(model.points[[7, 3]] + [0.03, 0.06, 0])
    sim.move_pins(to_device(targets, device))
    assert np.array_equal(stepped(sim, 1)[[7, 3]], targets)
    assert np.allclose(to_host(sim.velocities)[[7, 3]], [1.8, 3.6, 0], atol=1e-3)
    assert np.array_equal(stepped(sim, 1)[[7, 3]], targets)
    assert not to_host(sim.velocities)[[7, 3]].any()


def test_awkward_meshes_stay_finite_and_hang_together(device):
    points = [
        [0, 0, 0],
        [1, 0, 0],
        [1, 0, 1],
        [0, 0, 1],
        [0.5, 1, 0.5],
        [2, 0, 0],
        [1, 0, 0],
        [9, 9, 9],
        [3, 0, 0],
    ]
    faces = [[0, 1, 2, 3], [0, 2, 4], [2, 1, 0], [1, 1, 4], [0, 1, 5], [1, 6, 2]]
    model = cloth(Mesh(points, faces=faces, lines=[[5, 8], [1, 6]]), pins=[4])
    x = stepped(XPBD(model, substeps=10, device=device), 15)
    assert x[7].tolist() == [9, 9, 9]
    assert x[5, 1] < -0.05
    assert np.linalg.norm(x[1] - x[6]) < 0.01


def test_a_far_mesh_moves_like_a_near_one():
    near = crumpled(6)
    far = Mesh(near.points + 5000, faces=near.faces)
    results = [stepped(XPBD(cloth(mesh, pins=[0, 1])), 10) - mesh.points for mesh in (near, far)]
    assert np.allclose(*results, atol=1e-3)


def test_a_pinned_hub_costs_no_colors():
    turn = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    mesh = Mesh(np.vstack([[0, 0], np.column_stack([np.cos(turn), np.sin(turn)])]), faces=fan(300))
    assert XPBD(cloth(mesh, pins=[0])).coloring.num_colors < 10


def test_a_blow_up_stops_with_advice_and_can_be_reset(device):
    model = cloth(grid(3))
    sim = XPBD(model, substeps=10, device=device)
    sim.velocities = np.random.default_rng(0).normal(0, 1e25, (9, 3))
    with pytest.raises(SimulationError, match="more substeps"):
        stepped(sim, 1)
    sim.positions = model.points
    assert np.allclose(stepped(sim, 1), model.points, atol=0.01)


def test_an_empty_model_steps(device):
    assert stepped(XPBD(cloth(Mesh(np.empty((0, 3)))), substeps=10, device=device), 1).shape == (0, 3)


@few_substeps
@pytest.mark.slow_cases("float64")
@pytest.mark.cuda
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_cuda_agrees_with_the_cpu_and_repeats(cuda, dtype, tolerance):
    model = cloth(crumpled(60), pins=[0, 5, 9])
    options = {"substeps": 2, "iterations": 2, "dtype": dtype}
    replayed, launched = (XPBD(model, device="cuda", cuda_graph=graph, **options) for graph in (True, False))
    assert np.array_equal(stepped(replayed, 2), stepped(launched, 2))
    assert hasattr(replayed.positions, "__cuda_array_interface__")
    assert np.allclose(
        to_host(replayed.positions), stepped(XPBD(model, **options), 2), atol=tolerance, rtol=0
    )


@pytest.mark.cuda
def test_a_bad_coloring_shows_up_as_a_race(double, monkeypatch):
    honest = xpbd.color_constraints

    def one_color_wrong(rows, **options):
        colors = honest(rows, **options).colors.copy()
        rival = next(i for i in range(1, len(rows)) if rows[0, 0] in rows[i])
        colors[rival] = colors[0]
        return Coloring(colors)

    monkeypatch.setattr(xpbd, "color_constraints", one_color_wrong)
    XPBD(cloth(grid(8)), substeps=10, device="cuda").step()
    assert "race in global memory" in double.take_fault()


SQUARE = grid(2)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "index 4 is out of range", lambda: cloth(SQUARE, pins=[4])),
        (ValueError, "index -1 is out of range", lambda: cloth(SQUARE, pins=[-1])),
        (TypeError, "integer", lambda: cloth(SQUARE, pins=[1.0])),
        (ValueError, "mask of 2", lambda: cloth(SQUARE, pins=[True, False])),
        (ValueError, "density must be positive", lambda: cloth(SQUARE, density=0)),
        (ValueError, "stretch must be positive", lambda: cloth(SQUARE, stretch=math.nan)),
        (ValueError, "masses must be zero or positive", lambda: cloth(SQUARE, masses=-1)),
        (ValueError, "graph", lambda: cloth(Mesh(lines=[[0, 1]]))),
        (ValueError, "some area", lambda: cloth(Mesh([[0, 0], [1, 0], [2, 0]], faces=[[0, 1, 2]]))),
        (TypeError, "takes a model", lambda: XPBD(SQUARE)),
        (ValueError, "substeps must be at least 1", lambda: XPBD(cloth(SQUARE), substeps=0)),
        (ValueError, "'cpu' or 'cuda'", lambda: XPBD(cloth(SQUARE), device="gpu")),
        (TypeError, "float32 or float64", lambda: XPBD(cloth(SQUARE), dtype=int)),
        (ValueError, "three finite numbers", lambda: XPBD(cloth(SQUARE), gravity=-9.81)),
        (ValueError, "out of range for float32", lambda: XPBD(cloth(SQUARE, density=1e-50), substeps=1)),
        (ValueError, "dt must be positive", lambda: XPBD(cloth(SQUARE)).step(0)),
        (ValueError, r"shape \(1, 3\)", lambda: XPBD(cloth(SQUARE, pins=[0])).move_pins(np.zeros((2, 3)))),
        (ValueError, "finite", lambda: XPBD(cloth(SQUARE, pins=[0])).move_pins([[0, math.nan, 0]])),
        (ValueError, "read-only", lambda: XPBD(cloth(SQUARE)).positions.fill(0)),
    ],
)
def test_bad_input_is_refused(error, message, call):
    with pytest.raises(error, match=message):
        call()
