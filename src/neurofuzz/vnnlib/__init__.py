"""VNN-LIB properties as targets."""
