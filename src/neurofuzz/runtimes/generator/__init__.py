"""Builds valid models, layer by layer. Whoever draws one answers its questions; see `graph.Chooser`."""

from neurofuzz.runtimes.generator import elementwise, indexing, linear, reductions, shapes, windows
from neurofuzz.runtimes.generator.sampling import GeneratedCase, draw

__all__ = ["GeneratedCase", "draw", "elementwise", "indexing", "linear", "reductions", "shapes", "windows"]
