"""Grid files, overrides and seeds: what a user asks for, validated and expanded into cells."""
