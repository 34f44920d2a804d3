"""Opens a target's model, inside the wrappers that its keys ask for."""
