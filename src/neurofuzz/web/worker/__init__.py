"""Takes work from the queues, and monitors the sandboxed process that does each piece."""
