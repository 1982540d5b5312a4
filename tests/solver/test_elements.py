"""One set of tests for every kind of element, the two that docs/architecture.md adds among them."""

import dataclasses
import functools
import importlib
import pkgutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from scipy.optimize import minimize
from scipy.sparse import bsr_array
from scipy.spatial.transform import Rotation

from colorsweep.meshes import beam, grid
from colorsweep.runtime.programs import launch
from colorsweep.solver import VBD, XPBD, Fabric, Implicit, Model, cloth, combine, elements, soft_body
from colorsweep.solver.elements.corners import Term
from colorsweep.solver.elements.custom import ScalarElements
from colorsweep.solver.elements.hinge import hinges_at_rest
from colorsweep.solver.elements.kind import Elements, FaceLoads
from colorsweep.solver.elements.potential import Potential
from colorsweep.solver.elements.projection import ConstraintType
from colorsweep.solver.elements.sheet import Sheet
from colorsweep.solver.elements.strain_limit import StrainLimits
from colorsweep.solver.model.results import strains_of
from colorsweep.solver.particles.assembly import EXACT, FORCES, SEMIDEFINITE, Assembly, gradients_at
from colorsweep.solver.particles.counter import new_counter
from colorsweep.solver.particles.particles import Particles
from colorsweep.solver.particles.ramps import Ramps

from .. import reference
from ..conftest import ROOT, code_of
from . import energies
from .panels import pair

RECIPE = {"__name__": "recipe"}
exec(compile(code_of(ROOT / "docs" / "architecture.md"), "architecture.md", "exec"), RECIPE)

SHEET, BAR = grid(3), beam(2, 2, 2)
SHEET.points = SHEET.points + np.random.default_rng(0).normal(0, 0.05, (9, 3))


def bare(mesh, *parts):
    return Model(mesh.points, np.ones(mesh.num_nodes), np.array([0]), parts)


def level(points, parameters):
    return points[1][1] - points[0][1] - parameters[0], ((0, -1, 0), (0, 1, 0))


FLAT = grid(3)
_, TETHERS = cloth(FLAT, masses=1e-3, pins=[0]).with_tethers().parts
PANELS = pair((2, 3), columns=2)
PANELS.mesh.points *= 20
*_, SEAM_HINGES = PANELS.sewn(cloth(PANELS.mesh, bend=10), 1).parts
RISES = np.diff(SHEET.points[SHEET.edges, 1])
SAMPLES = {
    "Springs": bare(SHEET).with_springs(SHEET.edges, 300),
    "Hinges": bare(SHEET, hinges_at_rest(SHEET.points, SHEET.hinges, np.full(len(SHEET.hinges), 0.1))[0]),
    "Triangles": cloth(SHEET, stretch=300, bend=1, masses=1, pins=[0]),
    "Triangles with stiff wide plates": cloth(SHEET, stretch=30, bend=10, masses=1, pins=[0]),
    "Triangles with stiff narrow plates": cloth(FLAT, stretch=30, bend=10, masses=1, pins=[0]),
    "Triangles with hinges": cloth(SHEET, stretch=300, bend=1, masses=1, pins=[0], bending="hinges"),
    "Tets": soft_body(BAR, young=100, density=8 / np.ptp(BAR.points, axis=0).prod(), pins=[0]),
    "Custom": bare(SHEET).with_constraints(level, SHEET.edges, RISES, compliance=1 / 300),
    "Triangles from a pattern": cloth(
        FLAT, stretch=300, bend=1, masses=1, pins=[0], pattern=FLAT.points[:, :2]
    ),
    "Weave": cloth(SHEET, fabric=Fabric(400, 150, 60), grain=(1, 2, 0), bend=1, masses=1, pins=[0]),
    "StrainLimits": bare(SHEET, StrainLimits(SHEET.triangles, np.full(8, 1e-3), np.full(8, 60.0))),
    "Seams": bare(SHEET).with_seams(SHEET.edges, 1e9, stiffness=300),
    "Seams to edges": bare(SHEET).with_seams(SHEET.triangles, 1e9, stiffness=300, along=np.linspace(0, 1, 8)),
    "SeamHinges": bare(PANELS.mesh, dataclasses.replace(SEAM_HINGES, start=-SEAM_HINGES.duration)),
    "Tethers": bare(FLAT, TETHERS),
    "Custom as inequalities": bare(SHEET).with_constraints(
        level, SHEET.edges, RISES, compliance=1 / 300, inequality=True
    ),
    "Areas": RECIPE["with_areas"](bare(SHEET), SHEET.faces, 3000),
    "Tacks": RECIPE["with_tacks"](bare(SHEET), np.arange(9), 300),
}
PLACED = [SAMPLES["Tacks"]]  # These depend on where they are.
ONE_SIDED = [SAMPLES[name] for name in ("StrainLimits", "Tethers", "Custom as inequalities")]


@pytest.fixture(params=SAMPLES)
def model(request):
    assert [type(part).__name__ for part in SAMPLES[request.param].parts] == request.param.split()[:1]
    return SAMPLES[request.param]


def test_every_kind_has_a_sample():
    for module in pkgutil.iter_modules(elements.__path__):
        importlib.import_module(f"{elements.__name__}.{module.name}")
    kinds = {kind.__name__ for base in (Elements, ScalarElements, Sheet) for kind in base.__subclasses__()}
    # Loads, sums and quadratic solids have tests of their own, and plates are only the bending of a sheet.
    others = {"ScalarElements", "Sheet", "Immaterial", "QuadraticTets", "Plates"}
    assert kinds - others == {name.split()[0] for name in SAMPLES}


def test_the_names_that_checkpoints_store_stay():
    sheet = "bend_compliance layer is_plate pattern"
    own_fields = {
        "Springs": "compliance rest_length",
        "Hinges": "compliance rest",
        "Triangles": f"{sheet} stretch_compliance",
        "Weave": f"{sheet} compliance grain",
        "Tets": "mu lam shares",
        "Custom": "compliance parameters function is_inequality",
        "StrainLimits": "limit firmness pattern",
        "Seams": "compliance duration gap gap_share contact_compliance along angle start opening",
        "SeamHinges": "compliance angle feet heights start duration",
        "Tethers": "masses stretch distances was_pin",
        "Pressure": "pascals is_first shares",
        "Wind": "velocity drag lift",
    }
    wanted = {name: f"indices owners {fields}" for name, fields in own_fields.items()}
    wanted["Model"] = "points masses pins parts num_elements copy_numbers"
    classes = [Model, *FaceLoads.__subclasses__(), *(type(model.parts[0]) for model in SAMPLES.values())]
    found = {each.__name__: " ".join(field.name for field in dataclasses.fields(each)) for each in classes}
    assert {name: found.get(name) for name in wanted} == wanted


@functools.cache
def compiled(function):
    return njit(lambda *args: function(*args))


def energy(model, positions):
    """Return the energy by the tests' own definitions."""
    return sum(energies.total(part, model.points, positions) for part in model.parts)


def derived_energy(model, positions):
    return sum(part.energy(model.points, positions) for part in model.parts)


def disturbed(model):
    return model.points + np.random.default_rng(1).normal(0, 0.03, model.points.shape) * np.ptp(model.points)


@pytest.mark.parametrize("energy", [energy, derived_energy])
def test_the_energy_is_zero_at_rest_and_ignores_rigid_motion(model, energy):
    turn, positions = Rotation.from_rotvec([0, 2, 0]).as_matrix(), disturbed(model)  # `level` knows up.
    assert energy(model, model.points) == pytest.approx(0, abs=1e-10)
    assert energy(model, positions) > 1e-4
    moved = energy(model, positions @ turn + [1, -2, 3])
    assert (moved == pytest.approx(energy(model, positions), rel=1e-5)) == (model not in PLACED)


def shapes(model):
    """Return shapes that are a little, and very, deformed. Their elements take different branches."""
    noise = disturbed(model) - model.points
    return [model.points + noise, 0.8 * model.points + 4 * noise, 1.3 * model.points + 10 * noise]


def test_the_derived_energy_is_the_defined_one(model):
    (part,) = model.parts
    for positions in shapes(model):
        wanted = energies.total(part, model.points, positions)
        assert part.energy(model.points, positions) == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize("name", ["Triangles", "Triangles from a pattern", "Weave", "StrainLimits", "Tets"])
def test_each_virial_is_its_elements_energy_differentiated_by_strain(name):
    model = SAMPLES[name]
    (part,) = model.parts
    for positions in shapes(model):

        def strained(strain, positions=positions):
            return energies.of_each_element(part, model.points, positions + positions @ strain)

        wanted = reference.gradient(strained, np.zeros((3, 3))).transpose(2, 0, 1)
        virials = part.virials(model.points, positions)
        assert np.allclose(virials, wanted, rtol=0, atol=1e-7 * np.abs(wanted).max())


@pytest.mark.parametrize("fabric", [None, Fabric(np.inf, 150, 60)])
def test_what_is_rigid_has_no_energy_no_known_stress_and_infinite_stiffness(fabric):
    material = {"fabric": fabric, "grain": (1, 2, 0)} if fabric else {"stretch": np.inf}
    model = cloth(SHEET, bend=1, **material).with_springs([[0, 8]], np.inf)
    positions = disturbed(model)
    for part in model.parts:
        assert part.energy(model.points, positions) == pytest.approx(
            energies.total(part, model.points, positions)
        )
        assert np.isnan(part.virials(model.points, positions)).all()
    assert np.isinf(model.structure.stiffness).all()
    assert np.isinf(Elements.stiffness(model.parts[-1], model.points)).all()


def test_rigid_cloth_has_a_strain():
    strains = strains_of(cloth(FLAT, stretch=np.inf), 1.1 * FLAT.points)
    assert np.trace(strains, axis1=1, axis2=2) == pytest.approx(0.2)


def assert_give_the_energys_forces(model, all_corners):
    """Check the forces of VBD's terms, that no stiffness is negative, and that padding adds nothing."""
    positions = disturbed(model)
    totals = np.zeros((len(model.points), 9))
    for corners in all_corners:
        respond = compiled(corners.term.function)
        for row, values in zip(corners.indices, corners.values, strict=True):
            if row[0] >= 0:
                totals[row[0]] += respond(tuple(map(tuple, positions[row])), tuple(values))
        padding = (tuple(positions[1]), *[(0.0, 0.0, 0.0)] * (corners.term.particles - 1))
        assert not np.any(respond(padding, (0.0,) * corners.term.parameters))
    slopes = reference.gradient(lambda x: energy(model, x), positions)
    first = int(model is SAMPLES["Tethers"])  # Their anchor is a pin, and so has no corner.
    assert np.allclose(totals[first:, :3], -slopes[first:], atol=1e-4 * np.abs(slopes).max())
    assert np.linalg.eigvalsh(totals[:, [3, 4, 5, 4, 6, 7, 5, 7, 8]].reshape(-1, 3, 3)).min() > -1e-9


def test_corners_give_the_energys_forces_and_no_negative_stiffness(model):
    assert_give_the_energys_forces(model, model.parts[0].at(model.points, 0).corners(model.points))


@pytest.mark.slow_cases("Tets", "StrainLimits")
@pytest.mark.parametrize("name", ["Springs", "Tets", "StrainLimits"])
def test_the_default_corners_do_too(name):
    model = SAMPLES[name]
    assert_give_the_energys_forces(model, Elements.corners(model.parts[0], model.points))


def assembled(model, positions, what):
    """The energy and its gradient, or the Hessian, of the free particles in the mesh's order."""
    particles = Particles(model, "cpu", np.dtype(float), model.structure.links)
    particles.set_positions(positions)
    assembly, free = Assembly(model, particles, particles.remainder_rows), particles.rank[1:]
    launch("cpu", *Ramps(assembly.ramps, particles).launches(new_counter(1, "cpu")))
    launch("cpu", *assembly.launches(what))
    if what == FORCES:
        rows = particles.host_rows(assembly.sums.gradients)
        everywhere = gradients_at(model, positions, 0, np.ones(len(rows), bool))
        assert np.allclose(rows[1:, :3], everywhere[1:])
        return rows[:, 3].sum(), everywhere
    starts, indices = assembly.pattern
    matrix = bsr_array((assembly.sums.blocks.reshape(-1, 3, 3), indices, starts)).toarray()
    order = (3 * free[:, None] + np.arange(3)).ravel()
    return matrix[np.ix_(order, order)]


def test_potentials_give_the_energy_and_its_derivatives(model):
    positions = disturbed(model)
    total, gradients = assembled(model, positions, FORCES)
    slopes = reference.gradient(lambda x: energy(model, x), positions)
    assert total == pytest.approx(energy(model, positions), rel=1e-5)
    assert np.allclose(gradients, slopes, atol=1e-4 * np.abs(slopes).max())
    # Constraints leave out their own curvature, which counts only away from rest.
    at = (
        positions
        if type(model.parts[0]).__name__ in ("Springs", "Tets", "Tethers", "StrainLimits", "Custom")
        else model.points
    )
    assert_is_hessian(model, at)
    assert np.allclose(*(assembled(model, model.points, what) for what in (EXACT, SEMIDEFINITE)), atol=1e-3)


def assert_is_hessian(model, positions):
    direction = (
        np.random.default_rng(3).normal(0, 1e-6, positions.shape) * (np.arange(len(positions)) > 0)[:, None]
    )
    ahead, behind = (assembled(model, positions + way * direction, FORCES)[1][1:].ravel() for way in (1, -1))
    change = assembled(model, positions, EXACT) @ direction[1:].ravel()
    assert np.allclose(change, (ahead - behind) / 2, atol=1e-6 * np.abs(change).max())


@pytest.mark.parametrize("fabric", [None, Fabric(400, 150, 60)])
def test_a_membranes_hessian_is_exact(fabric):
    assert_is_hessian(model := cloth(SHEET, bend=0, pins=[0], fabric=fabric), disturbed(model))


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), size=st.sampled_from([0.1, 0.6, 1, 3]), noise=st.sampled_from([0.01, 0.3]))
def test_no_shape_makes_a_projected_hessian_indefinite(model, seed, size, noise):
    positions = size * model.points + np.random.default_rng(seed).normal(0, noise, model.points.shape)
    values = np.linalg.eigvalsh(assembled(model, positions, SEMIDEFINITE))
    assert values[0] >= -1e-9 * values[-1]


def test_only_one_sided_kinds_switch(model):
    for potentials in model.parts[0].potentials(model.points):
        assert potentials.potential.switches == (model in ONE_SIDED)


def test_the_stiffness_is_near_the_hessians_trace(model):
    if any(found.potential.switches for found in model.parts[0].potentials(model.points)):
        pytest.skip("a one-sided kind has no stiffness at rest")
    trace = np.trace(assembled(model, model.points, EXACT))
    assert 0.5 < model.structure.stiffness[1:].sum() / trace < 2


@pytest.mark.parametrize("fabric", [None, Fabric(400, 150, 60)])
def test_the_stiffness_of_solids_and_weaves_is_the_trace_at_each_particle(fabric):
    model = cloth(SHEET, fabric=fabric, bend=0, pins=[0]) if fabric else SAMPLES["Tets"]
    traces = np.diag(assembled(model, model.points, EXACT)).reshape(-1, 3).sum(axis=1)
    assert model.structure.stiffness[1:] == pytest.approx(traces)


@pytest.mark.parametrize("fabric", [None, Fabric(400, 150, 60)])
def test_the_default_stiffness_is_their_closed_form(fabric):
    model = cloth(SHEET, fabric=fabric, bend=0) if fabric else SAMPLES["Tets"]
    (part,) = model.parts
    potentials, *_ = part.potentials(model.points)
    derived = potentials.hessian_traces(model.points) if fabric else Elements.stiffness(part, model.points)
    assert derived == pytest.approx(part.stiffness(model.points), rel=1e-12)


@pytest.mark.slow_cases(
    "Triangles-VBD",
    "Triangles-Implicit",
    "Triangles with stiff wide plates",
    "Triangles with stiff narrow plates",
    "Triangles with hinges",
    "Triangles from a pattern",
    "Weave",
    "Custom",
    "Custom as inequalities",
    "Areas",
    "Tacks",
    "StrainLimits",
    "Tethers",
)
@pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])
def test_a_converged_step_minimizes_the_energy_with_inertia(model, solver):
    step, kick = 0.05, np.random.default_rng(2).normal(0, 0.05, model.points.shape) * np.ptp(model.points)
    work = {"tolerance": 1e-4} if solver is Implicit else {"iterations": 200}
    sim = solver(model, substeps=1, **work, gravity=(0, 0, 0), dtype=np.float64)
    kick[0], sim.velocities = 0, kick * (np.arange(len(kick)) > 0)[:, None]
    sim.step(step)
    predicted = model.points + step * kick

    def objective(moves):
        moves = np.vstack([np.zeros(3), 1e-3 * moves.reshape(-1, 3)])
        return 1e3 * (
            energy(model, predicted + moves) + model.masses @ (moves**2).sum(axis=1) / (2 * step**2)
        )

    wanted = 1e-3 * minimize(objective, np.zeros(predicted[1:].size), tol=1e-6).x.reshape(-1, 3)
    assert np.abs((sim.positions - predicted)[1:] - wanted).max() < 0.02 * np.abs(wanted).max()


def test_a_projection_reports_the_forces_of_its_multipliers(model):
    """On particles too heavy to move, one projection from no multipliers gives the energy's own forces."""
    positions = disturbed(model)
    totals = np.zeros(positions.shape)
    for constraints in model.parts[0].at(model.points, 0).constraints(model.points):
        kind = constraints.kind
        project = compiled(kind.project)
        for row, values in zip(constraints.indices, constraints.values, strict=True):
            arguments = (1e-12,) * kind.particles, tuple(values), (0.0,) * kind.multipliers, 1.0
            moves, _, forces, _ = project(tuple(map(tuple, positions[row])), *arguments)
            assert np.allclose(np.multiply(moves, 1e12), forces, atol=1e-4 * np.abs(forces).max())
            np.add.at(totals, row[row >= 0], np.array(forces)[row >= 0])
    slopes = reference.gradient(lambda x: energy(model, x), positions)
    assert np.allclose(totals, -slopes, atol=1e-3 * np.abs(slopes).max())


def test_copies_merge_and_their_surfaces_are_in_range(model):
    two = combine([model, dataclasses.replace(model, points=model.points + 3)])
    (part,), positions = two.parts, disturbed(model)
    assert len(part.indices) == 2 * len(model.parts[0].indices) and part.name in repr(two)
    both = np.vstack([positions, positions + 3])
    assert derived_energy(two, both) == pytest.approx(2 * energy(model, positions))
    assert all(np.isin(rows, part.indices).all() for rows in part.surface(two.points))


def test_a_kind_must_say_whether_it_is_translation_invariant():
    for make in (
        lambda: ConstraintType("kind", level, particles=2, parameters=1, multipliers=1, cost=1),
        lambda: Term("kind", level, particles=2, parameters=1, cost=1),
        lambda: Potential("kind", level, level, particles=2, cost=1),
    ):
        with pytest.raises(TypeError, match="is_translation_invariant"):
            make()


def test_kinds_are_translation_invariant_unless_placed_or_a_users(model):
    (part,) = model.parts
    is_users_function = type(part).__name__ in ("Custom", "Areas")
    kinds = [constraints.kind for constraints in part.constraints(model.points)]
    kinds += [corners.term for corners in part.corners(model.points)]
    kinds += [potentials.potential for potentials in part.potentials(model.points)]
    is_invariant = not is_users_function and model not in PLACED
    assert {kind.is_translation_invariant for kind in kinds} == {is_invariant}
