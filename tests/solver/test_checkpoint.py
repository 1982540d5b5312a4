"""sim.save and load_simulation. `python -m tests.solver.test_checkpoint` writes this version's samples."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from colorsweep.arrays import to_host
from colorsweep.meshes import beam, grid
from colorsweep.solver import (
    VBD,
    XPBD,
    Box,
    Capsule,
    Implicit,
    MeshCollider,
    Plane,
    SignedDistance,
    SimulationError,
    Sphere,
    cloth,
    load_simulation,
    soft_body,
)
from colorsweep.solver.checkpoints.checkpoint import FORMAT_VERSION
from colorsweep.solver.checkpoints.reading import read_checkpoint

from ..samples import sheet, stepped
from ..workload import height, woven_shell

pytestmark = pytest.mark.filterwarnings("ignore::colorsweep.solver.ConvergenceWarning")

SAVED = Path(__file__).parent.with_name("saved")
PINNED = cloth(grid(4, plane="xz"), pins=[0, 3], bending="hinges")  # As the oldest samples have.
LAYERS = PINNED.copies([[0, 0, 0], [0.02, 0.025, 0.01]])
BEAM = soft_body(beam(3, 2, 2), pins=[0, 1, 2, 3])


def obstacles():
    shapes = Sphere((0.5, -0.3, 0.5), 0.3), MeshCollider(sheet(2, 4, -0.04)), Plane((0, -0.05, 0))
    return {"colliders": shapes, "self_collision": 0.02}


SCENES = {
    "xpbd": lambda: XPBD(LAYERS, substeps=2, iterations=2, **obstacles()),
    "vbd": lambda: VBD(BEAM, substeps=2, chebyshev=0.5, record_residuals=True, damping=1),
    "implicit": lambda: Implicit(PINNED, substeps=1, integrator="bdf2", colliders=[Plane((0, -0.02, 0))]),
    "auto": lambda: XPBD(PINNED, substeps="auto", damping=1, material_damping=2, record_residuals=True),
    "plates": lambda: XPBD(cloth(grid(4, plane="xz"), pins=[0, 3])),
    "vbd-contact": lambda: VBD(LAYERS, substeps=2, iterations=2, **obstacles()),
    "implicit-contact": lambda: Implicit(LAYERS, integrator="bdf2", **obstacles()),
    "woven": lambda: XPBD(woven_shell(), substeps=10),
    "woven-vbd": lambda: VBD(woven_shell()),
    "woven-implicit": lambda: Implicit(woven_shell()),
}
SAMPLES = "xpbd", "vbd", "implicit", "woven"


def write_samples():
    for name in SAMPLES:
        stepped(sim := SCENES[name](), 4)
        sim.save(SAVED / f"checkpoint_v{FORMAT_VERSION}_{name}.npz")


def drive(sim, frame):
    sim.move_pins(sim.model.points[sim.pins] + 0.002 * frame)
    for shape in sim.colliders:
        if isinstance(shape, Sphere):
            sim.move_collider(shape, (0.5, 0.002 * frame - 0.3, 0.5))
        elif isinstance(shape, MeshCollider) and frame % 4 < 2:  # It also stops, and starts again.
            sim.move_collider(shape, points=sheet(2, 4, 0.001 * frame - 0.04).points)


def bits(sim):
    residuals = [sim.residuals] if getattr(sim, "record_residuals", False) else []
    return sim.time, [to_host(array).tobytes() for array in (sim.positions, sim.velocities, *residuals)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.mark.slow_cases("vbd-contact", "implicit-contact", "woven-vbd", "woven-implicit")
@pytest.mark.parametrize("name", SCENES)
def test_a_run_that_is_saved_and_loaded_again_and_again_has_the_same_bits(name, path):
    unbroken, sim = SCENES[name](), SCENES[name]()
    for frame in range(8):
        for each in (unbroken, sim):
            if frame == 1:
                each.forces = np.full(each.model.points.shape, 0.01)
            if frame == 2:
                each.pins = [*each.pins, 1 if "woven" in name else 9]
            drive(each, frame)
        if frame in (0, 3, 5):
            sim.save(path)
            sim = load_simulation(path)
        for each in (unbroken, sim):
            each.step(1 / 30 if name == "auto" and frame > 1 else 1 / 60)
        assert bits(sim) == bits(unbroken)
    assert type(sim) is type(unbroken) and sim.error == unbroken.error


def test_another_process_goes_on_with_the_same_bits(path, python):
    stepped(sim := XPBD(PINNED, colliders=[Plane((0, -0.02, 0))]), 3)
    sim.save(path)
    code = "from colorsweep.solver import load_simulation as load; s = load('run.npz'); s.step(); s.step()"
    assert python(f"{code}; print(s.positions.tobytes().hex())") == stepped(sim, 2).tobytes().hex()


@pytest.mark.slow_cases("cuda")
def test_a_checkpoint_moves_between_devices(path, device):
    stepped(sim := XPBD(PINNED, substeps=2, device=device), 2)
    sim.save(path)
    same, on_cpu = load_simulation(path), load_simulation(path, device="cpu")
    assert (same.device, on_cpu.device) == (device, "cpu")
    assert np.array_equal(stepped(same, 2), expected := stepped(sim, 2))
    assert np.allclose(stepped(on_cpu, 2), expected, atol=1e-5)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", SAMPLES)
def test_every_version_opens_and_steps_on(name, version):
    sim = load_simulation(SAVED / f"checkpoint_v{version}_{name}.npz")
    assert np.allclose(stepped(sim, 2), stepped(SCENES[name](), 6), atol=4e-3)
    assert sim.time == pytest.approx(0.1)


@pytest.mark.parametrize("name", SAMPLES)
def test_version_1_migrates_to_what_version_2_holds(name, path):
    """The samples of both versions are of the same runs, each written by the code of its time.

    Only the clamped VBD beam moves as it did then, so only its values can be compared.
    """
    load_simulation(SAVED / f"checkpoint_v1_{name}.npz").save(path)
    migrated, written = (read_checkpoint(file, []) for file in (path, SAVED / f"checkpoint_v2_{name}.npz"))
    assert (migrated.attributes, migrated.record) == ({}, None)
    assert migrated.snapshot.values.keys() == written.snapshot.values.keys()
    for variable, value in written.snapshot.values.items():
        found = migrated.snapshot.values[variable]
        assert np.shape(found) == np.shape(value), variable
        if name == "vbd" or variable.startswith("clock."):
            close = 1e-3 * np.abs(np.asarray(value, float)).max() + 1e-6
            assert np.allclose(found, value, rtol=0, atol=close), variable
    for setting, value in vars(written.snapshot.settings).items():
        assert setting == "colliders" or getattr(migrated.snapshot.settings, setting) == value


def test_a_file_has_only_declared_names(path):
    stepped(sim := SCENES["xpbd"](), 1)
    sim.save(path)
    arrays = np.load(path)
    assert not re.search(r'"_|\._', arrays["checkpoint"].tobytes().decode())
    assert np.array_equal(arrays["state.particles.velocities"], sim.velocities)
    assert np.array_equal(arrays["model.points"], sim.model.points)


def test_colliders_and_plain_attributes_come_back(path):
    class Ground(Plane):
        def __init__(self):
            super().__init__((0, -1, 0))

    box = Box((0, -2, 0), 1, rotation=Rotation.from_rotvec([0.1, 0.2, 0.3]), friction=np.float32(0.5))
    shapes = [box, Capsule((0, -3, 0), (1, -3, 0), 0.1), Ground(), table := MeshCollider(sheet(2, 4, -1))]
    sim = XPBD(cloth(grid(4, plane="xz"), stretch=math.inf), colliders=shapes)
    sim.step()
    table.mesh, box.center = sheet(3, 4, -0.02), (0, -1.9, 0)
    sim.notes = {"take": (1, math.inf, -math.inf, None), 2: [np.int8(3), "é"], "lost": math.nan}
    sim.save(path)
    again = load_simulation(path)
    assert [type(shape) for shape in again.colliders] == [Box, Capsule, Plane, MeshCollider]
    assert repr(again.notes) == repr(sim.notes) and again.colliders[0].friction == 0.5
    again.move_collider(box, (0, -1.8, 0)), sim.move_collider(box, (0, -1.8, 0))
    assert np.array_equal(stepped(again, 4), stepped(sim, 4))


def test_a_constraints_function_is_passed_in(path):
    model = soft_body(beam(4, 3, 3)).with_constraints(height, [[3], [4]], compliance=1)
    XPBD(model).save(path)
    with pytest.raises(ValueError, match=r"run\.npz: .*pass functions=\[height\]"):
        load_simulation(path)
    assert np.array_equal(stepped(load_simulation(path, functions=[height]), 2), stepped(XPBD(model), 2))


@pytest.mark.slow
def test_functions_of_one_name_are_taken_in_order(path):
    low, high = lambda x, y, z: y + 9, lambda x, y, z: y + 0.01
    model = PINNED.with_constraints(height, [[5]], compliance=1)
    stepped(sim := XPBD(model, colliders=[SignedDistance(low), SignedDistance(high)]), 2)
    sim.save(path)
    for functions, message in [([], "1 named height, and got 0"), ([height, low], "2 named <lambda>")]:
        with pytest.raises(
            ValueError, match=rf"run.npz.*functions=\[height, <lambda>, <lambda>\].*{message}"
        ):
            load_simulation(path, functions=functions)
    with pytest.raises(TypeError, match="list of functions"):
        load_simulation(path, functions=height)
    again = load_simulation(path, functions=[low, high, height])
    assert np.array_equal(stepped(again, 3), stepped(sim, 3))


def test_a_save_that_fails_leaves_the_last_checkpoint(path, monkeypatch):
    (sim := XPBD(PINNED)).save(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"must end in \.npz"):
        sim.save(path.with_suffix(".obj"))
    sim.log = Path()
    with pytest.raises(TypeError, match="log can't be saved"):
        sim.save(path)
    del sim.log
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(np, "savez", lambda file, **_: file.write(b"half") / 0)
        sim.save(path)
    sim.velocities = np.full((16, 3), 1e30)
    for act in (sim.step, lambda: sim.save(path)):
        with pytest.raises(SimulationError):
            act()
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def sample_arrays(version=FORMAT_VERSION):
    return dict(np.load(SAVED / f"checkpoint_v{version}_xpbd.npz"))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_bytes(b""), "not a NumPy file"),
        (lambda path: path.write_bytes((SAVED / "checkpoint_v1_vbd.npz").read_bytes()[:-99]), "truncated"),
        (lambda path: path.write_bytes((SAVED / "simulation_v1.npz").read_bytes()), "not a checkpoint"),
        (lambda path: np.savez(path, **sample_arrays() | {"model.points": np.array([{}])}), "pickled"),
        (lambda path: np.savez(path, **sample_arrays() | {"format_version": 99}), "99 needs a newer"),
        (lambda path: np.savez(path, **sample_arrays() | {"checkpoint": np.ones(3)}), "damaged"),
    ],
)
def test_a_foreign_file_is_named(path, write, message):
    write(path)
    with pytest.raises(ValueError, match=f"run.npz: .*{message}"):
        load_simulation(path)


@pytest.mark.parametrize(
    ("version", "old", "new", "message"),
    [
        (1, '"XPBD"', '"Simulation"', "not a solver"),
        (1, '"_substeps": 2', '"_substeps": 0', "substeps must be at least 1"),
        (1, '"_steps"', '"_stops"', "lacks '_steps'"),
        (1, '"_steps"', '"step": 1, "_steps"', "replace the solver's step"),
        (2, '"XPBD"', '"Simulation"', "not a solver"),
        (2, '"Sphere"', '"Path"', "'Path', which this colorsweep does not know"),
        (2, '"substeps": 2', '"substeps": 0', "substeps must be at least 1"),
        (2, '"softness.steps"', '"softness.stops"', "lacks 'softness.steps'"),
        (2, '"particles.', '"atoms.', "lacks 'particles'"),
        (2, '"attributes": {', '"attributes": {"step": 1', "replace the solver's step"),
        (2, '"attributes": {', '"attributes": {"_runner": 1', "replace the solver's _runner"),
        (2, '"radius": 0.3', '"radius": -1', "radius must be positive"),
    ],
)
def test_a_damaged_tree_is_named(path, version, old, new, message):
    text = (arrays := sample_arrays(version))["checkpoint"].tobytes().decode()
    edited = text.replace(old, new)
    np.savez(path, **arrays | {"checkpoint": np.frombuffer(edited.encode(), np.uint8)})
    with pytest.raises(ValueError, match=f"run.npz: .*{message}"):
        load_simulation(path)


@pytest.mark.slow_cases("implicit")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", SAMPLES)
def test_no_array_may_be_short_or_point_outside(name, version, path):
    arrays = dict(np.load(SAVED / f"checkpoint_v{version}_{name}.npz"))
    for key, array in arrays.items():
        changes = [array[:1]] if key not in ("format_version", "checkpoint") and len(array) > 4 else []
        if array.ndim == 2 and array.dtype.kind == "i" and array.size:
            changes += [array + 1000, array - 1000, array[:, :-1]]
            changes += [array[:, :2]] * (array.shape[1] > 3)
        for changed in changes:
            np.savez(path, **arrays | {key: changed})
            with pytest.raises(ValueError, match=r"run\.npz: the checkpoint is damaged"):
                load_simulation(path)


if __name__ == "__main__":
    write_samples()
