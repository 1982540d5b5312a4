"""Contact: crossings, its cost, beside Newton, and by the size of cloth and collider."""

import time
import tracemalloc
import warnings

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from colorsweep.meshes import Mesh, grid, load
from colorsweep.solver import XPBD, Implicit, MeshCollider, Plane, Sphere, cloth, combine

from .cloth import MATERIAL, mean_strain
from .measure import DATA, describe_cpu, optional, table
from .peers import newton_draping

BALL = {"center": (0.0, 0.0, 0.0), "radius": 0.2}
THICKNESS, FRAMES = 0.002, 45


def crosses(points, faces, own=None):
    """By the IPC Toolkit. The points from `own` on are a collider's."""
    import ipctk

    points, faces = np.asarray(points, float), np.asarray(faces, np.int32)
    mesh = ipctk.CollisionMesh(points, ipctk.edges(faces), faces)
    if own:
        mesh.can_collide = ipctk.make_static_obstacle_filter(own)
    return ipctk.has_intersections(mesh, points)


def sheet(side):
    mesh = grid(side, plane="xz")
    mesh.points += [0, 0.25, 0] - mesh.points.mean(axis=0)
    return mesh


def drape(copies=1, side=128, thickness=THICKNESS, colliders=None, substeps="auto"):
    offsets = np.outer(np.arange(copies), [2, 0, 0])
    if colliders is None:
        colliders = [Sphere(BALL["center"], BALL["radius"], friction=0.5), Plane((0, -0.2, 0))]
    model = cloth(sheet(side), **MATERIAL).copies(offsets)
    return XPBD(model, substeps=substeps, damping=1.0, colliders=colliders, self_collision=thickness)


def five_sheets(solver, side):
    """Sheets of 0.7 m, 5 mm apart and each turned a little further, over a ball on the ground."""
    mesh = grid(side, size=0.7, plane="xz")
    centered = mesh.points - mesh.points.mean(axis=0)
    layers = [Rotation.from_rotvec([0, 0.3 * k, 0]).apply(centered) for k in range(5)]
    lifted = [layer + np.array([0, 0.21 + 0.005 * k, 0]) for k, layer in enumerate(layers)]
    model = combine([cloth(Mesh(points, faces=mesh.faces)) for points in lifted])
    return solver(model, colliders=[Sphere(**BALL), Plane((0, -0.2, 0))], self_collision=0.001)


def timed(function):
    start = time.perf_counter()
    function()
    return 1e3 * (time.perf_counter() - start)


def in_step(sims, frames=FRAMES):
    """Each one's milliseconds for each frame. They take turns, so that a busy machine slows all alike."""
    for sim in sims:
        sim.step(1e-6)
    return np.array([[timed(sim.step) for sim in sims] for _ in range(frames)]).T


def fitted(mesh, size, lift):
    points = (mesh.points - mesh.points.mean(axis=0)) * size / np.ptp(mesh.points, axis=0).max()
    return Mesh(points + np.array([0, lift - points[:, 1].min(), 0]), faces=mesh.triangles)


def garments():
    body = fitted(load(DATA / "surface" / "spot.obj"), 0.6, 0)
    for name in ("tshirt1000-tri", "skirt4K", "dress-v7k-f14k"):
        mesh = fitted(load(DATA / "surface" / f"{name}.obj"), 0.8, body.points[:, 1].max() + 0.01)
        colliders, count = [MeshCollider(body, friction=0.5), Plane()], mesh.num_nodes
        sim = XPBD(cloth(mesh, **MATERIAL), damping=1.0, colliders=colliders, self_collision=0.001)
        faces, rows, first = np.vstack([mesh.faces, body.faces + count]), [], sim.crossings()
        sim.step(1e-6)
        for _ in range(60):
            spent = timed(sim.step)
            rows.append(
                (spent, crosses(np.vstack([sim.positions, body.points]), faces, count), len(sim.held))
            )
        spent, crossed, held = np.array(rows).T
        yield name, f"{count:,}", first, sim.crossings(), int(crossed.sum()), int(held.max()), spent.mean()


def cost():
    free, guarded = in_step(sims := [drape(thickness=None), drape()]).mean(axis=1)
    yield free, guarded, guarded / free, *(f"{sim.crossings():,}" for sim in sims)


def crumpling():
    for side in (8, 16):
        sims = [five_sheets(solver, side) for solver in (Implicit, XPBD)]
        yield f"5 of {side} x {side}", *in_step(sims, 40).mean(axis=1), sum(sim.crossings() for sim in sims)


def two_frames(step, read, mesh):
    """The milliseconds a frame, and then the mean strain."""
    return (timed(step) + timed(step)) / 2, mean_strain(mesh, read())


def beside_newton():
    mesh, sim = sheet(128), drape(colliders=[Sphere(**BALL, friction=0.5)])
    for frame in (20, 40):
        in_step([sim], frame - round(60 * sim.time))
        step, read = newton_draping(mesh, sim.model, sim, **MATERIAL, **BALL, thickness=THICKNESS)
        theirs, their_strain = two_frames(step, read, mesh)

        def ours_with(substeps):
            other = drape(colliders=[Sphere(**BALL, friction=0.5)], substeps=substeps)
            other.positions, other.velocities = sim.positions, sim.velocities
            other.step(1e-9)
            return two_frames(other.step, lambda: other.positions, mesh)

        substeps = 10
        while (matched := ours_with(substeps))[1] > their_strain and substeps < sim.substeps:
            substeps += 10
        default, strain = ours_with("auto")
        of_newton = theirs, 100 * their_strain, crosses(read(), mesh.faces)
        yield frame, *of_newton, substeps, theirs / matched[0], 100 * strain, theirs / default


def ball(triangles):
    """With evenly spread vertices."""
    count = triangles // 2 + 2
    y, turn = np.linspace(-1, 1, 2 * count + 1)[1::2], np.pi * (3 - 5**0.5) * np.arange(count)
    points = np.column_stack([np.sqrt(1 - y * y) * np.cos(turn), y, np.sqrt(1 - y * y) * np.sin(turn)])
    return Mesh(BALL["radius"] * points, faces=ConvexHull(points).simplices)


def by_cloth():
    for copies, side in ((1, 128), (3, 128)):
        one, offsets = ball(2000), np.outer(np.arange(copies), [2, 0, 0])
        faces = np.vstack([one.faces + k * one.num_nodes for k in range(copies)])
        balls = Mesh((one.points + offsets[:, None]).reshape(-1, 3), faces=faces)
        thickness = THICKNESS * 128 / side
        tracemalloc.start()
        sim = drape(copies, side, thickness, [MeshCollider(balls, thickness=thickness)])
        sim.step(1e-6)
        at_first = tracemalloc.get_traced_memory()[0]
        mean = in_step([sim]).mean()
        in_folds = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        count = len(sim.model.points)
        memory = at_first / count / 1e3, in_folds / count / 1e3
        yield f"{copies} of {side} x {side}", f"{count:,}", mean, 1e3 * mean / count, *memory


def by_collider():
    sizes = 2000, 20_000, 200_000
    for thickness in (THICKNESS, None):
        sims = [drape(thickness=thickness, colliders=[MeshCollider(ball(size))]) for size in sizes]
        means = in_step(sims, 20).mean(axis=1)
        yield "With" if thickness else "Without", *means, *(means[1:] / means[:-1])


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "(XPBD|VBD) leaves|as placed")
    in_step([drape(side=8, colliders=[MeshCollider(ball(20)), Plane()]), five_sheets(Implicit, 4)], 20)
    header = ["Without, ms", "With, ms", "Ratio", "Crossings without", "With"]
    table(f"Self-collision in XPBD, a frame; {describe_cpu()}", header, cost())
    if optional("newton"):
        header = ["From frame", "Newton, ms", "Its strain, %", "It crosses", "Our substeps for that strain"]
        header += ["Speed-up", "Our strain at the defaults, %", "Speed-up"]
        table("Beside Newton's VBD with self-contact", header, beside_newton())
    table("Sheets that crumple, a frame", ["Sheets", "Implicit, ms", "XPBD, ms", "Crossings"], crumpling())
    if DATA.is_dir():
        header = [
            "Garment",
            "Vertices",
            "Crossings as placed",
            "At the end",
            "Frames with any",
            "Most held",
            "ms a frame",
        ]
        table("Garments dropped over a mesh", header, garments())
    header = ["Cloths", "Vertices", "ms a frame", "us a vertex", "kB a vertex at first", "At the end"]
    table("By the cloth's size", header, by_cloth())
    header = ["Self-collision", "2,000, ms", "20,000, ms", "200,000, ms", "First ratio", "Second"]
    table("By a still collider's triangles", header, by_collider())
