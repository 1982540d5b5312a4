"""The lists of near pairs: what the tree finds, and what a step does when one is short."""

import copy
import itertools

import numpy as np
import pytest

from colorsweep.arrays import to_host
from colorsweep.meshes import Mesh
from colorsweep.solver import (
    XPBD,
    ContactWarning,
    Implicit,
    SimulationError,
    cloth,
)
from colorsweep.solver.contact import contacts, detector
from colorsweep.solver.contact import counts as slots
from colorsweep.solver.contact.records import IDS_PER_CONTACT, KIND

from ..reference import crossings
from ..samples import few_substeps, hull_distance, stepped
from .surfaces import layers_on_a_table

pytestmark = pytest.mark.filterwarnings("error:as placed")


@pytest.mark.parametrize("seed", range(2))
def test_the_tree_finds_the_pairs_that_brute_force_finds(seed):
    rng, count = np.random.default_rng(seed), 22
    sizes = rng.choice([0.05, 0.1, 3], count, p=[0.5, 0.4, 0.1])[:, None, None]
    points = (rng.random((count, 1, 3)) * 0.4 + sizes * rng.normal(size=(count, 3, 3))).reshape(-1, 3)
    mesh = Mesh(points, faces=np.arange(3 * count).reshape(-1, 3))
    sim = XPBD(cloth(mesh), substeps=1, gravity=(0, 0, 0), self_collision=0.04, dtype=np.float64)
    assert sim.crossings() == crossings(points, mesh) > 0
    plan = sim._runner.plan
    with pytest.warns(ContactWarning):
        plan.contacts.place()
    points = sim.positions  # Some triangles have been untangled.
    plan.contacts.counts[slots.TANGLED] = 0
    sim.step(1e-9)
    listed = plan.contacts.records.ids.reshape(-1, IDS_PER_CONTACT)[: plan.contacts.counts[slots.CONTACTS]]
    rows = np.argsort(plan.particles.rank)[listed[:, :4]].tolist()
    kinds = listed[:, KIND].tolist()
    found = [
        sorted([sorted(row[: 1 + kind]), sorted(row[1 + kind :])])
        for row, kind in zip(rows, kinds, strict=True)
    ]
    pairs = [*itertools.product([[v] for v in range(3 * count)], mesh.faces.tolist())]
    pairs += itertools.combinations(mesh.edges.tolist(), 2)
    near = [
        sorted([a, b]) for a, b in pairs if not {*a} & {*b} and hull_distance(points[a], points[b]) < 0.052
    ]
    assert len(near) > 60
    assert sorted(found) == sorted(near)


def driven(sim, table, frames=3):
    for frame in range(frames):
        sim.move_collider(table, points=table.mesh.points + 0.001 * frame)
        sim.step()
    return to_host(sim.positions)


@pytest.mark.parametrize("solver", [XPBD, Implicit])
def test_short_lists_and_copies_change_no_bit(solver, monkeypatch):
    sim, table = layers_on_a_table(solver, 5)
    expected = driven(sim, table)
    assert np.array_equal(driven(copy.deepcopy(sim), table), driven(sim, table))
    monkeypatch.setattr(detector, "_PAIRS_PER_PATCH", 0)
    monkeypatch.setattr(contacts, "_CONTACTS_PER_PATCH", 0)
    assert np.array_equal(driven(*layers_on_a_table(solver, 5)), expected)


@few_substeps
@pytest.mark.slow
@pytest.mark.cuda
def test_cuda_takes_steps_again_when_a_list_was_short(cuda, monkeypatch):
    expected = driven(*layers_on_a_table(substeps=2, device="cuda"), 2)
    assert np.allclose(expected, driven(*layers_on_a_table(substeps=2), 2), atol=1e-4)
    monkeypatch.setattr(contacts, "_CONTACTS_PER_PATCH", 0)
    sim, table = layers_on_a_table(substeps=2, device="cuda")
    assert np.array_equal(driven(sim, table, 2), expected)
    assert sim._runner.plan.contacts.capacity > 1


@few_substeps
@pytest.mark.slow
@pytest.mark.cuda
def test_a_step_with_contact_is_one_graph_and_never_waits(double):
    sim, table = layers_on_a_table(substeps=1, device="cuda")
    stepped(sim, 1)
    with double.counting() as calls:
        for _ in range(2):
            sim.step()
    assert calls == {"graph_launches": 2}
    assert sim.contact_force(table)[1] < 0


def test_too_many_pairs_are_an_error_and_never_dropped(monkeypatch):
    for name in ("_CONTACTS_PER_PATCH", "_MOST_CONTACTS_PER_POINT", "_MOST_EXTRA"):
        monkeypatch.setattr(contacts, name, 0)
    sim, _ = layers_on_a_table()
    with pytest.raises(SimulationError, match="about to touch"):
        sim.step()
    assert np.allclose(sim.positions, sim.model.points) and sim.time == 0
