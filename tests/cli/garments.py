"""A skirt of two flat panels, and the cone of hips that it is sewn on."""

import numpy as np

from colorsweep.meshes import Mesh, grid, save

COLUMNS, ROWS = 7, 5
COUNT = COLUMNS * ROWS
STRIDE = np.array([0.06, 0, 0])  # How far the hips walk.


def hips(sides=12):
    """A closed cone, from a radius of 6 cm at a height of 1.1 m to one of 16 cm at 0.7 m."""
    angles = np.arange(sides) * 2 * np.pi / sides
    rings = [
        np.column_stack([radius * np.cos(angles), np.full(sides, y), radius * np.sin(angles)])
        for radius, y in ((0.06, 1.1), (0.16, 0.7))
    ]
    ring = np.arange(sides)
    after = np.roll(ring, -1)
    walls = np.column_stack([ring, after, after + sides, ring + sides])
    return Mesh(np.vstack(rings), faces=[*walls.tolist(), ring[::-1].tolist(), (ring + sides).tolist()])


def walk(count=7):
    """The hips' poses, which start and stop gently."""
    shares = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    return hips().points + shares[:, None, None] * STRIDE


def skirt(with_lines=True):
    """Panels before and behind the hips, whose UVs are their pattern. Their lines are the side seams."""
    panel = grid(COLUMNS, ROWS, size=(2, 1))
    across, up = panel.points[:, 0] - 1, panel.points[:, 1]
    flat = np.column_stack([across * (0.29 - 0.11 * up), 0.78 + 0.25 * up])
    points = np.vstack([np.column_stack([flat, np.full(COUNT, z)]) for z in (0.17, -0.17)])
    sides = np.flatnonzero(np.isclose(np.abs(across), 1))
    return Mesh(
        points,
        faces=np.vstack([panel.faces, panel.faces[:, ::-1] + COUNT]),
        lines=np.column_stack([sides, sides + COUNT]) if with_lines else None,
        uvs=np.vstack([flat, np.add(flat, [0.7, 0])]),
    )


def save_walk(folder, first=8):
    """Write the poses with numbers that aren't padded, so that their order is not that of their names."""
    folder.mkdir()
    for number, points in enumerate(walk(), first):
        save(Mesh(points, faces=hips().faces), folder / f"hips_{number}.obj")
