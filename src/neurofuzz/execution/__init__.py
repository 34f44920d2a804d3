"""Where a search runs: a GPU, or Ray workers."""
