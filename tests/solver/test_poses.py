"""A moving collider's pose in each substep, against the closed form."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from colorsweep.arrays import to_device, to_host
from colorsweep.runtime.programs import prepare
from colorsweep.solver.contact.poses import POSITION, SHARE_DONE, Pose, move_on, planned_motion
from colorsweep.solver.particles.counter import counting, new_counter


@pytest.mark.parametrize("shares", [(0, 1), (0.25, 0.75)])
@pytest.mark.parametrize("substeps", [3, 5000])
def test_a_collider_moves_and_turns_evenly(device, substeps, shares):
    tilt, turn = Rotation.from_rotvec([0.3, -0.2, 0.9]), np.array([1.0, 2.0, -0.5])
    start = Pose(np.array([1.0, 2.0, 3.0]), tilt.as_matrix(), None)
    goal = Pose(np.array([-1.0, 2.5, 3.0]), (Rotation.from_rotvec(turn) * tilt).as_matrix(), None)
    motion = planned_motion(start, goal, shares, substeps, origin=np.zeros(3))
    pose, course = (to_device(array, device) for array in motion)
    counter = new_counter(substeps, device)
    next_substep = prepare(device, counting(counter, False), move_on.over(0, 1, pose, course, counter))

    for substep, share in enumerate(np.linspace(*shares, substeps + 1)[1:]):
        if substep:
            next_substep()
        if substep in (0, 1, substeps // 2, substeps - 1):
            found = to_host(pose)
            axes = (Rotation.from_rotvec(share * turn) * tilt).as_matrix().T
            position = start.position + share * (goal.position - start.position)
            assert found[:12].reshape(3, 4)[:, :3] == pytest.approx(axes, abs=1e-11)
            assert found[POSITION : POSITION + 3] == pytest.approx(position, abs=1e-14)
            assert found[SHARE_DONE] == pytest.approx(share, abs=1e-15)
