"""Which kernels and graph rewrites a runtime used for a model, from what its optimised graph shows."""

import re
from collections.abc import Sequence

from neurofuzz.runtimes.signatures import family_of
from neurofuzz.runtimes.test_case import TestCase

_VALUE = re.compile(r"(?<![A-Za-z])v\d+")


def paths_taken(case: TestCase, kernels: Sequence[tuple[str, str]]) -> dict[str, int]:
    """Describe each kernel and rewrite, and give the step of the generator that led to it.

    `kernels` holds the description of each kernel that ran, and text that names the values which it stands for.
    """
    writers = {name: node for node in case.nodes for name in node.outputs}
    paths, kept = {}, set[str]()
    for kernel, text in kernels:
        names = [name for name in _VALUE.findall(text) if name in writers]
        kept.update(names)
        ops = {writers[name].op for name in names}
        fused = " + ".join(sorted(set(map(family_of, ops)) if len(ops) > 1 else ops))
        paths[f"{kernel} for {fused or 'nothing'}"] = max(case.layers.get(name, 0) for name in names or case.outputs)
    for node in case.nodes if kernels else ():
        if kept.isdisjoint(node.outputs):
            reader = next((each for each in case.nodes if node.outputs[0] in each.inputs), node)
            before = f" before {family_of(reader.op)}" * (reader is not node)
            paths[f"{node.op} rewritten{before}"] = case.layers.get(reader.outputs[0], 0)
    return paths
