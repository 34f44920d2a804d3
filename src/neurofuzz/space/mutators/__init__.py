"""Ways to make new inputs: pure functions of batches and a random generator."""
