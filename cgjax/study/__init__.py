"""From a grid file to finished runs: validation, identity, planning and scheduling."""
