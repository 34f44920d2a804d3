"""A whole job in one package: it tries grey levels, from dark to bright, one in each step."""
