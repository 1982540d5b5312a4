"""A pleated cotton dress, sewn and danced by `Simulation` at its defaults."""

import copy
import warnings

import numpy as np

from colorsweep.meshes import Mesh, load
from colorsweep.solver import Fabric, MeshCollider, Simulation, cloth

from .cloth import edge_strains
from .contacts import crosses, timed
from .measure import DATA, describe_cpu, table

FPS = 25
THICKNESS = 0.001
SEWING_FRAMES = 25
SETTLING_FRAMES = 15
DRESSING_DAMPING = 6.0
FRAMES_BETWEEN_COMPARISONS = 8


class Dance:
    """The dress on its dancer."""

    def __init__(self, solver=Simulation):
        folder = DATA / "garment"
        self.mesh = load(folder / "dress.obj")
        stitches = np.genfromtxt(folder / "stitches.csv", delimiter=",", skip_header=1)
        rumba = np.load(folder / "rumba.npz")
        self.poses = rumba["positions"]
        self.body = Mesh(self.poses[0], faces=rumba["faces"])

        panels = Mesh(self.mesh.points, faces=self.mesh.faces)
        model = cloth(panels, fabric=Fabric.preset("cotton"), pattern=self.mesh.uvs)
        model = model.with_seams(stitches[:, :3].astype(int), SEWING_FRAMES / FPS, along=stitches[:, 3])
        self.sim = solver(
            model,
            colliders=[MeshCollider(self.body)],
            self_collision=THICKNESS,
            gravity=(0, 0, 0),
            damping=DRESSING_DAMPING,
        )
        self.pose = self.poses[0]

    def step(self):
        """Return the milliseconds that a frame took."""
        return timed(lambda: self.sim.step(1 / FPS))

    def sewing(self):
        for _ in range(SEWING_FRAMES):
            yield self.step()

    def settling(self):
        self.sim.gravity = 0, -9.81, 0
        for _ in range(SETTLING_FRAMES):
            yield self.step()

    def dancing(self, speed=1):
        """Play every so many poses."""
        self.sim.damping = 0
        for pose in self.poses[speed::speed]:
            self.pose = pose
            self.sim.move_collider(self.sim.colliders[0], points=self.pose)
            yield self.step()

    def has_crossing(self):
        count = self.mesh.num_nodes
        faces = np.vstack([self.mesh.faces, self.body.faces + count])
        return crosses(np.vstack([self.sim.positions, self.pose]), faces, count)

    def median_strain(self):
        return float(np.median(np.abs(edge_strains(self.mesh, self.sim.positions))))

    def frame_without_contact(self):
        """Return the milliseconds that the same cloth takes from here, with nothing to collide with."""
        free = copy.copy(self.sim)
        free.colliders = []
        free.self_collision = None
        free.step(1e-6)
        return timed(lambda: free.step(1 / FPS))


def phase_row(dance, name, frames):
    times, free_times, strains, crossed = [], [], [], 0
    for frame, milliseconds in enumerate(frames):
        times.append(milliseconds)
        strains.append(dance.median_strain())
        crossed += dance.has_crossing()
        if frame % FRAMES_BETWEEN_COMPARISONS == FRAMES_BETWEEN_COMPARISONS // 2:
            free_times.append(dance.frame_without_contact())
    mean, free = np.mean(times) / 1e3, np.mean(free_times) / 1e3
    hem = float(dance.sim.positions[:, 1].min() - dance.pose[:, 1].min())
    return [name, len(times), mean, free, mean / free, crossed, 100 * max(strains), hem]


def phase_rows(dance):
    yield phase_row(dance, "Sewing", dance.sewing())
    yield phase_row(dance, "Settling", dance.settling())
    fast = copy.deepcopy(dance)
    yield phase_row(dance, "Dancing", dance.dancing())
    yield phase_row(fast, "Three times as fast", fast.dancing(speed=3))


def main():
    warnings.filterwarnings("ignore", "the model is pinched")  # Between two poses, a thumb grazes the ribs.
    dance = Dance()
    dance.sim.step(1e-6)  # Compiles.
    header = [
        "Phase",
        "Frames",
        "Seconds a frame",
        "With no contact",
        "Ratio",
        "Frames that cross",
        "Largest median strain, %",
        "Hem over the floor, m",
    ]
    table(f"The dress, by {dance.sim.method}; {describe_cpu()}", header, phase_rows(dance))


if __name__ == "__main__":
    main()
