"""Times each of cgjax's interfaces against its strongest peer: `python -m bench.interfaces`."""
