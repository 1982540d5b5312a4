"""Meshes, their topology, generators and files. Vertices always keep the numbers they came with."""

from .files import load, save
from .generators import grid
from .mesh import Mesh
from .problems import MeshFileError

__all__ = ["Mesh", "MeshFileError", "grid", "load", "save"]
