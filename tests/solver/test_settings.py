"""The records of settings, the solvers' constructors and their attributes say the same."""

import dataclasses
import inspect

import numpy as np
import pytest

from colorsweep import solver
from colorsweep.meshes import grid
from colorsweep.solver.base import Setting
from colorsweep.solver.checkpoints.checkpoint import SETTINGS_TYPES
from colorsweep.solver.state import Role, State

# They are documented as fixed once a solver is made.
READ_ONLY = {"substeps", "iterations"}


@pytest.fixture(params=SETTINGS_TYPES)
def name(request):
    return request.param


def fields_of(name):
    return {field.name for field in dataclasses.fields(SETTINGS_TYPES[name])}


def test_a_constructor_takes_the_fields_of_its_record(name):
    keywords = set(inspect.signature(getattr(solver, name)).parameters)
    if "options" in keywords:  # VBD passes on XPBD's.
        keywords |= inspect.signature(solver.XPBD).parameters.keys()
    assert keywords - {"model", "coloring", "options"} == fields_of(name)


def test_a_constructor_has_the_defaults_of_its_record(name):
    sim = getattr(solver, name)(solver.cloth(grid(3)))
    assert sim._runner.settings == SETTINGS_TYPES[name]()


def test_each_field_is_an_attribute(name):
    members = inspect.getmembers(getattr(solver, name), lambda member: isinstance(member, Setting))
    assert dict(members).keys() == fields_of(name) - READ_ONLY


def test_a_state_rolls_back_and_keeps_what_the_roles_say():
    state = State()
    arrays = {role: np.full(2, float(role.value)) for role in Role}
    for role, array in arrays.items():
        state.declare_array(f"{role.name}.array", role, array)

    rolled_back = [array[0] for array in state.arrays_to_roll_back()]
    assert rolled_back == [Role.PHYSICAL.value, Role.WARM_START.value]

    values = state.read(with_warm_start=False)
    for array in arrays.values():
        array[:] = 0
    state.load(values)
    assert {role for role, array in arrays.items() if not array.any()} == {Role.WARM_START}
    with pytest.raises(ValueError, match="declared twice"):
        state.declare_array("INPUT.array", Role.INPUT, np.zeros(1))
