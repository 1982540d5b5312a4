"""The CUDA back end. It is imported only once CUDA is asked for.

numba-cuda compiles the kernels and makes the contexts. For everything else we call the driver ourselves.

A launch passes through these files, in this order:

- `programs.py` picks the form of CUDA kernel that suits it, and `compiling.py` compiles and loads that.
- `launching.py` packs its arguments into a `Call` of `calls.py`.
- `graphs.py` may join many calls into a graph, and `plans.py` may keep them for a primitive's next call.

Arrays are made in `memory.py`, from the blocks of `pool.py`. `startup.py` and `gpus.py` find the GPU.
`streams.py` and `captures.py` keep our work in order with that of other libraries.
"""
