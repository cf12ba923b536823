"""Behaviour cloning on the tabletop task, scored by closed-loop rollouts."""
