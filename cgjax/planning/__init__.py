"""From cells to jobs: each cell's data and model, what its runs cost, and which device trains them."""
