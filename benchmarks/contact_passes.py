"""Contacts pushed all at once, as the solvers do, beside Gauss-Seidel in colors.

Both replay one interval of a real scene, with its own list of contacts and its particles' velocities. The
cloth's elements and friction are left out, and both run as plain loops on one thread.
"""

import warnings
from typing import NamedTuple

import numpy as np
from numba import njit

from colorsweep import color_constraints
from colorsweep.solver import XPBD
from colorsweep.solver.contact import counts
from colorsweep.solver.implicit.contact_lists import ContactList

from .contacts import five_sheets
from .measure import describe_cpu, seconds, table

INTERVAL = 1 / 240


class Problem(NamedTuple):
    """The contacts' rows, and the particles' rows. Fixed points all stand as the last particle."""

    points: np.ndarray
    weights: np.ndarray
    normals: np.ndarray
    gaps: np.ndarray
    inverse_masses: np.ndarray
    velocities: np.ndarray


def problem_of(sim):
    plan = sim._runner.plan
    particles = plan.particles
    found = int(plan.contacts.counts[counts.CONTACTS])
    listed = ContactList.that_can_push(plan.contacts.records, found, particles.num_free)
    return Problem(
        points=np.minimum(listed.points, particles.count),
        weights=np.array(listed.weights),
        normals=np.array(listed.normals),
        gaps=np.maximum(-listed.depths(np.zeros((1, 3))), 0),
        inverse_masses=np.append(particles.in_order(sim.model.inverse_masses), 0),
        velocities=np.vstack([particles.in_order(sim.velocities.astype(float)), np.zeros(3)]),
    )


@njit(inline="always")
def gap_of(c, problem, moves):
    gap = problem.gaps[c]
    for k in range(4):
        for axis in range(3):
            gap += problem.weights[c, k] * problem.normals[c, axis] * moves[problem.points[c, k], axis]
    return gap


@njit(inline="always")
def push(c, problem, depth, splits, moves):
    """Undo a contact's depth. `splits` is what each particle's mass is divided by, or None."""
    inverse_mass = 0.0
    for k in range(4):
        i, weight = problem.points[c, k], abs(problem.weights[c, k])
        inverse_mass += weight * problem.inverse_masses[i] * (weight if splits is None else splits[i])
    for k in range(4):
        i = problem.points[c, k]
        share = problem.weights[c, k] * problem.inverse_masses[i] / inverse_mass
        for axis in range(3):
            moves[i, axis] += share * depth * problem.normals[c, axis]


@njit
def jacobi(problem, moves):
    depths = np.empty(len(problem.gaps))
    splits = np.zeros(len(moves))
    for c in range(len(depths)):
        depths[c] = -gap_of(c, problem, moves)
        if depths[c] > 0:
            for k in range(4):
                splits[problem.points[c, k]] += abs(problem.weights[c, k])
    for c in range(len(depths)):
        if depths[c] > 0:
            push(c, problem, depths[c], splits, moves)


@njit
def jacobi_twice(problem, moves):
    jacobi(problem, moves)
    jacobi(problem, moves)


@njit
def gauss_seidel(problem, moves):
    for c in range(len(problem.gaps)):
        depth = -gap_of(c, problem, moves)
        if depth > 0:
            push(c, problem, depth, None, moves)


def in_colors(problem):
    """Return the problem with its contacts sorted by color, and the count of colors."""
    fixed = len(problem.inverse_masses) - 1
    coloring = color_constraints(problem.points, static=[fixed], effort="fast")
    order = np.concatenate(coloring.groups)
    return Problem(*(rows[order] for rows in problem[:4]), *problem[4:]), coloring.num_colors


def replay(problem, one_pass, substeps):
    """Return the particles' moves over an interval with a pass in each substep."""
    moves = np.zeros_like(problem.velocities)
    step = problem.velocities * INTERVAL / substeps
    for _ in range(substeps):
        last = moves
        moves = last + step
        one_pass(problem, moves)
        step = moves - last
    return moves


def overlap(problem, moves, thickness):
    """Return the deepest overlap, in percent of the thickness."""
    motions = np.einsum("ck,ckx->cx", problem.weights, moves[problem.points])
    return float(100 * max(-(problem.gaps + np.sum(motions * problem.normals, axis=1)).min(), 0) / thickness)


def rows_for(side):
    sim = five_sheets(XPBD, side)
    for _ in range(35):
        sim.step()
    problem = problem_of(sim)
    substeps = round(60 * INTERVAL * sim.substeps)
    colored, colors = in_colors(problem)
    methods = {
        "Jacobi": lambda: replay(problem, jacobi, substeps),
        "Jacobi, two passes": lambda: replay(problem, jacobi_twice, substeps),
        f"Gauss-Seidel in {colors} colors": lambda: replay(in_colors(problem)[0], gauss_seidel, substeps),
        "The same, if coloring were free": lambda: replay(colored, gauss_seidel, substeps),
    }
    for name, run in methods.items():
        depth = overlap(problem, run(), sim.self_collision)
        yield f"5 of {side} x {side}", f"{len(problem.gaps):,}", substeps, name, 1e3 * seconds(run), depth


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = [*rows_for(32), *rows_for(48)]
    header = ["Sheets", "Contacts", "Substeps", "Method", "ms", "Deepest overlap, % of the thickness"]
    table(f"The passes of one interval; {describe_cpu()}", header, rows)
