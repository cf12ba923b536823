"""The model protocol and its registry, the families, their Flax modules and kernels, and the import of weights."""
