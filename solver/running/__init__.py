"""What runs a simulation: its plan, the changes that make a new one, and steps that are taken again."""
