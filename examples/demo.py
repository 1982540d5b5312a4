"""Generate an irregular skirt, color it, let it hang, and write the pictures to a folder."""

import sys
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay

from colorsweep.cli import main
from colorsweep.meshes import Mesh, save


def skirt(rings=24, waist=0.3):
    """A wide cone, triangulated from rings of evenly spaced points."""
    radii = np.linspace(waist, 1, rings)
    counts = np.round(2 * np.pi * radii / (radii[1] - radii[0]) / 1.15).astype(int)
    radius = np.repeat(radii, counts)
    turn = np.concatenate([np.linspace(0, 2 * np.pi, count, endpoint=False) + count for count in counts])
    flat = radius[:, None] * np.column_stack([np.sin(turn), np.cos(turn)])
    faces = Delaunay(flat).simplices
    faces = faces[(faces >= counts[0]).any(axis=1)]  # Opens the waist.
    return Mesh(np.column_stack([flat[:, 0], -0.6 * radius, flat[:, 1]]), faces=faces[:, ::-1])


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    obj, png, gif, npz = (str(folder / f"skirt.{suffix}") for suffix in ("obj", "png", "gif", "npz"))
    save(skirt(), obj)
    for command in (["color", obj, "--plot", png], ["simulate", obj, "--pin", "top", "-o", gif, "-o", npz]):
        print("\n$ colorsweep", *command, flush=True)
        if code := main(command):
            sys.exit(code)
    print(f"\nThe pictures are {png} and {gif}.")
