"""A hunt on NNSmith's models, for benchmarks/runtimes.py: its generator, with our runtimes, oracle and merging.

usage: python benchmarks/runtimes_nnsmith.py PYTHON OUT

PYTHON has nnsmith 0.1.0 and PyTorch, and runs this file again to generate. NNSmith has its default method and size,
but only the types that a hunt judges, and tensors as small as a hunt's own.
"""

import functools
import itertools
import os
import pickle
import subprocess
import sys
from contextlib import suppress

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"


def generate() -> None:
    """Write pickles of a model and its inputs to standard output, without end."""
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    import torch
    from nnsmith.abstract.op import Reshape
    from nnsmith.graph_gen import model_gen
    from nnsmith.materialize.onnx import ONNXModelCPU
    from nnsmith.narrow_spec import auto_opset

    # It was written for PyTorch's older exporter.
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    types = Reshape.in_dtypes, Reshape.out_dtypes
    operators = [op for op in auto_opset(ONNXModelCPU) if op.__name__ not in ("CastF16", "CastF64")]
    # Its own trial of Reshape fails under this PyTorch, which would leave that operator out.
    Reshape.in_dtypes, Reshape.out_dtypes = types
    limits = {"max_elem_per_tensor": 8000, "dtype_choices": ["f32", "i32", "i64", "bool"]}
    for seed in itertools.count():
        try:
            model = ONNXModelCPU.from_gir(model_gen(operators, "symbolic-cinit", seed=seed, **limits).make_concrete())
            model.refine_weights()
            made = model.native_model.SerializeToString(), model.make_oracle().input
        except Exception as error:
            print("not generated:", repr(error)[:200], file=sys.stderr)
            continue
        pickle.dump(made, pipe)
        pipe.flush()


def hunt(python: str, out: str) -> None:
    import onnx

    from neurofuzz import runtimes
    from neurofuzz.runtimes import own_model, pool
    from neurofuzz.runtimes.generator.sampling import GeneratedCase
    from neurofuzz.runtimes.rounds import HuntState
    from neurofuzz.runtimes.test_case import InvalidModel

    def draw(state: HuntState, *_: object) -> GeneratedCase:
        while True:
            model, inputs = pickle.load(generator.stdout)
            with suppress(InvalidModel):
                proto = onnx.load_from_string(model)
                inputs = {value.name: inputs[value.name] for value in proto.graph.input}
                return GeneratedCase(own_model.source_of(proto, [inputs], pool.pool_for(state.lineup)).whole, [])
            print("not judged", file=sys.stderr)

    with subprocess.Popen([python, __file__], stdout=subprocess.PIPE) as generator:
        HuntState._draw = draw
        try:
            runtimes.hunt(out, models=10_000_000, generator="random")
        finally:
            generator.kill()


if __name__ == "__main__":
    hunt(*sys.argv[1:]) if sys.argv[1:] else generate()
