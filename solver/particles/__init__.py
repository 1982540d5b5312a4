"""A model on the solver's device: its particles, and the forces on them that every solver needs."""
