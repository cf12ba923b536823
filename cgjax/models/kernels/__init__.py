"""Array operations in the forms that XLA runs fastest, many with hand-written gradients."""
