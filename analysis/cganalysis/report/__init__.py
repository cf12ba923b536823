"""The report: sections describe what to show as data, and one writer makes every format from it."""
