"""Tests that run on four MPI ranks at once. `test_distributed.py` starts pytest on them."""
