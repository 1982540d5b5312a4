"""Soft bodies, VBD and mixed models, on both devices."""

import numpy as np
import pytest

from colorsweep.arrays import to_host
from colorsweep.coloring import Coloring, check, color, color_constraints
from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import VBD, XPBD, cloth, combine, soft_body
from colorsweep.solver.elements.geometry import signed_volumes
from colorsweep.solver.vbd import plan as vbd

from .. import reference
from ..samples import G, crumpled, few_substeps, stepped

both = pytest.mark.parametrize("solver", [XPBD, VBD])


def lumpy(*counts):
    mesh = beam(*counts)
    mesh.points += np.random.default_rng(0).normal(0, 0.1 / max(counts), mesh.points.shape)
    return mesh


def mixed():
    model = combine([cloth(crumpled(20), pins=[0, 5]), soft_body(lumpy(9, 5, 5), young=1e5, pins=[3])])
    return model.with_springs([[7, 410], [9, 500]], 50)


@both
def test_a_hanging_bar_sags_by_its_closed_form(solver):
    mesh, young = beam(3, 21, 3), 1e6
    sim = solver(
        soft_body(mesh, young=young, pins=mesh.points[:, 1] == 1), substeps=20, iterations=20, damping=60
    )
    sag = -stepped(sim, 40)[mesh.points[:, 1] == 0, 1].mean()
    assert sag == pytest.approx(1000 * G / (2 * young), rel=0.02)


@both
def test_materials_by_cell_act_in_series(solver):
    mesh = beam(2, 11, 2)
    young = np.where(mesh.points[mesh.cells, 1].mean(axis=1) > 0.5, 4e6, 1e6)
    model = soft_body(mesh, young=young, poisson=0, pins=mesh.points[:, 1] == 1)
    sim = solver(model, substeps=20, iterations=20, damping=80, gravity=(0, 0, 0), dtype=np.float64)
    sim.forces = pull = np.outer(mesh.points[:, 1] == 0, [0, -5, 0])
    assert np.array_equal(sim.forces, pull)
    sag = -stepped(sim, 40)[mesh.points[:, 1] == 0, 1].mean()
    assert sag == pytest.approx(20 / 0.01 * (0.5 / 4e6 + 0.5 / 1e6), rel=0.03)


@both
@pytest.mark.parametrize("poisson", [0, 0.49])
def test_a_stiff_body_at_rest_stays_at_rest(solver, poisson):
    model = soft_body(lumpy(5, 4, 4), young=1e9, poisson=poisson)
    sim = solver(model, substeps=1, gravity=(0, 0, 0), dtype=np.float64)
    assert np.allclose(stepped(sim, 60), model.points, atol=1e-9, rtol=0)


@both
@pytest.mark.parametrize("squash", [0, -0.5])
def test_a_flattened_or_inverted_body_recovers_its_volume(solver, squash):
    mesh = lumpy(5, 4, 4)
    sim = solver(soft_body(mesh, young=1e5, poisson=0.45), gravity=(0, 0, 0), damping=5, substeps=20)
    sim.positions = mesh.points * (1, squash, 1)
    volumes = signed_volumes(stepped(sim, 180).astype(float), mesh.cells)
    assert np.allclose(volumes, signed_volumes(mesh.points, mesh.cells), rtol=0.02, atol=0)


@few_substeps
@pytest.mark.parametrize(("young", "poisson"), [(1e7, 0.3), (1e6, 0.49)])
@pytest.mark.parametrize(("substeps", "iterations"), [(3, 2), (10, 1)])
def test_a_stiff_or_incompressible_beam_far_from_converged_stays_whole(young, poisson, substeps, iterations):
    mesh = beam(25, 7, 7)
    model = soft_body(mesh, young=young, poisson=poisson, pins=mesh.points[:, 0] == 0)
    assert np.abs(stepped(XPBD(model, substeps=substeps, iterations=iterations), 90)).max() < 1.5


def test_xpbd_solids_conserve_momentum():
    model = soft_body(lumpy(4, 3, 3), young=1e4)
    sim = XPBD(model, gravity=(0, 0, 0), iterations=2, dtype=np.float64)
    sim.velocities = kick = np.random.default_rng(0).normal(0.5, 1, model.points.shape)
    stepped(sim, 20)
    assert np.allclose(model.masses @ sim.velocities, model.masses @ kick, rtol=1e-10)


@pytest.fixture(scope="module")
def converged_solid():
    mesh = lumpy(3, 2, 2)
    model = soft_body(mesh, density=100, young=5e3, poisson=0.25, pins=[0, 1])
    kick = np.random.default_rng(1).normal(0, 3, mesh.points.shape)

    def energy(x):
        return sum(reference.neo_hookean(x[cell], mesh.points[cell], 2e3, 2e3) for cell in mesh.cells)

    return model, kick, reference.implicit_euler(model, energy, kick, 1 / 60, (0, -G, 0))


@pytest.mark.slow
@both
def test_a_converged_solid_step_is_implicit_euler(solver, device, converged_solid):
    model, kick, expected = converged_solid
    sim = solver(model, substeps=1, iterations=60, dtype=np.float64, device=device, record_residuals=True)
    sim.velocities = kick
    assert np.allclose(stepped(sim, 1), expected, atol=1e-7, rtol=0)
    assert sim.residuals.shape == (1, 60)
    assert sim.residuals[0, -1] < 1e-8 * sim.residuals[0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("chebyshev", [0, 0.7])
def test_a_converged_vbd_cloth_step_is_implicit_euler(device, chebyshev):
    mesh, rigidity = crumpled(3), 0.02
    model, rest = (
        cloth(mesh, stretch=40, bend=rigidity, bending="hinges", pins=[4]).with_springs(
            [[0, 8]], 30, rest=0.2
        ),
        mesh.points,
    )
    kick = np.random.default_rng(1).normal(0, 2, rest.shape)

    def energy(x):
        membrane = sum(reference.neo_hookean(x[face], rest[face], *[10 * 3**0.5] * 2) for face in mesh.faces)
        bending = sum(reference.hinge_energy(x[hinge], rest[hinge], rigidity) for hinge in mesh.hinges)
        return membrane + bending + 15 * (reference.length(x[[0, 8]]) - 0.2) ** 2

    sim = VBD(model, substeps=1, iterations=80, dtype=np.float64, device=device, chebyshev=chebyshev)
    sim.velocities = kick
    assert np.allclose(
        stepped(sim, 1), reference.implicit_euler(model, energy, kick, 1 / 60, (0, -G, 0)), atol=1e-7, rtol=0
    )


@pytest.mark.slow_cases("cuda")
def test_a_vbd_sweep_equals_a_serial_sweep_in_color_order(device):
    mesh, h = lumpy(3, 2, 2), 1 / 60
    model = soft_body(
        mesh, density=100, young=5e4, poisson=0.25, pins=[0, 1, 3]
    )  # A clamp keeps no momentum.
    sim = VBD(model, substeps=1, iterations=1, dtype=np.float64, device=device, record_residuals=True)
    sim.velocities = kick = np.random.default_rng(1).normal(0, 0.2, mesh.points.shape)
    guess = mesh.points + h * np.add(kick, [0, -h * G, 0]) * (model.inverse_masses > 0)[:, None]
    x = guess.copy()
    for i in sim.coloring.order[~np.isin(sim.coloring.order, model.pins)]:

        def cost(point, i=i):
            x[i] = point
            elastic = sum(reference.neo_hookean(x[c], mesh.points[c], 2e4, 2e4) for c in mesh.cells if i in c)
            return model.masses[i] / 2 / h**2 * ((point - guess[i]) ** 2).sum() + elastic

        def slope(point):  # Until an element is crushed, the energy is quadratic in one vertex.
            return reference.gradient(cost, point, 0.005)

        x[i] = guess[i] - np.linalg.solve(reference.gradient(slope, guess[i], 0.005), slope(guess[i]))
    assert np.allclose(stepped(sim, 1), x, atol=1e-11, rtol=0)
    assert sim.residuals[0, 0] == pytest.approx(np.sqrt(((x - guess) ** 2).sum() / 9))


def test_chebyshev_converges_sooner():
    mesh = beam(25, 4, 4)
    model = soft_body(mesh, young=1e5, pins=mesh.points[:, 0] == 0)
    exact, plain, quick = (
        stepped(VBD(model, substeps=1, dtype=np.float64, iterations=iterations, chebyshev=radius), 1)
        for iterations, radius in ((3000, 0), (40, 0), (40, 0.95))
    )
    assert np.abs(quick - exact).max() < np.abs(plain - exact).max() / 5


def test_vbd_colors_from_every_element():
    net = cloth(Mesh(grid(6).points, lines=grid(6).edges))
    assert VBD(net).coloring.num_colors == 3
    model = cloth(grid(6), bending="hinges").with_springs([[0, other] for other in range(1, 36)], 5)
    assert check([*grid(6).hinges, *([0, other] for other in range(1, 36))], VBD(model).coloring)


def test_a_users_coloring_is_followed_or_refused():
    mesh = crumpled(6)
    model = cloth(mesh, pins=[3], bending="hinges")
    own = color(mesh, bending=True, algorithm="greedy", effort="fast")
    assert np.array_equal(VBD(model, coloring=own).coloring.colors, own.colors)
    with pytest.raises(ValueError, match="conflict"):
        VBD(model, coloring=color(mesh))

    clustered = color_constraints(model.rows, static=model.pins, cluster=3)
    one_by_one = np.argsort(clustered.order)
    results = [stepped(XPBD(model, coloring=given), 3) for given in (clustered, one_by_one)]
    assert np.array_equal(*results)
    with pytest.raises(ValueError, match="conflict"):
        XPBD(model, coloring=clustered.colors)


@both
def test_copies_and_renumbering_leave_the_motion_as_it_is(solver):
    mesh = lumpy(4, 3, 3)
    shuffle = np.random.default_rng(0).permutation(mesh.num_nodes)
    shuffled = Mesh(mesh.points[shuffle], cells=np.argsort(shuffle)[mesh.cells])
    model, offsets = soft_body(mesh, young=1e5, pins=[0, 1]), np.array([[0, 0, 0], [2, 0, 0], [0, 3, 1]])
    alone, many, renumbered = (
        stepped(solver(case, iterations=30, dtype=np.float64), 5)
        for case in (model, model.copies(offsets), soft_body(shuffled, young=1e5, pins=shuffle < 2))
    )
    assert np.allclose(many.reshape(3, -1, 3), alone + offsets[:, None], atol=1e-9)
    assert np.allclose(renumbered, alone[shuffle], atol=1e-9)


def test_layers_share_their_particles():
    mesh = beam(3, 3, 3)
    solid, skin = soft_body(mesh, pins=[0]), cloth(Mesh(mesh.points, faces=[[0, 1, 3], [1, 4, 3]]), pins=[2])
    layered = combine([solid, skin], shared=True)
    assert (layered.masses.sum(), layered.pins.tolist()) == (pytest.approx(1000 + 0.2 / 4), [0, 2])
    assert len(layered.rows) == len(solid.rows) + len(skin.rows)


def on_sphere(points, parameters):
    x, y, z = points[0]
    radius = (x * x + y * y + z * z) ** 0.5
    return radius - parameters[0], ((x / radius, y / radius, z / radius),)


def halfway(points, parameters):
    return points[1][1] - (points[0][1] + points[2][1]) / 2, ((0, -0.5, 0), (0, 1, 0), (0, -0.5, 0))


@pytest.mark.slow_cases("VBD", "cuda")
@both
def test_a_users_constraints_need_only_values_and_gradients(solver, device):
    beads = cloth(Mesh([[0, -1, 0], [0, -1.5, 0], [0, -2, 0]]), masses=0.1)
    model = beads.with_constraints(on_sphere, [[0], [2]], [1, 2], compliance=1e-2)
    model = model.with_constraints(halfway, [[0, 1, 2]], compliance=2e-2)
    heights = stepped(solver(model, substeps=4, iterations=4, damping=40, device=device), 50)[:, 1]
    sag = 1.5 * 0.1 * G * 1e-2
    assert np.allclose(heights, [-1 - sag, -1.5 - sag - 0.1 * G * 2e-2, -2 - sag], atol=1e-4)


@pytest.mark.slow
@both
def test_a_users_constraint_sees_true_coordinates_far_from_the_origin(solver):
    bead = cloth(Mesh([[0, -20, 0]]), masses=0.1).with_constraints(on_sphere, [[0]], 20, compliance=1e-2)
    assert stepped(solver(bead, damping=40), 50)[0, 1] == pytest.approx(-20 - 0.1 * G * 1e-2, abs=1e-3)


@pytest.mark.slow_cases("VBD")
@both
def test_two_layers_of_cloth_sag_as_one_does(solver):
    one = cloth(grid(4), stretch=20, bend=0, pins=[12, 13, 14, 15])
    single, double = (
        stepped(solver(model, iterations=10, damping=20), 90)
        for model in (one, combine([one, one], shared=True))
    )
    assert np.allclose(single, double, atol=1e-4)


def test_vbd_runs_a_cluster_in_turn():
    everything = Coloring(np.zeros(16, int), clusters=np.zeros(16, int))
    assert VBD(cloth(grid(4)), coloring=everything).coloring.colors.tolist() == list(range(16))


@pytest.mark.slow_cases("VBD")
@both
def test_flat_elements_hang_on(solver):
    points = [[0, 0, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0], [1, 0, 1], [2, 0, 0]]
    solid = soft_body(Mesh(points, cells=[[0, 1, 2, 3], [0, 1, 2, 4], [0, 0, 1, 2]]), pins=[0, 1, 3])
    sheet = cloth(Mesh(points, faces=[[0, 1, 2], [0, 1, 5], [1, 1, 2]]), pins=[0, 1])
    x = stepped(solver(combine([solid, sheet])), 60)
    assert 0 < np.linalg.norm(x[4] - points[4]) < 2
    assert 0 < np.linalg.norm(x[11] - points[5]) < 0.5


@pytest.mark.slow
@pytest.mark.cuda
@both
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-5), (np.float64, 1e-12)])
def test_cuda_agrees_with_the_cpu_on_a_mixed_model(cuda, solver, dtype, tolerance):
    options = {"substeps": 2, "iterations": 2, "dtype": dtype}
    replayed, launched = (
        solver(mixed(), device="cuda", cuda_graph=graph, **options) for graph in (True, False)
    )
    assert np.array_equal(stepped(replayed, 2), stepped(launched, 2))
    assert np.allclose(
        to_host(replayed.positions), stepped(solver(mixed(), **options), 2), atol=tolerance, rtol=0
    )


@pytest.mark.cuda
def test_a_bad_vertex_coloring_shows_up_as_a_race(double, monkeypatch):
    monkeypatch.setattr(vbd, "color", lambda rows, num_nodes, balance: Coloring(np.arange(num_nodes) % 2))
    VBD(soft_body(beam(9, 4, 4)), substeps=10, device="cuda").step()
    assert "race in global memory" in double.take_fault()


BODY = soft_body(beam(2, 2, 2))


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "poisson must be", lambda: soft_body(beam(2, 2, 2), poisson=0.5)),
        (ValueError, "young must be one number or 5", lambda: soft_body(beam(2, 2, 2), young=[1, 2])),
        (ValueError, "some volume", lambda: soft_body(grid(2))),
        (ValueError, "use soft_body", lambda: cloth(beam(2, 2, 2))),
        (ValueError, "finite stiffness", lambda: VBD(cloth(grid(2), stretch=np.inf))),
        (ValueError, "finite stiffness", lambda: VBD(BODY.with_constraints(halfway, [[0, 1, 2]]))),
        (ValueError, "below 1", lambda: VBD(BODY, chebyshev=1)),
        (AttributeError, "substeps", lambda: setattr(XPBD(BODY), "substeps", 50)),
        (ValueError, "record_residuals", lambda: VBD(BODY).residuals),
        (ValueError, "twice", lambda: BODY.with_springs([[1, 1]], 1)),
        (ValueError, "out of range", lambda: BODY.with_springs([[1, 8]], 1)),
        (TypeError, "tuple of 2 gradients", lambda: BODY.with_constraints(on_sphere, [[1, 2]], 1)),
        (ValueError, "same points", lambda: combine([BODY, cloth(grid(2))], shared=True)),
    ],
)
def test_bad_input_is_refused(error, message, call):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.slow
def test_a_new_model_sees_what_a_constraint_closes_over_now():
    def at_height(points, parameters):
        return points[0][1] - height, ((0, 1, 0),)

    for height in (1.0, 2.0):
        bead = cloth(Mesh([[0, 0, 0]]), masses=0.1).with_constraints(at_height, [[0]])
        assert np.isclose(stepped(XPBD(bead), 1)[0, 1], height)


@pytest.mark.parametrize("solver", [XPBD, VBD])
def test_a_step_leaves_the_callers_subnormals_alone(solver):
    solver(cloth(grid(4))).step()
    assert (np.float32([1e-30]) * np.float32(1e-10)).view(np.int32)[0] > 0
