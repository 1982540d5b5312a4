"""Predicts which method gives a model's true stiffness with the least work. Nothing is compiled or timed.

XPBD's work grows with the stiffness and the resolution, and Implicit's only with the number of elements. VBD
needs about as many substeps as XPBD, of ten sweeps each, so it is never the quickest. The costs are rough
nanoseconds on one core, and docs/benchmarks/solvers.md shows how well they choose.
"""

from typing import Literal

import numpy as np

from .contact.shapes import MeshCollider
from .elements.geometry import spokes
from .elements.kind import Surface
from .elements.shells import shells_of
from .model.model import Model
from .particles.loads import loads_of
from .running.layout import Layout, model_to_solve
from .settings import SubstepSettings
from .stepping.substeps import FRAME, SHORTEST_SUBSTEP, TensionBound, count_for
from .stepping.summed import substep_for_summed
from .xpbd.plan import XpbdPlan

# A substep of XPBD: for the substep itself, and for each particle beside its constraints.
_XPBD_SUBSTEP = 500
_XPBD_PARTICLE = 5
# A frame of Implicit: for the frame itself, and as a multiple of one substep of XPBD. It takes far more
# Newton steps and substeps for a model that swings, lands or crumples than for one that only sags.
_IMPLICIT_FRAME = 1e6
_SUBSTEPS_IF_QUIET = 70
_SUBSTEPS_IF_MOVING = 800
# Open cloth swings or crumples if more than this share of its weight acts across it.
_WEIGHT_ACROSS = 0.1
# Contacts between surfaces in XPBD, for each particle: listing them through a frame, and a substep's pushes.
_XPBD_LISTING = 20_000
_XPBD_PUSHING = 30
# Implicit takes this many times as many Newton steps where such contacts come and go.
_IMPLICIT_WITH_CONTACT = 10


def _has_rigid_parts(model: Model) -> bool:
    """Return whether anything in a model has zero compliance, which only XPBD takes."""
    return any(part.is_rigid() for part in model.parts)


def _is_loaded_across(model: Model, surface: Surface, gravity: np.ndarray) -> bool:
    """Return whether gravity will fold a sheet. A closed surface or a solid holds its shape."""
    if len(surface.inside) or not len(surface.triangles):
        return bool(len(surface.lines))  # A rope swings.
    if shells_of(model.points, surface.triangles).is_closed().all():
        return False
    edge1, edge2 = spokes(model.points, surface.triangles)
    normals = np.cross(edge1, edge2)
    whole_weight = np.linalg.norm(normals, axis=1).sum() * np.linalg.norm(gravity)
    return bool(np.abs(normals @ gravity).sum() > _WEIGHT_ACROSS * whole_weight)


def _may_move_far(model: Model, settings: SubstepSettings) -> bool:
    """Return whether a model can be expected to do more than sag a little from where it is held."""
    bodies = model.structure.bodies
    has_loose_body = not np.isin(bodies, bodies[model.inverse_masses == 0]).all()
    if has_loose_body or settings.colliders or settings.self_collision or loads_of(model):
        return True
    gravity = np.array(settings.gravity)
    surfaces = (part.surface(model.points) for part in model.structure.materials)
    return any(_is_loaded_across(model, surface, gravity) for surface in surfaces)


def quickest_method(model: Model, settings: SubstepSettings) -> Literal["XPBD", "Implicit"]:
    """Return the name of the solver to take."""
    if any(part.needs_implicit for part in model.parts):
        return "Implicit"
    if _has_rigid_parts(model):
        return "XPBD"
    solved = model_to_solve(model, settings, Layout())
    for_loads = TensionBound(solved).substep(solved, settings.gravity)
    substep = min(XpbdPlan.substep_for_material(solved, iterations=1), substep_for_summed(solved), for_loads)
    if substep < SHORTEST_SUBSTEP:
        return "Implicit"
    substeps = count_for(FRAME, substep)
    if settings.substeps != "auto":
        return "XPBD" if settings.substeps >= substeps else "Implicit"

    num_particles = np.count_nonzero(model.inverse_masses)
    sweep = sum(len(each.indices) * each.kind.cost for each in solved.structure.constraints)
    one_substep = _XPBD_PARTICLE * num_particles + sweep
    xpbd = substeps * (_XPBD_SUBSTEP + one_substep)
    as_many_as = _SUBSTEPS_IF_MOVING if _may_move_far(model, settings) else _SUBSTEPS_IF_QUIET
    implicit = _IMPLICIT_FRAME + as_many_as * one_substep
    if settings.self_collision or any(isinstance(shape, MeshCollider) for shape in settings.colliders):
        xpbd += (_XPBD_LISTING + substeps * _XPBD_PUSHING) * num_particles
        implicit *= _IMPLICIT_WITH_CONTACT
    return "XPBD" if xpbd <= implicit else "Implicit"
