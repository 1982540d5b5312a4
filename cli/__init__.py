"""The colorsweep command. Nothing heavy is imported until a command runs, so help is instant."""

from .app import main

__all__ = ["main"]
