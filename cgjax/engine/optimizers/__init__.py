"""The optimizers: a registry that needs no JAX, and a module with the update rule of each."""
