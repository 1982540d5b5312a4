"""Coloring as kernels, for CPU threads and for CUDA."""
