"""Woven cloth, patterns, one-sided elements and seams, against closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from colorsweep.arrays import to_host
from colorsweep.meshes import Mesh, grid
from colorsweep.solver import VBD, XPBD, Fabric, Implicit, cloth, combine, equilibrium
from colorsweep.solver.elements.geodesics import nearest_sources

from ..samples import delaunay, few_substeps

pytestmark = pytest.mark.filterwarnings("ignore:(XPBD|VBD) leaves")

SOLVERS = [XPBD, VBD, Implicit]
WOVEN = Fabric(warp=2000, weft=500, shear=50)
NO_GRAVITY = 0, 0, 0


def settled(solver, model, frames=120, forces=None, **options):
    """A solver that has come to rest, or an Equilibrium."""
    if solver is equilibrium:
        rest = equilibrium(model, forces=forces, **options)
        assert rest.converged
        return rest
    sim = solver(model, damping=10, **options)
    if forces is not None:
        sim.forces = forces
    for _ in range(frames):
        sim.step()
    return sim


def most_strain(result):
    return np.linalg.eigvalsh(to_host(result.strains)).max()


@pytest.mark.parametrize("solver", [*SOLVERS, equilibrium])
@pytest.mark.parametrize(
    ("grain", "modulus"),
    [((0, 1, 0), 2000), ((1, 0, 0), 500), ((1, 1, 0), 4 / (1 / 2000 + 1 / 500 + 1 / 50))],
)
def test_a_strip_stretches_by_its_modulus_along_warp_weft_and_bias(solver, grain, modulus):
    strip, tension = grid(3, 9, size=(0.25, 1)), 0.004 * modulus
    forces = np.zeros((27, 3))
    forces[-3:, 1] = tension * 0.25 * np.array([0.25, 0.5, 0.25])
    work = {"substeps": "auto"} if solver in (XPBD, VBD) else {}
    model = cloth(strip, fabric=WOVEN, grain=grain, density=2)
    result = settled(solver, model, 60, forces - forces[::-1], gravity=NO_GRAVITY, **work)
    assert np.linalg.norm(result.positions[25] - result.positions[1]) - 1 == pytest.approx(0.004, rel=0.05)
    assert np.linalg.eigvalsh(result.stresses)[:, 2].mean() == pytest.approx(tension, rel=0.05)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_soft_fabric_hangs_right_at_the_default_settings(solver):
    strip = grid(3, 5, size=(0.5, 1))
    model = cloth(strip, fabric=Fabric(40, 10, 4), pins=[12, 13, 14])
    assert -settled(solver, model).positions[:3, 1].mean() == pytest.approx(0.2 * 9.81 / 2 / 40, rel=0.05)


def pulled_energy(model, along):
    positions = model.points + 0.01 * np.outer(model.points @ along, along)
    return sum(part.energy(model.points, positions) for part in model.parts)


def test_every_way_to_give_the_grain_agrees():
    sheet, turn = grid(4), Rotation.from_rotvec([0, 0, 0.5]).as_matrix()
    warp, uvs = turn[:, 0], (sheet.points @ turn)[:, :2]
    mapped = Mesh(sheet.points, faces=sheet.faces, uvs=7 * uvs)
    models = [
        cloth(sheet, fabric=WOVEN, grain=warp + np.array([0, 0, 3])),
        cloth(sheet, fabric=WOVEN, grain=np.tile(warp, (18, 1))),
        cloth(mapped, fabric=WOVEN, grain="uv"),
        cloth(mapped, fabric=Fabric(500, 2000, 50), grain=(0, 1)),
        cloth(sheet, fabric=WOVEN, pattern=uvs),
        cloth(sheet, fabric=WOVEN, pattern=mapped.uvs / 7),
    ]
    for model in models:
        assert pulled_energy(model, warp) == pytest.approx(2000 * 0.01**2 / 2)
        assert pulled_energy(model, turn[:, 1]) == pytest.approx(500 * 0.01**2 / 2)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("fabric", [None, Fabric(100, 50, 20)])
def test_cloth_goes_to_the_shape_of_its_pattern(solver, fabric):
    flat = grid(5)
    bent = Mesh(flat.points * [0.9, 0.8, 1] + np.outer(flat.points[:, 0] ** 2, [0, 0, 0.2]), faces=flat.faces)
    model = cloth(bent, fabric=fabric, pattern=flat.points[:, :2], bend=0.1)
    assert model.masses.sum() == pytest.approx(0.2)
    positions = settled(solver, model, gravity=NO_GRAVITY).positions
    assert np.linalg.svd(positions - positions.mean(axis=0))[1] == pytest.approx([1.768, 1.768, 0], abs=0.01)


@pytest.mark.parametrize("solver", [*SOLVERS, equilibrium])
def test_a_limp_sheet_keeps_to_its_strain_limit(solver):
    sheet, work = grid(8), {"substeps": "auto"} if solver in (XPBD, VBD) else {}
    assert most_strain(equilibrium(cloth(sheet, stretch=5, pins=[56, 63]))) > 0.5
    limited = settled(solver, cloth(sheet, stretch=5, pins=[56, 63], strain_limit=0.05), **work)
    assert most_strain(limited) == pytest.approx(0.05, rel=0.05)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_coarse_curtain_keeps_to_its_strain_limit_at_the_default_settings(solver):
    model = cloth(grid(6), stretch=2, pins=range(30, 36), strain_limit=0.1)
    assert most_strain(settled(solver, model)) == pytest.approx(0.1, rel=0.05)


def above(points, parameters):
    return points[0][1] - parameters[0], ((0, 1, 0),)


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_inequality_pushes_and_never_pulls(solver):
    beads = cloth(Mesh([[0, 1, 0], [1, 1, 0]], lines=[[0, 1]]), line_stretch=1e-9, masses=1)
    sim = solver(beads.with_constraints(above, [[0], [1]], 0.9, compliance=1e-4, inequality=True), damping=2)
    sim.step()
    assert sim.velocities[:, 1] == pytest.approx(-9.81 / 60, rel=0.02)
    for _ in range(200):
        sim.step()
    assert sim.positions[:, 1] == pytest.approx(0.9 - 9.81e-4, abs=5e-5)
    sim.gravity = 0, 9.81, 0
    for _ in range(20):
        sim.step()
    assert sim.positions[0, 1] > 1.2


def test_distances_along_a_surface_are_straight_when_it_is_unrolled():
    sheet = delaunay(400)
    x, y = (flat := sheet.points[:, :2] / np.ptp(sheet.points[:, 0])).T
    rolled, rows = np.column_stack([np.cos(3 * x) / 3, np.sin(3 * x) / 3, y]), sheet.triangles
    sources, shapes = np.array([3, 77, 200]), np.pad(flat, ((0, 0), (0, 1)))[rows]
    nearest, distances = nearest_sources(rolled, rows, shapes, sheet.lines, sources)
    straight = np.linalg.norm(flat[:, None] - flat[sources], axis=2)
    assert distances == pytest.approx(straight.min(axis=1), rel=0.02, abs=1e-9)
    assert (nearest == sources[straight.argmin(axis=1)]).mean() > 0.98


def test_distances_go_round_a_gap_and_along_ropes():
    points = np.array([[0, 0, 0], [0, 1, 0], [1, 1, 0], [1, 0, 0], [5, 5, 5.0]])
    none = np.zeros((0, 3), int)
    found = nearest_sources(points, none, points[none], np.array([[0, 1], [2, 1], [2, 3]]), np.array([0]))
    assert (found[0].tolist(), found[1].tolist()) == ([0, 0, 0, 0, -1], [0, 1, 2, 3, 0])


@few_substeps
def test_tethers_keep_cheap_cloth_from_stretching():
    model = cloth(grid(40), pins=range(1560, 1600))
    loose, held = (
        -settled(XPBD, each, substeps=10).positions[:, 1].min() for each in (model, model.with_tethers())
    )
    assert loose > 0.01 and held < 1e-3


@pytest.mark.parametrize("solver", [*SOLVERS, equilibrium])
def test_tethers_hold_at_their_length_and_bear_on_the_pins(solver):
    model = cloth(grid(6), stretch=1, pins=range(30, 36)).with_tethers(stretch=0.02)
    result = settled(solver, model)
    assert -result.positions[:6, 1] == pytest.approx(0.02, rel=0.05)
    assert result.reactions[:, 1].sum() == pytest.approx(0.2 * 9.81, rel=0.05)


def test_tethers_follow_the_pins():
    sim = settled(XPBD, cloth(grid(6), pins=[30, 35]).with_tethers(), 5)
    sim.pins = [30]
    for _ in range(300):
        sim.step()
    assert np.linalg.norm(sim.positions[35] - [1, 1, 0]) > 0.5
    assert np.linalg.norm(sim.positions[5] - [0, 1, 0]) == pytest.approx(2**0.5, rel=0.002)


PANEL = grid(4, size=0.3)
PAIRS = np.column_stack([np.arange(3, 16, 4), np.arange(16, 32, 4)])
PANELS = Mesh(
    np.vstack([PANEL.points, PANEL.points + np.array([0.5, 0, 0])]),
    faces=np.vstack([PANEL.faces, PANEL.faces + 16]),
)


def gaps(positions):
    return np.linalg.norm(np.subtract(*to_host(positions)[PAIRS.T]), axis=1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_seam_closes_in_its_time_and_then_holds(solver):
    sim, seen = solver(cloth(PANELS).with_seams(PAIRS, 0.5), gravity=NO_GRAVITY, damping=1), []
    for _ in range(60):
        sim.step()
        seen.append(gaps(sim.positions).max())
    assert seen[14] == pytest.approx(0.1, rel=0.05) and max(seen[29:]) < 1e-3 and seen[25] > 5e-3
    sim.forces = np.outer(np.repeat([-1, 1], 16), [0.01, 0, 0])
    for _ in range(30):
        sim.step()
    assert gaps(sim.positions).max() < 1e-3


def test_a_meshs_lines_are_sewn_and_equilibrium_closes_them():
    sewn = cloth(Mesh(PANELS.points, faces=PANELS.faces, lines=PAIRS), sew=2, pins=range(12, 16))
    rest = equilibrium(sewn)
    assert rest.converged and gaps(rest.positions).max() < 1e-3
    assert rest.reactions[:, 1].sum() == pytest.approx(9.81 * sewn.masses.sum(), rel=0.01)


def test_a_seam_leaves_self_collision_a_share_of_its_thickness():
    sim = settled(XPBD, cloth(PANELS).with_seams(PAIRS, 0.5), 60, gravity=NO_GRAVITY, self_collision=0.004)
    assert gaps(sim.positions) == pytest.approx(0.0008, rel=0.1) and sim.crossings() == 0


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), solver=st.sampled_from([XPBD, Implicit]))
def test_crumpled_and_flat_triangles_stay_finite(seed, solver):
    sheet, rng = grid(4), np.random.default_rng(seed)
    mesh = Mesh(sheet.points, faces=[*sheet.faces, [0, 1, 2], [5, 5, 6]])
    sim = solver(cloth(mesh, fabric=WOVEN, strain_limit=0.1, pins=[15]))
    sim.positions = rng.integers(0, 3, (16, 3)) / 2
    for _ in range(3):
        sim.step()
    assert np.isfinite(sim.stresses).all() and np.abs(sim.positions).max() < 50


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Fabric(1, 0, 1), "weft must be positive"),
        (lambda: Fabric.preset("kevlar"), "denim"),
        (lambda: cloth(PANEL, fabric=Fabric([1, 2], 1, 1)), "warp must be one number or 18"),
        (lambda: cloth(PANEL, fabric=WOVEN, stretch=5), "stretch doesn't go"),
        (lambda: cloth(PANEL, grain=(1, 0, 0)), "grain goes with fabric"),
        (lambda: cloth(PANEL, fabric=WOVEN, grain=(0, 0, 1)), "no direction in face 0"),
        (lambda: cloth(PANEL, fabric=WOVEN, grain=(0, 0, 0)), "not zero"),
        (lambda: cloth(PANEL, fabric=WOVEN, grain="uv"), "needs UVs"),
        (lambda: cloth(PANEL, pattern=np.zeros((16, 3))), "pattern must have shape"),
        (lambda: cloth(PANEL, pattern=np.zeros((16, 2))), "some area"),
        (lambda: cloth(PANEL, strain_limit=0), "strain_limit must be positive"),
        (lambda: cloth(PANEL, sew=1), "has none"),
        (lambda: cloth(PANEL).with_seams([[0, 1, 2]]), "joins 2"),
        (lambda: cloth(PANEL).with_seams([[0, 1]], 0), "duration must be positive"),
        (lambda: VBD(cloth(PANEL, fabric=Fabric(np.inf, 1, 1))), "only XPBD"),
    ],
)
def test_bad_input_is_named(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_a_preset_brings_its_density_unless_one_is_given():
    denim = Fabric.preset("denim")
    assert cloth(grid(3), fabric=denim).masses.sum() == pytest.approx(denim.density)
    assert cloth(grid(3), fabric=denim, density=1).masses.sum() == pytest.approx(1)
    assert "woven" in repr(combine([cloth(grid(3), fabric=denim), cloth(grid(3))]))
