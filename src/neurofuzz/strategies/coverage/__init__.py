"""Coverage measures: which cells a test touches."""
