"""A benchmark of your own: name each thing's shape, then its colour. Some pairings are never trained on."""

from itertools import product

from cgjax.data import Benchmark

COLOURS = ["red", "green", "blue", "pink", "grey", "gold"]
SHAPES = ["cube", "ball", "cone", "ring", "star", "disc"]
HELD_OUT = set(zip(COLOURS, SHAPES, strict=True))


class Paint(Benchmark):
    construct = "colours with shapes"

    def splits(self):
        rows = {"train": [], "gen": []}
        for things in product(product(COLOURS, SHAPES), repeat=2):
            source = " and ".join(f"{colour} {shape}" for colour, shape in things)
            target = " ".join(f"{shape.upper()} {colour.upper()}" for colour, shape in things)
            new = sum(thing in HELD_OUT for thing in things)
            rows["gen" if new else "train"].append((source, target, f"{new} new"))
        return rows

    def pairs(self, example):
        """A colour and its shape."""
        return [tuple(thing.split()) for thing in example.source.split(" and ")]

    def matches(self, prediction, example):
        return {"same_words": sorted(prediction.split()) == sorted(example.target.split())}
