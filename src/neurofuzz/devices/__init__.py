"""Electrode arrays, from a list, a sheet or a pulse2percept implant."""
