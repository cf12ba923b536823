"""One module a section, found by its `sections(study)` and placed by its `ORDER`."""
