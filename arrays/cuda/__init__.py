"""The CUDA back end. Nothing here is imported until an array or a solver asks for a GPU."""
