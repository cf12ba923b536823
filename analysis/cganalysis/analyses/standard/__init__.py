"""The parts of a report that no grid needs to declare."""
