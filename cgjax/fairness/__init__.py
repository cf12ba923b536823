"""Whether training data holds the evidence that a COGS or ReCOGS task needs, and ways to change that evidence."""
