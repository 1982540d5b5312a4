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

from .contacts import THICKNESS, drape, five_sheets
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


def overlap(problem, moves):
    """Return the deepest overlap, in percent of the thickness."""
    motions = np.einsum("ck,ckx->cx", problem.weights, moves[problem.points])
    return float(100 * max(-(problem.gaps + np.sum(motions * problem.normals, axis=1)).min(), 0) / THICKNESS)


def rows():
    for name, sim in (("Drape, 128²", drape()), ("Five sheets, 32²", five_sheets(XPBD, 32))):
        for _ in range(35):
            sim.step()
        problem = problem_of(sim)
        substeps = round(60 * INTERVAL * sim.substeps)
        colored, colors = in_colors(problem)
        cells = [name, f"{len(problem.gaps):,}", substeps, colors]
        cells.append(1e3 * seconds(lambda problem=problem: in_colors(problem)))
        for arguments in ((problem, jacobi, substeps), (colored, gauss_seidel, substeps)):
            cells.append(1e3 * seconds(lambda arguments=arguments: replay(*arguments)))
            cells.append(overlap(problem, replay(*arguments)))
        yield cells


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header = ["Scene", "Contacts", "Substeps", "Colors", "Coloring, ms"]
    header += ["Jacobi, ms", "Its overlap, %", "Gauss-Seidel, ms", "Its overlap, %"]
    results = list(rows())
    table(f"The passes of one interval; {describe_cpu()}", header, results)
