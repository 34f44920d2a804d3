"""What may enter a project. All of it is an allow-list, and only the sandbox opens an upload."""
