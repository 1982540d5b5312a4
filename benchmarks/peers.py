"""The peers' solvers on our models."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from colorsweep.solver import Fabric


def as_woven(stretch):
    """The fabric that stretches along its threads, and shears, as our plain membrane does."""
    mu = stretch * 3**0.5 / 4
    return Fabric(warp=8 / 3 * mu, weft=8 / 3 * mu, shear=mu)


class Driven(NamedTuple):
    """Functions to step 1/60 s, read positions, assign them, and multiply velocities by a number."""

    step: Callable
    read: Callable
    place: Callable
    slow: Callable


def driven(sim):
    """One of our own."""
    return Driven(
        sim.step,
        lambda: sim.positions,
        lambda positions: setattr(sim, "positions", positions),
        lambda factor: setattr(sim, "velocities", factor * sim.velocities),
    )


def pypbd_xpbd(mesh, model, *, substeps, iterations, stretch=0, bend=0, young=0, poisson=0):
    """Distance and isometric bending, or FEM tetrahedra, on OpenMP threads. Only one fits in a process."""
    import pypbd

    simulation = pypbd.Simulation.getCurrent()
    simulation.initDefault()
    scene = simulation.getModel()
    xpbd_distance, xpbd_isometric, xpbd_fem = 4, 3, 3
    if len(mesh.cells):
        solid = scene.addTetModel(mesh.points.tolist(), mesh.cells.ravel().tolist())
        scene.addSolidConstraints(solid, xpbd_fem, young, poisson, young, False, False)
    else:
        sheet = scene.addTriangleModel(mesh.points.tolist(), mesh.faces.ravel().tolist())
        scene.addClothConstraints(sheet, xpbd_distance, *[stretch] * 4, 0.3, 0.3, False, False)
        scene.addBendingConstraints(sheet, xpbd_isometric, bend)
    particles = scene.getParticles()
    for i, mass in enumerate(_masses(model)):
        particles.setMass(i, mass)
    stepper, keys = simulation.getTimeStep(), pypbd.TimeStepController
    stepper.setValueUInt(keys.NUM_SUB_STEPS, substeps)
    stepper.setValueUInt(keys.MAX_ITERATIONS, iterations)
    stepper.setValueUInt(keys.MAX_ITERATIONS_V, 0)
    pypbd.TimeManager.getCurrent().setTimeStepSize(1 / 60)
    scene.initConstraintGroups()
    return Driven(
        lambda: stepper.step(scene),
        lambda: np.array(particles.getVertices()),
        lambda positions: [particles.setPosition(i, point) for i, point in enumerate(positions)],
        lambda by: [particles.setVelocity(i, by * particles.getVelocity(i)) for i in range(mesh.num_nodes)],
    )


def newton_xpbd_cloth(mesh, model, *, stretch, bend, substeps, iterations, device):
    """Newton's XPBD: springs on the edges, and dihedral bending, summed with atomics."""
    import newton

    builder = newton.ModelBuilder(up_axis="Y")
    builder.add_cloth_mesh(
        **placed(mesh.points, mesh.faces), tri_ke=0.0, tri_ka=0.0, edge_ke=bend, edge_kd=0.0
    )
    for first, second in mesh.edges.tolist():
        builder.add_spring(first, second, stretch, 0.0, 0.0)
    return _replayed(builder, model, newton.solvers.SolverXPBD, substeps, iterations, device)


def newton_vbd(mesh, model, *, substeps, iterations, device, stretch=0, bend=0, young=0, poisson=0):
    """Newton's VBD, for triangles or tetrahedra. Its CPU back end has one thread."""
    import newton

    builder = newton.ModelBuilder(up_axis="Y")
    if len(mesh.cells):
        mu, lam = young / (2 + 2 * poisson), young * poisson / ((1 + poisson) * (1 - 2 * poisson))
        shape = placed(mesh.points, mesh.cells)
        builder.add_soft_mesh(**shape, k_mu=mu, k_lambda=lam, k_damp=0.0, add_surface_mesh_edges=False)
    else:
        # Our constants in its terms: Lame's for the membrane, and a hinge stiffness for each meter of edge.
        lame, hinge = stretch * 3**0.5 / 4, bend * np.sqrt(mesh.num_nodes)
        builder.add_cloth_mesh(
            **placed(mesh.points, mesh.faces),
            tri_ke=lame,
            tri_ka=lame,
            tri_kd=0.0,
            edge_ke=hinge,
            edge_kd=0.0,
        )
    builder.color(include_bending=True)
    return _replayed(builder, model, newton.solvers.SolverVBD, substeps, iterations, device)


def newton_style3d(mesh, model, *, substeps, iterations, device, stretch, bend):
    """Newton's global solver for cloth, by projective dynamics. Its membrane is that of `as_woven`."""
    import newton
    import warp as wp

    builder = newton.ModelBuilder(up_axis="Y")
    solver_type = newton.solvers.SolverStyle3D
    solver_type.register_custom_attributes(builder)
    fabric = as_woven(stretch)
    newton.solvers.style3d.add_cloth_mesh(
        builder,
        **placed(mesh.points, mesh.faces),
        panel_verts=mesh.points[:, np.ptp(mesh.points, axis=0) > 0].tolist(),
        tri_aniso_ke=wp.vec3(fabric.weft, fabric.warp, fabric.shear),
        edge_aniso_ke=wp.vec3(bend),
    )

    def without_contact(scene, iterations):
        solver = solver_type(scene, config=solver_type.Config(iterations=iterations))
        solver.collision = None
        return solver

    return _replayed(builder, model, without_contact, substeps, iterations, device)


def _masses(model):
    return np.where(model.inverse_masses > 0, model.masses, 0).tolist()


def placed(points, elements):
    import warp as wp

    placement = {"pos": wp.vec3(0.0), "rot": wp.quat_identity(), "scale": 1.0, "vel": wp.vec3(0.0)}
    shape = {"vertices": points.tolist(), "indices": elements.ravel().tolist()}
    return {**placement, **shape, "density": 1.0, "particle_radius": 1e-4}


def _replayed(builder, model, solver_type, substeps, iterations, device):
    import warp as wp

    wp.config.log_level = wp.LOG_WARNING
    wp.set_device(device)
    for i, mass in enumerate(_masses(model)):
        builder.particle_mass[i] = mass
    scene = builder.finalize()
    scene.particle_grid, scene.particle_max_radius = None, 0.0  # No particle contacts: we have none.
    solver = solver_type(scene, iterations=iterations)
    state, spare, control, dt = scene.state(), scene.state(), scene.control(), 1 / 60 / substeps
    solver.step(scene.state(), scene.state(), control, None, dt)  # Compiles.
    with wp.ScopedCapture() as frame:
        before, after = state, spare
        for _ in range(substeps):
            before.clear_forces()
            solver.step(before, after, control, None, dt)
            before, after = after, before
        if before is not state:
            state.assign(before)
    return Driven(
        lambda: wp.capture_launch(frame.graph),
        lambda: state.particle_q.numpy().copy(),
        lambda positions: state.particle_q.assign(positions.astype(np.float32)),
        lambda factor: state.particle_qd.assign(factor * state.particle_qd.numpy()),
    )


def newton_draping(mesh, model, sim, *, stretch, bend, center, radius, thickness):
    """Newton's CPU VBD with self-contact and a ball, from the state of `sim`: its step and its read."""
    import newton
    import warp as wp

    wp.config.log_level = wp.LOG_WARNING
    wp.set_device("cpu")
    builder, lame = newton.ModelBuilder(up_axis="Y"), stretch * 3**0.5 / 4
    stiffness = {"tri_ke": lame, "tri_ka": lame, "tri_kd": 0.0, "edge_ke": bend * np.sqrt(mesh.num_nodes)}
    builder.add_cloth_mesh(**placed(mesh.points, mesh.faces), **stiffness, edge_kd=0.0)
    builder.add_shape_sphere(-1, xform=wp.transform(center, wp.quat_identity()), radius=radius)
    builder.color(include_bending=True)
    builder.particle_mass[:] = _masses(model)
    scene = builder.finalize()
    reach = {"particle_self_contact_margin": thickness, "particle_self_contact_gap": 0.75 * thickness}
    solver = newton.solvers.SolverVBD(scene, iterations=10, particle_enable_self_contact=True, **reach)
    pipeline, states, control = (
        newton.CollisionPipeline(scene),
        [scene.state(), scene.state()],
        scene.control(),
    )
    contacts = pipeline.contacts()
    states[0].particle_q.assign(np.array(sim.positions))
    states[0].particle_qd.assign(np.array(sim.velocities))

    def step(substeps=10):
        pipeline.collide(states[0], contacts)  # Once a frame, as in its own examples.
        for _ in range(substeps):
            states[0].clear_forces()
            solver.step(*states, control, contacts, 1 / 600)
            states.reverse()

    step(1)  # Compiles.
    return step, lambda: states[0].particle_q.numpy().copy()
