"""The colorer of `algorithm="parallel"`, written as kernels for CPU threads and for CUDA."""
