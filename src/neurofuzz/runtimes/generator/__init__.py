"""Generates valid random models, layer by layer. A `sampling.GenerationPolicy` makes each choice."""

from neurofuzz.runtimes.generator import elementwise, indexing, linear, quantised, reductions, shapes, windows
from neurofuzz.runtimes.generator.sampling import GeneratedCase, draw

__all__ = ["GeneratedCase", "draw", "elementwise", "indexing", "linear", "quantised", "reductions", "shapes", "windows"]
