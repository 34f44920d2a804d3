"""Coverage criteria. Each divides behaviour into cells, and says which cells a test touches."""
