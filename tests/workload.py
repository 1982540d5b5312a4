"""Launches every CUDA kernel once or more: for the cubin tests, and for compute-sanitizer."""

import sys
import warnings

import numpy as np
import scipy.sparse

from colorsweep import arrays
from colorsweep.arrays import array_scan, radix_sort_pairs, synchronize, to_device
from colorsweep.coloring import Coloring, IncrementalConstraintColoring, color, color_constraints
from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import (
    VBD,
    XPBD,
    Box,
    ConvergenceWarning,
    Fabric,
    GaussSeidel,
    Implicit,
    MeshCollider,
    Multigrid,
    Plane,
    SignedDistance,
    Sphere,
    cloth,
    combine,
    soft_body,
    sweep,
)

from .matrices import elasticity
from .samples import delaunay
from .solver.panels import pair


def height(points, parameters):
    return points[0][1], ((0, 1, 0),)


@sweep
def halve(i, x):
    x[i] *= np.float32(0.5)


def woven_shell():
    shell = Mesh(np.eye(4, 3), faces=[[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]])
    woven = cloth(shell, fabric=Fabric(9, 5, 2), bend=0, strain_limit=0.01, pins=[3]).with_tethers()
    return woven.with_seams([[1, 2]]).with_pressure(1).with_wind()


def launch_everything(dtype):
    with warnings.catch_warnings():  # It takes as few substeps as will launch every kernel.
        warnings.filterwarnings("ignore", "(XPBD|VBD) leaves the material")
        _launch_everything(dtype)


def _launch_everything(dtype):
    rng = np.random.default_rng(0)
    for num_colors in (200, 300):
        Coloring(to_device(rng.integers(0, num_colors, 5000, dtype=np.int32)))
    keys, values = (to_device(rng.normal(size=4100).astype(dtype)) for _ in range(2))
    radix_sort_pairs(keys, values, end_bit=16)
    radix_sort_pairs(keys, to_device(np.arange(4100, dtype=np.int32)), end_bit=8)
    array_scan(keys)
    table = to_device(rng.normal(size=(70, 40)).astype(dtype))
    array_scan(table)
    arrays.array_inner(table, table, axis=0)
    arrays.array_sum(keys)
    arrays.array_inner(keys, values)
    arrays.array_cast(table, dtype=np.int32)
    arrays.map(lambda x, y: (x + y, x < y), table, keys[:40])
    arrays.runlength_encode(to_device(np.zeros(0, np.int32)))
    for offsets in ([0, 7, 30], [5, 400, 4100]):
        arrays.segmented_sort_pairs(keys, values, None, to_device(np.int32(offsets)))
    sheet = grid(12)
    color(to_device(sheet.faces), algorithm="parallel", effort="fast", balance=1)
    color_constraints(to_device(1000 * sheet.hinges), static=[0], algorithm="parallel", effort="best")
    body = (
        soft_body(beam(4, 3, 3)).with_springs([[0, 9]], 10).with_constraints(height, [[3], [4]], compliance=1)
    )
    model = cloth(Mesh(sheet.points, faces=sheet.faces, lines=[[0, 50], [50, 99]]), pins=[0])
    sim = XPBD(model, substeps=2, iterations=2, device="cuda", dtype=dtype)
    sim.step()
    assert sim.positions.shape == (144, 3)
    for solver, options in ((XPBD, {}), (VBD, {"chebyshev": 0.5})):
        mixed = solver(
            combine([cloth(grid(36), pins=[0]), body]),
            substeps=1,
            iterations=2,
            device="cuda",
            dtype=dtype,
            record_residuals=True,
            **options,
        )
        mixed.material_damping = 1
        mixed.step()
        assert mixed.error >= 0
    shapes = [
        Plane((0, -1, 0)),
        Sphere((0, 0, 0), 0.1),
        Box((1, 0, 0), 0.1),
        SignedDistance(lambda x, y, z: y - x * z),
    ]
    layers = cloth(grid(4)).copies([[0, 0, 0], [0.02, 0.03, 0.01]])
    options = {"substeps": 1, "iterations": 1, "device": "cuda", "dtype": dtype}
    shapes.append(MeshCollider(Mesh(grid(2).points - [0, 0, 0.01], faces=grid(2).faces)))
    XPBD(layers, colliders=shapes, self_collision=0.02, **options).step()
    XPBD(layers, colliders=shapes[1:2], cuda_graph=False, **options | {"substeps": 2}).step()
    Implicit(layers, self_collision=0.02, tolerance=0.5, device="cuda", dtype=dtype).step()
    few = combine([cloth(grid(4), pins=[0]), body])
    sim = Implicit(few, colliders=shapes[:2], tolerance=0.5, device="cuda", dtype=dtype)
    sim.step()
    sim._runner.plan.stepper.objective.collider_contact.stop_at_entries()  # Only a failed solve needs it.
    # Irregular triangles have the wider plate, and short substeps hold its forces.
    irregular = cloth(delaunay(12), pins=[0])
    for solver in (XPBD, VBD):
        solver(irregular, iterations=1, device="cuda", dtype=dtype).step(1 / 2000)
    Implicit(irregular, tolerance=0.5, substeps=1, device="cuda", dtype=dtype).step()
    panels = pair((2, 3), apart=0.01, columns=2)
    sewn = panels.sewn(cloth(panels.mesh), 0.01, angle=0.5)
    for sim in (XPBD(sewn, **options), VBD(sewn, **options), Implicit(sewn, device="cuda", dtype=dtype)):
        sim.step(1 / 600)
    woven = woven_shell()
    for sim in (XPBD(woven, **options), VBD(woven, **options), Implicit(woven, device="cuda", dtype=dtype)):
        sim.step()
    rubber = soft_body(beam(2, 2, 2), young=1e4, poisson=0.49, pins=[0])
    rubber = rubber.with_tendon(rubber.points[[0, 7]], stiffness=1)
    XPBD(rubber, **options).step(1 / 600)
    Implicit(
        combine([rubber, soft_body(beam(2, 2, 2), order=2)]), substeps=1, device="cuda", dtype=dtype
    ).step()
    hub = IncrementalConstraintColoring([[0, leaf] for leaf in range(1, 71)])
    hub.overlay(to_device(np.int32([[0, 1], [2, 3]])))
    matrix = scipy.sparse.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(700, 700), dtype=dtype)
    solid, modes = elasticity(8, 4, 4)
    GaussSeidel(solid.astype(dtype), block=3, device="cuda").update(solid)
    multigrid = Multigrid(solid.astype(dtype), modes, device="cuda")
    multigrid.update(solid)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        GaussSeidel(matrix, 1.2, device="cuda").solve(keys[:700], maxiter=2)
        multigrid.solve(keys[:336], maxiter=1)
    halve(color_constraints(sheet.edges, cluster=3), keys)
    synchronize()


def write_out_of_bounds():
    """A planted bug, to prove that the sanitizer is watching."""
    from colorsweep.runtime.cuda.api import cuda
    from colorsweep.runtime.cuda.launching import prepared

    @cuda.jit
    def overrun(data):
        data[data.size] = 1

    prepared(overrun, 1, 1, (to_device(np.zeros(3)),))()
    synchronize()


if __name__ == "__main__":
    from colorsweep.runtime.cuda import pool

    # The sanitizer knows only the driver's blocks, so each array gets a new one of its exact size.
    pool.size_class, pool._IDLE_SHARE = int, 0
    if sys.argv[1:] == ["planted"]:
        write_out_of_bounds()
    else:
        launch_everything(np.float32)
        launch_everything(np.float64)
