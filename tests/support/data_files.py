"""One data file, read as a launch reads it."""

from cgjax.data import files


def read_examples(path, wanted=()):
    return list(files.load("mine", {"train": path}, files.Reading(wanted)).splits["train"])
