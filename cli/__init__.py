"""The colorsweep command. Nothing heavy is imported until a command runs, so help is instant."""

from .entry import main

__all__ = ["main"]
