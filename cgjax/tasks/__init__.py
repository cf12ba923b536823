"""What is learned and how it is scored. Each task has a `Workload`, without JAX, and a `Task` for the engine."""
