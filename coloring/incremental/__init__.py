"""Colorings that follow a changing mesh."""
