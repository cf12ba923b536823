"""Trains many runs in one program. It knows no data set: a task supplies batches and a loss."""
