"""A simulation in a file: what it holds, how that is written and read, and the checks of what is read."""
