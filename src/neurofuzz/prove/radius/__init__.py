"""How far each seed may change: the largest radius that is proved, and the smallest at which a violation is known."""
