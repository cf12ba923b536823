"""The array operations that the layers call, in the forms that XLA runs fastest. Many have written-out gradients.

All tuning for a platform is here. `platform.py` says how the platforms differ.
"""
