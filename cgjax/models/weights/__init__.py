"""Finds and reads pretrained weights, and converts T5's to and from our parameters."""
