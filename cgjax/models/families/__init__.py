"""The built-in model families, one in each module. None imports JAX before it builds a network."""
