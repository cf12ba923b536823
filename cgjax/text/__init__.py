"""From text to packed tokens: tokenizers, the corpus and packing."""
