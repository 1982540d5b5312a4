"""Meshes, their topology, generators and files. Vertices always keep the numbers they came with."""

from .files import load, save
from .frames import save_frames
from .generators import beam, grid
from .mesh import Mesh
from .problems import MeshFileError, MeshFileWarning

__all__ = ["Mesh", "MeshFileError", "MeshFileWarning", "beam", "grid", "load", "save", "save_frames"]
