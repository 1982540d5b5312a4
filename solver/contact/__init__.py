"""Collisions: with colliders, and between the model's own surfaces."""
