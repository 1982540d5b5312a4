"""A simulation in a file: `tree` is the format, and `checks` guards the kernels from what is read."""
