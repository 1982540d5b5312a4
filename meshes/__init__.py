"""Meshes, their topology, generators and files. Vertices always keep the numbers they came with."""

from .files import load, save
from .generators import beam, grid
from .mesh import Mesh
from .problems import MeshFileError

__all__ = ["Mesh", "MeshFileError", "beam", "grid", "load", "save"]
