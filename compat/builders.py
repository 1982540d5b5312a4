"""Colors a scene of Newton's, the physics engine that is built on Warp."""

import itertools
from typing import Any

import numpy as np

from ..arrays.rows import Rows, index_rows, stacked
from ..coloring import color


def _table(values: Any, width: int) -> np.ndarray:
    return np.array(values, np.int64).reshape(-1, width)


def _particle_elements(builder: Any) -> list[np.ndarray]:
    """Return the rows of particles that the solver couples. A hinge on a border has -1 for a far corner."""
    hinges = _table(builder.edge_indices, 4)
    stiffness_and_damping = np.array(builder.edge_bending_properties, float).reshape(-1, 2)
    return [
        _table(builder.tri_indices, 3),
        _table(builder.tet_indices, 4),
        _table(builder.spring_indices, 2),
        hinges[stiffness_and_damping.any(axis=1)],
    ]


def _body_elements(builder: Any) -> list[np.ndarray]:
    """Return the rows of bodies that a joint or a tendon couples. The world is -1."""
    rows = [_table([*zip(builder.joint_parent, builder.joint_child, strict=True)], 2)]
    guides = getattr(builder, "tendon_guide_body", [])
    for start, stop in itertools.pairwise([*getattr(builder, "tendon_start", []), len(guides)]):
        # A tendon may lift off a guide, and then pulls between that guide's two neighbors.
        path = [*guides[start:stop], -1]
        rows.append(_table([path[first : first + 3] for first in range(len(path) - 2)], 3))
    return rows


def _groups(tables: list[np.ndarray], count: int) -> list[np.ndarray]:
    parts: list[Rows] = [index_rows(Rows.uniform(table), "the builder's elements", count) for table in tables]
    return list(color(stacked(parts), num_nodes=count).groups)


def color_builder(builder: Any) -> None:
    """Color the particles and the rigid bodies of a `newton.ModelBuilder`, in place of `builder.color()`.

    Particles conflict if they share a triangle, a tetrahedron, a spring, or a hinge that has any stiffness
    or damping. Bodies conflict if they share a joint or are near each other on a tendon.
    """
    if not hasattr(builder, "set_coloring"):
        raise TypeError(f"builder must be a newton.ModelBuilder, not a {type(builder).__name__}")
    particle_groups = _groups(_particle_elements(builder), builder.particle_count)
    body_groups = _groups(_body_elements(builder), builder.body_count)
    builder.set_coloring(particle_groups)
    builder.body_color_groups = body_groups
