"""One encoder-decoder family, and the import of pretrained weights."""
