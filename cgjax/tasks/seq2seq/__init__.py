"""Text to text: packed batches, the token loss, and scoring by verify-then-decode."""
