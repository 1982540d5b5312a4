"""Default bending against plate theory and published results, on many triangulations."""

import functools

import numpy as np
import pytest
from numba import njit
from scipy.sparse import csr_array
from scipy.sparse.linalg import spsolve
from scipy.spatial import Delaunay

from colorsweep.coloring import color
from colorsweep.meshes import Mesh, grid, load
from colorsweep.solver import VBD, XPBD, cloth, equilibrium
from colorsweep.solver.elements.hinge import Hinges

CUTS = ["one diagonal", "alternating", "irregular"]
MORE_CUTS = [*CUTS, "random diagonals", "staggered", "facing both ways"]
G = 9.81
WEIGHTLESS = (0, 0, 0)


def lattice(cut, columns, rows):
    """Return the points and the triangles of columns x rows unit cells. The first column stays regular."""
    rng = np.random.default_rng(0)
    i, j = np.divmod(np.arange((columns + 1) * (rows + 1)), rows + 1)
    points = np.column_stack([i, j]).astype(float)
    can_move = np.column_stack([(i > 1) & (i < columns), (j > 0) & (j < rows)])
    if cut == "staggered":
        points[:, 0] += can_move[:, 0] * (j % 2 - 0.5) / 2
        return points, Delaunay(points).simplices
    if cut in ("irregular", "facing both ways"):
        points += can_move * rng.uniform(-0.35, 0.35, points.shape)
        triangles = Delaunay(points).simplices
        if cut == "facing both ways":
            triangles[::3] = triangles[::3, ::-1]
        return points, triangles
    first = np.flatnonzero((i < columns) & (j < rows))
    cells = first[:, None] + [0, rows + 1, rows + 2, 1]
    turns = {
        "one diagonal": 0,
        "alternating": (i + j)[first],
        "random diagonals": rng.integers(2, size=len(first)),
    }
    cells = np.where(np.reshape(turns[cut], (-1, 1)) % 2, np.roll(cells, 1, axis=1), cells)
    return points, cells[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def rectangle(cut, columns, rows, length, width):
    points, triangles = lattice(cut, columns, rows)
    x, z = (points * [length / columns, width / rows]).T
    return Mesh(np.column_stack([x, 0 * x, z]), faces=triangles)


def strip(cut, length, width, columns=41, rows=8):
    """Return a strip and its pins, which clamp it midway between their two columns, at x = 0."""
    step = length / (columns - 0.5)
    mesh = rectangle(cut, columns, rows, columns * step, width)
    mesh.points = mesh.points - [step / 2, 0, 0]
    return mesh, mesh.points[:, 0] < 0.51 * step


def bending_of(model):
    return model.parts[0].bending(model.points)


def bending_energy(model, positions):
    return sum(part.energy(model.points, positions) for part in bending_of(model))


def linear_stiffness(model):
    """Return the matrix from small rises of a flat model's particles to the forces that hold them."""
    count = len(model.points)
    total = csr_array((count, count))
    for plates in bending_of(model):
        gradients = plates.gradients / np.sqrt(plates.compliance)[:, None, None]
        rows = np.repeat(np.arange(3 * len(gradients)), gradients.shape[2])
        columns = np.repeat(plates.indices % count, 3, axis=0).ravel()
        jacobian = csr_array((gradients.ravel(), (rows, columns)), (3 * len(gradients), count))
        total = total + jacobian.T @ jacobian
    return total


def deflections(model, loads, is_held):
    rises = np.zeros(len(loads))
    rises[~is_held] = spsolve(linear_stiffness(model)[~is_held][:, ~is_held].tocsc(), loads[~is_held])
    return rises


@pytest.mark.parametrize("cells", [(20, 20), (36, 12)], ids=["square cells", "stretched cells"])
@pytest.mark.parametrize("cut", MORE_CUTS)
def test_small_deflections_are_those_of_plate_theory(cut, cells):
    model = cloth(rectangle(cut, *cells, 1, 1), density=1, bend=1)
    x, _, z = model.points.T
    at_ends = np.isclose(abs(x - 0.5), 0.5)
    at_sides = np.isclose(abs(z - 0.5), 0.5)
    weights = model.masses

    step = 1 / cells[0]
    cantilever = deflections(model, weights, x < 1.01 * step)[x > 0.999].mean()
    assert cantilever == pytest.approx((1 - step / 2) ** 4 / 8, rel=0.02)
    assert weights @ deflections(model, weights, at_sides) == pytest.approx(1 / 120, rel=0.02)
    is_pushed = x + z > 1.999
    twist = deflections(model, is_pushed * 1.0, at_ends & at_sides & ~is_pushed)[is_pushed]
    assert twist == pytest.approx(1 / 2, rel=0.02)
    dome = weights * np.sin(np.pi * x) * np.sin(np.pi * z)
    assert dome @ deflections(model, dome, at_ends | at_sides) == pytest.approx(1 / 16 / np.pi**4, rel=0.03)


@pytest.mark.parametrize("cut", MORE_CUTS)
def test_the_gradients_at_rest_are_the_energys(cut):
    model = cloth(rectangle(cut, 6, 5, 1, 2), bend=3)
    rises = np.random.default_rng(1).normal(0, 1e-6, len(model.points))
    energy = bending_energy(model, model.points + np.outer(rises, [0, 1, 0]))
    assert energy == pytest.approx(rises @ linear_stiffness(model) @ rises / 2, rel=1e-6)


@pytest.mark.parametrize("cut", MORE_CUTS)
def test_only_a_plane_has_no_energy(cut):
    values = np.linalg.eigvalsh(linear_stiffness(cloth(rectangle(cut, 6, 5, 1, 2), bend=1)).toarray())
    assert np.sum(values < 1e-9 * values[-1]) == 3


@pytest.mark.parametrize("cut", CUTS)
def test_two_materials_bend_in_series(cut):
    mesh, pins = strip(cut, 1, 0.2)
    middles = mesh.points[mesh.triangles, 0].mean(axis=1)
    model = cloth(mesh, bend=np.where(middles < 20.5 / 40.5, 100, 1))
    is_tip = mesh.points[:, 0] > 0.999
    drop = deflections(model, is_tip / is_tip.sum(), pins)[is_tip].mean()
    soft = (20 / 40.5) ** 3
    assert drop == pytest.approx((soft + (1 - soft) / 100) / (3 * 0.2), rel=0.05)


def test_parallelograms_take_six_points_and_other_meshes_twelve():
    assert [part.indices.shape for part in bending_of(cloth(grid(5)))] == [(32, 6)]
    assert [part.indices.shape for part in bending_of(cloth(rectangle("alternating", 4, 4, 1, 1)))] == [
        (32, 12)
    ]


def test_a_pattern_gives_the_shape_at_rest():
    flat = rectangle("irregular", 6, 5, 1, 1)
    crumpled = flat.points * [0.5, 1, 2] + np.random.default_rng(0).normal(0, 0.03, flat.points.shape)
    model = cloth(Mesh(crumpled, faces=flat.faces), pattern=flat.points[:, [0, 2]])
    assert bending_energy(model, flat.points) == pytest.approx(0, abs=1e-20)
    assert bending_energy(model, crumpled) == pytest.approx(bending_energy(cloth(flat), crumpled))


def test_hinges_stay_on_a_side_of_three_triangles():
    points = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [1, 1, 0]]
    plates, hinges = bending_of(cloth(Mesh(points, faces=[[0, 1, 2], [1, 0, 3], [0, 1, 4], [2, 1, 5]])))
    assert len(plates.indices) == 2 and isinstance(hinges, Hinges) and len(hinges.indices) == 3


def test_what_has_no_rigidity_or_no_neighbor_has_no_plate():
    assert bending_of(cloth(grid(3), bend=0)) == []
    assert bending_of(cloth(Mesh(np.eye(3), faces=[[0, 1, 2]]))) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["garment/dress.obj", "surface/skirt4K.obj", "surface/teapot.obj"])
def test_real_meshes_are_at_rest_and_no_stiffer_than_with_hinges(shared_data, name):
    mesh = load(shared_data / name)
    model = cloth(mesh)
    assert bending_energy(model, model.points) < 1e-20
    plates, hinges = (
        each.parts[0].bending_stiffness(mesh.points) for each in (model, cloth(mesh, bending="hinges"))
    )
    assert np.isfinite(plates).all() and np.percentile(plates, 95) < np.percentile(hinges, 95)


TETRAHEDRON = Mesh([[0, 0, 0], *np.eye(3)], faces=[[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])


@functools.cache
def compiled(function):
    return njit(lambda *args: function(*args))


def projected(constraints, row, points):
    """Return what the projection of one row gives at rest, with unit masses and a substep of 1."""
    particles = constraints.indices[row]
    inverse_masses = tuple((particles >= 0) * 1.0)
    multipliers = (0.0,) * constraints.kind.multipliers
    points = tuple(map(tuple, points[particles]))
    project = compiled(constraints.kind.project)
    return project(points, inverse_masses, tuple(constraints.values[row]), multipliers, 1.0)


@pytest.mark.slow
@pytest.mark.parametrize("bending", ["plate", "hinges"])
@pytest.mark.parametrize("cut", CUTS)
def test_the_estimate_of_stiffness_is_what_the_projection_reports(cut, bending):
    model = cloth(rectangle(cut, 5, 4, 1, 1), bend=2, bending=bending)
    (constraints,) = [each for each in model.structure.constraints if each.is_bending]
    reported = [1 / projected(constraints, row, model.points)[3] for row in range(len(constraints.indices))]
    estimated = 3 * model.parts[0].bending_stiffness(model.points)
    assert estimated.max() == pytest.approx(max(reported))
    # A triangle answers for the stiffest of its hinges, and XPBD goes by the stiffest few.
    assert np.percentile(estimated, 95) == pytest.approx(np.percentile(reported, 95), rel=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("mesh", [TETRAHEDRON, rectangle("alternating", 3, 3, 1, 1)], ids=["closed", "flat"])
def test_a_plate_that_repeats_a_particle_does_not_understate_its_frequency(mesh):
    model = cloth(mesh, bend=1)
    (plates,) = bending_of(model)
    (constraints,) = plates.constraints(model.points)
    for row in range(len(plates.indices)):
        one = plates.taking([row])
        moves = np.random.default_rng(row).normal(0, 1e-6, (20, *model.points.shape))
        moves[:, ~np.isin(np.arange(len(model.points)), one.indices)] = 0
        quotients = [2 * one.energy(model.points, model.points + move) / np.sum(move**2) for move in moves]
        assert max(quotients) < 1 / projected(constraints, row, model.points)[3]


def test_a_coloring_for_hinges_is_refused_with_its_upgrade_step():
    mesh = grid(6)
    with pytest.raises(ValueError, match=r'conflict.*color\(model.rows\).*bending="hinges"'):
        VBD(cloth(mesh), coloring=color(mesh, bending=True))


@pytest.mark.slow
def test_the_upgrade_steps_work():
    mesh = grid(6)
    VBD(cloth(mesh), coloring=color(cloth(mesh).rows))
    VBD(cloth(mesh, bending="hinges"), coloring=color(mesh, bending=True))


def heavy_strip(cut, weight, **cells):
    """Return a strip 10 cm long whose rho g L**3 / D is `weight`, and a mask of its tip."""
    mesh, pins = strip(cut, 0.1, 0.02, **cells)
    return cloth(mesh, density=0.2, bend=0.2 * G * 0.1**3 / weight, pins=pins), mesh.points[:, 0] > 0.0999


def drop_over_reach(cut, weight):
    model, is_tip = heavy_strip(cut, weight)
    reach, height, _ = equilibrium(model).positions[is_tip].mean(axis=0)
    return -height / reach


@pytest.mark.slow
@pytest.mark.parametrize(("weight", "published"), [(1, 0.12456), (10, 1.0668)])
@pytest.mark.parametrize("cut", CUTS)
def test_a_clamped_strip_is_the_heavy_elastica(cut, weight, published):
    assert drop_over_reach(cut, weight) == pytest.approx(published, rel=0.02)


def shell(mesh, young, poisson, thickness, **options):
    """Return cloth with a shell's moduli. Its Poisson's ratio is 1/3 in stretching, and 0 in bending."""
    rigidity = young * thickness**3 / (12 * (1 - poisson**2))
    return cloth(mesh, stretch=young * thickness * np.sqrt(3) / 2, bend=rigidity, **options)


def cantilever_moves(cut):
    mesh, pins = strip(cut, 10, 1, rows=4)
    is_tip = mesh.points[:, 0] > 9.999
    forces = np.outer(is_tip * 4 / is_tip.sum(), [0, 1, 0])
    rest = equilibrium(shell(mesh, 1.2e6, 0, 0.1, pins=pins), gravity=WEIGHTLESS, forces=forces)
    along, up, _ = (rest.positions - mesh.points)[is_tip].mean(axis=0)
    return -along, up


@pytest.mark.slow
@pytest.mark.parametrize("cut", CUTS)
def test_szes_cantilever_under_an_end_shear(cut):
    assert cantilever_moves(cut) == pytest.approx((3.286, 6.698), rel=0.02)


def hemisphere(cut, columns, rows):
    """Return four quarters of columns x rows cells, and the four points on the equator where they meet."""
    points, triangles = lattice(cut, columns, rows)
    points[points[:, 0] == 0, 1] = points[points[:, 0] == columns, 1]
    count = columns * (rows + 1)  # A quarter's last column is the first of the next.
    longitude = np.concatenate([points[:count, 0] / columns + quarter for quarter in range(4)]) * np.pi / 2
    latitude = np.tile(points[:count, 1], 4) / rows * np.radians(72)
    ring = np.cos(latitude)
    surface = 10 * np.column_stack([ring * np.cos(longitude), np.sin(latitude), ring * np.sin(longitude)])
    faces = np.vstack([(triangles + quarter * count) % (4 * count) for quarter in range(4)])
    return Mesh(surface, faces=faces), count * np.arange(4)


def level(points, parameters):
    return points[0][1] - points[1][1], ((0.0, 1.0, 0.0), (0.0, -1.0, 0.0))


def hemisphere_moves(cut, cells=32, **options):
    mesh, loaded = hemisphere(cut, cells, cells)
    opposites = loaded[[[0, 2], [1, 3]]]
    model = shell(mesh, 6.825e7, 0.3, 0.04, **options).with_constraints(level, opposites, compliance=1e-5)
    forces = np.zeros_like(mesh.points)
    forces[loaded] = mesh.points[loaded] / 10 * [[400], [-400], [400], [-400]]
    positions = equilibrium(model, gravity=WEIGHTLESS, forces=forces).positions
    pulled, pushed = np.linalg.norm(positions[opposites[:, 0]] - positions[opposites[:, 1]], axis=1) / 2
    return pulled - 10, 10 - pushed


@pytest.mark.slow
@pytest.mark.parametrize("cut", CUTS)
def test_szes_hemisphere_under_alternating_loads(cut):
    assert hemisphere_moves(cut) == pytest.approx((4.067, 8.178), rel=0.08)


def droop_over_equilibriums(solver, cut, weight):
    model, is_tip = heavy_strip(cut, weight, columns=13, rows=3)
    sim = solver(model, damping=12)
    for _ in range(150):
        sim.step()
    return sim.positions[is_tip, 1].mean() / equilibrium(model).positions[is_tip, 1].mean()


@pytest.mark.slow
@pytest.mark.parametrize("weight", [1, 30], ids=["stiff", "soft"])
@pytest.mark.parametrize("cut", CUTS)
def test_default_xpbd_comes_to_the_droop_of_equilibrium(cut, weight):
    assert droop_over_equilibriums(XPBD, cut, weight) == pytest.approx(1, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("bending", ["plate", "hinges"])
@pytest.mark.parametrize("cut", CUTS)
def test_bending_that_xpbd_holds_between_substeps_feeds_no_vibration(cut, bending):
    for bend in (4e-4, 1e-3, 2e-3, 4e-3):
        model = cloth(rectangle(cut, 12, 12, 0.5, 0.5), bend=bend, bending=bending)
        sim = XPBD(model, gravity=WEIGHTLESS)
        sim.velocities = kick = np.random.default_rng(0).normal(0, 0.01, model.points.shape)
        for _ in range(60):
            sim.step()
        assert model.masses @ np.sum(sim.velocities**2 - kick**2, axis=1) < 0
